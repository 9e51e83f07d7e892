import * as vscode from "vscode";
import { Progress } from "../../web/chat/progress.js";
import type { SessionSummary } from "../../web/chat/protocol.js";
import { messageOf } from "../../web/chat/words.js";
import type { Server } from "./server.js";

/** The workspace's sessions as the server last listed them, and what the working ones are doing. */
export class Catalog implements vscode.Disposable {
  sessions: SessionSummary[] = [];
  readonly progress = new Progress();
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onChange = this.changed.event;
  private latest: Promise<unknown> = Promise.resolve();
  /** The list that is yet to be asked for, which everyone who needs one meanwhile shares. */
  private next?: Promise<SessionSummary[]>;
  private readonly listeners: vscode.Disposable;

  constructor(private readonly server: Server) {
    this.listeners = vscode.Disposable.from(
      this.changed,
      server.onState(() => this.refreshInBackground()),
      server.onRemote(() => this.refreshInBackground()),
      server.onActivity(() => this.refreshInBackground()),
      server.onNotification((notification) => {
        if (this.progress.add(notification)) this.changed.fire();
        const { method, params } = notification;
        if (
          method === "session/event" &&
          /^(draft|subagent)\.|^review\.undone$/.test(params.event.type)
        )
          this.refreshInBackground();
      }),
      // A terminal or another window may have started a draft.
      vscode.window.onDidChangeWindowState(({ focused }) => focused && this.refreshInBackground()),
    );
  }

  find(id: string | undefined): SessionSummary | undefined {
    return this.sessions.find(({ sessionId }) => sessionId === id);
  }

  /** Resolves to a list that was made after this call. */
  refresh(): Promise<SessionSummary[]> {
    this.next ??= this.latest.then(() => this.list());
    this.latest = this.next.catch(() => undefined);
    return this.next;
  }

  refreshInBackground(): void {
    if (this.server.state.kind === "running" && !this.server.isCutOff)
      this.refresh().catch((error: unknown) => this.server.log.warn(messageOf(error)));
  }

  dispose(): void {
    this.listeners.dispose();
  }

  private async list(): Promise<SessionSummary[]> {
    this.next = undefined;
    const { sessions } = await this.server.request("session/list", {});
    for (const { sessionId, draft } of sessions) if (draft) this.server.drafts.add(sessionId);
    if (JSON.stringify(sessions) !== JSON.stringify(this.sessions)) {
      this.sessions = sessions;
      this.changed.fire();
    }
    return sessions;
  }
}
