import * as vscode from "vscode";
import type { MarkedFile, MarkedRun } from "../../web/chat/protocol.js";
import { count, messageOf } from "../../web/chat/words.js";
import { lineOf, MarkStyle } from "./mark-style.js";
import type { Review } from "./review.js";
import type { Server } from "./server.js";

const redrawDelayMs = 100;

export type Extent = "file" | "all";

/** What a code lens passes to its command. A menu passes something else, and a key nothing. */
export function isRun(value: unknown): value is MarkedRun {
  return typeof value === "object" && value !== null && "hunkId" in value;
}

/** Shows the agent's changes in ordinary editors, where the server says that they now are. */
export class Marks implements vscode.CodeLensProvider, vscode.Disposable {
  /** What was last drawn in each document that has marks. */
  private readonly marked = new WeakMap<vscode.TextDocument, MarkedRun[]>();
  private timer?: NodeJS.Timeout;
  private work = Promise.resolve();
  private readonly style = new MarkStyle();
  private readonly lensesChanged = new vscode.EventEmitter<void>();
  readonly onDidChangeCodeLenses = this.lensesChanged.event;
  private readonly listeners: vscode.Disposable;

  constructor(
    private readonly server: Server,
    private readonly review: Review,
  ) {
    const { window, workspace } = vscode;
    const refresh = () => this.redrawSoon();
    this.listeners = vscode.Disposable.from(
      this.style,
      this.lensesChanged,
      vscode.languages.registerCodeLensProvider({ scheme: "file" }, this),
      window.onDidChangeVisibleTextEditors(() => this.redrawSoon()),
      window.onDidChangeActiveTextEditor(() => this.redrawSoon()),
      workspace.onDidChangeTextDocument(
        ({ document }) => this.marked.has(document) && this.redrawSoon(),
      ),
      workspace.onDidChangeConfiguration(
        (change) => change.affectsConfiguration("lockstep.marks") && refresh(),
      ),
      server.onState(refresh),
      server.onRemote(refresh),
      server.onMarksChanged(refresh),
    );
  }

  /** It answers at once, since VS Code asks a slow provider ever later. */
  provideCodeLenses(document: vscode.TextDocument): vscode.CodeLens[] {
    const runs = this.marked.get(document) ?? [];
    return runs.flatMap((run, index) => {
      const above = runs[index - 1];
      if (above?.hunkId === run.hunkId && above.sessionId === run.sessionId) return [];
      const { range } = document.lineAt(lineOf(run, document));
      return [
        { title: "Keep", command: "lockstep.keepHunk" },
        { title: "Undo", command: "lockstep.undoHunk" },
      ].map((action) => new vscode.CodeLens(range, { ...action, arguments: [run] }));
    });
  }

  async keepHunk(argument: unknown): Promise<void> {
    const { sessionId, hunkId } = isRun(argument) ? argument : await this.runAtCursor();
    await this.server.request("session/keep", { sessionId, hunks: [hunkId] });
  }

  async undoHunk(argument: unknown): Promise<void> {
    const { sessionId, hunkId } = isRun(argument) ? argument : await this.runAtCursor();
    await this.review.undoHunk(sessionId, hunkId);
  }

  async keep(extent: Extent): Promise<void> {
    await this.server.request("marks/keep", (await this.target(extent)).params);
  }

  async undo(extent: Extent): Promise<void> {
    const { params, files } = await this.target(extent);
    if (extent === "all") {
      const undo = `Undo ${count(files.length, "file")}`;
      const placeHolder = "Files that the agent deleted come back too.";
      const options = { title: "Undo all marked changes?", placeHolder };
      if ((await vscode.window.showQuickPick([undo, "Leave them"], options)) !== undo) return;
    }
    const sessions = files.flatMap(({ runs }) => runs.map(({ sessionId }) => sessionId));
    await this.review.undoMarks(params, sessions);
  }

  /** Goes on to the other files, and at last round to the start of this one. */
  async jump(step: 1 | -1): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    const names = (await this.list()).map(({ uri }) => vscode.Uri.parse(uri).toString());
    if (step < 0) names.reverse();
    const here = names.indexOf(editor?.document.uri.toString() ?? "");
    const order = here < 0 ? names : [...names.slice(here), ...names.slice(0, here + 1)];
    for (const [index, name] of order.entries()) {
      const document = await vscode.workspace.openTextDocument(vscode.Uri.parse(name)).then(
        (opened) => opened,
        () => undefined,
      );
      if (!document) continue;
      const from = here >= 0 && index === 0 ? editor?.selection.active.line : undefined;
      const lines = (await this.runsIn(document))
        .map((run) => lineOf(run, document))
        .filter((line) => from === undefined || (line - from) * step > 0);
      const line = lines.at(step > 0 ? 0 : -1);
      if (line === undefined) continue;
      await vscode.window.showTextDocument(document, {
        selection: new vscode.Range(line, 0, line, 0),
      });
      return;
    }
    void vscode.window.showInformationMessage("No changes by the agent are marked.");
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.listeners.dispose();
  }

  private async list(uri?: string): Promise<MarkedFile[]> {
    const enabled = vscode.workspace.getConfiguration("lockstep").get("marks");
    if (!enabled || !(await this.server.has("marks/list"))) return [];
    return (await this.server.request("marks/list", { uri })).files;
  }

  private async runsIn({ uri }: vscode.TextDocument): Promise<MarkedRun[]> {
    const [file] = uri.scheme === "file" ? await this.list(uri.toString()) : [];
    return file?.runs.toSorted((a, b) => a.first - b.first) ?? [];
  }

  private async target(extent: Extent): Promise<{ params: { uri?: string }; files: MarkedFile[] }> {
    const active = vscode.window.activeTextEditor?.document.uri;
    const uri = extent === "file" && active?.scheme === "file" ? active.toString() : undefined;
    const files = uri || extent === "all" ? await this.list(uri) : [];
    if (files.length === 0)
      throw new Error(`No changes by the agent are marked${extent === "file" ? " here" : ""}.`);
    return { params: { uri }, files };
  }

  private async runAtCursor(): Promise<MarkedRun> {
    const editor = vscode.window.activeTextEditor;
    if (!editor) throw new Error("No changes by the agent are marked here.");
    const { document } = editor;
    const { line } = editor.selection.active;
    const run = (await this.runsIn(document)).find(
      (run) => line === lineOf(run, document) || (run.first <= line && line < run.last),
    );
    if (!run) throw new Error("The cursor is not on a marked change.");
    return run;
  }

  private redrawSoon(): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      this.work = this.work
        .then(() => this.redraw())
        .catch((error: unknown) => this.server.log.warn(messageOf(error)));
    }, redrawDelayMs);
  }

  private async redraw(): Promise<void> {
    if (this.server.isCutOff) return;
    for (const editor of vscode.window.visibleTextEditors) {
      const { document } = editor;
      const { version } = document;
      const runs = await this.runsIn(document);
      // What is drawn follows the typing by itself until there is an answer for the present text.
      if (document.version !== version && document.uri.scheme === "file") {
        this.redrawSoon();
        continue;
      }
      this.style.draw(editor, runs);
      const hadMarks = this.marked.delete(document);
      if (runs.length > 0) this.marked.set(document, runs);
      if (hadMarks || runs.length > 0) this.lensesChanged.fire();
    }
    const active = vscode.window.activeTextEditor?.document;
    const marked = active !== undefined && this.marked.has(active);
    await vscode.commands.executeCommand("setContext", "lockstep.marked", marked);
  }
}
