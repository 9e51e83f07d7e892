import { basename } from "node:path";
import * as vscode from "vscode";
import type { Notification } from "../../web/chat/protocol.js";
import { count, firstLine } from "../../web/chat/words.js";
import { plainLabel, plainMessage } from "./plain-text.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";

type Progress = vscode.Progress<{ message: string }>;

/** The selection, or else the cursor's line. */
function rangeIn({ document, selection }: vscode.TextEditor): vscode.Range {
  return selection.isEmpty ? document.lineAt(selection.active).range : selection;
}

/** VS Code moves it with the typing. Dispose of it to remove it. */
function shade(editor: vscode.TextEditor, range: vscode.Range): vscode.TextEditorDecorationType {
  const type = vscode.window.createTextEditorDecorationType({
    backgroundColor: new vscode.ThemeColor("editor.wordHighlightStrongBackground"),
    rangeBehavior: vscode.DecorationRangeBehavior.ClosedClosed,
  });
  const color = new vscode.ThemeColor("descriptionForeground");
  const after = { contentText: "rewriting…", color, fontStyle: "italic", margin: "0 0 0 2em" };
  const { end } = editor.document.lineAt(range.start).range;
  editor.setDecorations(type, [
    { range },
    { range: new vscode.Range(end, end), renderOptions: { after } },
  ]);
  return type;
}

/** Rewrites a selection in place, beside whatever else runs. The result is marked like any change. */
export class Rewrite {
  /** An instruction that came to nothing is offered again. */
  private unused = "";

  constructor(
    private readonly server: Server,
    private readonly session: Session,
  ) {}

  async run(): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    if (editor?.document.uri.scheme !== "file")
      throw new Error("Select the text to rewrite in a file that has been saved once.");
    const name = basename(editor.document.uri.fsPath);
    const instruction = await vscode.window.showInputBox({
      title: plainLabel(`Rewrite the ${editor.selection.isEmpty ? "line" : "selection"}`),
      placeHolder: "How should it change?",
      value: this.unused,
      ignoreFocusOut: true,
    });
    if (!instruction?.trim()) return;
    this.unused = instruction;
    // Only now, since another turn may have edited the file while the box was open.
    const { start, end } = rangeIn(editor);
    const params = {
      uri: editor.document.uri.toString(),
      version: editor.document.version,
      range: { start, end },
      instruction,
      model: this.session.state.model,
    };
    const shading = shade(editor, new vscode.Range(start, end));
    const title = plainMessage(`Rewriting ${name}`);
    try {
      await vscode.window.withProgress(
        { location: vscode.ProgressLocation.Notification, title, cancellable: true },
        (progress, token) =>
          this.follow(this.server.request("session/rewrite", params), progress, token),
      );
    } finally {
      shading.dispose();
    }
  }

  /** Ends with the rewrite's turn. */
  private async follow(
    started: Promise<{ sessionId: string }>,
    progress: Progress,
    token: vscode.CancellationToken,
  ): Promise<void> {
    const listeners: vscode.Disposable[] = [];
    let written = "";
    const ended = new Promise<void>((resolve, reject) => {
      const receive = ({ method, params }: Notification) => {
        if (method === "session/failed") reject(new Error(params.message));
        if (method === "session/delta" && params.kind === "text") {
          written += params.text;
          const lines = written.trimEnd().split("\n");
          const message = `${count(lines.length, "line")}: ${firstLine(lines.at(-1) ?? "")}`;
          progress.report({ message: plainMessage(message) });
        }
        if (method !== "session/event" || params.event.type !== "turn.finished") return;
        const { reason, error, diff } = params.event.data;
        if (error) return reject(new Error(error.message));
        if (reason === "completed") this.unused = "";
        if (reason === "completed" && !diff)
          void vscode.window.showInformationMessage("The rewrite changed nothing.");
        resolve();
      };
      // The session's first notifications come before the reply that names it.
      const whenStarted = (action: (sessionId: string) => unknown) =>
        void started.then(({ sessionId }) => action(sessionId)).catch(reject);
      listeners.push(
        this.server.onNotification((notification) =>
          whenStarted((id) => id === notification.params.sessionId && receive(notification)),
        ),
        this.server.onState(() => reject(new Error("The server stopped during the rewrite."))),
        token.onCancellationRequested(() =>
          whenStarted((sessionId) => this.server.request("session/cancel", { sessionId })),
        ),
      );
    });
    await Promise.all([started, ended]).finally(
      () => void vscode.Disposable.from(...listeners).dispose(),
    );
  }
}
