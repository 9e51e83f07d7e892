import { messageOf } from "../chat/words.js";
import { Disconnected } from "./api.js";

/** Runs one piece of work after another, and reports those that fail. */
export class WorkQueue {
  /** Resolves when all that has been added so far is over. */
  done = Promise.resolve();
  /** @type {Set<string>} */
  #pending = new Set();
  #report;

  /** @param {(message: string) => void} report */
  constructor(report) {
    this.#report = report;
  }

  /** @param {() => Promise<void>} work */
  add(work) {
    this.done = this.done.then(work).catch((/** @type {unknown} */ error) => {
      if (!(error instanceof Disconnected)) this.#report(messageOf(error));
    });
  }

  /**
   * Does nothing while work of that name is waiting or under way, as after a double click.
   * @param {string} name
   * @param {() => Promise<void>} work
   */
  addOnce(name, work) {
    if (this.#pending.has(name)) return;
    this.#pending.add(name);
    this.add(() => work().finally(() => this.#pending.delete(name)));
  }
}
