import { ChatView } from "../chat/chat.js";
import { Progress } from "../chat/progress.js";
import { isOrdinary } from "../chat/session-tree.js";
import { endings, messageOf, modeDescriptions } from "../chat/words.js";
import { Disconnected, readBlob, request } from "./api.js";
import * as banners from "./banners.js";
import { ChangesTab } from "./changes-tab.js";
import { choose } from "./dialogs.js";
import { DraftTab } from "./draft-tab.js";
import { catchUp, discard, merge, startDraft } from "./drafts.js";
import { Frame } from "./frame.js";
import { Holds } from "./holds.js";
import { NewsFeed } from "./news.js";
import { titleOf } from "./session-list.js";
import { ShownSession } from "./shown-session.js";
import { Timeline } from "./timeline.js";
import { previewAndApply, previewAndRewind } from "./undo.js";

/** @import { ChatHost, DraftAction, PromptStore } from "../chat/host.js" */
/** @import { Mode, Prompt, Template } from "../chat/protocol.js" */
/** @import { ListedSession, PageNotification, Verdict, Workspace } from "./requests.js" */

/**
 * What has been found out about the session that is shown.
 * @typedef {object} Findings
 * @property {Verdict} [verdict]
 * @property {number} [verifiedSeq]
 * @property {Promise<unknown>} [verifying] Ends with the last check that was asked for.
 * @property {number} [unclaimedSeq] At this event its turn was unfinished, and no process had it.
 * @property {number} [orphanedSeq] The same, when two lists in a row have said so.
 * @property {string} [unreachable] Why the process that has it could not be attached to.
 * @property {boolean} [wasOpen] In this server, as of the last list.
 * @property {(string | undefined)[]} updates When it was last written, as of the last two lists.
 */

const refreshMs = { visible: 700, hidden: 5000 };
const shownKey = "shownSession";

/** The prompts that were sent are for all tabs, and an unsent one is this tab's. */
const storageOf = (/** @type {string} */ key) =>
  key === "history" ? localStorage : sessionStorage;

/** @type {PromptStore} */
const promptStore = {
  get: (key) => storageOf(key).getItem(`draft.${key}`) ?? "",
  set: (key, text) => storageOf(key).setItem(`draft.${key}`, text),
};

/**
 * A draft at work is held too, by a process of its own that the list does not count.
 * @param {ListedSession | undefined} listing
 */
function isHeld(listing) {
  const { held = false, draft, state = "idle" } = listing ?? {};
  return held || (draft !== undefined && state !== "idle");
}

export class App {
  #workspace;
  /** How many requests for the workspace have been sent, and which of them gave the one above. */
  #workspaceRequests = { sent: 0, shown: 0 };
  /**
   * Nothing while a new session has not been used: it is made only then.
   * @type {ShownSession | undefined}
   */
  #session;
  /** @type {Findings} */
  #found = { updates: [] };
  /** @type {Template[]} */
  #templates = [];
  /**
   * The last session shown that is neither a draft nor a sub-agent.
   * @type {string | undefined}
   */
  #ownId;
  #progress = new Progress();
  #announcing = Promise.resolve();
  #holds = new Holds();
  #chat = new ChatView(this.#chatHost(), promptStore);
  #changes = new ChangesTab();
  #draft = new DraftTab(() => this.#frame.showPanel(this.#chat.node));
  #timeline = new Timeline();
  /** @type {Frame} */
  #frame = new Frame(
    {
      Chat: this.#chat.node,
      Draft: this.#draft.node,
      Changes: this.#changes.node,
      Timeline: this.#timeline.node,
    },
    {
      select: (sessionId) => this.#reporting(this.#select(sessionId)),
      showChat: (sessionId) => this.#reporting(this.#showChat(sessionId)),
      verify: () => this.#reporting(this.#verify()),
      fork: () => this.#reporting(this.#fork()),
      onTab: () => this.#render(),
    },
  );

  /** @param {Workspace} workspace */
  constructor(workspace) {
    this.#workspace = workspace;
  }

  /**
   * Ends only by throwing `Disconnected`.
   * @param {HTMLElement} parent
   */
  async run(parent) {
    const feed = new NewsFeed((news) => {
      this.#holds.renew();
      void this.#reporting(this.#session?.receive(news));
      for (const notification of news.notifications) this.#followDrafts(notification);
    });
    await feed.start();
    // Not sooner: what the user did meanwhile would be lost to the choice below.
    parent.replaceChildren(this.#frame.node);
    const sessions = this.#listedSessions();
    const shown =
      sessions.find(({ sessionId }) => sessionId === sessionStorage.getItem(shownKey)) ??
      sessions.find(isOrdinary);
    await this.#reporting(this.#select(shown?.sessionId));
    void this.#reporting(this.#loadTemplates());
    await Promise.all([feed.run(), this.#keepFresh()]);
  }

  /** Nothing announces what happens in sessions that are not open here, so the list is read again. */
  async #keepFresh() {
    for (let last = 0; ;) {
      await new Promise((resolve) => setTimeout(resolve, refreshMs.visible));
      if (document.hidden && Date.now() - last < refreshMs.hidden) continue;
      last = Date.now();
      this.#holds.renew();
      await this.#reporting(this.#refresh());
    }
  }

  /** @param {PageNotification} notification */
  #followDrafts(notification) {
    if (notification.method === "web/closed" || notification.method === "web/warning") return;
    this.#progress.add(notification);
    if (notification.method !== "session/event") return;
    const { sessionId, event } = notification.params;
    if (event.type === "approval.requested" || event.type === "question.asked")
      void this.#reporting(this.#announce(sessionId, "needs your answer"));
    else if (event.type === "approval.resolved" || event.type === "question.resolved")
      void this.#reporting(this.#announce(sessionId, undefined));
    else if (event.type === "turn.finished" && !this.#progress.onlyMerged(sessionId))
      void this.#reporting(this.#announce(sessionId, endings[event.data.reason]));
  }

  /**
   * @param {string} id
   * @param {string | undefined} news With none, what was last said no longer holds.
   */
  #announce(id, news) {
    // In order, since the list is read first: a new draft gets its title with its prompt.
    const announced = this.#announcing.then(async () => {
      const find = () => this.#workspace.sessions.find(({ sessionId }) => sessionId === id);
      if (!find()?.title) await this.#loadWorkspace();
      const listing = find();
      const inSight = id === this.#session?.id && !this.#chat.node.hidden;
      if (news && listing?.draft && !listing.parentId && !inSight)
        this.#frame.notices.show(id, `The draft “${titleOf(listing)}” ${news}.`);
      else this.#frame.notices.dismiss(id);
    });
    this.#announcing = announced.catch(() => undefined);
    return announced;
  }

  /** Replies can overtake each other, and an older one would lack a session that was just made. */
  async #loadWorkspace() {
    const number = ++this.#workspaceRequests.sent;
    const workspace = await request("web/workspace", {});
    if (number < this.#workspaceRequests.shown) return;
    this.#workspaceRequests.shown = number;
    this.#workspace = workspace;
  }

  #listedSessions() {
    return this.#workspace.sessions.filter(({ kind }) => kind !== "rewrite");
  }

  #listing() {
    return this.#workspace.sessions.find(({ sessionId }) => sessionId === this.#session?.id);
  }

  async #refresh() {
    const [session, found] = [this.#session, this.#found];
    const seq = session?.state.lastSeq;
    await this.#loadWorkspace();
    this.#render();
    if (!session || session !== this.#session) return;
    const listing = this.#listing();
    if (!listing) return this.#select();
    const { openHere, updatedAt } = listing;
    const held = isHeld(listing);
    // The news feed covers an open session. Any other is read twice for each change, since its log
    // can be written again within the same tick of its time.
    if (openHere ? !found.wasOpen : found.updates[0] !== updatedAt) await session.catchUp();
    found.wasOpen = openHere;
    found.updates = [found.updates[1], updatedAt];
    // A process that is slow to answer is missing from a list, so it takes two.
    const unclaimedSeq = session.state.busy && !held && !openHere ? seq : undefined;
    found.orphanedSeq = unclaimedSeq === found.unclaimedSeq ? unclaimedSeq : undefined;
    found.unclaimedSeq = unclaimedSeq;
    void this.#follow(session, found, held);
    this.#render();
    if (!session.state.busy && session.state.lastSeq !== found.verifiedSeq) await this.#verify();
  }

  /**
   * Stays attached for as long as another process has the session, to hear it stream. Nothing waits
   * for this, since that process may be suspended.
   * @param {ShownSession} session
   * @param {Findings} found
   * @param {boolean} held
   */
  async #follow(session, found, held) {
    if (!held) {
      session.release("following");
      found.unreachable = undefined;
    } else if (!session.isHeldFor("following")) {
      session.hold("following");
      try {
        await session.using(() => Promise.resolve());
        found.unreachable = undefined;
      } catch (error) {
        found.unreachable = messageOf(error);
        session.release("following");
      }
    }
  }

  /** @param {Promise<unknown> | undefined} work */
  async #reporting(work) {
    try {
      await work;
    } catch (error) {
      // The news feed meets a lost connection too, and ends the page.
      if (error instanceof Disconnected) return;
      this.#chat.showError(error);
      this.#frame.showPanel(this.#chat.node);
    }
  }

  async #loadTemplates() {
    this.#templates = (await request("prompt/list", {})).prompts;
    this.#render();
  }

  /** @param {string} [sessionId] */
  async #select(sessionId) {
    if (sessionId && sessionId === this.#session?.id) return;
    const left = this.#listing();
    if (!left || isOrdinary(left)) this.#ownId = left?.sessionId;
    this.#session?.leave();
    this.#chat.reset(sessionId);
    const session = sessionId
      ? new ShownSession(sessionId, this.#chat, this.#holds, () => this.#render())
      : undefined;
    this.#session = session;
    this.#found = { updates: [], wasOpen: this.#listing()?.openHere };
    sessionStorage.setItem(shownKey, sessionId ?? "");
    this.#frame.showVerdict(undefined);
    if (!session) this.#frame.showPanel(this.#chat.node);
    this.#chat.focus();
    this.#render();
    if (!session) return;
    await session.start();
    if (session === this.#session) void this.#follow(session, this.#found, isHeld(this.#listing()));
    await this.#verify();
  }

  /** @param {string} [sessionId] By default, the user's own session. */
  async #showChat(sessionId) {
    await this.#loadWorkspace();
    const own = this.#listedSessions().filter(isOrdinary);
    const last = own.find((listing) => listing.sessionId === this.#ownId) ?? own[0];
    const selected = this.#select(sessionId ?? last?.sessionId);
    this.#frame.showPanel(this.#chat.node);
    await selected;
  }

  /** @param {Prompt} prompt */
  async #startDraft(prompt) {
    const { mode, model } = this.#session?.state ?? {};
    const started = await startDraft(prompt, { mode, model });
    void this.#reporting(this.#refresh());
    return started !== undefined;
  }

  /** @param {DraftAction} action */
  async #actOnDraft(action) {
    const session = this.#shown();
    if (action === "review") return this.#frame.showPanel(this.#draft.node);
    if (action === "discard") {
      await this.#loadWorkspace();
      if (session === this.#session) await discard(session, this.#listing());
    } else {
      const seq = session.state.lastSeq;
      const { message } = await (action === "merge" ? merge(session, {}) : catchUp(session));
      await session.catchUp();
      // What changed nothing may be in no event.
      if (session === this.#session && session.state.lastSeq === seq) this.#chat.warn(message);
    }
    await this.#loadWorkspace();
    this.#render();
  }

  async #verify() {
    const [session, found] = [this.#session, this.#found];
    if (!session) return;
    found.verifiedSeq = session.state.lastSeq;
    const check = () => request("web/verify", { sessionId: session.id });
    // One at a time, or an older verdict could replace a newer.
    const checked = Promise.resolve(found.verifying).then(check);
    // A line that is just being written looks torn.
    const settled = checked.then((first) => (first.damage?.tornTail ? check() : first));
    found.verifying = settled.catch(() => undefined);
    const verdict = await settled;
    if (session !== this.#session) return;
    found.verdict = verdict;
    this.#frame.showVerdict(verdict);
    this.#render();
  }

  /** @param {string} sessionId One that the server has just opened. */
  async #showOpened(sessionId) {
    const release = await this.#holds.take(sessionId);
    try {
      await this.#loadWorkspace();
      const selected = this.#select(sessionId);
      const session = this.#shown();
      session.hold("working");
      await selected;
      return session;
    } finally {
      release();
    }
  }

  #shown() {
    if (!this.#session) throw new Error("Choose a session first.");
    return this.#session;
  }

  /** @param {number} [afterSeq] By default, the last sound event. */
  async #fork(afterSeq) {
    const damage = this.#found.verdict?.damage;
    const fork = await request("session/fork", {
      sessionId: this.#shown().id,
      afterSeq: afterSeq ?? (damage && damage.seq - 1),
    });
    await this.#showOpened(fork.sessionId);
  }

  /**
   * Does something in the session, which is made if need be, and stays open while it is shown.
   * @param {(sessionId: string) => Promise<unknown>} work
   */
  async #workIn(work) {
    const session =
      this.#session ?? (await this.#showOpened((await request("session/new", {})).sessionId));
    await session.using((sessionId) => {
      session.hold("working");
      return work(sessionId);
    });
  }

  async #resume() {
    const found = this.#found;
    await this.#workIn(() => this.#loadWorkspace());
    found.unreachable = found.orphanedSeq = undefined;
    await this.#verify();
  }

  /** What keeps the session from going on. */
  #obstacle() {
    const { verdict, unreachable, orphanedSeq } = this.#found;
    if (verdict?.damage) return banners.damaged(verdict);
    if (unreachable) return banners.unreachable(unreachable);
    return orphanedSeq && orphanedSeq === this.#session?.state.lastSeq
      ? banners.interrupted
      : undefined;
  }

  #render() {
    const session = this.#session;
    const { model, mode } = this.#workspace;
    const obstacle = this.#obstacle();
    const listing = this.#listing();
    const isRunning = isHeld(listing) || listing?.openHere === true;
    this.#chat.setStatus({
      banner: obstacle ?? ((session?.state.model ?? model) ? undefined : banners.noModel),
      readOnly: obstacle && (!isRunning || this.#found.unreachable !== undefined),
      templates: this.#templates,
      role: listing,
      defaults: { mode, model: model ?? undefined },
    });
    this.#chat.node.classList.toggle("halted", obstacle !== undefined && !isRunning);
    this.#frame.showWorkspace(
      { ...this.#workspace, sessions: this.#listedSessions() },
      session?.id,
      this.#progress,
    );
    const hasFiles = listing?.draft !== undefined && listing.draft.state !== "discarded";
    this.#frame.offerPanel(this.#draft.node, hasFiles && !(obstacle && !isRunning));
    if (session && !this.#chat.node.hidden) this.#frame.notices.dismiss(session.id);
    const first = session?.entries[0]?.event;
    this.#frame.showSandbox(first?.type === "session.started" ? first.data.sandbox : undefined);
    if (!this.#timeline.node.hidden)
      this.#timeline.show(session?.entries ?? [], session?.state.usage);
    if (session && !this.#draft.node.hidden) {
      session.hold("reviewing");
      this.#draft.show(session);
    } else if (this.#changes.node.hidden) {
      session?.release("reviewing");
    } else if (obstacle && !isRunning) {
      // Showing the changes opens the session, which would mend its log unasked.
      this.#changes.showOnly(`${obstacle.title}. The Chat tab has the ways to go on.`);
    } else if (session && this.#found.verdict) {
      session.hold("reviewing");
      this.#changes.show(session);
    } else {
      this.#changes.showOnly(session ? "" : "No file has changed.");
    }
  }

  /** @param {"model" | "mode"} what */
  async #pick(what) {
    if (what === "mode") {
      const modes = Object.entries(modeDescriptions).map(([value, detail]) => ({ value, detail }));
      const mode = /** @type {Mode | ""} */ (await choose("Mode", modes));
      if (mode)
        await this.#workIn((sessionId) => request("session/configure", { sessionId, mode }));
    } else {
      const { models } = await request("model/list", {});
      const model = await choose(
        "Model",
        models.map(({ id }) => ({ value: id })),
        "Filter, or type PROVIDER/MODEL",
      );
      if (model)
        await this.#workIn((sessionId) => request("session/configure", { sessionId, model }));
    }
  }

  /** @returns {ChatHost} */
  #chatHost() {
    return {
      readBlob,
      pick: (what) => this.#pick(what),
      undo: (turnId) => previewAndApply(this.#shown(), "undo", { turnId }),
      redo: (turnId) => previewAndApply(this.#shown(), "redo", { turnId }),
      review: async (turnId, path) => {
        if (!this.#found.verdict) await this.#verify();
        this.#frame.showPanel(this.#changes.node);
        await this.#changes.reveal(turnId, path);
      },
      complete: async (query) => (await request("context/complete", { query })).items,
      prompt: (text, _, context) =>
        this.#workIn((sessionId) =>
          request("session/prompt", { sessionId, text, context, mentions: true }),
        ),
      startDraft: (text, _, context) => this.#startDraft({ text, context }),
      actOnDraft: (action) => this.#actOnDraft(action),
      openSession: (sessionId) => this.#showChat(sessionId),
      fork: async (afterSeq, text) => {
        await this.#fork(afterSeq);
        this.#chat.offerPrompt({ text });
      },
      rewind: async (turnId) => {
        const rewound = await previewAndRewind(this.#shown(), turnId);
        if (!rewound?.sessionId) return;
        await this.#showOpened(rewound.sessionId);
        this.#chat.offerPrompt(rewound.prompt);
      },
      cancel: () =>
        this.#shown().using(async (sessionId) => {
          await request("session/cancel", { sessionId });
        }),
      respond: (answer) => this.#respond(answer),
      act: (id) => {
        if (id === "model") return this.#pick("model");
        return id === "fork" ? this.#fork() : this.#resume();
      },
    };
  }

  /** @param {Parameters<ChatHost["respond"]>[0]} answer */
  #respond(answer) {
    const session = this.#shown();
    return session.using(async (sessionId) => {
      try {
        if ("questionId" in answer) await request("question/respond", { ...answer, sessionId });
        else await request("approval/respond", { ...answer, sessionId });
      } catch (error) {
        // Another window may have answered first.
        await session.catchUp();
        const id = "questionId" in answer ? answer.questionId : answer.approvalId;
        if (session.state.openApprovals.has(id)) throw error;
      }
    });
  }
}
