import { button, element, icon, labelled } from "./dom.js";
import { compact } from "./words.js";

/** @import { ChatHost, ChatStatus } from "./host.js" */
/** @import { SessionState } from "./session-state.js" */
/** @import { Template } from "./protocol.js" */

/** The box in which prompts are written, with the session's mode, model and usage. */
export class Composer {
  #host;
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
  #lastPrompt = "";
  /** @type {Template[]} */
  #templates = [];
  /** @type {Template[]} */
  #suggested = [];
  #selected = 0;

  /** @param {ChatHost} host */
  constructor(host) {
    this.#host = host;
    this.#mode = button("quiet mode", () => host.pick("mode"));
    this.#model = button("quiet model", () => host.pick("model"));
    this.#stop = labelled(
      button("secondary square", () => host.cancel(), icon("stop")),
      "Stop (Esc)",
    );
    Object.assign(this.#input, { rows: 1, ariaLabel: "Prompt" });
    Object.assign(this.#suggestions, { role: "listbox", ariaLabel: "Prompt templates" });
    this.#input.addEventListener("input", () => this.#refresh());
    this.#input.addEventListener("keydown", (event) => {
      if (!event.isComposing && this.#onKey(event)) event.preventDefault();
    });
    const bar = element("div", "bar", this.#mode, this.#model, this.#usage, this.#stop, this.#send);
    this.node = element(
      "div",
      "composer drives",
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
    this.#input.placeholder = busy ? "Steer the agent…" : "Ask, or describe a change…";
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
    this.#refresh();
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
  #onKey({ key, shiftKey }) {
    const choices = this.#suggested.length;
    if (shiftKey) return false;
    if (choices > 0 && (key === "ArrowDown" || key === "ArrowUp")) {
      this.#refresh((this.#selected + (key === "ArrowDown" ? 1 : choices - 1)) % choices);
    } else if (choices > 0 && (key === "Tab" || key === "Enter")) {
      this.#complete(this.#selected);
    } else if (key === "Enter") {
      void this.#submit();
    } else if (key === "Escape" && this.#busy) {
      void this.#host.cancel();
    } else if (key === "ArrowUp" && !this.#input.value) {
      this.#setText(this.#lastPrompt);
    } else {
      return false;
    }
    return true;
  }

  async #submit() {
    const text = this.#input.value.trim();
    if (!text) return;
    this.#lastPrompt = text;
    this.#setText("");
    this.focus();
    try {
      await this.#host.prompt(text, this.#attach);
    } catch {
      // The view says why. What was written is handed back.
      this.#setText([text, this.#input.value].filter(Boolean).join("\n"));
    }
  }
}
