// Which sessions a list shows, and where. It uses no DOM, so the VS Code extension shares it.

/** @import { SessionSummary } from "./protocol.js" */

/**
 * Whether it is one of the user's own conversations, which a window may open by itself.
 * @param {SessionSummary} session
 */
export function isOrdinary({ kind, draft }) {
  return !kind && !draft;
}

/**
 * Each session with the sub-agents to show under it: those that work or have a draft open, and all
 * of them while it or one of them is shown. A discarded draft is listed only while it is shown.
 * @template {SessionSummary} Session
 * @param {Session[]} sessions
 * @param {string | undefined} shownId
 * @returns {{ session: Session, children: Session[] }[]}
 */
export function sessionTree(sessions, shownId) {
  const inView = sessions.find(({ sessionId }) => sessionId === shownId)?.parentId ?? shownId;
  const kept = sessions.filter(
    ({ sessionId, parentId, draft, state = "idle" }) =>
      sessionId === shownId ||
      (draft?.state !== "discarded" &&
        (!parentId || parentId === inView || state !== "idle" || draft?.state === "open")),
  );
  const ids = new Set(kept.map(({ sessionId }) => sessionId));
  // The server lists the last one that wrote first, so working sub-agents would keep changing places.
  const children = kept
    .filter(({ parentId }) => parentId && ids.has(parentId))
    .sort((one, other) => (one.title + one.sessionId).localeCompare(other.title + other.sessionId));
  return kept
    .filter((session) => !children.includes(session))
    .map((session) => ({
      session,
      children: children.filter(({ parentId }) => parentId === session.sessionId),
    }));
}

/**
 * Whether the draft can be discarded without a question.
 * @param {SessionSummary | undefined} session
 */
export function hasNothingToLose(session) {
  return session?.draft?.state === "merged" && session.state === "idle";
}
