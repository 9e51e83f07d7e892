import { renderDiff } from "../chat/diff.js";
import { button, element, folded, whenLoaded } from "../chat/dom.js";
import { eventOf } from "../chat/session-state.js";
import { compact, count, describeResult, describeSandbox, firstLine } from "../chat/words.js";
import { readBlob } from "./api.js";

/** @import { Entry, LongText, SessionEvent, Usage } from "../chat/protocol.js" */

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
 * @param {SessionEvent} event
 * @returns {{ text: string, tone?: string }}
 */
function summarise({ type, data }) {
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
    case "approval.resolved":
      return { text: data.decision, tone: data.decision.startsWith("allow") ? "good" : "bad" };
    case "files.changed":
      return { text: `${data.origin}: ${data.files.map(({ path }) => path).join(", ")}` };
    case "tool.finished":
      return describeResult(data);
    case "network.decided":
      return {
        text: `${data.host}:${data.port} ${data.allowed ? "allowed" : "blocked"}`,
        tone: data.allowed ? "" : "bad",
      };
    case "review.undone":
      return { text: `${data.action}: ${data.files.join(", ")}` };
    case "notice":
      return { text: data.message };
    case "turn.finished":
      return { text: data.error?.message ?? data.reason, tone: data.error && "bad" };
    default:
      return { text: "" };
  }
}

/** @param {Entry} entry */
function renderDetail({ event, hash }) {
  const { type, data } = event;
  const diff = type === "tool.finished" ? data.result.diff : "diff" in data && data.diff;
  return element(
    "div",
    "stack detail",
    diff && whenLoaded(/** @type {LongText} */ (diff), { readBlob }, renderDiff),
    element("pre", "output", JSON.stringify(data, null, 2)),
    element("p", "muted", "Hash ", element("code", "", hash)),
  );
}

/** @param {Entry} entry */
function renderEntry(entry) {
  const { seq, time, type } = entry.event;
  const { text, tone = "" } = summarise(eventOf(entry));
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
  #rows = element("div", "entries");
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
      "timeline",
      element("div", "filters", ...buttons, this.#totals),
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
    for (const entry of this.#entries.slice(this.#drawn)) {
      if (this.#filter.test(entry.event.type)) this.#rows.append(renderEntry(entry));
    }
    this.#drawn = this.#entries.length;
  }
}
