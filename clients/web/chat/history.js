/** @import { PromptStore } from "./host.js" */

const storeKey = "history";
const promptsRemembered = 200;
/** The store is written at every key, so it takes only this much. */
const stored = { prompts: 50, characters: 2000 };

/**
 * @param {string} prompt
 * @param {string[]} prompts
 */
const putFirst = (prompt, prompts) => [prompt, ...prompts.filter((other) => other !== prompt)];

/** The prompts that were sent from here, and those of the sessions that have been shown. */
export class History {
  #store;
  /** The newest first. */
  prompts;

  /** @param {PromptStore} store */
  constructor(store) {
    this.#store = store;
    this.prompts = this.#load();
  }

  /** @param {string} prompt */
  add(prompt) {
    this.prompts = putFirst(prompt, this.prompts).slice(0, promptsRemembered);
  }

  /**
   * Adds it for after a reload too.
   * @param {string} prompt
   */
  save(prompt) {
    this.add(prompt);
    if (prompt.length > stored.characters) return;
    const prompts = putFirst(prompt, this.#load()).slice(0, stored.prompts);
    this.#store.set(storeKey, JSON.stringify(prompts));
  }

  #load() {
    /** @type {unknown} */
    const parsed = JSON.parse(this.#store.get(storeKey) || "[]");
    return /** @type {string[]} */ (parsed);
  }
}
