import * as vscode from "vscode";
import { ErrorCodes, ResponseError } from "vscode-languageclient/node";
import type { FileChange } from "../../web/chat/protocol.js";
import { messageOf } from "../../web/chat/words.js";
import { locate, type Run, splitLines } from "./hunks.js";
import { lineOf, MarkStyle } from "./mark-style.js";
import { uriOfPath } from "./paths.js";
import type { Review } from "./review.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";

const redrawDelayMs = 150;
const mostLines = 50_000;
/** The whole session's diff is fetched after each change. */
const mostFiles = 500;

export type Extent = "hunk" | "file" | "all";

/** A file with hunks that have been neither kept nor undone. */
interface Pending extends FileChange {
  /** Its lines as the agent left them, once they are needed. */
  lines?: Promise<string[]>;
}

/** Marks the session's changes in ordinary editors, until each is kept or undone. */
export class Marks implements vscode.CodeLensProvider, vscode.Disposable {
  /** By URI. */
  private files = new Map<string, Pending>();
  /** A server of the first release does not remember these. */
  private readonly kept = new Set<string>();
  private outOfDate = false;
  private timer?: NodeJS.Timeout;
  private work = Promise.resolve();
  private readonly style = new MarkStyle();
  private readonly lensesChanged = new vscode.EventEmitter<void>();
  readonly onDidChangeCodeLenses = this.lensesChanged.event;
  private readonly listeners: vscode.Disposable;

  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly review: Review,
  ) {
    const { window, workspace } = vscode;
    this.listeners = vscode.Disposable.from(
      this.style,
      this.lensesChanged,
      vscode.languages.registerCodeLensProvider({ scheme: "file" }, this),
      window.onDidChangeVisibleTextEditors(() => this.redrawSoon()),
      window.onDidChangeActiveTextEditor(() => this.redrawSoon()),
      workspace.onDidChangeTextDocument(
        ({ document }) => this.files.has(document.uri.toString()) && this.redrawSoon(),
      ),
      workspace.onDidChangeConfiguration(
        (change) => change.affectsConfiguration("lockstep.marks") && this.refreshSoon(),
      ),
      session.onUpdate((update) => {
        if (update.kind === "reset") this.kept.clear();
        const events = update.kind === "events" ? update.events : [];
        if (update.kind === "reset" || events.some(({ type }) => type === "files.changed"))
          this.refreshSoon();
      }),
    );
  }

  async provideCodeLenses(document: vscode.TextDocument): Promise<vscode.CodeLens[]> {
    const runs = await this.runsIn(document);
    return runs.flatMap((run, index) => {
      if (runs[index - 1]?.hunkId === run.hunkId) return [];
      const { range } = document.lineAt(lineOf(run, document));
      return [
        { title: "Keep", command: "lockstep.keepHunk" },
        { title: "Undo", command: "lockstep.undoHunk" },
      ].map((action) => new vscode.CodeLens(range, { ...action, arguments: [run.hunkId] }));
    });
  }

  async keep(extent: Extent, hunkId?: unknown): Promise<void> {
    const target = await this.target(extent, hunkId);
    await this.session.request("session/keep", target).catch((error: unknown) => {
      if (!(error instanceof ResponseError && error.code === ErrorCodes.MethodNotFound))
        throw error;
    });
    for (const id of target.hunks) this.kept.add(id);
    this.refreshSoon();
  }

  async undo(extent: Extent, hunkId?: unknown): Promise<void> {
    if (this.session.state.busy)
      throw new Error("The agent is still working. Stop it, or undo when it is done.");
    await this.review.undo(await this.target(extent, hunkId));
  }

  /** Goes on to the other files, and at last round to the start of this one. */
  async jump(step: 1 | -1): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    const names = [...this.files.keys()];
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

  /** `hunkId` comes from a code lens. A menu passes something else, and a key nothing. */
  private async target(
    extent: Extent,
    hunkId: unknown,
  ): Promise<{ path?: string; hunks: string[] }> {
    const files = [...this.files.values()];
    const idsOf = ({ hunks }: Pending) => hunks.map(({ id }) => id);
    if (extent === "all" && files.length > 0) return { hunks: files.flatMap(idsOf) };
    if (typeof hunkId === "string")
      return { path: files.find((file) => idsOf(file).includes(hunkId))?.path, hunks: [hunkId] };
    const editor = vscode.window.activeTextEditor;
    const file = editor && this.files.get(editor.document.uri.toString());
    if (!editor || !file) throw new Error("No changes by the agent are marked here.");
    if (extent === "file") return { path: file.path, hunks: idsOf(file) };
    const { line } = editor.selection.active;
    const run = (await this.runsIn(editor.document)).find(
      (run) => line === lineOf(run, editor.document) || (run.first <= line && line < run.end),
    );
    if (!run) throw new Error("The cursor is not on a marked change.");
    return { path: file.path, hunks: [run.hunkId] };
  }

  private async runsIn(document: vscode.TextDocument): Promise<Run[]> {
    const file = this.files.get(document.uri.toString());
    if (!file?.after || document.lineCount > mostLines) return [];
    file.lines ??= this.server
      .request("blob/read", { digest: file.after })
      .then(({ text }) => splitLines(text));
    const left = await file.lines;
    return locate(file.hunks, left, splitLines(document.getText()));
  }

  private refreshSoon(): void {
    this.outOfDate = true;
    this.redrawSoon();
  }

  private redrawSoon(): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      this.work = this.work
        .then(() => this.redraw())
        .catch((error: unknown) => this.server.log.warn(messageOf(error)));
    }, redrawDelayMs);
  }

  private async refresh(): Promise<void> {
    this.outOfDate = false;
    const changed = new Set(
      this.session.events.flatMap(({ type, data }) =>
        type === "files.changed" ? data.files.map(({ path }) => path) : [],
      ),
    );
    const enabled = vscode.workspace.getConfiguration("lockstep").get("marks");
    const wanted = enabled && changed.size > 0 && changed.size <= mostFiles;
    const { files } = wanted ? await this.session.request("session/diff", {}) : { files: [] };
    this.files = new Map();
    for (const file of files) {
      const hunks = file.hunks.filter(
        ({ id, kept, diff }) => !kept && !this.kept.has(id) && diff.startsWith("@@"),
      );
      // All of a moved file would look new.
      if (hunks.length > 0 && file.after && !file.from)
        this.files.set(uriOfPath(file.path).toString(), { ...file, hunks });
    }
    this.lensesChanged.fire();
  }

  private async redraw(): Promise<void> {
    if (this.outOfDate) await this.refresh();
    let marked = false;
    for (const editor of vscode.window.visibleTextEditors) {
      const runs = await this.runsIn(editor.document);
      this.style.draw(editor, runs);
      marked ||= runs.length > 0 && editor === vscode.window.activeTextEditor;
    }
    await vscode.commands.executeCommand("setContext", "lockstep.marked", marked);
  }
}
