// Diffs with line numbers. The same nodes serve one column and two: the style sheet lays them out.

import { parseDiff, renderStats } from "../chat/diff.js";
import { button, element, icon } from "../chat/dom.js";
import { count, nameOf, unmasked } from "../chat/words.js";
import { changedPart, renderTokens, tokensOf } from "./code-lines.js";

/** @import { DiffLine } from "../chat/diff.js" */
/** @typedef {DiffLine & { old?: number, new?: number }} NumberedLine */

/** Later files start folded. */
export const filesOpened = 20;
export const filesAtOnce = 200;
const linesAtOnce = 400;
const hunkHeader = /^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@/;

/** @param {DiffLine[]} lines */
function numbered(lines) {
  let [oldLine, newLine] = [0, 0];
  return lines.flatMap(
    /** @returns {NumberedLine[]} */
    ({ kind, text }, index) => {
      if (kind !== "note") {
        const old = kind === "added" ? undefined : oldLine++;
        return [
          { kind, text: text.slice(1), old, new: kind === "removed" ? undefined : newLine++ },
        ];
      }
      const header = hunkHeader.exec(text);
      if (!header) return [{ kind, text: text.replace(/^[#\\] /, "") }];
      [oldLine, newLine] = [Number(header[1]), Number(header[2])];
      return index > 0 ? [{ kind, text: "⋯" }] : [];
    },
  );
}

/**
 * Runs of lines that stand side by side: changed ones, or others.
 * @param {NumberedLine[]} lines
 */
function blocksOf(lines) {
  /** @type {NumberedLine[][]} */
  const blocks = [];
  const isChange = (/** @type {DiffLine | undefined} */ line) =>
    line?.kind === "added" || line?.kind === "removed";
  for (const [index, line] of lines.entries()) {
    if (index === 0 || isChange(line) !== isChange(lines[index - 1])) blocks.push([]);
    blocks.at(-1)?.push(line);
  }
  return blocks;
}

/**
 * @param {NumberedLine[]} lines
 * @param {string} path
 */
function renderBlocks(lines, path) {
  const tokens = new Map(
    /** @type {const} */ (["old", "new"]).flatMap((side) => {
      const own = lines.filter((line) => line[side] !== undefined);
      const rows = tokensOf(
        own.map(({ text }) => text),
        path,
      );
      return own.map((line, index) => [line, rows[index] ?? []]);
    }),
  );
  /** @type {(line: NumberedLine, className: string, partner?: NumberedLine) => HTMLElement} */
  const renderLine = (line, className, partner) => {
    const marked = partner && changedPart(line.text, partner.text);
    const node = element("div", `line ${className}`, renderTokens(tokens.get(line) ?? [], marked));
    Object.assign(node.dataset, { old: line.old ?? "", new: line.new ?? "" });
    return node;
  };
  return blocksOf(lines).map((block) => {
    const removed = block.filter(({ kind }) => kind === "removed");
    const added = block.filter(({ kind }) => kind === "added");
    const rows = block.flatMap((line) => {
      if (line.kind === "note") return element("div", "aside", unmasked(line.text));
      if (line.kind === "same") return [renderLine(line, "same"), renderLine(line, "twin")];
      const [own, others] = line.kind === "added" ? [added, removed] : [removed, added];
      return renderLine(line, line.kind, others[own.indexOf(line)]);
    });
    return element("div", "block", ...rows);
  });
}

/**
 * @param {DiffLine[]} diffLines Of a file, or of one hunk.
 * @param {string} path
 */
export function renderNumbered(diffLines, path) {
  const lines = numbered(diffLines);
  const node = element("div", "lines");
  const hasSide = (/** @type {"old" | "new"} */ side) => lines.some((line) => line[side]);
  node.classList.toggle("two-sided", hasSide("old") && hasSide("new"));
  /** @param {number} from */
  const showFrom = (from) => {
    const end = from + linesAtOnce;
    node.append(...renderBlocks(lines.slice(from, end), path));
    if (end >= lines.length) return;
    const showMore = () => {
      more.remove();
      showFrom(end);
    };
    const more = button("link aside", showMore, `${count(lines.length - end, "more line")}…`);
    node.append(more);
  };
  showFrom(0);
  return node;
}

/**
 * A file's box, whose body is built when it is first opened.
 * @param {import("../chat/dom.js").Child[]} head
 * @param {() => Node[]} build
 * @param {boolean} open
 */
export function renderFileBox(head, build, open) {
  const node = element("details", "file card", element("summary", "", icon("chevron"), ...head));
  const fill = () => node.append(...build());
  if (open) fill();
  else node.addEventListener("toggle", fill, { once: true });
  node.open = open;
  return node;
}

/** @param {string} diff Of any number of files. */
export function renderFiles(diff) {
  const node = element("div", "stack");
  for (const [index, file] of parseDiff(diff).entries()) {
    const head = [element("span", "path", nameOf(file)), renderStats(statsOf(file.lines))];
    const build = () => [renderNumbered(file.lines, file.path)];
    node.append(renderFileBox(head, build, index < filesOpened));
  }
  return node;
}

/** @param {DiffLine[]} lines */
export function statsOf(lines) {
  const total = (/** @type {string} */ wanted) =>
    lines.filter(({ kind }) => kind === wanted).length;
  return { added: total("added"), removed: total("removed") };
}
