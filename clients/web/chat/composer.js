import { readImage, renderItem } from "./context-items.js";
import { button, element, icon, labelled } from "./dom.js";
import { UnsentPrompts } from "./unsent.js";
import { History } from "./history.js";
import { Suggestions } from "./suggestions.js";
import { compact, firstLine } from "./words.js";

/** @import { ChatHost, ChatStatus, PromptStore } from "./host.js" */
/** @import { SessionState } from "./session-state.js" */
/** @import { ContextItem, Prompt } from "./protocol.js" */

/** The box in which prompts are written, with the session's mode, model and usage. */
export class Composer {
  #host;
  #unsent;
  #input = element("textarea");
  #suggestions;
  #history;
  #chips = element("span", "chips");
  #attachment = button("chip attachment", () => this.#setAttach(!this.#attach));
  #usage = element("span", "usage");
  #mode;
  #model;
  #stop;
  #send = labelled(
    button("primary square", () => this.#submit(), icon("send")),
    "Send (Enter)",
  );
  #sendAsDraft = labelled(
    button("quiet square", () => this.#submit("draft"), icon("draft")),
    "Send as a draft, which leaves your files alone until you merge it",
  );
  #attach = true;
  #busy = false;
  /** The earlier prompt that an arrow key put in the box. One that was handed back is unsent work. */
  #recalled = "";
  /**
   * Prompts to send once the turn has ended, one for each turn.
   * @type {Prompt[]}
   */
  #queue = [];
  #queueRows = element("div", "queue");

  /**
   * @param {ChatHost} host
   * @param {PromptStore} store
   */
  constructor(host, store) {
    this.#unsent = new UnsentPrompts(store);
    this.#history = new History(store);
    this.#host = host;
    const edited = () => {
      this.#unsent.save(this.#input.value);
      this.#refresh();
    };
    this.#suggestions = new Suggestions(this.#input, host.complete, edited);
    this.#mode = button("quiet mode", () => host.pick("mode"));
    this.#model = button("quiet model", () => host.pick("model"));
    this.#stop = labelled(
      button("secondary square", () => host.cancel(), icon("stop")),
      "Stop (Esc)",
    );
    Object.assign(this.#input, { rows: 1, ariaLabel: "Prompt" });
    this.#input.addEventListener("input", edited);
    this.#input.addEventListener("keydown", (event) => {
      if (!event.isComposing && this.#onKey(event)) event.preventDefault();
    });
    const bar = element(
      "div",
      "bar",
      this.#mode,
      this.#model,
      this.#usage,
      this.#sendAsDraft,
      this.#stop,
      this.#send,
    );
    this.node = element(
      "div",
      "composer drives",
      this.#queueRows,
      this.#suggestions.node,
      element("div", "attached", this.#attachment, this.#chips),
      this.#input,
      bar,
    );
    this.#setAttach(true);
    this.#refresh();
  }

  focus() {
    this.#input.focus();
  }

  /** Turns to another session. What was queued goes back into the box of the last one. */
  reset() {
    this.endTurn(false);
    this.#unsent.leave();
    this.#showUnsent();
  }

  /** @param {string} sessionId The session that is shown, which has had a turn. */
  claimUnsent(sessionId) {
    if (!this.#unsent.claim(sessionId)) return;
    this.#showUnsent();
    this.#queue.unshift(...this.#unsent.queue);
    this.endTurn(false);
  }

  /** @param {string} prompt */
  remember(prompt) {
    this.#history.add(prompt);
  }

  /**
   * Puts it in the box, before what is there.
   * @param {Prompt} prompt
   */
  offer({ text, context = [] }) {
    this.#setItems([...this.#unsent.items, ...context]);
    this.#setText([text, this.#input.value].filter(Boolean).join("\n"));
  }

  /** @param {File[]} files */
  async addImages(files) {
    for (const file of files) this.offer({ text: "", context: [await readImage(file)] });
    this.focus();
  }

  /** @param {boolean} completed If not, the queued prompts may no longer be wanted, and are handed back. */
  endTurn(completed) {
    const due = this.#queue.splice(0, completed ? 1 : Infinity);
    this.#queueChanged();
    for (const prompt of due.toReversed()) {
      if (completed) void this.#deliver(prompt, false);
      else this.offer(prompt);
    }
  }

  /** @param {ChatStatus} status */
  showStatus({ attachment, templates = [] }) {
    this.#suggestions.setTemplates(templates);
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
      : `Ask, or describe a change${this.#host.complete ? "; @ adds context" : "…"}`;
    this.#mode.textContent = mode ?? "mode";
    this.#model.textContent = model?.replace(/^[^/]*\//, "") ?? "model";
    labelled(this.#mode, `Mode: ${mode ?? "default"}`);
    labelled(this.#model, `Model: ${model ?? "default"}`);
    const tokens = `↑${compact(usage.input)} ↓${compact(usage.output)} `;
    const parts = usage.input ? [tokens, session.usageSummary] : [];
    this.#usage.replaceChildren(...parts.map((part) => element("span", "", part)));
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
    this.#recalled = "";
    this.#input.value = text;
    this.#unsent.save(text);
    this.#refresh();
    this.#suggestions.dismiss();
  }

  #showUnsent() {
    this.#recalled = "";
    this.#input.value = this.#unsent.text;
    this.#showItems();
    this.#refresh();
    this.#suggestions.dismiss();
  }

  /** @param {ContextItem[]} items */
  #setItems(items) {
    this.#unsent.saveItems(items);
    this.#showItems();
  }

  #showItems() {
    const { items } = this.#unsent;
    const chips = items.map((item, index) =>
      renderItem(item, () => {
        this.#setItems(items.toSpliced(index, 1));
        this.focus();
      }),
    );
    this.#chips.replaceChildren(...chips);
  }

  #queueChanged() {
    this.#unsent.saveQueue(this.#queue);
    const rows = this.#queue.map((prompt, index) => {
      const takeBack = () => {
        this.#queue.splice(index, 1);
        this.#queueChanged();
        this.offer(prompt);
        this.focus();
      };
      const row = button("quiet", takeBack, `Queued: ${firstLine(prompt.text)}`);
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
    const { prompts } = this.#history;
    const index = value ? prompts.indexOf(value) : -1;
    const passed = step > 0 ? value.slice(0, selectionStart) : value.slice(selectionStart);
    if ((value && value !== this.#recalled) || passed.includes("\n")) return false;
    if (index + step < prompts.length) this.#setText(prompts[index + step] ?? "");
    this.#recalled = this.#input.value;
    return true;
  }

  #refresh() {
    this.#suggestions.refresh();
    this.#send.disabled = this.#sendAsDraft.disabled = !this.#input.value.trim();
    this.#input.style.height = "auto";
    if (this.#input.value) this.#input.style.height = `${this.#input.scrollHeight}px`;
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {boolean} Whether the key was used.
   */
  #onKey({ key, shiftKey, altKey }) {
    if (shiftKey) return false;
    if (!altKey && this.#suggestions.onKey(key)) return true;
    if (key === "Enter") {
      this.#submit(altKey && this.#busy ? "queued" : "now");
    } else if (key === "Escape" && this.#busy) {
      void this.#host.cancel();
    } else if (key === "ArrowUp" || key === "ArrowDown") {
      return this.#recall(key === "ArrowUp" ? 1 : -1);
    } else {
      return false;
    }
    return true;
  }

  /** @param {"now" | "queued" | "draft"} how */
  #submit(how = "now") {
    const text = this.#input.value.trim();
    if (!text) return;
    const prompt = { text, context: this.#unsent.items };
    this.remember(text);
    this.#setItems([]);
    this.#setText("");
    this.focus();
    if (how === "queued") this.#queue.push(prompt);
    else void this.#deliver(prompt, this.#attach, how === "draft");
    this.#queueChanged();
  }

  /**
   * @param {Prompt} prompt
   * @param {boolean} attach
   */
  async #deliver(prompt, attach, asDraft = false) {
    this.#history.save(prompt.text);
    try {
      const { text, context } = prompt;
      if (!asDraft) await this.#host.prompt(text, attach, context);
      else if (!(await this.#host.startDraft(text, attach, context))) this.offer(prompt);
    } catch {
      // The view says why.
      this.offer(prompt);
    }
  }
}
