// The Markdown that models write, as DOM nodes. HTML stays text, and an image becomes a link.

import { button, element, icon, labelled } from "./dom.js";

/** @typedef {{ lines: string[], render: (lines: string[], depth: number) => Node }} Block */

const maxDepth = 8;
const fence = /^(\s*)(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)/;
const heading = /^ {0,3}(#{1,6})\s+(.*)/;
const rule = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const quote = /^ {0,3}> ?/;
const listItem = /^( *)([-*+]|\d{1,9}[.)]) +/;
const tableRule = /^(?=.*\|)(?=.*-)[ |:-]+$/;

// Each span is bounded, so that text full of openers takes linear time.
const inlineSpan = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,8})(?!`)(?<code>.{1,1000}?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]{0,300})\]\((?<target>(?:[^\s()]|\([^\s()]{0,100}\)){1,2000})\)/,
    /(?<url>https?:\/\/[^\s<>]{0,2000}[^\s<>.,:;!?'")\]*])/,
    /\*\*(?<strong>\S.{0,1000}?)(?<=\S)\*\*(?!\*)/,
    /(?<![\w*])(?<mark>[*_])(?<em>[^\s*_].{0,500}?)(?<=\S)\k<mark>(?![\w*])/,
    /~~(?<del>\S.{0,500}?)~~/,
  ]
    .map((part) => part.source)
    .join("|"),
  "gs",
);

/**
 * @param {string} target
 * @param {Node} label
 */
function link(target, label) {
  const isWeb = /^https?:\/\//i.test(target);
  const node = element(isWeb ? "a" : "span", "", label);
  node.title = target;
  if (node instanceof HTMLAnchorElement) {
    Object.assign(node, { href: target, target: "_blank", rel: "noopener noreferrer" });
  }
  return node;
}

/**
 * @param {Partial<Record<string, string>>} span
 * @param {number} depth
 * @returns {Node | string}
 */
function renderSpan({ escaped, code, label, target, url, strong, em, del }, depth) {
  if (code) return element("code", "", code.replace(/^ (.+) $/, "$1"));
  if (target) return link(target, label ? inline(label, depth) : new Text(target));
  if (url) return link(url, new Text(url));
  if (strong) return element("strong", "", inline(strong, depth));
  if (em) return element("em", "", inline(em, depth));
  if (del) return element("del", "", inline(del, depth));
  return escaped ?? "";
}

/** @param {string} text */
function inline(text, depth = 0) {
  const nodes = new DocumentFragment();
  let done = 0;
  for (const match of depth < maxDepth ? text.matchAll(inlineSpan) : []) {
    nodes.append(text.slice(done, match.index), renderSpan(match.groups ?? {}, depth + 1));
    done = match.index + match[0].length;
  }
  nodes.append(text.slice(done));
  return nodes;
}

/** @param {string} line */
const indentOf = (line) => line.length - line.trimStart().length;

/** @type {(line: string, width: number) => string} */
const dedent = (line, width) => line.slice(Math.min(width, indentOf(line)));

/** @type {(line: string, opener: string) => boolean} */
const closesFence = (line, opener) => /^\s*(`+|~+)\s*$/.test(line) && line.includes(opener);

/** @type {Block["render"]} */
function renderCode([first = "", ...lines]) {
  const [, indent = "", opener = ""] = fence.exec(first) ?? [];
  if (closesFence(lines.at(-1) ?? "", opener)) lines.pop();
  const code = lines.map((line) => dedent(line, indent.length)).join("\n");
  const copy = button("quiet copy", () => navigator.clipboard.writeText(code), icon("copy"));
  return element("div", "code-block", element("pre", "", code), labelled(copy, "Copy"));
}

/** @type {Block["render"]} */
function renderHeading([line = ""]) {
  const [, marks = "", text = ""] = heading.exec(line) ?? [];
  return element(marks.length < 3 ? "h3" : "h4", "", inline(text));
}

/** @type {Block["render"]} */
function renderQuote(lines, depth) {
  const inner = lines.map((line) => line.replace(quote, ""));
  return element("blockquote", "", renderLines(inner, depth + 1));
}

/** @type {Block["render"]} */
function renderList(lines, depth) {
  /** @type {string[][]} */
  const items = [];
  let width = Infinity;
  for (const line of lines) {
    const marker = listItem.exec(line);
    // Models often indent the items under "1." by only two spaces.
    if (marker && (items.length === 0 || indentOf(line) < indentOf(lines[0] ?? "") + 2)) {
      width = marker[0].length;
      items.push([line.slice(width)]);
    } else {
      items.at(-1)?.push(dedent(line, width));
    }
  }
  const start = parseInt(lines[0] ?? "", 10);
  const list = /^ *\d/.test(lines[0] ?? "")
    ? Object.assign(element("ol"), { start })
    : element("ul");
  for (const item of items) list.append(element("li", "", renderLines(item, depth + 1)));
  return list;
}

/** @type {Block["render"]} */
function renderTable([head = "", , ...body]) {
  /** @type {(line: string, tag: "th" | "td") => Node} */
  const row = (line, tag) => {
    const cells = line
      .trim()
      .replace(/^\||(?<!\\)\|$/g, "")
      .split(/(?<!\\)\|/);
    const texts = cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
    return element("tr", "", ...texts.map((text) => element(tag, "", inline(text))));
  };
  const table = element("table", "", row(head, "th"));
  for (const line of body) table.append(row(line, "td"));
  return element("div", "table", table);
}

/** @type {Block["render"]} */
const renderParagraph = (lines) => element("p", "", inline(lines.join("\n")));

/**
 * The block that starts at a line that is not blank.
 * @param {string[]} lines
 * @param {number} start
 * @returns {Block}
 */
function blockAt(lines, start) {
  /** @type {(render: Block["render"], goesOn: (line: string, at: number) => boolean) => Block} */
  const take = (render, goesOn) => {
    let end = start + 1;
    while (end < lines.length && goesOn(lines[end] ?? "", end)) end++;
    return { lines: lines.slice(start, end), render };
  };
  /** @type {(at: number) => boolean} */
  const startsTable = (at) =>
    (lines[at] ?? "").includes("|") && tableRule.test(lines[at + 1] ?? "");

  const first = lines[start] ?? "";
  const opener = fence.exec(first)?.[2];
  if (opener) {
    return take(
      renderCode,
      (_, at) => at === start + 1 || !closesFence(lines[at - 1] ?? "", opener),
    );
  }
  if (heading.test(first)) return { lines: [first], render: renderHeading };
  if (rule.test(first)) return { lines: [first], render: () => element("hr") };
  if (quote.test(first)) return take(renderQuote, (line) => quote.test(line));
  if (listItem.test(first)) {
    /** @type {(line: string) => boolean} */
    const sameKind = (line) => listItem.test(line) && /^ *\d/.test(line) === /^ *\d/.test(first);
    return take(renderList, (line) => !line.trim() || indentOf(line) > 1 || sameKind(line));
  }
  if (startsTable(start)) return take(renderTable, (line) => line.includes("|"));
  const starters = [fence, heading, rule, quote, listItem];
  return take(
    renderParagraph,
    (line, at) => line.trim() !== "" && !startsTable(at) && !starters.some((s) => s.test(line)),
  );
}

/** @param {string[]} lines */
function splitBlocks(lines) {
  const blocks = [];
  for (let at = 0; at < lines.length;) {
    const block = lines[at]?.trim() ? blockAt(lines, at) : undefined;
    if (block) blocks.push(block);
    at += block?.lines.length ?? 1;
  }
  return blocks;
}

/**
 * @param {string[]} lines
 * @param {number} depth
 * @returns {Node}
 */
function renderLines(lines, depth) {
  if (depth > maxDepth) return renderParagraph(lines, depth);
  const nodes = new DocumentFragment();
  for (const block of splitBlocks(lines)) nodes.append(block.render(block.lines, depth));
  return nodes;
}

/** Text that may still be growing. Finished blocks keep their nodes, and so any selection. */
export class Markdown {
  node = element("div", "markdown");
  /** @type {string[]} */
  #shown = [];

  /** @param {string} text */
  show(text) {
    const blocks = splitBlocks(text.split(/\r?\n/));
    const sources = blocks.map((block) => block.lines.join("\n"));
    let kept = 0;
    while (kept < sources.length && sources[kept] === this.#shown[kept]) kept++;
    for (let extra = this.#shown.length - kept; extra > 0; extra--) this.node.lastChild?.remove();
    for (const block of blocks.slice(kept)) this.node.append(block.render(block.lines, 0));
    this.#shown = sources;
    return this.node;
  }
}

/** @param {string} text */
export function renderMarkdown(text) {
  return new Markdown().show(text);
}
