/** @import { DraftStore } from "./host.js" */

/** Sessions that have had no turn may be deleted, or not be made yet, so they share one draft. */
const unusedKey = "";

/** Keeps the unsent prompt of each session. */
export class Drafts {
  #store;
  #key = unusedKey;
  /** Whether the draft was typed since the view last turned to another session. */
  #fresh = false;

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
    if (typed) this.save("");
    this.#key = sessionId;
    if (typed) this.save([this.text, typed].filter(Boolean).join("\n"));
    return true;
  }
}
