import { button, element, labelled } from "../chat/dom.js";

/** @import { Child } from "../chat/dom.js" */

/**
 * Resolves to what the content passes to `close`, or to "" if the dialog is dismissed.
 * @param {string} title
 * @param {(close: (value: string) => void) => Child[]} build
 * @returns {Promise<string>}
 */
function showDialog(title, build) {
  const dialog = element("dialog", "card");
  dialog.ariaLabel = title;
  const content = build((value) => dialog.close(value));
  dialog.append(element("div", "stack", element("h3", "", title), ...content));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue);
    });
  });
}

/**
 * @param {string} title
 * @param {{ value: string, detail?: string }[]} choices
 * @param {string} [typing] If given, the choices can be filtered, or another typed as it says.
 */
export function choose(title, choices, typing) {
  return showDialog(title, (close) => {
    const rows = choices.map(({ value, detail }) =>
      button(
        "row",
        () => close(value),
        element("span", "", value),
        detail && element("span", "muted", detail),
      ),
    );
    const input = labelled(element("input", "reason"), typing ?? "");
    input.placeholder = input.title;
    input.addEventListener("input", () => {
      for (const row of rows) row.hidden = !row.textContent.includes(input.value);
    });
    input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      close(choices.find(({ value }) => value.includes(input.value))?.value ?? input.value);
    });
    const list = element("div", "dialog-body", ...rows);
    return [
      typing && input,
      list,
      element(
        "div",
        "actions",
        button("secondary", () => close(""), "Cancel"),
      ),
    ];
  });
}

/**
 * @param {string} title
 * @param {string} action
 * @param {...Child} preview
 */
export async function confirmAction(title, action, ...preview) {
  const answer = await showDialog(title, (close) => [
    element("div", "dialog-body stack", ...preview),
    element(
      "div",
      "actions",
      button("secondary", () => close(""), "Cancel"),
      button("primary", () => close(action), action),
    ),
  ]);
  return answer === action;
}
