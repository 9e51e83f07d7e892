/** @import { Entry, Mode, SessionEvent } from "./protocol.js" */

/**
 * An entry's event, with the members that older logs lack.
 * @param {Entry} entry
 */
export function eventOf({ event, derived }) {
  return /** @type {SessionEvent} */ ({ ...event, data: { ...event.data, ...derived } });
}

/** What a session's events add up to. It uses no DOM, so the VS Code extension shares it. */
export class SessionState {
  lastSeq = 0;
  busy = false;
  /** No turn has run yet. */
  empty = true;
  /** @type {Mode | undefined} */
  mode;
  /** @type {string | undefined} */
  model;
  title = "";
  usage = { input: 0, output: 0, cached: 0 };
  contextTokens = 0;
  /** The cost so far, and how full the context is. */
  usageSummary = "";
  /**
   * With the open questions.
   * @type {Set<string>}
   */
  openApprovals = new Set();
  /**
   * The turns in which a command changed files.
   * @type {Set<string | undefined>}
   */
  commandTurns = new Set();

  /** @param {SessionEvent} event */
  add({ seq, type, data, turnId }) {
    this.lastSeq = seq;
    if (type === "session.configured") {
      [this.mode, this.model, this.title] = [data.mode, data.model ?? undefined, data.title];
    } else if (type === "turn.started") {
      [this.busy, this.empty] = [true, false];
    } else if (type === "turn.finished") {
      this.endTurn();
    } else if (type === "approval.requested") {
      this.openApprovals.add(data.approvalId);
    } else if (type === "approval.resolved") {
      this.openApprovals.delete(data.approvalId);
    } else if (type === "question.asked") {
      this.openApprovals.add(data.questionId);
    } else if (type === "question.resolved") {
      this.openApprovals.delete(data.questionId);
    } else if (
      type === "files.changed" &&
      (data.origin === "command" || data.origin === "uncertain")
    ) {
      this.commandTurns.add(turnId);
    } else if (type === "model.usage") {
      this.usage.input += data.input;
      this.usage.output += data.output;
      this.usage.cached += data.cached;
      if (!data.subagent) this.contextTokens = data.input;
      this.usageSummary = data.summary ?? "";
    }
  }

  endTurn() {
    this.busy = false;
    this.openApprovals.clear();
  }
}
