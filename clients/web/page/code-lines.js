// The text of a diff's lines: in the colours of its language, with the changed part marked.

import { renderCodeBlock } from "../chat/code-block.js";
import { element } from "../chat/dom.js";
import { unmasked } from "../chat/words.js";

/** @typedef {{ text: string, className: string }} Token */

/**
 * Colours lines together, so that a comment or a string can span them.
 * @param {string[]} lines
 * @param {string} path
 */
export function tokensOf(lines, path) {
  const language = /[^./]*$/.exec(path)?.[0] ?? "";
  const block = renderCodeBlock(lines.join("\n"), language);
  const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
  /** @type {Token[][]} */
  const rows = [[]];
  while (walker.nextNode()) {
    const { textContent, parentElement } = walker.currentNode;
    for (const [index, text] of (textContent ?? "").split("\n").entries()) {
      if (index > 0) rows.push([]);
      rows.at(-1)?.push({ text, className: parentElement?.className ?? "" });
    }
  }
  return rows;
}

/**
 * The whole words of `line` that differ from `other`. Nothing if the two have little in common.
 * @param {string} line
 * @param {string} other
 * @returns {[number, number] | undefined}
 */
export function changedPart(line, other) {
  const [own = [], others = []] = [line, other].map((text) => text.match(/[\p{L}\d_]+|./gsu) ?? []);
  const most = Math.min(own.length, others.length);
  let [head, tail] = [0, 0];
  while (head < most && own[head] === others[head]) head++;
  while (head + tail < most && own.at(-1 - tail) === others.at(-1 - tail)) tail++;
  const start = own.slice(0, head).join("").length;
  const end = line.length - own.slice(own.length - tail).join("").length;
  const shared = line.slice(0, start) + line.slice(end);
  return shared.trim() ? [start, end] : undefined;
}

/**
 * @param {Token[]} tokens
 * @param {[number, number]} [marked]
 */
export function renderTokens(tokens, [start, end] = [0, 0]) {
  const [line, mark] = [element("span", "text"), element("mark")];
  let at = 0;
  for (const { text, className } of tokens) {
    const [from, to] = [Math.max(start - at, 0), Math.max(end - at, 0)];
    for (const [index, part] of [
      text.slice(0, from),
      text.slice(from, to),
      text.slice(to),
    ].entries()) {
      if (!part) continue;
      if (index === 1 && !mark.parentNode) line.append(mark);
      (index === 1 ? mark : line).append(element("span", className, unmasked(part)));
    }
    at += text.length;
  }
  return line;
}
