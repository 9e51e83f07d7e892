// Undo, redo and rewind, after a look at what they would do.

import { element } from "../chat/dom.js";
import { count, describeConflicts, unmasked } from "../chat/words.js";
import { request } from "./api.js";
import { confirmAction } from "./dialogs.js";
import { renderFiles } from "./diff-view.js";

/** @import { Child } from "../chat/dom.js" */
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
 * Resolves to the plan that the user agreed to, if any. Another window may work in the session while
 * this one asks, so a plan that has changed by then is shown again.
 * @template {UndoResult} Plan
 * @param {() => Promise<Plan>} makePlan
 * @param {(plan: Plan) => { title: string, action: string, notes: Child[] }} describe
 */
async function agreeOn(makePlan, describe) {
  /** @type {Child} */
  let again;
  for (let plan = await makePlan(); ;) {
    const { title, action, notes } = describe(plan);
    if (!(await confirmAction(title, action, again, ...notes, ...renderPlan(plan))))
      return undefined;
    const latest = await makePlan();
    if (JSON.stringify(latest) === JSON.stringify(plan)) return plan;
    plan = latest;
    again = element("p", "note", "Files changed while you were asked. This is the new preview.");
  }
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
    const makePlan = async () => {
      const params = { ...target, sessionId };
      let plan = await request(method, { ...params, dryRun: true });
      const reformatted = direction === "undo" ? (plan.mergeable ?? []) : [];
      if (reformatted.length > 0) {
        params.merge = true;
        plan = await request(method, { ...params, dryRun: true });
      }
      if (plan.files.length === 0)
        throw new Error([`There is nothing to ${direction}.`, ...conflictsOf(plan)].join("\n"));
      if (direction === "undo") params.turnId ??= plan.turnId;
      return { ...plan, params, reformatted };
    };
    const agreed = await agreeOn(makePlan, (plan) => ({
      title: `${verb} ${target.turnId && !target.path ? "this turn" : "these changes"}?`,
      action: `${verb} ${filesOf(plan)}`,
      notes: plan.reformatted.map((path) =>
        element(
          "p",
          "note",
          `${unmasked(path)} has been indented or wrapped anew since. That goes too.`,
        ),
      ),
    }));
    if (agreed) await request(method, agreed.params);
  });
}

/**
 * Resolves to the fork and the turn's prompt, or to nothing if the user thinks better of it.
 * @param {ShownSession} session
 * @param {string} turnId
 */
export function previewAndRewind(session, turnId) {
  return session.using(async (sessionId) => {
    const makePlan = () => request("session/rewind", { sessionId, turnId, dryRun: true });
    const agreed = await agreeOn(makePlan, (plan) => {
      const effect =
        plan.files.length > 0 ? `${filesOf(plan)} will go back` : "No file will change";
      const text = `${effect}, and you go on in a fork from before this prompt. This session is kept.`;
      return { title: "Rewind to here?", action: "Rewind", notes: [element("p", "muted", text)] };
    });
    return agreed && request("session/rewind", { sessionId, turnId });
  });
}
