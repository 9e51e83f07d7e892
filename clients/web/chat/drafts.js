/** @import { DraftStore } from "./host.js" */
/** @import { ContextItem } from "./protocol.js" */

/** Sessions that have had no turn may be deleted, or not be made yet, so they share one draft. */
const unusedKey = "";
/** The store is small, so a draft's items past this size last only until a reload. */
const storedItemBytes = 256 * 1024;

/** Keeps the unsent prompt of each session. */
export class Drafts {
  #store;
  #key = unusedKey;
  /** Whether the draft was typed since the view last turned to another session. */
  #fresh = false;
  /** @type {Map<string, ContextItem[]>} */
  #items = new Map();

  /** @param {DraftStore} store */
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
    const known = this.#items.get(this.#key);
    if (known) return known;
    /** @type {unknown} */
    const parsed = JSON.parse(this.#store.get(`items.${this.#key}`) || "[]");
    return /** @type {ContextItem[]} */ (parsed);
  }

  /** @param {ContextItem[]} items */
  saveItems(items) {
    this.#fresh = true;
    this.#items.set(this.#key, items);
    let room = storedItemBytes;
    const fitting = items.filter((item) => (room -= JSON.stringify(item).length) >= 0);
    this.#store.set(`items.${this.#key}`, fitting.length > 0 ? JSON.stringify(fitting) : "");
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
}
