import { eventOf, SessionState } from "../chat/session-state.js";
import { request } from "./api.js";

/** @import { ChatView } from "../chat/chat.js" */
/** @import { Entry, Notification } from "../chat/protocol.js" */

/** The session on the page. Showing it takes no lock, so an editor may be running it. */
export class ShownSession {
  state = new SessionState();
  /** @type {Entry[]} */
  entries = [];
  /** @type {ChatView | undefined} */
  #chat;
  #onChange;
  #work = Promise.resolve();

  /**
   * @param {string} id
   * @param {ChatView} chat
   * @param {() => void} onChange
   */
  constructor(id, chat, onChange) {
    this.id = id;
    this.#chat = chat;
    this.#onChange = onChange;
  }

  /** From now on, nothing of it is shown. */
  leave() {
    this.#chat = undefined;
  }

  /** Reads what the log has gained. */
  catchUp() {
    return this.#inOrder(() => this.#read());
  }

  /** @param {Notification} notification */
  receive({ method, params }) {
    return this.#inOrder(async () => {
      if (params.sessionId !== this.id) return;
      if (method === "session/delta") {
        if (this.state.busy) this.#chat?.addDelta(params);
      } else if (method === "session/failed") {
        this.state.endTurn();
        this.#chat?.abandonTurn(params.message);
      } else if (params.event.seq > this.state.lastSeq + 1) {
        await this.#read();
      } else {
        this.#add([params]);
      }
    });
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
