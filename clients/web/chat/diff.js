import { button, element } from "./dom.js";
import { count, nameOf, unmasked } from "./words.js";

/** @typedef {{ kind: "added" | "removed" | "same" | "note", text: string }} DiffLine */
/** @typedef {{ path: string, from?: string, lines: DiffLine[] }} FileDiff */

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
  /** A change of mode or name and a change of text are two sections for one file. */
  const fileAt = (/** @type {string} */ path) => {
    const last = files.at(-1);
    if (last?.path === path) return last;
    /** @type {FileDiff} */
    const started = { path, lines: [] };
    files.push(started);
    return started;
  };
  const lines = diff.split(/\r?\n/);
  let [oldLeft, newLeft] = [0, 0];
  for (const [at, text] of lines.entries()) {
    const hunk = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/.exec(text);
    const binary = /^Binary files (.+) and ("?b\/.+|\/dev\/null) differ$/.exec(text);
    const notKept = /^# (.+) changed, but /.exec(text);
    /** @type {DiffLine["kind"]} */
    let kind = "note";
    if ((oldLeft > 0 || newLeft > 0) && !text.startsWith("\\")) {
      kind = text.startsWith("+") ? "added" : text.startsWith("-") ? "removed" : "same";
      if (kind !== "added") oldLeft--;
      if (kind !== "removed") newLeft--;
    } else if (hunk) {
      [oldLeft, newLeft] = [Number(hunk[1] ?? 1), Number(hunk[2] ?? 1)];
    } else if (text.startsWith("diff --git ")) {
      const names = text.slice("diff --git ".length);
      const from = /^rename from (.*)/s.exec(lines[at + 1] ?? "")?.[1];
      const secondName = from ? `a/${from} `.length : (names.length + 1) / 2;
      fileAt(headerPath(names.slice(secondName))).from = from;
      continue;
    } else if (text.startsWith("+++ ")) {
      fileAt(headerPath((text === "+++ /dev/null" ? (lines[at - 1] ?? "") : text).slice(4)));
      continue;
    } else if (text.startsWith("--- ")) {
      continue;
    } else if (binary) {
      fileAt(headerPath((binary[2] === "/dev/null" ? binary[1] : binary[2]) ?? ""));
    } else if (notKept) {
      fileAt(notKept[1] ?? "");
    }
    if (text || kind !== "note") (files.at(-1) ?? fileAt("")).lines.push({ kind, text });
  }
  return files;
}

/** @param {string} diff Of one file or hunk. */
export function diffLinesOf(diff) {
  return parseDiff(diff).flatMap((file) => file.lines);
}

/** @param {{ added: number, removed: number }} counts */
export function renderStats({ added, removed }) {
  return element(
    "span",
    "stats",
    added > 0 && element("span", "stat-added", `+${added}`),
    removed > 0 && element("span", "stat-removed", `−${removed}`),
  );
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
export function renderFile(file) {
  const head = element("div", "diff-head", element("span", "path", nameOf(file)));
  return element("div", "diff-file", head, renderLines(file.lines));
}

/** @param {string} diff */
export function renderDiff(diff) {
  const node = element("div", "stack");
  for (const file of parseDiff(diff)) node.append(renderFile(file));
  return node;
}
