import { request } from "./api.js";

/** A third of the time for which the server honours a hold. */
const renewalMs = 10_000;

/** The sessions that this tab needs open. The server closes the others once they are idle. */
export class Holds {
  #tab = crypto.randomUUID();
  /** @type {Set<{ sessionId: string }>} */
  #held = new Set();
  #sentAt = 0;
  #order = 0;

  constructor() {
    window.addEventListener("pagehide", () => {
      this.#held.clear();
      void this.#send();
    });
  }

  /**
   * Resolves to the function that lets go.
   * @param {string} sessionId
   */
  async take(sessionId) {
    const hold = { sessionId };
    this.#held.add(hold);
    await this.#send();
    return () => {
      if (this.#held.delete(hold)) void this.#send();
    };
  }

  renew() {
    if (this.#held.size > 0 && Date.now() - this.#sentAt > renewalMs) void this.#send();
  }

  /** One that fails is made up for by the next renewal. */
  async #send() {
    this.#sentAt = Date.now();
    const sessionIds = [...new Set([...this.#held].map(({ sessionId }) => sessionId))];
    const params = { tab: this.#tab, order: ++this.#order, sessionIds };
    await request("web/hold", params, { keepalive: true }).catch(() => undefined);
  }
}
