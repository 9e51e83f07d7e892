import { button, element, icon, labelled } from "./dom.js";
import { Drafts } from "./drafts.js";
import { compact, firstLine } from "./words.js";

/** @import { ChatHost, ChatStatus, DraftStore } from "./host.js" */
/** @import { SessionState } from "./session-state.js" */
/** @import { Template } from "./protocol.js" */

const promptsRemembered = 200;

/** The box in which prompts are written, with the session's mode, model and usage. */
export class Composer {
  #host;
  #drafts;
  #input = element("textarea");
  #suggestions = element("div", "suggestions");
  #attachment = button("chip attachment", () => this.#setAttach(!this.#attach));
  #usage = element("span", "usage");
  #mode;
  #model;
  #stop;
  #send = labelled(
    button("primary square", () => this.#submit(), icon("send")),
    "Send (Enter)",
  );
  #attach = true;
  #busy = false;
  /**
   * The prompts of the sessions that have been shown, the newest first.
   * @type {string[]}
   */
  #history = [];
  /**
   * Prompts to send once the turn has ended, one for each turn.
   * @type {string[]}
   */
  #queue = [];
  #queueRows = element("div", "queue");
  /** @type {Template[]} */
  #templates = [];
  /** @type {Template[]} */
  #suggested = [];
  #selected = 0;

  /**
   * @param {ChatHost} host
   * @param {DraftStore} store
   */
  constructor(host, store) {
    this.#drafts = new Drafts(store);
    this.#host = host;
    this.#mode = button("quiet mode", () => host.pick("mode"));
    this.#model = button("quiet model", () => host.pick("model"));
    this.#stop = labelled(
      button("secondary square", () => host.cancel(), icon("stop")),
      "Stop (Esc)",
    );
    Object.assign(this.#input, { rows: 1, ariaLabel: "Prompt" });
    Object.assign(this.#suggestions, { role: "listbox", ariaLabel: "Prompt templates" });
    this.#input.addEventListener("input", () => {
      this.#drafts.save(this.#input.value);
      this.#refresh();
    });
    this.#input.addEventListener("keydown", (event) => {
      if (!event.isComposing && this.#onKey(event)) event.preventDefault();
    });
    const bar = element("div", "bar", this.#mode, this.#model, this.#usage, this.#stop, this.#send);
    this.node = element(
      "div",
      "composer drives",
      this.#queueRows,
      this.#suggestions,
      this.#attachment,
      this.#input,
      bar,
    );
    this.#setAttach(true);
    this.#refresh();
  }

  focus() {
    this.#input.focus();
  }

  /** Turns to another session. What was queued goes back into the draft of the last one. */
  reset() {
    this.endTurn(false);
    this.#drafts.leave();
    this.#showDraft();
  }

  /** @param {string} sessionId The session that is shown, which has had a turn. */
  claimDraft(sessionId) {
    if (this.#drafts.claim(sessionId)) this.#showDraft();
  }

  /** @param {string} prompt */
  remember(prompt) {
    const others = this.#history.filter((other) => other !== prompt);
    this.#history = [prompt, ...others].slice(0, promptsRemembered);
  }

  /** @param {boolean} completed If not, the queued prompts may no longer be wanted, and are handed back. */
  endTurn(completed) {
    const due = this.#queue.splice(0, completed ? 1 : Infinity).join("\n");
    if (!due) return;
    this.#showQueue();
    if (completed) void this.#deliver(due, false);
    else this.#handBack(due);
  }

  /** @param {ChatStatus} status */
  showStatus({ attachment, templates = [] }) {
    const changed = templates.length !== this.#templates.length;
    this.#templates = templates;
    if (changed) this.#refresh();
    this.#attachment.hidden = !attachment;
    this.#attachment.replaceChildren(icon("file"), attachment ?? "");
  }

  /**
   * @param {SessionState} session
   * @param {ChatStatus["defaults"]} defaults
   */
  showSession(session, defaults) {
    const { busy, mode = defaults?.mode, model = defaults?.model, usage, contextTokens } = session;
    this.#busy = busy;
    this.#stop.hidden = !busy;
    this.#input.placeholder = busy
      ? "Steer the agent, or queue with Alt+Enter…"
      : "Ask, or describe a change…";
    this.#mode.textContent = mode ?? "mode";
    this.#model.textContent = model?.replace(/^[^/]*\//, "") ?? "model";
    labelled(this.#mode, `Mode: ${mode ?? "default"}`);
    labelled(this.#model, `Model: ${model ?? "default"}`);
    this.#usage.textContent = usage.input
      ? `↑${compact(usage.input)} ↓${compact(usage.output)} ${session.usageSummary}`.trim()
      : "";
    this.#usage.title =
      `${usage.input} tokens in (${usage.cached} cached) and ${usage.output} out. ` +
      `The last request held ${contextTokens}. ${session.usageSummary}`.trim();
  }

  /** @param {boolean} attach */
  #setAttach(attach) {
    this.#attach = attach;
    this.#attachment.ariaPressed = String(attach);
    this.#attachment.title = attach
      ? "Sent with the prompt. Click to leave out."
      : "Click to send with the prompt.";
  }

  /** @param {string} text */
  #setText(text) {
    this.#input.value = text;
    this.#drafts.save(text);
    this.#refresh();
  }

  #showDraft() {
    this.#input.value = this.#drafts.text;
    this.#refresh();
  }

  /** @param {string} text */
  #handBack(text) {
    this.#setText([text, this.#input.value].filter(Boolean).join("\n"));
  }

  #showQueue() {
    const rows = this.#queue.map((text, index) => {
      const takeBack = () => {
        this.#queue.splice(index, 1);
        this.#showQueue();
        this.#handBack(text);
        this.focus();
      };
      const row = button("quiet", takeBack, `Queued: ${firstLine(text)}`);
      return Object.assign(row, { title: "Sent when the turn ends. Click to take it back." });
    });
    this.#queueRows.replaceChildren(...rows);
  }

  /**
   * Shows an older or a newer prompt, unless the box holds something that the user wrote.
   * @param {1 | -1} step
   */
  #recall(step) {
    const { value, selectionStart } = this.#input;
    const index = value ? this.#history.indexOf(value) : -1;
    const passed = step > 0 ? value.slice(0, selectionStart) : value.slice(selectionStart);
    if ((value && index < 0) || passed.includes("\n")) return false;
    if (index + step < this.#history.length) this.#setText(this.#history[index + step] ?? "");
    return true;
  }

  #refresh(selected = 0) {
    const typed = /^\/(\S*)$/.exec(this.#input.value)?.[1];
    this.#suggested =
      typed === undefined ? [] : this.#templates.filter(({ name }) => name.startsWith(typed));
    this.#selected = selected;
    this.#suggestions.replaceChildren(
      ...this.#suggested.map(({ name, description }, index) => {
        const option = button(
          "",
          () => this.#complete(index),
          `/${name} `,
          element("span", "muted", description),
        );
        return Object.assign(option, {
          role: "option",
          tabIndex: -1,
          ariaSelected: String(index === selected),
        });
      }),
    );
    this.#send.disabled = !this.#input.value.trim();
    this.#input.style.height = "auto";
    if (this.#input.value) this.#input.style.height = `${this.#input.scrollHeight}px`;
  }

  /** @param {number} index */
  #complete(index) {
    this.#setText(`/${this.#suggested[index]?.name ?? ""} `);
    this.focus();
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {boolean} Whether the key was used.
   */
  #onKey({ key, shiftKey, altKey }) {
    const choices = this.#suggested.length;
    if (shiftKey) return false;
    if (choices > 0 && (key === "ArrowDown" || key === "ArrowUp")) {
      this.#refresh((this.#selected + (key === "ArrowDown" ? 1 : choices - 1)) % choices);
    } else if (choices > 0 && (key === "Tab" || key === "Enter")) {
      this.#complete(this.#selected);
    } else if (key === "Enter") {
      this.#submit(altKey && this.#busy);
    } else if (key === "Escape" && this.#busy) {
      void this.#host.cancel();
    } else if (key === "ArrowUp" || key === "ArrowDown") {
      return this.#recall(key === "ArrowUp" ? 1 : -1);
    } else {
      return false;
    }
    return true;
  }

  #submit(queued = false) {
    const text = this.#input.value.trim();
    if (!text) return;
    this.remember(text);
    this.#setText("");
    this.focus();
    if (queued) this.#queue.push(text);
    else void this.#deliver(text, this.#attach);
    this.#showQueue();
  }

  /**
   * @param {string} text
   * @param {boolean} attach
   */
  async #deliver(text, attach) {
    try {
      await this.#host.prompt(text, attach);
    } catch {
      // The view says why.
      this.#handBack(text);
    }
  }
}
