import { copyCodeBlock } from "./code-block.js";
import { Composer } from "./composer.js";
import { button, element, icon, labelled } from "./dom.js";
import { renderDraftBar } from "./draft-bar.js";
import { SessionState } from "./session-state.js";
import { Transcript } from "./transcript.js";
import { describeRole, messageOf } from "./words.js";

/** @import { Banner, ChatHost, ChatStatus, PromptStore } from "./host.js" */
/** @import { Delta, Prompt, SessionEvent } from "./protocol.js" */

const followSlackPixels = 40;

function renderWelcome() {
  return element(
    "div",
    "welcome",
    icon("steps"),
    element("h2", "", "What shall we work on?"),
    element(
      "p",
      "muted",
      "Keep typing while the agent works. Its commands run in a sandbox, and its changes can be undone.",
    ),
  );
}

/**
 * Draws only what has changed, so that a button in it keeps the focus.
 * @template T
 * @param {HTMLElement} slot
 * @param {T | undefined} value
 * @param {(value: T) => Node} render
 */
function fillSlot(slot, value, render) {
  const shown = JSON.stringify(value ?? null);
  if (slot.dataset.shown === shown) return;
  slot.dataset.shown = shown;
  slot.replaceChildren(...(value ? [render(value)] : []));
}

/** The chat view. It knows nothing of where it is shown, or of how the server is reached. */
export class ChatView {
  #host;
  #composer;
  #transcript;
  #session = new SessionState();
  /** @type {string | undefined} */
  #sessionId;
  #banner = element("div", "banner-slot");
  #role = element("div", "banner-slot");
  #error = element("div", "error-slot");
  #working = element("div", "working", icon("busy"), "Working");
  #content = element("div", "content");
  #scroller = element("div", "scroller", this.#content);
  #following = true;
  /** @type {ChatStatus["defaults"]} */
  #defaults;

  /**
   * @param {ChatHost} host
   * @param {PromptStore} store
   */
  constructor(host, store) {
    this.#host = this.#reporting(host);
    this.#composer = new Composer(this.#host, store);
    this.#transcript = new Transcript(this.#host);
    this.#error.role = "alert";
    const footer = element(
      "div",
      "footer",
      this.#banner,
      this.#role,
      this.#error,
      this.#composer.node,
    );
    this.node = element("div", "chat", this.#scroller, footer);
    this.node.tabIndex = -1;
    this.node.addEventListener("keydown", (event) => {
      if (event.key !== "c" || !event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      copyCodeBlock(this.#content);
    });
    this.#acceptImages();
    this.#followGrowth();
    this.reset();
    this.setStatus({});
  }

  /**
   * Empties the view, for another session.
   * @param {string} [sessionId]
   */
  reset(sessionId) {
    this.#sessionId = sessionId;
    this.#composer.reset();
    this.#session = new SessionState();
    this.#transcript = new Transcript(this.#host);
    this.#following = true;
    this.#error.replaceChildren();
    this.#content.replaceChildren(this.#transcript.node, renderWelcome(), this.#working);
    this.#showSession();
  }

  /** @param {SessionEvent[]} events */
  addEvents(events) {
    const answering = this.#transcript.openApproval?.contains(document.activeElement);
    for (const event of events) {
      this.#session.add(event);
      this.#transcript.addEvent(event);
    }
    if (this.#sessionId && !this.#session.empty) this.#composer.claimUnsent(this.#sessionId);
    this.#showSession();
    for (const { type, data } of events) {
      if (type === "user.message" && typeof data.text === "string")
        this.#composer.remember(data.text);
      if (type === "turn.finished") this.#composer.endTurn(data.reason === "completed");
    }
    if (answering && document.hasFocus() && document.activeElement === document.body)
      this.#composer.focus();
  }

  /** @param {Delta} delta */
  addDelta(delta) {
    this.#transcript.addDelta(delta);
  }

  /**
   * Ends a turn whose end will not be logged.
   * @param {string} message
   */
  abandonTurn(message) {
    if (!this.#session.busy) return;
    this.#session.endTurn();
    this.#transcript.abandonTurn(message);
    this.#composer.endTurn(false);
    this.#showSession();
  }

  /** @param {string} message One that is in no log. */
  warn(message) {
    this.#transcript.warn(message);
  }

  /** @param {ChatStatus} status */
  setStatus(status) {
    const { banner, role: { draft, kind, parentId } = {} } = status;
    this.node.classList.toggle("read-only", status.readOnly === true);
    this.node.classList.toggle("in-draft", draft !== undefined);
    this.node.classList.toggle("discarded", draft?.state === "discarded");
    this.#composer.showStatus(status);
    this.#defaults = status.defaults;
    this.#showSession();
    fillSlot(this.#banner, banner, (shown) => this.#renderBanner(shown));
    const role = { draft, kind, parentId };
    fillSlot(this.#role, describeRole(role) ? role : undefined, () =>
      renderDraftBar(role, this.#host),
    );
  }

  /**
   * Puts a prompt, or only more context, in the box for the user to edit and send.
   * @param {Prompt} prompt
   */
  offerPrompt(prompt) {
    this.#composer.offer(prompt);
    this.#composer.focus();
  }

  /** Goes to the open question if there is one, and otherwise to the prompt. */
  focus() {
    (this.#transcript.openApproval ?? this.#composer).focus();
  }

  /** @param {unknown} error */
  showError(error) {
    const dismiss = button("quiet square", () => this.#error.replaceChildren(), icon("cross"));
    this.#error.replaceChildren(element("p", "", messageOf(error)), labelled(dismiss, "Dismiss"));
  }

  #showSession() {
    this.#composer.showSession(this.#session, this.#defaults);
    this.#working.hidden = !this.#session.busy || this.#session.openApprovals.size > 0;
    // A screen reader then reads a reply once, not piece by piece.
    this.#transcript.node.ariaBusy = String(!this.#working.hidden);
  }

  /** @param {Banner} banner */
  #renderBanner({ title, text, actions }) {
    const buttons = actions.map(({ id, label }, index) =>
      button(index === 0 ? "primary" : "secondary", () => this.#host.act(id), label),
    );
    return element(
      "section",
      "banner card stack",
      element("h3", "", title),
      element("p", "muted", text),
      buttons.length > 0 && element("div", "actions", ...buttons),
    );
  }

  #acceptImages() {
    /** @type {(event: Event, transfer: DataTransfer | null) => void} */
    const take = (event, transfer) => {
      if (!transfer?.files.length) return;
      event.preventDefault();
      this.#error.replaceChildren();
      this.#composer
        .addImages([...transfer.files])
        .catch((/** @type {unknown} */ error) => this.showError(error));
    };
    this.node.addEventListener("paste", (event) => {
      // A spreadsheet puts a picture of the cells beside their text.
      const types = event.clipboardData?.types ?? [];
      if (!types.includes("text/plain") || !types.includes("text/html"))
        take(event, event.clipboardData);
    });
    this.node.addEventListener("drop", (event) => take(event, event.dataTransfer));
    for (const type of /** @type {const} */ (["dragenter", "dragover"]))
      this.node.addEventListener(type, (event) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        // Or VS Code takes the drag, to open the file.
        event.stopPropagation();
      });
  }

  /** Keeps the end in sight as the content grows, unless the user has scrolled away from it. */
  #followGrowth() {
    const scroller = this.#scroller;
    let lastTop = 0;
    scroller.addEventListener("scroll", () => {
      const atEnd =
        scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < followSlackPixels;
      if (atEnd || scroller.scrollTop < lastTop) this.#following = atEnd;
      lastTop = scroller.scrollTop;
    });
    const observer = new ResizeObserver(() => {
      if (this.#following) scroller.scrollTop = scroller.scrollHeight;
    });
    observer.observe(this.#content);
    observer.observe(scroller);
  }

  /**
   * The host, with its failures shown. Only `prompt`, `startDraft`, `complete` and `readBlob` still reject.
   * @param {ChatHost} host
   * @returns {ChatHost}
   */
  #reporting(host) {
    /** @type {<A extends unknown[]>(action: (...args: A) => Promise<void>) => (...args: A) => Promise<void>} */
    const shown =
      (action) =>
      (...args) => {
        this.#error.replaceChildren();
        return action(...args).catch((/** @type {unknown} */ error) => this.showError(error));
      };
    return {
      prompt: (text, attach, items) => {
        this.#following = true;
        const sent = host.prompt(text, attach, items);
        void shown(() => sent)();
        return sent;
      },
      startDraft: (text, attach, items) => {
        const started = host.startDraft(text, attach, items);
        void shown(() => started.then(() => undefined))();
        return started;
      },
      actOnDraft: shown(host.actOnDraft),
      openSession: shown(host.openSession),
      readBlob: host.readBlob,
      cancel: shown(host.cancel),
      respond: shown(host.respond),
      undo: shown(host.undo),
      redo: host.redo && shown(host.redo),
      pick: shown(host.pick),
      act: shown(host.act),
      review: host.review && shown(host.review),
      openFile: host.openFile && shown(host.openFile),
      complete: host.complete,
      rewind: host.rewind && shown(host.rewind),
      fork: host.fork && shown(host.fork),
    };
  }
}
