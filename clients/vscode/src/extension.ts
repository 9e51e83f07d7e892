import * as vscode from "vscode";
import type { ContextItem } from "../../web/chat/protocol.js";
import { messageOf } from "../../web/chat/words.js";
import { activeAttachment, type Attachment } from "./attachment.js";
import { bannerActions } from "./banner.js";
import { ChatPanel } from "./chat-panel.js";
import { Keys } from "./keys.js";
import { Marks } from "./marks.js";
import type { Host } from "./messages.js";
import { uriOfPath } from "./paths.js";
import { mayInterrupt, pickMode, pickModel, pickSession, renameSession } from "./pickers.js";
import { plainMessage } from "./plain-text.js";
import { Review } from "./review.js";
import { Server } from "./server.js";
import { Session } from "./session.js";
import { serverSettings, userSetting } from "./settings.js";
import { Setup } from "./setup.js";
import { StatusItem } from "./status.js";

interface Parts {
  server: Server;
  session: Session;
  review: Review;
  marks: Marks;
}

type Action = (argument?: unknown) => unknown;

let running: Server | undefined;

async function prompt(
  session: Session,
  text: string,
  attachment?: Attachment,
  items: ContextItem[] = [],
): Promise<void> {
  const context = attachment ? [attachment.context, ...items] : items;
  await session.request("session/prompt", { text, context });
}

async function openFile(path: string, line = 1): Promise<void> {
  const selection = new vscode.Range(line - 1, 0, line - 1, 0);
  await vscode.window.showTextDocument(uriOfPath(path), { selection });
}

function chatHost({ server, session, review }: Parts): Host {
  return {
    prompt: (text, attach, items) =>
      prompt(session, text, attach ? activeAttachment() : undefined, items),
    cancel: async () => {
      await session.request("session/cancel", {});
    },
    respond: async (answer) => {
      if ("questionId" in answer) await session.request("question/respond", answer);
      else await session.request("approval/respond", answer);
    },
    readBlob: async (digest) => (await server.request("blob/read", { digest })).text,
    undo: (turnId) => review.undo({ turnId }),
    review: (turnId, path) => review.show(turnId, path),
    pick: (what) => (what === "mode" ? pickMode(session) : pickModel(server, session)),
    openFile,
    act: async (id) => {
      if (Object.values(bannerActions).some((action) => action.id === id))
        await vscode.commands.executeCommand(id);
    },
  };
}

function commands(
  { server, session, review, marks }: Parts,
  panel: ChatPanel,
  setup: Setup,
): Record<string, Action> {
  return {
    openChat: () => panel.open(),
    ask: async () => {
      const attachment = activeAttachment();
      const title = `Ask about ${attachment?.label ?? "this project"}`;
      const text = await vscode.window.showInputBox({ title, ignoreFocusOut: true });
      if (!text) return;
      await panel.open({ preserveFocus: true });
      await prompt(session, text, attachment);
    },
    cancel: () => session.request("session/cancel", {}),
    newSession: async () => {
      if (!(await mayInterrupt(session))) return;
      await session.startNew();
      await panel.open();
    },
    forkSession: async () => {
      if (await mayInterrupt(session))
        await session.switchTo((await session.request("session/fork", {})).sessionId);
    },
    pickSession: () => pickSession(server, session),
    renameSession: () => renameSession(session),
    compactSession: () => session.request("session/compact", {}),
    pickModel: () => pickModel(server, session),
    pickMode: () => pickMode(session),
    review: () => review.show(),
    undo: () => review.undo({}),
    redo: () => review.redo(),
    undoHunk: (id) =>
      review.isShown && typeof id !== "string" ? review.undoShown("hunk") : marks.undo("hunk", id),
    undoFile: () => (review.isShown ? review.undoShown("file") : marks.undo("file")),
    undoAll: () => marks.undo("all"),
    keepHunk: (id) => marks.keep("hunk", id),
    keepFile: () => marks.keep("file"),
    keepAll: () => marks.keep("all"),
    nextChange: () => marks.jump(1),
    previousChange: () => marks.jump(-1),
    setUpModel: () => setup.setUpModel(),
    setKey: () => setup.setKey(),
    locateProgram: () => setup.locateProgram(),
    restart: async () => (await mayInterrupt(session)) && server.restart(),
    showLog: () => server.log.show(),
  };
}

function registerCommand(name: string, action: Action): vscode.Disposable {
  return vscode.commands.registerCommand(`lockstep.${name}`, async (argument: unknown) => {
    try {
      await action(argument);
    } catch (error) {
      void vscode.window.showErrorMessage(plainMessage(messageOf(error)));
    }
  });
}

/** Restarts the server, between turns, when something changes that it reads only as it starts. */
function restartOnChange({ server, session }: Parts): vscode.Disposable {
  const { workspace } = vscode;
  const snapshot = () =>
    JSON.stringify([
      userSetting("path"),
      serverSettings(),
      workspace.isTrusted,
      workspace.workspaceFolders,
    ]);
  let started = snapshot();
  const check = () => {
    if (session.state.busy || snapshot() === started) return;
    started = snapshot();
    void server.restart();
  };
  return vscode.Disposable.from(
    workspace.onDidChangeConfiguration(check),
    workspace.onDidGrantWorkspaceTrust(check),
    workspace.onDidChangeWorkspaceFolders(check),
    session.onUpdate(check),
  );
}

export function activate(context: vscode.ExtensionContext): void {
  const keys = new Keys(context.secrets);
  const server = new Server(keys);
  const session = new Session(server, context.workspaceState);
  const review = new Review(server, session);
  const marks = new Marks(server, session, review);
  const parts = { server, session, review, marks };
  const panel = new ChatPanel(
    vscode.Uri.joinPath(context.extensionUri, "dist"),
    server,
    session,
    chatHost(parts),
  );
  const actions = Object.entries(commands(parts, panel, new Setup(server, session, keys)));
  context.subscriptions.push(
    new StatusItem(server, session),
    panel,
    marks,
    review,
    session,
    server,
    restartOnChange(parts),
    ...actions.map(([name, action]) => registerCommand(name, action)),
  );
  running = server;
  void server.restart();
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
