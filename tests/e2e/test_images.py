"""Images from prompts and `read_file`, on their way to the log and to each API."""

import base64
import io
import random
import struct
import zlib

import pytest
from harness.provider import APIS, Call, HttpError, ScriptedProvider
from PIL import Image, ImageOps

WITHHELD = "cannot be shown"


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def quarters(width=64, height=32):
    """Red, green, blue and white."""
    small = Image.frombytes("RGB", (2, 2), bytes([255, 0, 0, 0, 255, 0, 0, 0, 255, 255, 255, 255]))
    return small.resize((width, height), Image.Resampling.NEAREST)


def colours(image):
    image = image.convert("RGB")
    return [tuple(round(value / 255) for value in
                  image.getpixel((image.width * x // 4, image.height * y // 4)))
            for y in (1, 3) for x in (1, 3)]


def pasted(data, **more):
    return {"mimeType": "image/png", "data": base64.b64encode(data).decode(), **more}


def claiming(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + RED[24:29]
    return RED[:12] + header + struct.pack(">I", zlib.crc32(header)) + RED[33:]


RED, BLUE = (saved(Image.new("RGB", (8, 6), colour)) for colour in ("red", "blue"))


@pytest.fixture
def shown(serve, workspace):
    """What the model would be shown for a file: the image, its bytes and its description."""
    server = serve()

    def read(data):
        (workspace / "picture").write_bytes(data)
        result = server.call("read_file", path="picture")
        assert result["ok"], result
        [part] = [one for one in server.data("tool.finished")[-1]["content"] if "data" in one]
        blob = server.request("blob/read", {"digest": part["data"]["$blob"]})
        sent = base64.b64decode(blob["text"])
        image = Image.open(io.BytesIO(sent))
        assert (Image.MIME[image.format], *image.size) == (
            result["mimeType"], result["width"], result["height"])
        return image, sent, part["text"]
    return read


@pytest.mark.parametrize("api", APIS)
def test_each_api_gets_images_from_prompts_and_results(serve, workspace, state, api):
    (workspace / "blue.png").write_bytes(BLUE)
    (workspace / "a.txt").write_text("text\n")
    reads = [Call("read_file", {"path": name}) for name in ("blue.png", "a.txt")]
    with ScriptedProvider([reads, "Seen.", "Again."], api=api) as provider:
        server = serve(provider.settings())
        assert server.prompt("Compare", context=[
            pasted(RED, name="shot"), {"uri": (workspace / "blue.png").as_uri()},
            {"name": "build log", "text": "error: <here> 🙂"}])["reason"] == "completed"
        first, second = provider.requests
        assert (first.images, second.images) == ([RED, BLUE], [RED, BLUE, BLUE])
        assert "[Image shot: PNG, 8×6]" in first.prompt
        assert '<attached name="build log">\nerror: <here> 🙂\n</attached>' in first.prompt
        assert pasted(RED)["data"] not in (
            state / "sessions" / server.session / "events.jsonl").read_text()

        server.load(server.ask("session/fork")["sessionId"])
        assert server.prompt("And now?")["reason"] == "completed"
        assert provider.requests[2].messages[:len(second.messages)] == second.messages


def test_each_format_becomes_one_that_every_provider_takes(shown):
    for kind, expected in [("PNG", "PNG"), ("JPEG", "JPEG"), ("GIF", "PNG"), ("WebP", "PNG")]:
        data = saved(quarters(), kind)
        image, sent, words = shown(data)
        assert (image.format, colours(image)) == (expected, colours(quarters()))
        assert (sent == data) == (kind == expected)
        assert words == f"[Image picture: {kind}, 64×32]"


def test_a_large_image_is_scaled(shown):
    image, _, words = shown(saved(quarters(5000, 100)))
    assert (image.size, colours(image)) == ((2000, 40), colours(quarters()))
    assert "5000×100, shown at 2000×40" in words and "cut it into parts" in words
    assert shown(saved(Image.new("RGBA", (1, 5000))))[0].getpixel((0, 9)) == (255, 255, 255)
    noise = saved(Image.frombytes("RGB", (700, 700), random.Random(1).randbytes(3 * 700 * 700)))
    assert len(shown(noise)[1]) <= 1_000_000 < len(noise)


def test_a_photo_is_turned_upright(shown):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        data = saved(quarters(), "JPEG", exif=exif)
        expected, image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))), shown(data)[0]
        assert (image.size, colours(image)) == (expected.size, colours(expected)), orientation


def test_a_bad_image_is_left_out_and_the_prompt_goes_on(serve, provider, workspace):
    provider.add("Done.")
    server = serve(provider.settings())
    assert server.prompt("Look", context=[
        pasted(RED[:50]), pasted(b"<svg/>"), pasted(claiming(9000, 9000)),
        {"mimeType": "image/png", "data": "not base64!"}, *[pasted(RED)] * 17,
    ])["reason"] == "completed"
    assert provider.requests[0].images == [RED] * 16
    for cause in ("damaged", "not a PNG", "64 million pixels", "not base64", "20 images"):
        assert cause in provider.requests[0].prompt
        assert any(cause in notice["message"] for notice in server.data("notice"))

    (workspace / "cut.png").write_bytes(RED[:50])
    error = server.call("read_file", path="cut.png")["error"]
    assert error["code"] == "unsupported" and error["digest"]
    (workspace / "notes.txt").write_text("GIF89a is a format.\n")
    assert server.call("read_file", path="notes.txt")["content"] == "GIF89a is a format.\n"


def test_long_attached_text_is_cut(serve, provider):
    provider.add("Done.")
    server = serve(provider.settings())
    server.prompt("Look", context=[{"name": "log", "text": "é" * 200_000}])
    assert f'<attached name="log" truncated>\n{"é" * 131_072}\n' in provider.requests[0].prompt


@pytest.mark.parametrize("refusal", [
    HttpError(400, "content must be a string"), HttpError(500, "image input is not supported")])
def test_a_refused_image_does_not_break_the_session(serve, provider, refusal):
    provider.default = lambda request: refusal if BLUE in request.images else "Fine."
    server = serve(provider.settings())
    for context in ([pasted(RED)], [pasted(BLUE, name="bad")], []):
        assert server.prompt("Look", context=context)["reason"] == "completed"
    assert [request.images for request in provider.requests] == [[RED], [RED, BLUE], [RED], [RED]]
    retried = provider.requests[2]
    assert "[Image bad: PNG, 8×6]" in retried.prompt and WITHHELD in retried.prompt
    assert any(refusal.message in notice["message"] for notice in server.data("notice"))

    server.close()
    resumed = serve(provider.settings())
    resumed.load(server.session)
    assert resumed.prompt("Go on")["reason"] == "completed"
    assert provider.requests[4].messages[:len(retried.messages)] == retried.messages


def test_older_images_go_only_if_that_helps(serve, provider):
    provider.add("Fine.", *[HttpError(400, "Unknown parameter")] * 2, "Fine.")
    provider.default = lambda request: HttpError(400, "No vision") if request.images else "Fine."
    server = serve(provider.settings())
    assert server.prompt("Look", context=[pasted(RED)])["reason"] == "completed"
    assert "Unknown parameter" in server.prompt("Two")["error"]["message"]
    for text in ("Three", "Four", "Five"):
        assert server.prompt(text)["reason"] == "completed"
    assert [len(request.images) for request in provider.requests] == [1, 1, 0, 1, 1, 0, 0]
