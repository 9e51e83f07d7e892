import { basename } from "node:path";
import * as vscode from "vscode";
import type { FileChange, UndoParams, UndoResult } from "../../web/chat/protocol.js";
import { count, describeConflicts, firstLine } from "../../web/chat/words.js";
import { plainLabel, plainMessage, showFailure } from "./plain-text.js";
import { closeTabs, type Preview } from "./preview.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";

const reviewScheme = "lockstep-review";

/** One side of a file's diff, as the query of its URI. With no turn, it is the whole session's diff. */
interface Side {
  sessionId?: string;
  turnId?: string;
  path: string;
  digest: string | null;
  isBefore: boolean;
}

function uriOf(side: Side): vscode.Uri {
  return vscode.Uri.from({
    scheme: reviewScheme,
    path: side.path.replace(/^\/*/, "/"),
    query: JSON.stringify(side),
  });
}

function sideOf(uri: vscode.Uri): Side {
  return JSON.parse(uri.query) as Side;
}

type Outcome = Omit<UndoResult, "diff">;

const leftAlone = (result: Outcome) =>
  plainMessage(`Left as they are: ${describeConflicts(result).join("; ")}`);

export function reportConflicts(result: Outcome): void {
  if (result.conflicts.length > 0) void vscode.window.showWarningMessage(leftAlone(result));
}

/** `merge` undoes the lines that a formatter has wrapped or indented anew. */
function report(result: Outcome, nothing: string, merge?: () => Promise<void>): void {
  if (merge && result.mergeable?.length) {
    vscode.window
      .showWarningMessage(leftAlone(result), "Undo by Merging")
      .then((chosen) => chosen && merge())
      .then(undefined, showFailure);
    return;
  }
  reportConflicts(result);
  if (result.conflicts.length + result.files.length === 0)
    void vscode.window.showInformationMessage(nothing);
}

/** The agent's changes in VS Code's diff editor, and taking them back. */
export class Review implements vscode.Disposable {
  /** The sessions that the last undo of marks reached, which need not include the one that is shown. */
  private undoneIn: string[] = [];
  private readonly providers: vscode.Disposable;

  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly preview: Preview,
  ) {
    this.providers = vscode.Disposable.from(
      vscode.workspace.registerTextDocumentContentProvider(reviewScheme, {
        provideTextDocumentContent: (uri) => this.textOf(sideOf(uri)),
      }),
      session.onUpdate(({ kind }) => kind === "reset" && (this.undoneIn = [])),
    );
  }

  async show(turnId?: string, path?: string): Promise<void> {
    const files = (await this.changes(turnId)).filter((file) => !path || file.path === path);
    if (files.length === 0) {
      void vscode.window.showInformationMessage("There are no changes by the agent to review.");
      return;
    }
    const items = files.map((file) => ({
      label: plainLabel(file.path),
      description: file.uncertain ? "may be your own change" : count(file.hunks.length, "hunk"),
      file,
    }));
    const chosen =
      items.length === 1 ? items[0] : await vscode.window.showQuickPick(items, { title: "Review" });
    if (chosen) await this.showFile(chosen.file, turnId);
  }

  /** Shows first what would happen, if a command made changes or some cannot be taken back. */
  async undo(params: UndoParams): Promise<void> {
    const sessionId = await this.session.opened();
    const plan = await this.server.request("session/undo", { ...params, sessionId, dryRun: true });
    if (plan.files.length === 0) {
      if (!plan.turnId) return report(plan, "There is nothing to undo.");
      // It changes no file, but lets the next undo reach the turn before.
      return this.undoNow(
        { ...params, sessionId, turnId: plan.turnId },
        "Those changes are gone already. Another undo takes the turn before.",
      );
    }
    const reviewed = params.path !== undefined;
    const needsPreview =
      plan.conflicts.length > 0 || (!reviewed && this.session.state.commandTurns.has(plan.turnId));
    const yes = `Undo ${count((plan.listed ?? plan.files).length, "file")}`;
    if (needsPreview && !(await this.preview.confirm("Undo", plan, yes, "Keep the changes")))
      return;
    await this.undoNow({ ...params, sessionId, turnId: reviewed ? params.turnId : plan.turnId });
  }

  undoHunk(sessionId: string, hunkId: string): Promise<void> {
    return this.undoNow({ sessionId, hunks: [hunkId] });
  }

  async undoMarks(params: { uri?: string; merge?: boolean }, sessionIds: string[]): Promise<void> {
    const result = await this.server.request("marks/undo", params);
    this.undoneIn = [...new Set(sessionIds)];
    report(result, "There is nothing to undo.", () =>
      this.undoMarks({ ...params, merge: true }, sessionIds),
    );
  }

  async redo(): Promise<void> {
    const undoneIn = this.undoneIn.splice(0);
    for (const sessionId of undoneIn.length > 0 ? undoneIn : [await this.session.opened()])
      report(await this.server.request("session/redo", { sessionId }), "There is nothing to redo.");
  }

  get isShown(): boolean {
    return vscode.window.activeTextEditor?.document.uri.scheme === reviewScheme;
  }

  /** Undoes the hunk at the cursor of the diff editor, or all of its file. */
  async undoShown(extent: "hunk" | "file"): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    if (editor?.document.uri.scheme !== reviewScheme) return;
    const side = sideOf(editor.document.uri);
    const { turnId, path } = side;
    if (side.sessionId !== this.session.id) throw new Error("This diff is from another session.");
    const find = async () => (await this.changes(turnId)).find((file) => file.path === path);
    const file = await find();
    if (!file) throw new Error("These changes have been undone already.");
    const current = side.digest === (side.isBefore ? file.before : file.after);
    const line = current && !side.isBefore ? editor.selection.active.line : -1;
    const hunks = extent === "hunk" ? await this.chooseHunks(file, line) : undefined;
    if (hunks?.length === 0) return;
    await this.undo({ turnId, path, hunks });

    const rest = await find();
    if (rest?.before === file.before && rest.after === file.after) return;
    if (rest) await this.showFile(rest, turnId);
    const shown = editor.document.uri.toString();
    const outdated = uriOf({ ...side, digest: file.after, isBefore: false }).toString();
    await closeTabs(
      (input) =>
        input instanceof vscode.TabInputTextDiff &&
        [shown, outdated].includes(input.modified.toString()),
    );
  }

  dispose(): void {
    this.providers.dispose();
  }

  private async undoNow(
    params: UndoParams & { sessionId: string },
    nothing = "There is nothing to undo.",
  ): Promise<void> {
    const result = await this.server.request("session/undo", params);
    this.undoneIn = [params.sessionId];
    report(result, nothing, () => this.undoNow({ ...params, merge: true }));
  }

  private async changes(turnId?: string): Promise<(FileChange & { uncertain?: boolean })[]> {
    const { files, uncertain } = await this.session.request("session/diff", { turnId });
    // A moved file is compared with what it was under its old name.
    for (const file of files.filter(({ from }) => from))
      file.before ??= files.find(({ path }) => path === file.from)?.before ?? null;
    return [...files, ...uncertain.map((file) => ({ ...file, uncertain: true }))];
  }

  private async textOf({ digest }: Side): Promise<string> {
    if (!digest) return "";
    const { text, binary } = await this.server.request("blob/read", { digest });
    return binary ? `Binary content with the digest ${digest}\n` : text.replace(/^\ufeff/, "");
  }

  private async showFile(
    { path, before, after, notKept }: FileChange,
    turnId?: string,
  ): Promise<void> {
    if (notKept) throw new Error(`${path} cannot be shown: ${notKept}`);
    const side = { sessionId: this.session.id, turnId, path };
    await vscode.commands.executeCommand(
      "vscode.diff",
      uriOf({ ...side, digest: before, isBefore: true }),
      uriOf({ ...side, digest: after, isBefore: false }),
      `${basename(path)} (agent's changes)`,
    );
  }

  /** The hunk on that line, or else the ones that the user picks. */
  private async chooseHunks({ hunks }: FileChange, line: number): Promise<string[]> {
    const onLine = hunks.find(
      ({ range }) =>
        line >= range.start.line && line < Math.max(range.end.line, range.start.line + 1),
    );
    if (onLine) return [onLine.id];
    const items = hunks.map(({ id, range, diff }) => ({
      id,
      label: `Line ${range.start.line + 1}`,
      description: plainLabel(firstLine(/^[+-].*/m.exec(diff)?.[0] ?? "")),
    }));
    const chosen = await vscode.window.showQuickPick(items, {
      title: "Hunks to undo",
      canPickMany: true,
    });
    return chosen?.map(({ id }) => id) ?? [];
  }
}
