"""Gives the chat view an image, as the browser does for a paste or a drop."""


def give_image(box, how, name):
    """`how` is paste or drop, and `box` any element of the view."""
    box.evaluate(f"""(async () => {{
        const canvas = new OffscreenCanvas(8, 6), brush = canvas.getContext("2d");
        brush.fillStyle = "tomato";
        brush.fillRect(0, 0, 8, 6);
        const data = new DataTransfer();
        data.items.add(new File([await canvas.convertToBlob()], "{name}", {{ type: "image/png" }}));
        const options = {{ clipboardData: data, dataTransfer: data, bubbles: true }};
        const event = new {"ClipboardEvent" if how == "paste" else "DragEvent"}("{how}", options);
        document.querySelector(".composer textarea").dispatchEvent(event);
    }})()""")
