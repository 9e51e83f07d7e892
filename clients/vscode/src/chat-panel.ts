import * as vscode from "vscode";
import type { Prompt, Template } from "../../web/chat/protocol.js";
import { count, messageOf } from "../../web/chat/words.js";
import { activeAttachment } from "./attachment.js";
import { bannerFor } from "./banner.js";
import type { Catalog } from "./catalog.js";
import type { Host, SessionUpdate, ToExtension, ToWebview } from "./messages.js";
import { plainLabel } from "./plain-text.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";

const viewId = "lockstep.chat";

function pageFor(webview: vscode.Webview, dist: vscode.Uri): string {
  const asset = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(dist, name)).toString();
  const nonce = crypto.randomUUID();
  const policy = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src ${webview.cspSource}`,
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",
  ];
  return `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
    <link rel="stylesheet" href="${asset("chat.css")}">
  </head>
  <body><script nonce="${nonce}" src="${asset("chat.js")}"></script></body>
</html>`;
}

/** Keeps the chat view, which runs in a webview, in step with the session. */
export class ChatPanel implements vscode.WebviewViewProvider, vscode.Disposable {
  private view?: vscode.WebviewView;
  private ready = false;
  /** What the view is to be told once it has loaded. */
  private unsent: ToWebview[] = [];
  private templates: Template[] = [];
  private sentStatus = "";
  private readonly listeners: vscode.Disposable;

  constructor(
    private readonly dist: vscode.Uri,
    private readonly server: Server,
    private readonly session: Session,
    catalog: Catalog,
    private readonly host: Host,
  ) {
    this.listeners = vscode.Disposable.from(
      vscode.window.registerWebviewViewProvider(viewId, this, {
        webviewOptions: { retainContextWhenHidden: true },
      }),
      session.onUpdate((update) => this.relay(update)),
      server.onState(({ kind }) => {
        this.sendStatus();
        if (kind === "running" && session.id) void this.loadTemplates();
      }),
      server.onRemote(() => this.sendStatus()),
      catalog.onChange(() => this.sendStatus()),
      vscode.window.onDidChangeActiveTextEditor(() => this.sendStatus()),
      vscode.window.onDidChangeTextEditorSelection(() => this.sendStatus()),
    );
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    view.webview.options = {
      enableScripts: true,
      enableForms: false,
      localResourceRoots: [this.dist],
    };
    view.webview.onDidReceiveMessage((message: ToExtension) => this.receive(message));
    view.onDidDispose(() => {
      this.view = undefined;
      this.ready = false;
    });
    view.webview.html = pageFor(view.webview, this.dist);
    this.session.attachInBackground();
  }

  get isVisible(): boolean {
    return this.view?.visible ?? false;
  }

  async open({ preserveFocus = false } = {}): Promise<void> {
    await vscode.commands.executeCommand(`${viewId}.focus`, { preserveFocus });
    if (!preserveFocus) this.postWhenReady({ kind: "focus" });
  }

  /** Puts it in the prompt box. */
  async offer({ text, context = [] }: Prompt): Promise<void> {
    await this.open();
    await this.session.opened();
    // The active file has a chip already.
    const active = activeAttachment()?.context;
    const others = context.filter(
      ({ uri, range }) => !active || uri !== active.uri || range !== active.range,
    );
    this.postWhenReady({ kind: "offer", prompt: { text, context: others } });
  }

  dispose(): void {
    this.listeners.dispose();
  }

  private post(message: ToWebview): void {
    if (this.ready) void this.view?.webview.postMessage(message);
  }

  private postWhenReady(message: ToWebview): void {
    if (this.ready) this.post(message);
    else this.unsent.push(message);
  }

  private async receive(message: ToExtension): Promise<void> {
    if (message.kind === "ready") return this.greet();
    const { id, method, args } = message;
    try {
      const action = this.host[method] as (...args: unknown[]) => Promise<unknown>;
      this.post({ kind: "reply", id, result: await action(...args) });
    } catch (error) {
      this.post({ kind: "reply", id, error: messageOf(error) });
    }
  }

  private greet(): void {
    this.ready = true;
    this.sentStatus = "";
    this.post({ kind: "reset", sessionId: this.session.id });
    this.post({ kind: "events", events: this.session.events });
    for (const delta of this.session.reply) this.post({ kind: "delta", delta });
    this.sendStatus();
    for (const message of this.unsent.splice(0)) this.post(message);
  }

  private relay(update: SessionUpdate): void {
    this.post(update);
    if (update.kind === "delta") return;
    if (update.kind === "reset") void this.loadTemplates();
    this.sendStatus();
    const { openApprovals, title } = this.session.state;
    if (this.view) {
      this.view.description = plainLabel(title || (this.session.summary?.title ?? ""));
      this.view.badge = {
        value: openApprovals.size,
        tooltip: `${count(openApprovals.size, "answer")} needed`,
      };
    }
  }

  private async loadTemplates(): Promise<void> {
    try {
      this.templates = (await this.server.request("prompt/list", {})).prompts;
      this.sendStatus();
    } catch (error) {
      this.server.log.info(`No prompt templates: ${messageOf(error)}`);
    }
  }

  private sendStatus(): void {
    const { draft, kind, parentId } = this.session.summary ?? {};
    const status = {
      role: { draft, kind, parentId },
      banner: bannerFor(this.server, this.session),
      attachment: activeAttachment()?.label,
      templates: this.templates,
    };
    const text = JSON.stringify(status);
    if (text !== this.sentStatus) this.post({ kind: "status", status });
    this.sentStatus = text;
  }
}
