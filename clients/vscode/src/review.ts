import { basename } from "node:path";
import * as vscode from "vscode";
import type { FileChange, UndoParams, UndoResult } from "../../web/chat/protocol.js";
import { count, describeConflicts, firstLine } from "../../web/chat/words.js";
import { plainLabel, plainMessage } from "./plain-text.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";

const reviewScheme = "lockstep-review";
const previewScheme = "lockstep-preview";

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

async function closeTabs(matches: (input: unknown) => boolean): Promise<void> {
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  await vscode.window.tabGroups.close(
    tabs.filter((tab) => matches(tab.input)),
    true,
  );
}

function report(result: UndoResult, nothing: string): void {
  if (result.conflicts.length > 0) {
    void vscode.window.showWarningMessage(
      plainMessage(`Left as they are: ${describeConflicts(result).join("; ")}`),
    );
  } else if (result.files.length === 0) {
    void vscode.window.showInformationMessage(nothing);
  }
}

/** The agent's changes in VS Code's diff editor, and taking them back. */
export class Review implements vscode.Disposable {
  private preview = "";
  private readonly providers: vscode.Disposable;

  constructor(
    private readonly server: Server,
    private readonly session: Session,
  ) {
    this.providers = vscode.Disposable.from(
      vscode.workspace.registerTextDocumentContentProvider(reviewScheme, {
        provideTextDocumentContent: (uri) => this.textOf(sideOf(uri)),
      }),
      vscode.workspace.registerTextDocumentContentProvider(previewScheme, {
        provideTextDocumentContent: () => this.preview,
      }),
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

  /** Shows first what would happen, if a command made changes, some cannot be taken back, or they span files. */
  async undo(params: UndoParams): Promise<void> {
    const plan = await this.session.request("session/undo", { ...params, dryRun: true });
    if (plan.files.length === 0) {
      if (!plan.turnId) return report(plan, "There is nothing to undo.");
      // It changes no file, but lets the next undo reach the turn before.
      return report(
        await this.session.request("session/undo", { ...params, turnId: plan.turnId }),
        "Those changes are gone already. Another undo takes the turn before.",
      );
    }
    const reviewed = params.path !== undefined;
    const needsPreview =
      plan.conflicts.length > 0 ||
      (!reviewed &&
        (params.hunks !== undefined || this.session.state.commandTurns.has(plan.turnId)));
    if (needsPreview && !(await this.confirm(plan))) return;
    const turnId = reviewed ? params.turnId : plan.turnId;
    report(
      await this.session.request("session/undo", { ...params, turnId }),
      "There is nothing to undo.",
    );
  }

  async redo(): Promise<void> {
    report(await this.session.request("session/redo", {}), "There is nothing to redo.");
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

  private async confirm(plan: UndoResult): Promise<boolean> {
    const conflicts = describeConflicts(plan).map(
      (conflict) => `# Will be left as it is: ${conflict}\n`,
    );
    this.preview = conflicts.join("") + plan.diff;
    const uri = vscode.Uri.from({
      scheme: previewScheme,
      path: "/Undo preview.diff",
      query: crypto.randomUUID(),
    });
    await vscode.window.showTextDocument(uri, { preview: false });
    const undo = `Undo ${count((plan.listed ?? plan.files).length, "file")}`;
    const choice = await vscode.window.showQuickPick([undo, "Keep the changes"], {
      title: "Undo as previewed?",
      ignoreFocusOut: true,
    });
    await closeTabs(
      (input) => input instanceof vscode.TabInputText && input.uri.scheme === previewScheme,
    );
    return choice === undo;
  }
}
