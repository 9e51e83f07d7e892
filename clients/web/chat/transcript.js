import { ApprovalCard } from "./approval.js";
import { ChangesCard } from "./changes.js";
import { button, element, folded, icon, labelled, whenLoaded } from "./dom.js";
import { renderMarkdown } from "./markdown.js";
import { MergeCard } from "./merge.js";
import { QuestionCard } from "./question.js";
import { Reply } from "./reply.js";
import { ToolCall } from "./tool-call.js";
import { count, describeAnswer, unmasked } from "./words.js";

/** @import { ChatHost } from "./host.js" */
/** @import { Attachment, Delta, EventData, SessionEvent } from "./protocol.js" */

/** @param {Attachment} attachment */
function renderAttachment({ uri, path, name, startLine, endLine, error }) {
  const lines = startLine === undefined ? "" : `:${startLine}–${endLine ?? startLine}`;
  const note = error ? ` was not sent: ${error.message}` : "";
  return element("span", "chip", icon("file"), unmasked(`${path ?? name ?? uri}${lines}${note}`));
}

/** A session's events and deltas, as a conversation. */
export class Transcript {
  node = element("div", "transcript");
  #host;
  /** @type {Reply | undefined} */
  #reply;
  /**
   * A reply that the server's death cut short. The next server may log what it had.
   * @type {Reply | undefined}
   */
  #abandoned;
  /** @type {Map<string, ToolCall>} */
  #calls = new Map();
  /** @type {Map<string, ApprovalCard | QuestionCard>} */
  #approvals = new Map();
  /** @type {(ChangesCard | MergeCard)[]} */
  #changes = [];
  /** Whether the turn is an undo, a redo or a merge, whose own changes are not offered for review. */
  #undoing = false;
  /**
   * The turn that has started, until its first prompt is shown. Later ones only steer it.
   * @type {{ turnId: string, seq: number } | undefined}
   */
  #started;

  /** @param {ChatHost} host */
  constructor(host) {
    this.#host = host;
    this.node.role = "log";
    this.node.ariaLabel = "Conversation";
  }

  /** The oldest question that is still open. */
  get openApproval() {
    return [...this.#approvals.values()][0]?.node;
  }

  /** @param {Delta} delta */
  addDelta({ kind, text, callId }) {
    if (kind === "output") this.#calls.get(callId ?? "")?.appendOutput(text);
    else this.#currentReply().append(kind, text);
  }

  /** @param {SessionEvent} event */
  addEvent({ type, data, turnId, seq }) {
    switch (type) {
      case "turn.started":
        this.#abandoned = undefined;
        this.#undoing = false;
        this.#started = { turnId: turnId ?? "", seq };
        return;
      case "user.message":
        return this.#addPrompt(data);
      case "model.message":
        (this.#abandoned ?? this.#currentReply()).finish(data, this.#host);
        this.#reply = this.#abandoned = undefined;
        return;
      case "tool.requested":
        return this.#addCall(data);
      case "tool.finished":
        this.#calls.get(data.callId)?.finish(data);
        this.#calls.delete(data.callId);
        return;
      case "approval.requested":
        return this.#ask(data);
      case "approval.resolved":
        return this.#settleApproval(data);
      case "question.asked":
        return this.#askQuestion(data);
      case "question.resolved":
        return this.#settleQuestion(data);
      case "command.finished":
        return this.#note(
          "info",
          `Background command ${data.handle} ended: ${data.exitCode ?? data.outcome}`,
        );
      case "network.decided":
        if (!data.allowed)
          this.#note("warning", `Blocked a connection to ${data.host}:${data.port}`);
        return;
      case "review.undone":
        return this.#addUndo(data);
      case "subagent.started":
        return this.#calls.get(data.callId)?.linkTo(data);
      case "draft.merged":
        this.#undoing = true;
        return this.#addChanges(new MergeCard(turnId ?? "", data, this.#host));
      case "draft.caughtUp":
        this.#undoing = true;
        return this.#note(data.conflicts.length > 0 ? "warning" : "info", unmasked(data.message));
      case "draft.discarded":
        return this.#note("info", "The draft was discarded.");
      case "notice":
        if (data.retry) this.#dropReply();
        return this.#note(data.level, data.message);
      case "context.compacted": {
        const summary = () => whenLoaded(data.summary, this.#host, renderMarkdown);
        return this.node.append(folded("reasoning", ["Earlier messages were summarised"], summary));
      }
      case "turn.finished":
        return this.#finishTurn(turnId ?? "", data);
      default:
    }
  }

  /**
   * Ends a turn whose end will not be logged.
   * @param {string} message
   */
  abandonTurn(message) {
    this.#abandoned = this.#reply;
    this.#reply = undefined;
    const error = { code: "interrupted", message };
    for (const [callId, call] of this.#calls)
      call.finish({ callId, result: { ok: false, error }, summary: error.code });
    this.#finishTurn("", { reason: "error", diff: "", error });
  }

  /** @param {string} message */
  warn(message) {
    this.#note("warning", message);
  }

  #currentReply() {
    if (!this.#reply) this.node.append((this.#reply = new Reply(this.#host)).node);
    return this.#reply;
  }

  #dropReply() {
    this.#reply?.node.remove();
    this.#reply = undefined;
  }

  /**
   * @param {string} level
   * @param {string} message
   */
  #note(level, message) {
    const node = element("p", "note", message);
    node.dataset.level = level;
    this.node.append(node);
  }

  /** @param {EventData["user.message"]} message */
  #addPrompt({ text, context = [] }) {
    const body = whenLoaded(text, this.#host, (loaded) => element("p", "", loaded));
    const node = element("div", "prompt", body, ...context.map(renderAttachment));
    if (this.#started) node.append(this.#renderWaysBack(this.#started, node));
    this.#started = undefined;
    this.node.append(node);
  }

  /**
   * @param {{ turnId: string, seq: number }} turn
   * @param {HTMLElement} prompt
   */
  #renderWaysBack({ turnId, seq }, prompt) {
    const { rewind, fork } = this.#host;
    const text = () => prompt.firstChild?.textContent ?? "";
    return element(
      "div",
      "ways-back drives",
      rewind &&
        labelled(
          button("quiet square", () => rewind(turnId), icon("rewind")),
          "Rewind files and conversation to here",
        ),
      fork &&
        labelled(
          button("quiet square", () => fork(seq - 1, text()), icon("fork")),
          "Branch the conversation here, leaving the files",
        ),
    );
  }

  /** @param {EventData["tool.requested"]} request */
  #addCall(request) {
    const call = new ToolCall(request, this.#host);
    this.#calls.set(request.callId, call);
    this.node.append(call.node);
  }

  /** @param {EventData["approval.requested"]} approval */
  #ask(approval) {
    const card = new ApprovalCard(approval, this.#host);
    this.#approvals.set(approval.approvalId, card);
    this.#calls.get(card.callId)?.setWaiting("needs approval");
    this.node.append(card.node);
  }

  /** @param {EventData["question.asked"]} asked */
  #askQuestion(asked) {
    const card = new QuestionCard(asked, this.#host);
    this.#approvals.set(asked.questionId, card);
    this.#calls.get(card.callId)?.setWaiting("waiting for you");
    this.node.append(card.node);
  }

  /** @param {EventData["approval.resolved"]} resolved */
  #settleApproval(resolved) {
    const card = this.#approvals.get(resolved.approvalId);
    const { text, partial } = describeAnswer(
      resolved,
      card instanceof ApprovalCard ? card.hunks : 0,
    );
    if (partial) this.#note("warning", text);
    this.#withdraw(resolved.approvalId);
  }

  /** @param {EventData["question.resolved"]} resolved */
  #settleQuestion(resolved) {
    const card = this.#approvals.get(resolved.questionId);
    if (card instanceof QuestionCard) card.settle(resolved);
    this.#withdraw(resolved.questionId);
  }

  /** @param {string} approvalId */
  #withdraw(approvalId) {
    const card = this.#approvals.get(approvalId);
    if (!card) return;
    this.#approvals.delete(approvalId);
    this.#calls.get(card.callId)?.setWaiting("");
    card.node.remove();
    // Another question may now be under the pointer.
    for (const other of this.#approvals.values()) other.pause();
  }

  /** @param {EventData["review.undone"]} undone */
  #addUndo(undone) {
    const { action, files, conflicts, partly = [] } = undone;
    for (const card of this.#changes) card.addUndo(undone);
    this.#undoing = true;
    const verb = action === "undo" ? "Undid" : "Restored";
    const some = action === "undo" && partly.length > 0 ? "some " : "";
    const names = files.length > 3 ? count(files.length, "file") : files.join(", ");
    if (files.length > 0) this.#note("info", unmasked(`${verb} ${some}changes to ${names}`));
    if (conflicts.length > 0)
      this.#note("warning", unmasked(`Left as they are: ${conflicts.join(", ")}`));
  }

  /**
   * @param {string} turnId
   * @param {EventData["turn.finished"]} ending
   */
  #finishTurn(turnId, ending) {
    const { reason, diff, error } = ending;
    for (const approvalId of this.#approvals.keys()) this.#withdraw(approvalId);
    this.#calls.clear();
    this.#dropReply();
    if (error) this.#note(reason === "limit" ? "warning" : "error", error.message);
    else if (reason === "cancelled") this.#note("info", "Stopped");
    if (diff && !this.#undoing) this.#addChanges(new ChangesCard(turnId, ending, this.#host));
  }

  /** @param {ChangesCard | MergeCard} card */
  #addChanges(card) {
    this.#changes.push(card);
    this.node.append(card.node);
  }
}
