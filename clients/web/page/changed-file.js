// One file of the Changes tab or the Draft tab: its hunks in order, each with what can be done to it.

import { diffLinesOf, renderStats } from "../chat/diff.js";
import { element, labelled } from "../chat/dom.js";
import { joinMoves } from "../chat/moves.js";
import { nameOf, unmasked } from "../chat/words.js";
import { renderFileBox, renderNumbered, statsOf } from "./diff-view.js";

/** @import { FileChange, Hunk, MergeParams, UndoParams } from "../chat/protocol.js" */
/** @import { SessionDiff, UndoneFile } from "./requests.js" */
/** @typedef {"undo" | "redo"} Direction */
/** @typedef {(direction: Direction, targets: UndoParams[]) => unknown} Act */
/** @typedef {(part: Part, hunk: Hunk) => [label: string, action: () => unknown]} Offer */

/**
 * @typedef {object} Part What one turn, or several, did to a file.
 * @property {UndoneFile} change
 * @property {boolean} undone
 * @property {boolean} uncertain
 * @property {boolean} onlyMoved
 */

/**
 * By path. A moved file is listed once, under its new name.
 * @param {SessionDiff} diff
 */
export function partsByFile({ files, uncertain, undone }) {
  /** @type {Map<string, Part[]>} */
  const parts = new Map();
  for (const list of [files, uncertain, undone]) {
    for (const change of joinMoves(list)) {
      const onlyMoved = change.movedBefore === change.after;
      const part = { change, undone: list === undone, uncertain: list === uncertain, onlyMoved };
      parts.set(change.path, [...(parts.get(change.path) ?? []), part]);
    }
  }
  return [...parts].sort(([one], [other]) => one.localeCompare(other));
}

/** @param {Part} part */
export const linesOf = ({ change, onlyMoved }) => (onlyMoved ? [] : diffLinesOf(change.diff));

/** @param {Part} part */
function tagOf({ change: { from, before, after, notKept }, uncertain }) {
  if (uncertain) return "may not be the agent's";
  if (notKept) return "not kept";
  if (from || (before === null) === (after === null)) return "";
  return before === null ? "new" : "deleted";
}

/**
 * With no turn, a path alone would mean only the last turn that changed the file.
 * @param {FileChange} change
 * @param {string | undefined} turnId
 * @returns {UndoParams}
 */
function wholeOf({ path, from, hunks }, turnId) {
  if (turnId || from || hunks.length === 0) return { turnId, path };
  return { path, hunks: hunks.map(({ id }) => id) };
}

/**
 * @param {string} label
 * @param {string} subject
 * @param {() => unknown} action
 */
function renderAction(label, subject, action) {
  const node = labelled(element("button", "secondary", label), `${label} ${subject}`);
  node.addEventListener("click", (event) => {
    // Or the summary that it is in would fold.
    event.preventDefault();
    // The second click of a double click may land on the opposite button.
    if (event.detail < 2) void action();
  });
  return node;
}

/**
 * @param {Part} part
 * @param {Hunk} hunk
 * @param {Offer} offer
 */
function renderHunk(part, hunk, offer) {
  const [{ change, undone }, { id, diff, range, kept }] = [part, hunk];
  const { path, before, after, from } = change;
  const [first, last] = [range.start.line + 1, range.end.line];
  const isText = diff.startsWith("@@");
  const place = !isText ? "File" : last > first ? `Lines ${first}–${last}` : `Line ${first}`;
  const [label, action] = offer(part, hunk);
  const standsAlone = before !== null && after !== null && !(undone && from);
  const head = element(
    "div",
    "hunk-head",
    element("span", "muted", place),
    undone && element("span", "tag", "undone"),
    kept && element("span", "tag", "kept"),
    renderAction(label, `${place.toLowerCase()} of ${unmasked(path)}`, action),
  );
  const body = renderNumbered(diffLinesOf(diff), path);
  const node = element("div", undone ? "part undone" : "part", standsAlone && head, body);
  node.dataset.hunk = id;
  return node;
}

/**
 * @param {Part[]} parts
 * @param {Offer} offer
 */
function renderBody(parts, offer) {
  const rows = parts.flatMap((part) => {
    const { hunks, path } = part.change;
    if (part.onlyMoved) return { line: 0, node: element("p", "aside", "Only its name changed.") };
    if (hunks.length === 0) return { line: 0, node: renderNumbered(linesOf(part), path) };
    return hunks.map((hunk) => ({
      line: hunk.range.start.line,
      node: renderHunk(part, hunk, offer),
    }));
  });
  return rows.sort((one, other) => one.line - other.line).map(({ node }) => node);
}

/**
 * @param {string} path
 * @param {Part[]} parts
 * @param {{ turnId?: string, open: boolean, act: Act }} options
 */
export function renderChangedFile(path, parts, { turnId, open, act }) {
  const inForce = parts.filter(({ undone }) => !undone);
  const undone = parts.filter((part) => part.undone);
  const from = parts.find(({ change }) => change.from)?.change.from;
  /** @type {Set<string>} */
  const tags = new Set(parts.map(tagOf));
  if (undone.length > 0) tags.add(inForce.length > 0 ? "partly undone" : "undone");
  const toUndo = inForce.flatMap(({ change }) => (change.notKept ? [] : wholeOf(change, turnId)));
  const toRedo = undone.map(({ change }) => wholeOf(change, change.turnId));
  const head = [
    element("span", "path", nameOf({ path, from })),
    ...[...tags].map((tag) => tag && element("span", "tag", tag)),
    renderStats(statsOf(inForce.flatMap(linesOf))),
    toRedo.length > 0 && renderAction("Redo file", unmasked(path), () => act("redo", toRedo)),
    toUndo.length > 0 && renderAction("Undo file", unmasked(path), () => act("undo", toUndo)),
  ];
  /** @type {Offer} */
  const offer = ({ change, undone }, { id }) =>
    undone
      ? ["Redo", () => act("redo", [{ turnId: change.turnId, path, hunks: [id] }])]
      : ["Undo", () => act("undo", [{ turnId, path, hunks: [id] }])];
  return renderFileBox(head, () => renderBody(parts, offer), open);
}

/**
 * @param {string} path
 * @param {Part[]} parts
 * @param {boolean} open
 * @param {(part: MergeParams) => unknown} merge
 */
export function renderUnmergedFile(path, parts, open, merge) {
  const head = [
    element("span", "path", nameOf({ path, from: parts[0]?.change.from })),
    ...parts.map(tagOf).map((tag) => tag && element("span", "tag", tag)),
    renderStats(statsOf(parts.flatMap(linesOf))),
    renderAction("Merge file", unmasked(path), () => merge({ path })),
  ];
  /** @type {Offer} */
  const offer = (_, { id }) => ["Merge", () => merge({ path, hunks: [id] })];
  return renderFileBox(head, () => renderBody(parts, offer), open);
}
