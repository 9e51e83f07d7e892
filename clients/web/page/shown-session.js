import { eventOf, SessionState } from "../chat/session-state.js";
import { request } from "./api.js";

/** @import { ChatView } from "../chat/chat.js" */
/** @import { Entry } from "../chat/protocol.js" */
/** @import { Holds } from "./holds.js" */
/** @import { News, PageNotification } from "./requests.js" */
/** @typedef {"working" | "following" | "reviewing"} Purpose */

/** The session on the page. It is read from its log, and opened only while there is a need. */
export class ShownSession {
  state = new SessionState();
  /** @type {Entry[]} */
  entries = [];
  /** @type {ChatView | undefined} */
  #chat;
  #holds;
  #onChange;
  /** @type {Map<Purpose, Promise<() => void>>} */
  #held = new Map();
  #work = Promise.resolve();
  /** Notifications before this one are older than what has been read. */
  #cursor = 0;
  /**
   * The event that the next deltas follow, if that is known. The log may have been read past it.
   * @type {number | undefined}
   */
  #streamSeq;

  /**
   * @param {string} id
   * @param {ChatView} chat
   * @param {Holds} holds
   * @param {() => void} onChange
   */
  constructor(id, chat, holds, onChange) {
    this.id = id;
    this.#chat = chat;
    this.#holds = holds;
    this.#onChange = onChange;
  }

  /** Reads the log, and the reply that is under way. */
  start() {
    return this.#inOrder(async () => {
      await this.#read();
      const { cursor, notifications } = await request("web/recent", { sessionId: this.id });
      this.#cursor = cursor;
      for (const notification of notifications) await this.#apply(notification);
      await this.#read();
    });
  }

  /** From now on, nothing of it is shown. */
  leave() {
    this.#chat = undefined;
    for (const purpose of this.#held.keys()) this.release(purpose);
  }

  /** Reads what the log has gained. */
  catchUp() {
    return this.#inOrder(() => this.#read());
  }

  /** @param {News} news */
  receive({ cursor, missed, notifications }) {
    // Out of order, since the steps before may be waiting for the holder that it is about.
    for (const { method, params } of notifications)
      if (method === "web/warning" && ["", this.id].includes(params.sessionId))
        this.#chat?.warn(params.message);
    return this.#inOrder(async () => {
      if (missed) {
        this.#streamSeq = undefined;
        await this.#read();
      }
      for (const [index, notification] of notifications.entries()) {
        const isNew = cursor - notifications.length + index >= this.#cursor;
        if (isNew && notification.params.sessionId === this.id) await this.#apply(notification);
      }
    });
  }

  /**
   * Runs `work` with the session open in the server, whichever process has its lock.
   * @template T
   * @param {(sessionId: string) => Promise<T>} work
   */
  async using(work) {
    const release = await this.#holds.take(this.id);
    try {
      await this.#inOrder(async () => {
        const afterSeq = this.state.lastSeq;
        const page = await request("session/attach", { sessionId: this.id, afterSeq });
        this.#add(page.events);
        if (page.more) await this.#read();
      });
      return await work(this.id);
    } finally {
      release();
    }
  }

  /**
   * Once it is open, keeps it so until `release` or `leave`.
   * @param {Purpose} purpose
   */
  hold(purpose) {
    if (this.#held.has(purpose)) return;
    this.#held.set(purpose, this.#holds.take(this.id));
    if (!this.#chat) this.release(purpose);
  }

  /** @param {Purpose} purpose */
  isHeldFor(purpose) {
    return this.#held.has(purpose);
  }

  /** @param {Purpose} purpose */
  release(purpose) {
    void this.#held.get(purpose)?.then((release) => release());
    this.#held.delete(purpose);
  }

  /** @param {PageNotification} notification */
  async #apply({ method, params }) {
    if (method === "session/delta") {
      const isStale = (this.#streamSeq ?? Infinity) < this.state.lastSeq;
      if (this.state.busy && !isStale) this.#chat?.addDelta(params);
    } else if (method === "session/failed") {
      this.state.endTurn();
      this.#chat?.abandonTurn(params.message);
    } else if (method === "web/closed") {
      this.#streamSeq = undefined;
      this.release("following");
    } else if ("event" in params) {
      this.#streamSeq = params.event.seq;
      if (params.event.seq > this.state.lastSeq + 1) await this.#read();
      else this.#add([params]);
    }
  }

  /** @param {() => Promise<void>} step */
  #inOrder(step) {
    const done = this.#work.then(step);
    this.#work = done.catch(() => undefined);
    return done;
  }

  async #read() {
    for (let more = true; more && this.#chat;) {
      const page = await request("session/load", {
        sessionId: this.id,
        afterSeq: this.state.lastSeq,
        readOnly: true,
      });
      this.#add(page.events);
      more = page.more;
    }
  }

  /** @param {Entry[]} entries */
  #add(entries) {
    const fresh = entries.filter(({ event }) => event.seq > this.state.lastSeq);
    if (fresh.length === 0 || !this.#chat) return;
    for (const entry of fresh) {
      this.entries.push(entry);
      this.state.add(entry.event);
    }
    this.#chat.addEvents(fresh.map(eventOf));
    this.#onChange();
  }
}
