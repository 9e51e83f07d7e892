import { button, element } from "./dom.js";
import { unmasked } from "./words.js";

/** @import { ChatHost } from "./host.js" */
/** @import { Completion, Template } from "./protocol.js" */
/** @typedef {{ label: string, detail?: string, insertText: string }} Suggestion */

/** An `@` that starts a word, and what follows it up to the cursor. A quoted name may hold spaces. */
const mentionPattern = /(?<![^\s(])@(!?"[^"\n]{0,300}|[^\s"]{0,300})$/;

/**
 * A file's name comes before its folder, so that a long path cannot hide it.
 * @param {Completion} completion
 * @returns {Suggestion}
 */
function describe({ label, kind, detail, insertText }) {
  const [, folder, name] = (["file", "folder"].includes(kind) && /^(.+)\/(.+)$/.exec(label)) || [];
  return { label: name ?? label, detail: [folder, detail].filter(Boolean).join(" · "), insertText };
}

/** The list that completes a `/template` or an `@mention` in the prompt box. */
export class Suggestions {
  node = element("div", "suggestions");
  #input;
  #complete;
  #onInsert;
  /** @type {Template[]} */
  #templates = [];
  /** @type {Suggestion[]} */
  #items = [];
  #selected = 0;
  /** The text before the cursor that is being completed. */
  #typed = "";
  /**
   * The request for `#typed`, until it is answered.
   * @type {Promise<void> | undefined}
   */
  #pending;

  /**
   * @param {HTMLTextAreaElement} input
   * @param {ChatHost["complete"]} complete
   * @param {() => void} onInsert
   */
  constructor(input, complete, onInsert) {
    this.#input = input;
    this.#complete = complete;
    this.#onInsert = onInsert;
    Object.assign(this.node, { role: "listbox", ariaLabel: "Suggestions" });
    for (const type of ["keyup", "click"]) input.addEventListener(type, () => this.refresh());
  }

  /** @param {Template[]} templates */
  setTemplates(templates) {
    if (templates.length !== this.#templates.length) this.#typed = "";
    this.#templates = templates;
    this.refresh();
  }

  refresh() {
    const { value, selectionStart } = this.#input;
    const before = value.slice(0, selectionStart);
    const template = before === value ? /^\/\S*$/.exec(value)?.[0] : undefined;
    const typed = template ?? mentionPattern.exec(before)?.[0] ?? "";
    if (typed === this.#typed) return;
    this.#typed = typed;
    this.#pending = undefined;
    if (template) {
      const all = this.#templates.map(({ name, description }) => ({
        label: `/${name}`,
        detail: description,
        insertText: `/${name}`,
      }));
      this.#show(all.filter(({ label }) => label.startsWith(template)));
    } else if (typed && this.#complete) {
      const pending = this.#complete(typed.slice(1).replace('"', ""))
        // With no list, the mention can still be typed in full.
        .catch(() => [])
        .then((items) => {
          if (this.#pending !== pending) return;
          this.#pending = undefined;
          this.#show(items.map(describe));
        });
      this.#pending = pending;
    } else {
      this.#show([]);
    }
  }

  /** The list stays shut until the text at the cursor changes. */
  dismiss() {
    this.#pending = undefined;
    this.#show([]);
  }

  /**
   * @param {string} key
   * @returns {boolean} Whether the key was used.
   */
  onKey(key) {
    const choices = this.#items.length;
    if (choices === 0) return false;
    if (key === "ArrowDown" || key === "ArrowUp")
      this.#show(this.#items, (this.#selected + (key === "ArrowDown" ? 1 : choices - 1)) % choices);
    else if (key === "Tab" || key === "Enter") void this.#insertSelected();
    else if (key === "Escape") this.dismiss();
    else return false;
    return true;
  }

  /** A quick typist is ahead of the list, and means the best match for all that they typed. */
  async #insertSelected() {
    const typed = this.#typed;
    if (this.#pending) await this.#pending;
    const item = this.#items[this.#selected];
    if (item && typed === this.#typed) this.#insert(item);
  }

  /** @param {Suggestion} item */
  #insert({ insertText }) {
    const end = this.#input.selectionStart;
    this.#input.setRangeText(`${insertText} `, end - this.#typed.length, end, "end");
    this.#input.focus();
    this.#onInsert();
  }

  /** @param {Suggestion[]} items */
  #show(items, selected = 0) {
    this.#items = items;
    this.#selected = selected;
    const rows = items.map((item, index) => {
      const detail = element("span", "muted", unmasked(item.detail ?? ""));
      const row = button("", () => this.#insert(item), `${unmasked(item.label)} `, detail);
      return Object.assign(row, {
        role: "option",
        tabIndex: -1,
        ariaSelected: String(index === selected),
      });
    });
    this.node.replaceChildren(...rows);
    rows[selected]?.scrollIntoView({ block: "nearest" });
  }
}
