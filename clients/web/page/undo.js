// Undo, redo and rewind, after a look at what they would do.

import { element } from "../chat/dom.js";
import { count, describeConflicts, unmasked } from "../chat/words.js";
import { request } from "./api.js";
import { confirmAction } from "./dialogs.js";
import { renderFiles } from "./diff-view.js";

/** @import { UndoParams, UndoResult } from "../chat/protocol.js" */
/** @import { ShownSession } from "./shown-session.js" */

/** @param {UndoResult} plan */
const conflictsOf = (plan) =>
  describeConflicts(plan).map((text) => `Will be left as it is: ${text}`);

/** @param {UndoResult} plan */
const filesOf = (plan) => count((plan.listed ?? plan.files).length, "file");

/** @param {UndoResult} plan */
function renderPlan(plan) {
  return [...conflictsOf(plan).map((text) => element("p", "note", text)), renderFiles(plan.diff)];
}

/**
 * @param {ShownSession} session
 * @param {"undo" | "redo"} direction
 * @param {UndoParams} target By default, the last that there is to undo or redo.
 */
export function previewAndApply(session, direction, target) {
  const method = /** @type {const} */ (`session/${direction}`);
  const verb = direction === "undo" ? "Undo" : "Redo";
  return session.using(async (sessionId) => {
    const params = { ...target, sessionId };
    let plan = await request(method, { ...params, dryRun: true });
    const reformatted = direction === "undo" ? (plan.mergeable ?? []) : [];
    if (reformatted.length > 0) {
      params.merge = true;
      plan = await request(method, { ...params, dryRun: true });
    }
    if (plan.files.length === 0)
      throw new Error([`There is nothing to ${direction}.`, ...conflictsOf(plan)].join("\n"));
    const title = `${verb} ${target.turnId && !target.path ? "this turn" : "these changes"}?`;
    const warnings = reformatted.map((path) =>
      element(
        "p",
        "note",
        `${unmasked(path)} has been indented or wrapped anew since. That goes too.`,
      ),
    );
    const action = `${verb} ${filesOf(plan)}`;
    if (!(await confirmAction(title, action, ...warnings, ...renderPlan(plan)))) return;
    // Another window may run a turn while this one asks.
    if (direction === "undo") params.turnId ??= plan.turnId;
    await request(method, params);
  });
}

/**
 * Resolves to the fork and the turn's prompt, or to nothing if the user thinks better of it.
 * @param {ShownSession} session
 * @param {string} turnId
 */
export function previewAndRewind(session, turnId) {
  return session.using(async (sessionId) => {
    const plan = await request("session/rewind", { sessionId, turnId, dryRun: true });
    const effect = plan.files.length > 0 ? `${filesOf(plan)} will go back` : "No file will change";
    const text = `${effect}, and you go on in a fork from before this prompt. This session is kept.`;
    const preview = [element("p", "muted", text), ...renderPlan(plan)];
    if (!(await confirmAction("Rewind to here?", "Rewind", ...preview))) return undefined;
    return request("session/rewind", { sessionId, turnId });
  });
}
