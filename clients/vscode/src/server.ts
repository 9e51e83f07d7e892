import { homedir } from "node:os";
import { setTimeout } from "node:timers/promises";
import * as vscode from "vscode";
import {
  CloseAction,
  ErrorAction,
  type InitializeParams,
  LanguageClient,
  type LanguageClientOptions,
  Message,
  RevealOutputChannelOn,
} from "vscode-languageclient/node";
import type {
  Notification,
  RemoteStatus,
  Requests,
  SessionActivity,
} from "../../web/chat/protocol.js";
import { messageOf } from "../../web/chat/words.js";
import { Activity } from "./activity.js";
import { Buffers, type DocumentVersion, type EditParams } from "./buffers.js";
import { Diagnostics, type DiagnosticsParams } from "./diagnostics.js";
import { DocumentSync } from "./documents.js";
import type { Keys } from "./keys.js";
import { languageRequests, LanguageServers } from "./language.js";
import { followMove, type Move } from "./moves.js";
import { plainMessage } from "./plain-text.js";
import { findProgram, serverSettings } from "./settings.js";
import { viaForWorkspace } from "./via.js";

export type ServerState =
  | { kind: "starting" | "running" | "untrusted" | "noFolder" | "noProgram" }
  | { kind: "failed"; message: string };

/** How a server on another machine is reached, and how that stands. */
export interface Remote extends RemoteStatus {
  command: string;
  /** Connecting goes on once the user has answered a notification, whose text is the message. */
  asking?: boolean;
}

/** The requests that the user makes from the chat or a command, and so not in mid-edit. */
const userRequests = new Set([
  "session/prompt",
  "approval/respond",
  "question/respond",
  "session/undo",
  "session/redo",
  "session/rewind",
  "session/rewrite",
  "marks/undo",
  "draft/merge",
]);

/** A server that has these has every method that the extension uses. */
const newestMethods: (keyof Requests)[] = ["marks/list", "context/complete", "session/attach"];

/** How long a prompt waits to learn whether the language tools can go with it. */
const outlineWaitMs = 300;
const crashLimit = 4;
const crashWindowMs = 60_000;

class NativeClient extends LanguageClient {
  protected override fillInitializeParams(params: InitializeParams): void {
    super.fillInitializeParams(params);
    const requests = ["editor/checkEdit", "document/moved", ...Object.keys(languageRequests)];
    params.capabilities.experimental = {
      lockstep: { version: 1, requests, questions: true, languageServers: false },
    };
  }

  /** Failures are shown in the chat view and the status bar, not as a stack of notifications. */
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }
}

/** The server's messages can quote a repository's files. */
function defuseLinks(message: Message): Message {
  if ("method" in message && String(message.method).startsWith("window/showMessage")) {
    const { params } = message as unknown as { params: { message: string } };
    params.message = plainMessage(params.message);
  }
  return message;
}

/** The window's one `lockstep serve`, started again if it dies. */
export class Server implements vscode.Disposable {
  state: ServerState = { kind: "starting" };
  readonly log = vscode.window.createOutputChannel("Lockstep", { log: true });
  private readonly stateChanged = new vscode.EventEmitter<ServerState>();
  readonly onState = this.stateChanged.event;
  private readonly notified = new vscode.EventEmitter<Notification>();
  readonly onNotification = this.notified.event;
  private readonly activityChanged = new vscode.EventEmitter<SessionActivity>();
  readonly onActivity = this.activityChanged.event;
  private readonly marksChanged = new vscode.EventEmitter<void>();
  readonly onMarksChanged = this.marksChanged.event;
  /** Why an edit is being held, if one is. */
  waiting?: string;
  private readonly waitingChanged = new vscode.EventEmitter<void>();
  readonly onWaiting = this.waitingChanged.event;

  remote?: Remote;
  private readonly remoteChanged = new vscode.EventEmitter<void>();
  readonly onRemote = this.remoteChanged.event;
  /** The sessions that are known to be drafts. Their turns edit no buffer. */
  readonly drafts = new Set<string>();

  private readonly activity = new Activity();
  private readonly buffers = new Buffers(this.activity, (reason) => this.setWaiting(reason));
  private readonly diagnostics = new Diagnostics();
  private readonly languageServers = new LanguageServers(() => this.reportLanguageServers());
  private connection?: { client: LanguageClient; sync: DocumentSync; methods: string[] };
  /** The sessions whose turn has started and not ended. */
  private readonly running = new Set<string>();
  /** The client that is waiting for another machine, which may never answer. */
  private connecting?: LanguageClient;
  private starting = Promise.resolve();
  private crashTimes: number[] = [];

  constructor(private readonly keys: Keys) {}

  /** Whether a turn runs in any session that is open here. */
  get busy(): boolean {
    return this.running.size > 0;
  }

  /** A request then tries to log in at once, so none should be made that the user did not ask for. */
  get isCutOff(): boolean {
    return this.remote?.state === "reconnecting";
  }

  private get editing(): boolean {
    return [...this.running].some((sessionId) => !this.drafts.has(sessionId));
  }

  async has(method: keyof Requests): Promise<boolean> {
    await this.starting;
    return this.connection?.methods.includes(method) ?? false;
  }

  restart(): Promise<void> {
    this.connecting?.serverProcess?.kill();
    this.starting = this.starting.then(async () => {
      this.setState({ kind: "starting" });
      await this.stop();
      this.setState(
        await this.start().catch((error: unknown) => ({
          kind: "failed",
          message: messageOf(error),
        })),
      );
    });
    return this.starting;
  }

  async request<Method extends keyof Requests>(
    method: Method,
    params: Requests[Method][0],
  ): Promise<Requests[Method][1]> {
    if (userRequests.has(method)) this.activity.forget();
    if (method === "session/prompt")
      await Promise.race([this.languageServers.look(), setTimeout(outlineWaitMs)]);
    await this.starting;
    if (!this.connection) throw new Error("Lockstep is not running. Its view says what it needs.");
    const { client, sync } = this.connection;
    await sync.flushed();
    const result: Requests[Method][1] = await client.sendRequest(method, params);
    // A session that another window holds may be closed here in mid-turn.
    if (method === "session/close") this.endTurn((params as { sessionId: string }).sessionId);
    return result;
  }

  async stop(): Promise<void> {
    this.connecting?.serverProcess?.kill();
    const connection = this.connection;
    this.connection = undefined;
    connection?.sync.dispose();
    if (!connection?.client.isRunning()) return;
    await connection.client
      .dispose(10_000)
      .catch((error: unknown) => this.log.warn(messageOf(error)));
  }

  dispose(): void {
    vscode.Disposable.from(
      this.stateChanged,
      this.notified,
      this.activityChanged,
      this.marksChanged,
      this.languageServers,
      this.waitingChanged,
      this.remoteChanged,
      this.activity,
      this.diagnostics,
      this.log,
    ).dispose();
  }

  private setState(state: ServerState): void {
    this.state = state;
    if (state.kind !== "running") this.remote = undefined;
    this.running.clear();
    this.setWaiting();
    this.stateChanged.fire(state);
  }

  private setWaiting(reason?: string): void {
    if (reason === this.waiting) return;
    this.waiting = reason;
    this.waitingChanged.fire();
  }

  private setRemote(remote: Remote): void {
    this.remote = remote;
    this.remoteChanged.fire();
  }

  /** These come before `initialize` is answered, when the client has none of our handlers yet. */
  private followRemote(message: Message): void {
    if (!this.remote) return;
    const { command } = this.remote;
    if (Message.isNotification(message) && message.method === "remote/status") {
      this.setRemote({ ...(message.params as RemoteStatus), command });
    } else if (Message.isRequest(message) && message.method === "window/showMessageRequest") {
      const question = (message.params as { message: string }).message;
      if (this.connecting) this.setRemote({ ...this.remote, message: question, asking: true });
    }
  }

  private async start(): Promise<ServerState> {
    if (!vscode.workspace.isTrusted) return { kind: "untrusted" };
    if (!vscode.workspace.workspaceFolders?.length) return { kind: "noFolder" };
    const command = findProgram();
    if (!command) return { kind: "noProgram" };

    const via = viaForWorkspace();
    const options = { cwd: homedir(), env: { ...process.env, ...(await this.keys.all()) } };
    const client: LanguageClient = new NativeClient(
      "lockstep",
      "Lockstep",
      { command, args: ["serve", "--stdio", ...(via?.flags ?? [])], options },
      this.clientOptions(() => client),
    );
    this.addHandlers(client);
    if (via) {
      this.connecting = client;
      this.setRemote({ command: via.command, state: "connecting", message: "" });
    }
    await client.start().finally(() => (this.connecting = undefined));
    const offered = client.initializeResult?.capabilities.experimental as
      { lockstep?: { version: number }; lockstepMethods?: string[] } | undefined;
    if (offered?.lockstep?.version !== 1) {
      await client.dispose();
      throw new Error(`${command} does not speak version 1 of Lockstep's protocol.`);
    }
    const methods = offered.lockstepMethods ?? [];
    if (!newestMethods.every((method) => methods.includes(method))) {
      void vscode.window.showWarningMessage(
        plainMessage(
          `${command} is older than this extension, so some commands will fail. Update it, or clear the setting lockstep.path.`,
        ),
      );
    }
    this.connection = { client, sync: new DocumentSync(client), methods };
    if (this.remote?.state === "connecting")
      this.setRemote({ command: this.remote.command, state: "connected", message: "" });
    this.reportLanguageServers();
    return { kind: "running" };
  }

  private clientOptions(client: () => LanguageClient): LanguageClientOptions {
    return {
      initializationOptions: serverSettings(),
      outputChannel: this.log,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      initializationFailedHandler: () => false,
      connectionOptions: {
        messageStrategy: {
          handleMessage: (message, next) => {
            this.followRemote(message);
            return next(defuseLinks(message));
          },
        },
      },
      middleware: {
        workspace: { handleApplyEdit: (params) => this.thenFlush(this.buffers.applyEdit(params)) },
      },
      errorHandler: {
        error: () => ({ action: ErrorAction.Continue, handled: true }),
        closed: () => {
          if (this.connection?.client === client()) this.recover();
          return {
            action: CloseAction.DoNotRestart,
            message: "The server has exited.",
            handled: true,
          };
        },
      },
    };
  }

  private addHandlers(client: LanguageClient): void {
    client.onRequest("editor/checkEdit", (params: EditParams) => this.buffers.checkEdit(params));
    client.onNotification("editor/waiting", ({ reason }: { reason?: string }) =>
      this.setWaiting(reason),
    );
    client.onRequest("document/moved", (move: Move) => this.thenFlush(followMove(move)));
    client.onRequest("document/save", (target: DocumentVersion) =>
      this.thenFlush(this.buffers.save(target, this.editing)),
    );
    client.onRequest("document/reload", (target: DocumentVersion) =>
      this.thenFlush(this.buffers.reload(target)),
    );
    client.onRequest("editor/diagnostics", (params: DiagnosticsParams) =>
      this.diagnostics.list(params),
    );
    for (const [method, answer] of Object.entries(languageRequests))
      client.onRequest(method, (params: unknown) => this.thenFlush(answer(params as never)));
    client.onNotification("marks/changed", () => this.marksChanged.fire());
    client.onNotification("session/state", (activity: SessionActivity) =>
      this.activityChanged.fire(activity),
    );
    for (const method of ["session/event", "session/delta", "session/failed"] as const) {
      client.onNotification(method, (params: unknown) => {
        const notification = { method, params } as Notification;
        this.followTurns(notification);
        this.notified.fire(notification);
      });
    }
  }

  private followTurns({ method, params }: Notification): void {
    const type = method === "session/event" && params.event.type;
    if (type === "turn.started") this.running.add(params.sessionId);
    if (type === "turn.finished" || method === "session/failed") this.endTurn(params.sessionId);
  }

  private endTurn(sessionId: string): void {
    this.running.delete(sessionId);
    if (!this.editing) void this.buffers.finishTurn();
  }

  private reportLanguageServers(): void {
    this.connection?.client
      .sendNotification("editor/languageServers", { available: this.languageServers.available })
      .catch((error: unknown) => this.log.warn(messageOf(error)));
  }

  /** The server must hear of what a request changed before it gets the reply. */
  private async thenFlush<Result>(work: Promise<Result>): Promise<Result> {
    const result = await work;
    await this.connection?.sync.flushed();
    return result;
  }

  private recover(): void {
    this.connection?.sync.dispose();
    this.connection = undefined;
    this.crashTimes = [
      ...this.crashTimes.filter((time) => time > Date.now() - crashWindowMs),
      Date.now(),
    ];
    if (this.crashTimes.length < crashLimit) void this.restart();
    else
      this.setState({
        kind: "failed",
        message: `It has exited ${crashLimit} times within a minute.`,
      });
  }
}
