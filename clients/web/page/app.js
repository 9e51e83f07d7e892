import { ChatView } from "../chat/chat.js";
import { renderDiff } from "../chat/diff.js";
import { element } from "../chat/dom.js";
import { count, describeConflicts, modeDescriptions } from "../chat/words.js";
import { Disconnected, readBlob, request } from "./api.js";
import { choose, confirmAction } from "./dialogs.js";
import { Frame } from "./frame.js";
import { ShownSession } from "./shown-session.js";
import { Timeline } from "./timeline.js";

/** @import { Banner, ChatHost, DraftStore } from "../chat/host.js" */
/** @import { Mode, Template } from "../chat/protocol.js" */
/** @import { Workspace } from "./requests.js" */

const followIntervalMs = 700;
const shownKey = "shownSession";

/** @type {DraftStore} */
const drafts = {
  get: (key) => sessionStorage.getItem(`draft.${key}`) ?? "",
  set: (key, text) => sessionStorage.setItem(`draft.${key}`, text),
};

/** @type {Banner} */
const followingBanner = {
  title: "Following",
  text: "Another Lockstep, such as an editor's, is running this turn. Steer it and answer its approvals there.",
  actions: [{ id: "take", label: "Take over, if it has gone" }],
};

/** @type {Banner} */
const noModelBanner = {
  title: "Choose a model",
  text: "For a hosted one, first run lockstep login PROVIDER in a terminal, and start lockstep web again.",
  actions: [{ id: "model", label: "Choose a model…" }],
};

export class App {
  #workspace;
  /** How many requests for the workspace have been sent, and which of them gave the one above. */
  #workspaceRequests = { sent: 0, shown: 0 };
  /**
   * Nothing while a new session has not been used: it is made only then.
   * @type {ShownSession | undefined}
   */
  #session;
  /** @type {Template[]} */
  #templates = [];
  #verifiedSeq = 0;
  #chat = new ChatView(this.#chatHost(), drafts);
  #timeline = new Timeline();
  #frame = new Frame(
    { Chat: this.#chat.node, Timeline: this.#timeline.node },
    {
      select: (sessionId) => this.#reporting(this.#select(sessionId)),
      verify: () => this.#reporting(this.#verify()),
      fork: () => this.#reporting(this.#fork()),
      onTab: () => this.#render(),
    },
  );
  node = this.#frame.node;

  /** @param {Workspace} workspace */
  constructor(workspace) {
    this.#workspace = workspace;
  }

  /** Ends only by throwing `Disconnected`. */
  async run() {
    const { cursor } = await request("web/poll", {});
    const { sessions } = this.#workspace;
    const shown =
      sessions.find(({ sessionId }) => sessionId === sessionStorage.getItem(shownKey)) ??
      sessions[0];
    await this.#reporting(this.#select(shown?.sessionId));
    void this.#reporting(this.#loadTemplates());
    await Promise.all([this.#listen(cursor), this.#follow()]);
  }

  /**
   * Hears of the sessions that this server runs, as things happen.
   * @param {number} cursor
   */
  async #listen(cursor) {
    for (;;) {
      const news = await request("web/poll", { cursor });
      cursor = news.cursor;
      if (news.missed) await this.#reporting(this.#session?.catchUp());
      for (const notification of news.notifications)
        await this.#reporting(this.#session?.receive(notification));
    }
  }

  /** Other servers say nothing, so their sessions are followed by reading the logs. */
  async #follow() {
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, followIntervalMs));
      if (!document.hidden) await this.#reporting(this.#refresh());
    }
  }

  /** Replies can overtake each other, and an older one would lack a session that was just made. */
  async #loadWorkspace() {
    const number = ++this.#workspaceRequests.sent;
    const workspace = await request("web/workspace", {});
    if (number < this.#workspaceRequests.shown) return;
    this.#workspaceRequests.shown = number;
    this.#workspace = workspace;
  }

  async #refresh() {
    await this.#loadWorkspace();
    this.#render();
    const session = this.#session;
    if (!session) return;
    if (!this.#workspace.sessions.some(({ sessionId }) => sessionId === session.id))
      return this.#select();
    if (!this.#isOpenHere(session)) await session.catchUp();
    if (!session.state.busy && session.state.lastSeq !== this.#verifiedSeq) await this.#verify();
  }

  /** @param {Promise<unknown> | undefined} work */
  async #reporting(work) {
    try {
      await work;
    } catch (error) {
      // `#listen` meets a lost connection too, and ends the page.
      if (!(error instanceof Disconnected)) this.#chat.showError(error);
    }
  }

  async #loadTemplates() {
    this.#templates = (await request("prompt/list", {})).prompts;
    this.#render();
  }

  /** @param {ShownSession} session */
  #isOpenHere({ id }) {
    return this.#workspace.sessions.some(({ sessionId, openHere }) => sessionId === id && openHere);
  }

  /** @param {string} [sessionId] */
  async #select(sessionId) {
    const left = this.#session;
    if (sessionId && sessionId === left?.id) return;
    left?.leave();
    this.#chat.reset(sessionId);
    this.#chat.focus();
    this.#session = sessionId
      ? new ShownSession(sessionId, this.#chat, () => this.#render())
      : undefined;
    sessionStorage.setItem(shownKey, sessionId ?? "");
    this.#frame.showVerdict(undefined);
    this.#render();
    await this.#session?.catchUp();
    await this.#verify();
    // Lets an editor have it.
    if (left && this.#isOpenHere(left) && !left.state.busy)
      await request("session/close", { sessionId: left.id });
  }

  async #verify() {
    const session = this.#session;
    if (!session) return;
    this.#verifiedSeq = session.state.lastSeq;
    const verdict = await request("web/verify", { sessionId: session.id });
    if (session === this.#session) this.#frame.showVerdict(verdict);
  }

  /** @param {string} sessionId One that the server has just opened. */
  async #showOpened(sessionId) {
    await this.#loadWorkspace();
    await this.#select(sessionId);
    this.#render();
    return sessionId;
  }

  /** @param {number} [afterSeq] */
  async #fork(afterSeq) {
    if (!this.#session) return;
    await this.#showOpened(
      (await request("session/fork", { sessionId: this.#session.id, afterSeq })).sessionId,
    );
  }

  /** Makes the session, or takes its lock, and returns its id. */
  async #take() {
    const sessionId = this.#session?.id;
    if (!sessionId) return this.#showOpened((await request("session/new", {})).sessionId);
    await request("session/load", { sessionId, limit: 0 });
    return this.#showOpened(sessionId);
  }

  #render() {
    const session = this.#session;
    const { model, mode } = this.#workspace;
    const following = session?.state.busy === true && !this.#isOpenHere(session);
    const banner = following
      ? followingBanner
      : (session?.state.model ?? model)
        ? undefined
        : noModelBanner;
    this.#chat.setStatus({
      banner,
      readOnly: following,
      templates: this.#templates,
      defaults: { mode, model: model ?? undefined },
    });
    this.#frame.showWorkspace(this.#workspace, session?.id);
    const first = session?.entries[0]?.event;
    this.#frame.showSandbox(first?.type === "session.started" ? first.data.sandbox : undefined);
    if (!this.#timeline.node.hidden)
      this.#timeline.show(session?.entries ?? [], session?.state.usage);
  }

  /** @param {"model" | "mode"} what */
  async #pick(what) {
    if (what === "mode") {
      const modes = Object.entries(modeDescriptions).map(([value, detail]) => ({ value, detail }));
      const mode = /** @type {Mode | ""} */ (await choose("Mode", modes));
      if (mode) await request("session/configure", { sessionId: await this.#take(), mode });
    } else {
      const { models } = await request("model/list", {});
      const model = await choose(
        "Model",
        models.map(({ id }) => ({ value: id })),
        "Filter, or type PROVIDER/MODEL",
      );
      if (model) await request("session/configure", { sessionId: await this.#take(), model });
    }
  }

  /** @param {string} turnId */
  async #undo(turnId) {
    const target = { sessionId: await this.#take(), turnId };
    const plan = await request("session/undo", { ...target, dryRun: true });
    const conflicts = describeConflicts(plan).map(
      (conflict) => `Will be left as it is: ${conflict}`,
    );
    if (plan.files.length === 0)
      throw new Error(["There is nothing to undo.", ...conflicts].join("\n"));
    const preview = [...conflicts.map((text) => element("p", "note", text)), renderDiff(plan.diff)];
    if (
      await confirmAction(
        "Undo this turn?",
        `Undo ${count((plan.listed ?? plan.files).length, "file")}`,
        ...preview,
      )
    ) {
      await request("session/undo", target);
    }
  }

  /** @returns {ChatHost} */
  #chatHost() {
    return {
      readBlob,
      pick: (what) => this.#pick(what),
      undo: (turnId) => this.#undo(turnId),
      prompt: async (text, _, context) => {
        await request("session/prompt", { sessionId: await this.#take(), text, context });
      },
      fork: async (afterSeq, text) => {
        await this.#fork(afterSeq);
        this.#chat.offerPrompt({ text });
      },
      cancel: async () => {
        await request("session/cancel", { sessionId: await this.#take() });
      },
      respond: async (answer) => {
        const sessionId = await this.#take();
        if ("questionId" in answer) await request("question/respond", { ...answer, sessionId });
        else await request("approval/respond", { ...answer, sessionId });
      },
      act: async (id) => {
        await (id === "take" ? this.#take() : this.#pick("model"));
      },
    };
  }
}
