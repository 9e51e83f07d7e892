import { button, element, icon } from "../chat/dom.js";
import { sessionTree } from "../chat/session-tree.js";
import { describeRole, timeAgo, unmasked } from "../chat/words.js";
import { arrange } from "./arrange.js";

/** @import { Progress } from "../chat/progress.js" */
/** @import { ListedSession } from "./requests.js" */

const stateNames = { idle: "", working: "Working", waiting: "Needs you", unknown: "Unknown" };

/** @param {ListedSession | undefined} session */
export const titleOf = (session) => unmasked(session?.title || "New session");

/**
 * @param {ListedSession} session
 * @param {boolean} nested
 * @param {Progress} progress
 */
function describe(session, nested, progress) {
  const { sessionId, state = "idle", held, forkOf, updatedAt } = session;
  const status = stateNames[state] || timeAgo(updatedAt);
  // The end of a title is the first part to be cut off, and it is what tells forks apart.
  const fork = forkOf && (/\((fork[ \d]*)\)$/.exec(session.title)?.[1] ?? "fork");
  return {
    sessionId,
    title: titleOf(session).replace(` (${fork})`, ""),
    state,
    status,
    held,
    fork,
    nested,
    role: describeRole(session),
    step: describeRole(session) && state === "working" && progress.stepOf(sessionId),
  };
}

/** The workspace's sessions, with what each is doing. */
export class SessionList {
  node = element("div", "sessions");
  #select;
  /** @type {Map<string, { source: string, row: HTMLElement }>} */
  #rows = new Map();

  /** @param {(sessionId: string) => unknown} select */
  constructor(select) {
    this.#select = select;
  }

  /**
   * @param {ListedSession[]} sessions
   * @param {string | undefined} shownId
   * @param {Progress} progress
   */
  show(sessions, shownId, progress) {
    const before = this.#rows;
    this.#rows = new Map();
    const described = sessionTree(sessions, shownId).flatMap(({ session, children }) => [
      describe(session, false, progress),
      ...children.map((child) => describe(child, true, progress)),
    ]);
    for (const session of described) {
      const { sessionId, title, state, status, held, fork, nested, role, step } = session;
      const [old, source] = [before.get(sessionId), JSON.stringify(session)];
      const row = old?.row ?? button("row", () => this.#select(sessionId));
      if (old?.source !== source) {
        row.title = title;
        row.dataset.state = state;
        row.classList.toggle("nested", nested);
        row.replaceChildren(
          element("span", "name", fork && icon("fork"), title),
          element(
            "span",
            "muted",
            element("span", "status", state === "working" && icon("busy"), status),
            fork && ` · ${fork}`,
            role && ` · ${role}`,
            held && " · in another window",
          ),
        );
        if (step) row.append(element("span", "muted what", step));
      }
      row.ariaCurrent = String(sessionId === shownId);
      this.#rows.set(sessionId, { source, row });
    }
    arrange(
      this.node,
      [...this.#rows.values()].map(({ row }) => row),
    );
  }
}
