import { firstLine } from "./words.js";

/** @import { Notification } from "./protocol.js" */

/** What each working session is doing, in a line. It uses no DOM, so the VS Code extension shares it. */
export class Progress {
  /** @type {Map<string, string>} */
  #steps = new Map();
  /**
   * The running sub-agents, by their parent and its call. Their steps are that call's output.
   * @type {Map<string, string>}
   */
  #children = new Map();
  /** @type {Set<string>} */
  #merging = new Set();

  /** @param {string} sessionId */
  stepOf(sessionId) {
    return this.#steps.get(sessionId);
  }

  /**
   * Whether its latest turn only merged, caught up or undid. The user who asked has the answer.
   * @param {string} sessionId
   */
  onlyMerged(sessionId) {
    return this.#merging.has(sessionId);
  }

  /**
   * @param {Notification} notification
   * @returns {boolean} Whether a step has changed.
   */
  add({ method, params }) {
    const { sessionId } = params;
    if (method === "session/failed") return this.#steps.delete(sessionId);
    if (method === "session/delta") {
      const child = this.#children.get(`${sessionId} ${params.callId}`);
      return child !== undefined && this.#set(child, params.text.trim().split("\n").at(-1) ?? "");
    }
    const { type, data } = params.event;
    switch (type) {
      case "tool.requested":
        return this.#set(sessionId, data.title ?? data.name);
      case "notice":
        return this.#set(sessionId, data.message);
      case "subagent.started":
        this.#children.set(`${sessionId} ${data.callId}`, data.sessionId);
        return false;
      case "subagent.finished":
        this.#children.delete(`${sessionId} ${data.callId}`);
        return this.#steps.delete(data.sessionId);
      case "draft.merged":
      case "draft.caughtUp":
      case "review.undone":
        this.#merging.add(sessionId);
        return false;
      case "turn.started":
      case "user.message":
        this.#merging.delete(sessionId);
        return false;
      case "turn.finished":
        return this.#steps.delete(sessionId);
      default:
        return false;
    }
  }

  /**
   * @param {string} sessionId
   * @param {string} step
   */
  #set(sessionId, step) {
    if (step) this.#steps.set(sessionId, firstLine(step));
    return step !== "";
  }
}
