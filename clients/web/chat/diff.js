import { button, element } from "./dom.js";
import { count, unmasked } from "./words.js";

/** @typedef {{ kind: "added" | "removed" | "same" | "note", text: string }} DiffLine */
/** @typedef {{ path: string, lines: DiffLine[] }} FileDiff */

const linesAtOnce = 400;

/** @param {string} name As a diff's header spells it. */
function headerPath(name) {
  const quoted = /^"(.*)"$/.exec(name)?.[1];
  /** @type {(escape: string, letter: string) => string} */
  const unescape = (_, letter) => ({ n: "\n", r: "\r", t: "\t" })[letter] ?? letter;
  return (quoted?.replace(/\\(.)/g, unescape) ?? name).replace(/^[ab]\//, "");
}

/**
 * Splits a unified diff, or a lone hunk, into files. Lines are counted, so that content which
 * looks like a header is never taken for one.
 * @param {string} diff
 */
export function parseDiff(diff) {
  /** @type {FileDiff[]} */
  const files = [];
  const startFile = (path = "") => {
    /** @type {FileDiff} */
    const started = { path, lines: [] };
    files.push(started);
    return started;
  };
  let [oldLeft, newLeft, headerOpen] = [0, 0, false];
  for (const text of diff.split(/\r?\n/)) {
    const hunk = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/.exec(text);
    const binary = /^Binary files (.+) and ("?b\/.+|\/dev\/null) differ$/.exec(text);
    /** @type {DiffLine["kind"]} */
    let kind = "note";
    if ((oldLeft > 0 || newLeft > 0) && !text.startsWith("\\")) {
      kind = text.startsWith("+") ? "added" : text.startsWith("-") ? "removed" : "same";
      if (kind !== "added") oldLeft--;
      if (kind !== "removed") newLeft--;
    } else if (hunk) {
      [oldLeft, newLeft, headerOpen] = [Number(hunk[1] ?? 1), Number(hunk[2] ?? 1), false];
    } else if (text.startsWith("diff --git ")) {
      startFile(headerPath(/ ("?b\/.*)$/.exec(text)?.[1] ?? ""));
      headerOpen = true;
      continue;
    } else if (/^(---|\+\+\+) /.test(text)) {
      const file = (headerOpen && files.at(-1)) || startFile();
      if (text.slice(4) !== "/dev/null") file.path = headerPath(text.slice(4));
      headerOpen = text.startsWith("-");
      continue;
    } else if (binary) {
      const path = headerPath((binary[2] === "/dev/null" ? binary[1] : binary[2]) ?? "");
      if (files.at(-1)?.path !== path) startFile(path);
      headerOpen = false;
    }
    if (text || kind !== "note") (files.at(-1) ?? startFile()).lines.push({ kind, text });
  }
  return files;
}

/** @param {DiffLine[]} lines */
export function renderStats(lines) {
  /** @type {(kind: DiffLine["kind"], sign: string) => Node | false} */
  const stat = (kind, sign) => {
    const total = lines.filter((line) => line.kind === kind).length;
    return total > 0 && element("span", `stat-${kind}`, `${sign}${total}`);
  };
  return element("span", "stats", stat("added", "+"), stat("removed", "−"));
}

/** @param {DiffLine[]} lines */
export function renderLines(lines) {
  const rows = element("div", "diff-rows");
  /** @param {number} from */
  const showFrom = (from) => {
    const end = from + linesAtOnce;
    for (const { kind, text } of lines.slice(from, end))
      rows.append(element("div", kind, unmasked(text)));
    if (end >= lines.length) return;
    const showMore = () => {
      more.remove();
      showFrom(end);
    };
    const more = button("link", showMore, `${count(lines.length - end, "more line")}…`);
    rows.append(more);
  };
  showFrom(0);
  return element("div", "diff", rows);
}

/** @param {FileDiff} file */
export function renderFile({ path, lines }) {
  const name = element("span", "path", unmasked(path));
  const head = element("div", "diff-head", name, renderStats(lines));
  return element("div", "diff-file", head, renderLines(lines));
}

/** @param {string} diff */
export function renderDiff(diff) {
  const node = element("div", "stack");
  for (const file of parseDiff(diff)) node.append(renderFile(file));
  return node;
}
