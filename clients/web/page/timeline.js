import { diffLinesOf } from "../chat/diff.js";
import { button, element, folded, whenLoaded } from "../chat/dom.js";
import { joinMoves } from "../chat/moves.js";
import { eventOf } from "../chat/session-state.js";
import {
  compact,
  count,
  describeAnswer,
  describeResult,
  describeSandbox,
  firstLine,
  messageOf,
  nameOf,
} from "../chat/words.js";
import { readBlob, request } from "./api.js";
import { renderFileBox, renderFiles, renderNumbered } from "./diff-view.js";

/** @import { Entry, LoggedChange, LongText, SessionEvent, Usage } from "../chat/protocol.js" */

/** Under the Diffs filter, this many of the last changes start open, each with as many files. */
const openedAtOnce = 8;

/** The types of event that each filter shows. */
const filters = {
  All: /./,
  Tools: /^(tool|command)\./,
  Decisions: /\.decided$|^grant\./,
  Approvals: /^approval\./,
  Usage: /^model\.usage$/,
  Diffs: /^(files\.changed|turn\.finished|review\.undone)$/,
};

/**
 * @param {string} approvalId
 * @param {Entry[]} entries
 */
function hunksOffered(approvalId, entries) {
  for (const { event } of entries.toReversed()) {
    if (event.type === "approval.requested" && event.data.approvalId === approvalId)
      return event.data.hunks?.length;
  }
  return undefined;
}

/**
 * @param {SessionEvent} event
 * @param {Entry[]} entries All of the session's.
 * @returns {{ text: string, tone?: string }}
 */
function summarise({ seq, type, data }, entries) {
  switch (type) {
    case "session.started":
      return { text: `Sandbox: ${describeSandbox(data.sandbox).name}` };
    case "session.configured":
      return { text: `${data.mode} mode, ${data.model ?? "no model"}` };
    case "user.message":
      return { text: firstLine(data.text) };
    case "model.message":
      return { text: firstLine(data.text) || count(data.toolCalls.length, "tool call") };
    case "command.recorded":
      return { text: firstLine(data.command) };
    case "model.usage": {
      const cost = data.cost === undefined ? "cost unknown" : `$${data.cost.toFixed(4)}`;
      return {
        text: `${data.input} tokens in (${data.cached} cached), ${data.output} out, ${cost}`,
      };
    }
    case "tool.requested":
      return { text: data.title ?? data.name };
    case "policy.decided":
      return {
        text: `${data.decision}: ${data.reason}`,
        tone: { allow: "", ask: "stale", deny: "bad" }[data.decision],
      };
    case "approval.requested":
      return { text: data.title, tone: "stale" };
    case "question.asked":
      return { text: firstLine(data.question) };
    case "question.resolved":
      return { text: firstLine(data.answer ?? data.outcome) };
    case "approval.resolved": {
      const offered = data.hunks && hunksOffered(data.approvalId, entries.slice(0, seq));
      const { text, partial } = describeAnswer(data, offered);
      return { text, tone: partial ? "stale" : data.decision.startsWith("allow") ? "good" : "bad" };
    }
    case "files.changed":
      return { text: `${data.origin}: ${data.files.map(({ path }) => path).join(", ")}` };
    case "tool.finished":
      return describeResult(data);
    case "network.decided":
      return {
        text: `${data.host}:${data.port} ${data.allowed ? "allowed" : "blocked"}`,
        tone: data.allowed ? "" : "bad",
      };
    case "review.undone": {
      const names = data.files.map((path) =>
        data.partly?.includes(path) ? `part of ${path}` : path,
      );
      const left = data.conflicts.length > 0 && `left as they are: ${data.conflicts.join(", ")}`;
      const text = [names.join(", "), left].filter(Boolean).join("; ") || "no file changed";
      return { text: `${data.action}: ${text}`, tone: left ? "stale" : "" };
    }
    case "subagent.started":
      return { text: data.title };
    case "subagent.finished":
      return { text: data.reason };
    case "draft.merged":
    case "draft.caughtUp":
    case "notice":
      return { text: data.message };
    case "turn.finished":
      return { text: data.error?.message ?? data.reason, tone: data.error && "bad" };
    default:
      return { text: "" };
  }
}

/**
 * The log has only the digests of a file's versions.
 * @param {LoggedChange & { movedBefore?: string | null }} change
 */
async function renderVersions(change) {
  const { path, from, before, movedBefore, after, beforeMode, afterMode, notKept } = change;
  if (notKept) return element("p", "aside", `Not shown: ${notKept}.`);
  const old = before ?? movedBefore ?? undefined;
  const { diff } = await request("web/diff", { path, before: old, after: after ?? undefined });
  const lines = diffLinesOf(diff);
  if (beforeMode && afterMode && beforeMode !== afterMode)
    lines.push({ kind: "note", text: `Mode ${beforeMode} → ${afterMode}` });
  if (lines.length > 0) return renderNumbered(lines, path);
  return element("p", "aside", from ? "Only its name changed." : "There is no text to show.");
}

/** @param {LoggedChange[]} changes */
function renderLogged(changes) {
  const node = element("div", "stack");
  for (const change of joinMoves(changes)) {
    const build = () => {
      const placeholder = element("p", "aside", "Loading…");
      renderVersions(change).then(
        (versions) => placeholder.replaceWith(versions),
        (/** @type {unknown} */ error) => (placeholder.textContent = messageOf(error)),
      );
      return [placeholder];
    };
    const open = node.childElementCount < openedAtOnce;
    node.append(renderFileBox([element("span", "path", nameOf(change))], build, open));
  }
  return node;
}

/** @param {Entry} entry */
function renderDetail({ event, hash }) {
  const { type, data } = event;
  const diff = type === "tool.finished" ? data.result.diff : "diff" in data && data.diff;
  const changes =
    type === "files.changed"
      ? renderLogged(data.files)
      : diff && whenLoaded(/** @type {LongText} */ (diff), { readBlob }, renderFiles);
  const renderData = () =>
    element(
      "div",
      "stack",
      element("pre", "output", JSON.stringify(data, null, 2)),
      element("p", "muted", "Hash ", element("code", "", hash)),
    );
  const logged = changes ? folded("muted", ["As logged"], renderData) : renderData();
  return element("div", "stack detail", changes, logged);
}

/**
 * @param {Entry} entry
 * @param {Entry[]} entries
 */
function renderEntry(entry, entries) {
  const { seq, time, type } = entry.event;
  const { text, tone = "" } = summarise(eventOf(entry), entries);
  const cells = [
    element("span", "seq", String(seq)),
    element("time", "", new Date(time).toLocaleTimeString([], { hourCycle: "h23" })),
    element("code", "type", type),
    element("span", `what ${tone}`, firstLine(text)),
  ];
  return folded(type === "turn.started" ? "entry turn" : "entry", cells, () => renderDetail(entry));
}

/** Every logged event of a session, to inspect. It is drawn only while it is shown. */
export class Timeline {
  #rows = element("div", "panel-body");
  #totals = element("span", "muted totals");
  #filter = filters.All;
  #drawn = 0;
  /** @type {Entry[]} */
  #entries = [];

  constructor() {
    const buttons = Object.entries(filters).map(([name, types]) => {
      const select = () => {
        for (const other of buttons) other.ariaPressed = String(other === node);
        this.#filter = types;
        this.#clear();
        this.#draw();
      };
      const node = button("quiet", select, name);
      node.ariaPressed = String(types === this.#filter);
      return node;
    });
    this.node = element(
      "div",
      "panel",
      element("div", "toolbar filters", ...buttons, this.#totals),
      this.#rows,
    );
  }

  /**
   * @param {Entry[]} entries The same list for as long as the session is, which only grows.
   * @param {Usage} usage
   */
  show(entries, usage = { input: 0, output: 0, cached: 0 }) {
    if (entries !== this.#entries) this.#clear();
    this.#entries = entries;
    const tokens = `${compact(usage.input)} tokens in (${compact(usage.cached)} cached), ${compact(usage.output)} out`;
    this.#totals.textContent = `${count(entries.length, "event")} · ${tokens}`;
    this.#draw();
  }

  #clear() {
    this.#drawn = 0;
    this.#rows.replaceChildren();
  }

  #draw() {
    const fresh = this.#entries
      .slice(this.#drawn)
      .filter(({ event }) => this.#filter.test(event.type));
    const opened = fresh.filter(({ event }) => event.type === "files.changed").slice(-openedAtOnce);
    for (const entry of fresh) {
      const row = this.#rows.appendChild(renderEntry(entry, this.#entries));
      if (this.#filter === filters.Diffs && opened.includes(entry)) row.open = true;
    }
    this.#drawn = this.#entries.length;
  }
}
