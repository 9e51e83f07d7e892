import { request } from "./api.js";

/** @import { News } from "./requests.js" */

/**
 * Hears of the sessions that are open in the server, as things happen. A browser allows six
 * connections to it, so only the tab that has the lock waits there, and it tells the others.
 */
export class NewsFeed {
  #channel = new BroadcastChannel("news");
  #cursor = 0;
  #work = Promise.resolve();
  #listener;

  /** @param {(news: News) => void} listener It is called at least every ten seconds. */
  constructor(listener) {
    this.#listener = listener;
  }

  /** Nothing that happens after this has ended is missed. */
  start() {
    this.#work = request("web/poll", {}).then(({ cursor }) => void (this.#cursor = cursor));
    this.#channel.onmessage = (/** @type {MessageEvent<News>} */ { data }) => {
      // A lost connection is met again in `run`.
      this.#hear(data).catch(() => undefined);
    };
    return this.#work;
  }

  /** Ends only by throwing `Disconnected`, which passes the lock to the next tab. */
  async run() {
    await navigator.locks.request("news", async () => {
      for (;;) {
        const news = await request("web/poll", { cursor: this.#cursor });
        this.#channel.postMessage(news);
        await this.#hear(news);
      }
    });
  }

  /** @param {News} told */
  #hear(told) {
    const done = this.#work.then(async () => {
      const hasGap = told.cursor - told.notifications.length > this.#cursor;
      const news = hasGap ? await request("web/poll", { cursor: this.#cursor }) : told;
      if (news.cursor < this.#cursor) return;
      const known = this.#cursor - (news.cursor - news.notifications.length);
      this.#cursor = news.cursor;
      this.#listener({ ...news, notifications: news.notifications.slice(Math.max(known, 0)) });
    });
    this.#work = done.catch(() => undefined);
    return done;
  }
}
