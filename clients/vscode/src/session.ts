import * as vscode from "vscode";
import { ResponseError } from "vscode-languageclient/node";
import type {
  Delta,
  Notification,
  Options,
  SessionEvent,
  SessionRequests,
  SessionSummary,
} from "../../web/chat/protocol.js";
import { eventOf, SessionState } from "../../web/chat/session-state.js";
import { describeRole, messageOf } from "../../web/chat/words.js";
import type { Catalog } from "./catalog.js";
import type { SessionUpdate } from "./messages.js";
import type { Server } from "./server.js";

/** Never a draft or a sub-agent, which only the user opens. */
const lastSessionKey = "lockstep.lastSession";

/** The session that this window shows. It outlives the server, and is resumed with the window. */
export class Session implements vscode.Disposable {
  id?: string;
  state = new SessionState();
  events: SessionEvent[] = [];
  /** Why no session could be opened. */
  failure?: string;
  private readonly updated = new vscode.EventEmitter<SessionUpdate>();
  readonly onUpdate = this.updated.event;

  /** Resolves to the id once the running server has the session open. */
  private attached?: Promise<string>;
  private wanted = false;
  /** The server has stopped, and may have logged events that it never sent. */
  private outOfDate = false;
  /** The events of each session that is being loaded, which its last page may lack. */
  private readonly arriving = new Set<{ sessionId: string; events: SessionEvent[] }>();
  /** Each open session's reply so far, for when it is shown in mid-reply. */
  private readonly replies = new Map<string, Delta[]>();
  private readonly listeners: vscode.Disposable;

  constructor(
    private readonly server: Server,
    private readonly catalog: Catalog,
    private readonly memory: vscode.Memento,
  ) {
    this.listeners = vscode.Disposable.from(
      this.updated,
      server.onNotification((notification) => this.receive(notification)),
      server.onState(({ kind }) => {
        if (kind !== "running") this.detach();
        else if (this.wanted) this.attachInBackground();
      }),
    );
  }

  async request<Method extends keyof SessionRequests>(
    method: Method,
    params: SessionRequests[Method][0],
  ): Promise<SessionRequests[Method][1]> {
    const sessionId = await this.opened();
    return this.server.request<keyof SessionRequests>(method, { ...params, sessionId });
  }

  get summary(): SessionSummary | undefined {
    return this.catalog.find(this.id);
  }

  /** The part of a reply that has streamed and is not yet logged. */
  get reply(): Delta[] {
    return this.replies.get(this.id ?? "") ?? [];
  }

  /** Resolves to the id, once the session is open in the server. */
  opened(): Promise<string> {
    this.wanted = true;
    this.attached ??= this.resumeOrCreate().catch((error: unknown) => {
      this.attached = undefined;
      if (this.server.state.kind === "running") this.failure = messageOf(error);
      this.add([]);
      throw error;
    });
    return this.attached;
  }

  /** A failure is kept in `failure`. */
  attachInBackground(): void {
    this.wanted = true;
    if (this.server.state.kind === "running") this.opened().catch(() => undefined);
  }

  async startNew(): Promise<void> {
    await this.opened();
    // A fork from before the first prompt has had no turn, but says where it came from.
    if (this.isUnused && !this.events.some(({ type }) => type === "notice")) return;
    const options: Options = { mode: this.state.mode, model: this.state.model };
    await this.switchTo((await this.server.request("session/new", options)).sessionId);
  }

  /** The present session stays open, so its turn goes on. It stays shown if the other cannot be opened. */
  async switchTo(sessionId: string): Promise<void> {
    const previous = await this.opened();
    if (sessionId === previous) return;
    const wasUnused = this.isUnused;
    const loaded = this.load(sessionId);
    // What the user does in the meantime goes to whichever session they end up seeing.
    this.attached = loaded.catch(() => this.id ?? previous);
    await loaded;
    if (!wasUnused) return;
    const sessions = await this.catalog.refresh();
    const held = sessions.some((summary) => summary.sessionId === previous && summary.held);
    await this.server.request(held ? "session/close" : "session/delete", { sessionId: previous });
  }

  /** Leaves a draft or a sub-agent for the session that was shown before, or else a new one. */
  async returnToOwn(): Promise<void> {
    await this.catalog.refresh();
    const last = this.catalog.find(this.memory.get<string>(lastSessionKey));
    if (last) await this.switchTo(last.sessionId);
    else await this.switchTo((await this.server.request("session/new", {})).sessionId);
  }

  /** Ends its turn and its background commands, unless another window holds it. */
  async close(): Promise<void> {
    const sessionId = await this.opened();
    if (this.isUnused) return;
    await this.startNew();
    await this.server.request("session/close", { sessionId });
  }

  dispose(): void {
    this.listeners.dispose();
  }

  private get isOwn(): boolean {
    return !describeRole(this.summary ?? {});
  }

  private get isUnused(): boolean {
    return this.state.empty && this.isOwn;
  }

  private detach(): void {
    this.attached = this.failure = undefined;
    this.outOfDate = true;
    this.replies.clear();
    this.abandonTurn("The server stopped during this turn.");
  }

  private async resumeOrCreate(): Promise<string> {
    const last = this.id ?? this.memory.get<string>(lastSessionKey);
    try {
      if (last) return await this.load(last);
    } catch (error) {
      // Only the server's own refusals carry data: it was deleted, or cannot be joined.
      if (!(error instanceof ResponseError && error.data)) throw error;
      this.server.log.info(`Session ${last ?? ""} was not resumed: ${messageOf(error)}`);
    }
    return this.load((await this.server.request("session/new", {})).sessionId);
  }

  private async load(sessionId: string): Promise<string> {
    const events: SessionEvent[] = [];
    const arrived = { sessionId, events: [] as SessionEvent[] };
    const method = (await this.server.has("session/attach")) ? "session/attach" : "session/load";
    if (!this.catalog.find(sessionId)) await this.catalog.refresh();
    this.arriving.add(arrived);
    try {
      for (let more = true; more;) {
        const afterSeq = events.at(-1)?.seq ?? 0;
        const page = await this.server.request(method, { sessionId, afterSeq });
        for (const entry of page.events) events.push(eventOf(entry));
        more = page.more;
      }
    } finally {
      this.arriving.delete(arrived);
    }
    for (const event of arrived.events)
      if (event.seq > (events.at(-1)?.seq ?? 0)) events.push(event);
    // After a restart the view goes on, and so keeps the part of a reply that was never logged.
    if (sessionId !== this.id) {
      this.id = sessionId;
      this.state = new SessionState();
      this.events = [];
      this.updated.fire({ kind: "reset", sessionId });
    }
    this.failure = undefined;
    this.outOfDate = false;
    this.add(events.filter(({ seq }) => seq > this.state.lastSeq));
    for (const delta of this.reply) this.updated.fire({ kind: "delta", delta });
    if (this.isOwn) await this.memory.update(lastSessionKey, sessionId);
    // A session that began with no model takes up one that has been set since.
    if (!this.state.model) await this.server.request("session/configure", { sessionId });
    return sessionId;
  }

  private receive({ method, params }: Notification): void {
    const { sessionId } = params;
    if (method === "session/event") {
      const { event } = params;
      for (const loading of this.arriving)
        if (loading.sessionId === sessionId) loading.events.push(event);
      const retried = event.type === "notice" && event.data.retry;
      if (retried || event.type === "model.message" || event.type === "turn.finished")
        this.replies.delete(sessionId);
    } else if (method === "session/delta" && params.kind !== "output") {
      const reply = this.replies.get(sessionId) ?? [];
      const last = reply.at(-1);
      if (last?.kind === params.kind) last.text += params.text;
      else this.replies.set(sessionId, [...reply, { kind: params.kind, text: params.text }]);
    }
    if (sessionId !== this.id || this.outOfDate) return;
    if (method === "session/delta") this.updated.fire({ kind: "delta", delta: params });
    else if (method === "session/failed") this.abandonTurn(params.message);
    else if (params.event.seq > this.state.lastSeq) this.add([params.event]);
  }

  private add(events: SessionEvent[]): void {
    for (const event of events) {
      this.events.push(event);
      this.state.add(event);
    }
    this.updated.fire({ kind: "events", events });
  }

  private abandonTurn(message: string): void {
    this.state.endTurn();
    this.updated.fire({ kind: "abandoned", message });
  }
}
