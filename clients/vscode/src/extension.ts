import * as vscode from "vscode";
import type { DraftAction } from "../../web/chat/host.js";
import type { ContextItem, Prompt } from "../../web/chat/protocol.js";
import { messageOf } from "../../web/chat/words.js";
import { activeAttachment, type Attachment } from "./attachment.js";
import { bannerActions } from "./banner.js";
import { Catalog } from "./catalog.js";
import { ChatPanel } from "./chat-panel.js";
import { DraftTree } from "./draft-tree.js";
import { Drafts } from "./drafts.js";
import { Keys } from "./keys.js";
import { isRun, Marks } from "./marks.js";
import type { Host } from "./messages.js";
import { uriOfPath } from "./paths.js";
import { mayInterrupt, pickMode, pickModel, renameSession } from "./pickers.js";
import { showFailure } from "./plain-text.js";
import { Preview } from "./preview.js";
import { Review } from "./review.js";
import { Rewind } from "./rewind.js";
import { Rewrite } from "./rewrite.js";
import { Server } from "./server.js";
import { SessionList } from "./session-list.js";
import { Session } from "./session.js";
import { serverSettings, userSetting } from "./settings.js";
import { Setup } from "./setup.js";
import { StatusItem } from "./status.js";
import { terminalText } from "./terminal.js";
import { chooseVia, viaEntries } from "./via.js";

interface Parts {
  server: Server;
  session: Session;
  review: Review;
  marks: Marks;
  rewind: Rewind;
  drafts: Drafts;
}

type Action = (argument?: unknown) => unknown;

let running: Server | undefined;

function promptOf(text: string, attachment?: Attachment, items: ContextItem[] = []): Prompt {
  return { text, context: attachment ? [attachment.context, ...items] : items };
}

async function send(session: Session, prompt: Prompt): Promise<void> {
  await session.request("session/prompt", { ...prompt, mentions: true });
}

function chatHost({ server, session, review, rewind, drafts }: Parts): Host {
  return {
    prompt: (text, attach, items) =>
      send(session, promptOf(text, attach ? activeAttachment() : undefined, items)),
    startDraft: (text, attach, items) =>
      drafts.start(promptOf(text, attach ? activeAttachment() : undefined, items)),
    actOnDraft: async (action) => drafts[action](await session.opened()),
    openSession: (sessionId) => (sessionId ? session.switchTo(sessionId) : session.returnToOwn()),
    cancel: async () => {
      await session.request("session/cancel", {});
    },
    respond: async (answer) => {
      try {
        if ("questionId" in answer) await session.request("question/respond", answer);
        else await session.request("approval/respond", answer);
      } catch (error) {
        // Another window has answered first.
        if (!messageOf(error).includes("is not pending")) throw error;
      }
    },
    readBlob: async (digest) => (await server.request("blob/read", { digest })).text,
    undo: (turnId) => review.undo({ turnId }),
    review: (turnId, path) => review.show(turnId, path),
    pick: (what) => (what === "mode" ? pickMode(session) : pickModel(server, session)),
    openFile: async (path, line = 1) => {
      const selection = new vscode.Range(line - 1, 0, line - 1, 0);
      const uri = (await drafts.versionOf(path)) ?? uriOfPath(path);
      await vscode.window.showTextDocument(uri, { selection });
    },
    complete: async (query) => (await server.request("context/complete", { query })).items,
    rewind: (turnId) => rewind.to(turnId),
    fork: (afterSeq, text) => rewind.fork(afterSeq, text),
    act: async (id) => {
      if (Object.values(bannerActions).some((action) => action.id === id))
        await vscode.commands.executeCommand(id);
    },
  };
}

function commands(
  { server, session, review, marks, rewind, drafts }: Parts,
  panel: ChatPanel,
  sessions: SessionList,
  setup: Setup,
): Record<string, Action> {
  const rewrite = new Rewrite(server, session);
  const onDraft = (action: DraftAction) => async (row: unknown) => {
    const sessionId = await drafts.meant(row);
    if (sessionId) await drafts[action](sessionId);
  };
  return {
    openChat: () => panel.open(),
    ask: async () => {
      const attachment = activeAttachment();
      const title = `Ask about ${attachment?.label ?? "this project"}`;
      const text = await vscode.window.showInputBox({ title, ignoreFocusOut: true });
      if (!text) return;
      await panel.open({ preserveFocus: true });
      await send(session, promptOf(text, attachment));
    },
    startDraft: async () => {
      const attachment = activeAttachment();
      const text = await vscode.window.showInputBox({
        title: "Start a draft",
        prompt: "The agent works on a private view of your files, until you merge it.",
        ignoreFocusOut: true,
      });
      if (text?.trim()) await drafts.start(promptOf(text, attachment));
    },
    reviewDraft: onDraft("review"),
    mergeDraft: onDraft("merge"),
    catchUpDraft: onDraft("catchUp"),
    discardDraft: onDraft("discard"),
    mergeHunk: () => drafts.mergeShown("hunk"),
    mergeFile: () => drafts.mergeShown("file"),
    showSession: (row) => typeof row === "string" && sessions.show(row),
    rewrite: () => rewrite.run(),
    addTerminalOutput: async () => panel.offer({ text: "", context: [await terminalText("end")] }),
    addTerminalSelection: async () =>
      panel.offer({ text: "", context: [await terminalText("selection")] }),
    cancel: () => session.request("session/cancel", {}),
    newSession: async () => {
      await session.startNew();
      await panel.open();
    },
    closeSession: async () => (await mayInterrupt(session.state.busy)) && session.close(),
    forkSession: () => rewind.fork(),
    rewind: () => rewind.pick(),
    undoRewind: () => rewind.takeBack(),
    pickSession: () => sessions.pick(),
    renameSession: () => renameSession(session),
    compactSession: () => session.request("session/compact", {}),
    pickModel: () => pickModel(server, session),
    pickMode: () => pickMode(session),
    review: () =>
      session.summary?.draft?.state === "open" && session.id
        ? drafts.review(session.id)
        : review.show(),
    undo: () => review.undo({}),
    redo: () => review.redo(),
    undoHunk: (run) =>
      review.isShown && !isRun(run) ? review.undoShown("hunk") : marks.undoHunk(run),
    undoFile: () => (review.isShown ? review.undoShown("file") : marks.undo("file")),
    undoAll: () => marks.undo("all"),
    keepHunk: (run) => marks.keepHunk(run),
    keepFile: () => marks.keep("file"),
    keepAll: () => marks.keep("all"),
    nextChange: () => marks.jump(1),
    previousChange: () => marks.jump(-1),
    setUpModel: () => setup.setUpModel(),
    setKey: () => setup.setKey(),
    locateProgram: () => setup.locateProgram(),
    chooseVia,
    restart: async () => (await mayInterrupt(server.busy)) && server.restart(),
    showLog: () => server.log.show(),
  };
}

function registerCommand(name: string, action: Action): vscode.Disposable {
  return vscode.commands.registerCommand(`lockstep.${name}`, async (argument: unknown) => {
    try {
      await action(argument);
    } catch (error) {
      showFailure(error);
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
      viaEntries(),
      workspace.isTrusted,
      workspace.workspaceFolders,
    ]);
  let started = snapshot();
  const check = () => {
    if (server.busy || snapshot() === started) return;
    started = snapshot();
    void server.restart();
  };
  return vscode.Disposable.from(
    workspace.onDidChangeConfiguration(check),
    workspace.onDidGrantWorkspaceTrust(check),
    workspace.onDidChangeWorkspaceFolders(check),
    session.onUpdate(check),
    server.onActivity(check),
  );
}

export function activate(context: vscode.ExtensionContext): void {
  const keys = new Keys(context.secrets);
  const server = new Server(keys);
  const catalog = new Catalog(server);
  const session = new Session(server, catalog, context.workspaceState);
  const preview = new Preview();
  const review = new Review(server, session, preview);
  const marks = new Marks(server, review);
  const rewind = new Rewind(server, session, preview, context.workspaceState, (prompt) =>
    panel.offer(prompt),
  );
  const drafts = new Drafts(server, session, catalog, review);
  const parts = { server, session, review, marks, rewind, drafts };
  const panel: ChatPanel = new ChatPanel(
    vscode.Uri.joinPath(context.extensionUri, "dist"),
    server,
    session,
    catalog,
    chatHost(parts),
  );
  const sessions = new SessionList(server, session, catalog, panel);
  const actions = Object.entries(
    commands(parts, panel, sessions, new Setup(server, session, keys)),
  );
  context.subscriptions.push(
    new StatusItem(server, session),
    new DraftTree(catalog, session),
    sessions,
    panel,
    marks,
    review,
    preview,
    session,
    catalog,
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
