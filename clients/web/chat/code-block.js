import { button, element, icon, labelled } from "./dom.js";
import { highlighter } from "./libraries.js";

/** A longer block is not coloured, since one that streams is coloured again at every frame. */
const longestColoured = 20_000;
const copiedMs = 1500;

/** @type {Partial<Record<string, string>>} */
const escapes = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

/**
 * highlight.js gives HTML, with only spans and five escapes. It is read here, not by the browser.
 * @param {string} code
 * @param {string} language
 */
function colour(code, language) {
  const root = element("pre");
  /** @type {HTMLElement} */
  let parent = root;
  const { value } = highlighter.highlight(code, { language, ignoreIllegals: true });
  for (const [piece, classes] of value.matchAll(/<span class="([^"]*)">|<\/span>|[^<]+/g)) {
    if (classes !== undefined) parent = parent.appendChild(element("span", classes));
    else if (piece === "</span>") parent = parent.parentElement ?? root;
    else parent.append(piece.replace(/&[#\w]+;/g, (escape) => escapes[escape] ?? escape));
  }
  return root;
}

/**
 * @param {string} code
 * @param {string} language
 */
export function renderCodeBlock(code, language) {
  const coloured = code.length <= longestColoured && highlighter.getLanguage(language);
  const copy = button(
    "quiet copy",
    async () => {
      await navigator.clipboard.writeText(code);
      copy.replaceChildren(icon("check"));
      setTimeout(() => copy.replaceChildren(icon("copy")), copiedMs);
    },
    icon("copy"),
  );
  const body = coloured ? colour(code, language) : element("pre", "", code);
  return element("div", "code-block", body, labelled(copy, "Copy"));
}

/**
 * Copies the block that has the focus or the pointer, or else the last one.
 * @param {Element} within
 */
export function copyCodeBlock(within) {
  const blocks = [...within.querySelectorAll(".code-block")];
  const block = blocks.find((node) => node.matches(":focus-within, :hover")) ?? blocks.at(-1);
  block?.querySelector("button")?.click();
}
