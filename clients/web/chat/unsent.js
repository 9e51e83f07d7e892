/** @import { PromptStore } from "./host.js" */
/** @import { ContextItem, Prompt } from "./protocol.js" */

/** Sessions that have had no turn may be deleted, or not be made yet, so they share one unsent prompt. */
const unusedKey = "";
/** The store is small, so a prompt's items past this size last only until a reload. */
const storedItemBytes = 256 * 1024;

/** @param {ContextItem[]} items */
function storable(items) {
  let room = storedItemBytes;
  return items.filter((item) => (room -= JSON.stringify(item).length) >= 0);
}

/** Keeps the unsent prompt of each session. */
export class UnsentPrompts {
  #store;
  #key = unusedKey;
  /** Whether the prompt was typed since the view last turned to another session. */
  #fresh = false;
  /** @type {Map<string, ContextItem[]>} */
  #items = new Map();

  /** @param {PromptStore} store */
  constructor(store) {
    this.#store = store;
  }

  get text() {
    return this.#store.get(this.#key);
  }

  /** @param {string} text */
  save(text) {
    this.#fresh = true;
    this.#store.set(this.#key, text);
  }

  get items() {
    return this.#items.get(this.#key) ?? /** @type {ContextItem[]} */ (this.#loadList("items"));
  }

  /** @param {ContextItem[]} items */
  saveItems(items) {
    this.#fresh = true;
    this.#items.set(this.#key, items);
    this.#saveList("items", storable(items));
  }

  /** The prompts that were queued when the view was last unloaded. */
  get queue() {
    return /** @type {Prompt[]} */ (this.#loadList("queue"));
  }

  /** @param {Prompt[]} prompts */
  saveQueue(prompts) {
    const stored = prompts.map(({ text, context = [] }) => ({ text, context: storable(context) }));
    this.#saveList("queue", stored);
  }

  /** Until `claim` is called, the session counts as unused. */
  leave() {
    this.#key = unusedKey;
    this.#fresh = false;
  }

  /**
   * What was typed while the session was loading, or its first turn starting, is its own.
   * @param {string} sessionId
   * @returns {boolean} Whether `text` may have changed.
   */
  claim(sessionId) {
    if (this.#key === sessionId) return false;
    const typed = this.#fresh && this.text;
    const added = this.#fresh ? this.items : [];
    if (typed) this.save("");
    if (added.length > 0) this.saveItems([]);
    this.#key = sessionId;
    if (added.length > 0) this.saveItems([...this.items, ...added]);
    if (typed) this.save([this.text, typed].filter(Boolean).join("\n"));
    return true;
  }

  /**
   * @param {string} name
   * @returns {unknown}
   */
  #loadList(name) {
    return JSON.parse(this.#store.get(`${name}.${this.#key}`) || "[]");
  }

  /**
   * @param {string} name
   * @param {unknown[]} list
   */
  #saveList(name, list) {
    this.#store.set(`${name}.${this.#key}`, list.length > 0 ? JSON.stringify(list) : "");
  }
}
