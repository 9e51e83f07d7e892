// The Markdown that models write, as DOM nodes. HTML stays text, and an image becomes a link.

import { renderCodeBlock } from "./code-block.js";
import { element } from "./dom.js";
import { MarkdownIt } from "./libraries.js";
import { linkPlaces, renderLink } from "./links.js";

/** @import { Token } from "markdown-it" */
/** @import { OpenFile } from "./links.js" */

const maxNesting = 16;

// A definition of a reference would be text that is not shown.
const parser = new MarkdownIt({ linkify: true, maxNesting }).disable("reference");
// Otherwise main.py is a host in Paraguay.
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
// `renderLink` decides where a link may lead.
parser.validateLink = () => true;
// The parser drops what is nested more deeply, so blocks stop nesting before that.
parser.block.ruler.before("blockquote", "too deep", (state, line) => {
  if (state.level < maxNesting - 3) return false;
  const content = state.getLines(line, line + 1, state.blkIndent, false);
  Object.assign(state.push("inline", "", 0), { content, children: [] });
  state.line = line + 1;
  return true;
});

/**
 * @param {Token} token One that opens an element.
 * @param {OpenFile} openFile
 * @returns {HTMLElement}
 */
function renderOpening(token, openFile) {
  if (token.type === "link_open") return renderLink(String(token.attrGet("href")), openFile);
  if (token.type === "heading_open") return element(token.tag < "h3" ? "h3" : "h4");
  // The parser chooses the tag, never the text.
  const node = document.createElement(token.tag);
  const start = token.attrGet("start");
  if (start !== null) node.setAttribute("start", String(start));
  const alignment = /^text-align:(\w+)$/.exec(String(token.attrGet("style")))?.[1];
  if (alignment) node.className = `align-${alignment}`;
  return node;
}

/**
 * @param {Token} token One that neither opens nor closes an element.
 * @param {OpenFile} openFile
 * @returns {Node | string}
 */
function renderLeaf(token, openFile) {
  switch (token.type) {
    case "inline":
      return renderTokens(token.children ?? [], openFile);
    case "fence":
    case "code_block":
      return renderCodeBlock(
        token.content.replace(/\n$/, ""),
        /[\w+#-]*/.exec(token.info.trim())?.[0] ?? "",
      );
    case "code_inline":
      return element("code", "", linkPlaces(token.content, openFile));
    case "image": {
      const target = String(token.attrGet("src"));
      const link = renderLink(target, openFile);
      link.append(token.content || target);
      return link;
    }
    case "softbreak":
    case "hardbreak":
      return "\n";
    case "hr":
      return element("hr");
    default:
      return linkPlaces(token.content, openFile);
  }
}

/** @param {HTMLElement} item */
function showTaskBox(item) {
  const text = item.firstElementChild?.firstChild;
  const mark = text instanceof Text && /^\[([ xX])\] /.exec(text.data);
  if (!mark) return;
  const box = { type: "checkbox", disabled: true, checked: mark[1] !== " " };
  text.replaceWith(Object.assign(element("input"), box), text.data.slice(mark[0].length));
  item.className = "task";
}

/**
 * @param {Token[]} tokens
 * @param {OpenFile} openFile
 */
function renderTokens(tokens, openFile) {
  const root = new DocumentFragment();
  /** @type {HTMLElement[]} */
  const open = [];
  let inLink = false;
  for (const token of tokens) {
    if (token.tag === "a") inLink = token.nesting > 0;
    if (token.nesting > 0) {
      open.push(renderOpening(token, openFile));
      continue;
    }
    let node = token.nesting < 0 ? open.pop() : renderLeaf(token, inLink ? undefined : openFile);
    if (node instanceof HTMLLIElement) showTaskBox(node);
    if (node instanceof HTMLTableElement) node = element("div", "table", node);
    (open.at(-1) ?? root).append(node ?? "");
  }
  return root;
}

/**
 * The top-level blocks, each of which makes one node.
 * @param {string} text
 */
function splitBlocks(text) {
  const lines = text.split(/\r\n?|\n/);
  /** @type {{ source: string, tokens: Token[] }[]} */
  const blocks = [];
  for (const token of parser.parse(text, {})) {
    if (token.level === 0 && token.map)
      blocks.push({ source: lines.slice(...token.map).join("\n"), tokens: [] });
    blocks.at(-1)?.tokens.push(token);
  }
  return blocks;
}

/** Text that may still be growing. Finished blocks keep their nodes, and so any selection. */
export class Markdown {
  node = element("div", "markdown");
  #openFile;
  /** @type {string[]} */
  #shown = [];

  /** @param {OpenFile} [openFile] */
  constructor(openFile) {
    this.#openFile = openFile;
  }

  /** @param {string} text */
  show(text) {
    const blocks = splitBlocks(text);
    let kept = 0;
    while (kept < blocks.length && blocks[kept]?.source === this.#shown[kept]) kept++;
    for (let extra = this.#shown.length - kept; extra > 0; extra--) this.node.lastChild?.remove();
    for (const { tokens } of blocks.slice(kept))
      this.node.append(renderTokens(tokens, this.#openFile));
    this.#shown = blocks.map(({ source }) => source);
    return this.node;
  }
}

/** @param {string} text */
export function renderMarkdown(text) {
  return new Markdown().show(text);
}
