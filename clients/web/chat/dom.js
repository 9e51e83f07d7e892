// Every node of the view is made here, from strings that are never parsed as markup.

/** @import { LongText } from "./protocol.js" */
/** @typedef {Node | string | false | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} [className]
 * @param {...Child} children
 */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children) if (child) node.append(child);
  return node;
}

/**
 * @param {string} className
 * @param {() => unknown} onClick
 * @param {...Child} children
 */
export function button(className, onClick, ...children) {
  const node = element("button", className, ...children);
  node.type = "button";
  node.addEventListener("click", () => void onClick());
  return node;
}

/**
 * Names a control for both the pointer and a screen reader.
 * @template {HTMLElement} T
 * @param {T} node
 * @param {string} label
 */
export function labelled(node, label) {
  node.title = label;
  node.ariaLabel = label;
  return node;
}

/**
 * A disclosure whose content is built when it is first opened.
 * @param {string} className
 * @param {Child[]} summary
 * @param {() => Node} build
 */
export function folded(className, summary, build) {
  const node = element("details", className, element("summary", "", icon("chevron"), ...summary));
  node.addEventListener("toggle", () => node.append(build()), { once: true });
  return node;
}

/**
 * Shows text that the log may keep apart, once it has been fetched.
 * @param {LongText} text
 * @param {{ readBlob(digest: string): Promise<string> }} source
 * @param {(text: string) => Node} render
 * @returns {Node}
 */
export function whenLoaded(text, source, render) {
  if (typeof text === "string") return render(text);
  const placeholder = element("p", "muted", "Loading…");
  source.readBlob(text.$blob).then(
    (loaded) => placeholder.replaceWith(render(loaded)),
    (/** @type {unknown} */ error) => (placeholder.textContent = String(error)),
  );
  return placeholder;
}

const iconPaths = {
  chevron: "M6 4l4 4-4 4",
  check: "M3 8.5l3.2 3.2L13 4.8",
  cross: "M4 4l8 8M12 4l-8 8",
  busy: "M14 8a6 6 0 1 1-6-6",
  retry: "M3 3v3.5h3.5M3.3 6.5A5 5 0 1 1 3.4 10",
  file: "M4 2h5l3 3v9H4zM9 2v3h3",
  send: "M8 13V3M3.5 7.5L8 3l4.5 4.5",
  stop: "M4.5 4.5h7v7h-7z",
  shield: "M8 1.8l5 1.7v4c0 3.2-2 5.4-5 6.7-3-1.3-5-3.5-5-6.7v-4z",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  copy: "M6 6h7v7H6zM10 6V3H3v7h3",
  rewind: "M6 3L2.5 6.5 6 10M2.5 6.5H10a3.5 3.5 0 0 1 0 7H7",
  fork: "M8 14V9L4 5V2M8 9l4-4V2",
  draft: "M2.5 13.5l.8-3.2L11 2.6 13.4 5l-7.7 7.7zM9.5 4.1l2.4 2.4",
  terminal: "M3 4l4 4-4 4M8.5 12H13",
  steps: "M1.5 11h3.5V7.5h3.5V4H12M4.5 14H8v-3.5h3.5V7H15",
};

/** @param {keyof typeof iconPaths} name */
export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", `icon icon-${name}`);
  svg.ariaHidden = "true";
  const path = document.createElementNS(namespace, "path");
  path.setAttribute("d", iconPaths[name]);
  svg.append(path);
  return svg;
}
