import { setTimeout } from "node:timers/promises";
import * as vscode from "vscode";
import {
  type ApplyWorkspaceEditParams,
  type ApplyWorkspaceEditResult,
  type Range,
  TextDocumentEdit,
} from "vscode-languageclient/node";
import type { Activity } from "./activity.js";
import { waitFor } from "./wait.js";

export interface DocumentVersion {
  uri: string;
  version: number | null;
}

export interface EditParams extends ApplyWorkspaceEditParams {
  /** How long the server has held this edit back. */
  waitedMs?: number;
}

interface Change {
  document: vscode.TextDocument;
  edits: vscode.TextEdit[];
}

const reloadWaitMs = 2000;
const holdLimitMs = 5000;
const holdPollMs = 50;

function documentAt({ uri, version }: DocumentVersion): vscode.TextDocument | undefined {
  const name = vscode.Uri.parse(uri).toString();
  return vscode.workspace.textDocuments.find(
    (open) => open.uri.toString() === name && open.version === version,
  );
}

function toRange({ start, end }: Range): vscode.Range {
  return new vscode.Range(start.line, start.character, end.line, end.character);
}

function saveWouldChangeText(document: vscode.TextDocument): boolean {
  const settings = vscode.workspace.getConfiguration(undefined, document);
  const switches = [
    "editor.formatOnSave",
    "files.trimTrailingWhitespace",
    "files.insertFinalNewline",
    "files.trimFinalNewlines",
  ];
  const actions = Object.values(settings.get<object>("editor.codeActionsOnSave") ?? {});
  return (
    switches.some((key) => settings.get(key)) || actions.some((when) => when && when !== "never")
  );
}

export function shows(tab: vscode.Tab | undefined, { uri }: vscode.TextDocument): boolean {
  return tab?.input instanceof vscode.TabInputText && tab.input.uri.toString() === uri.toString();
}

export function isActiveTab(document: vscode.TextDocument): boolean {
  return shows(vscode.window.tabGroups.activeTabGroup.activeTab, document);
}

/** Nothing if any document is no longer open at the version that the edit names. */
function changesOf({ edit }: EditParams): Change[] | undefined {
  const changes = [];
  for (const change of edit.documentChanges ?? []) {
    const document = TextDocumentEdit.is(change) && documentAt(change.textDocument);
    if (!document) return undefined;
    const edits = change.edits.flatMap((item) =>
      "newText" in item ? [vscode.TextEdit.replace(toRange(item.range), item.newText)] : [],
    );
    changes.push({ document, edits });
  }
  return changes;
}

/** Does to the editor's buffers what the server asks, each time only at the version that it names. */
export class Buffers {
  /** The version at which a buffer that was clean holds nothing but the agent's edits. */
  private readonly agentOnly = new Map<vscode.TextDocument, number>();
  private readonly savesPutOff = new Set<vscode.TextDocument>();

  constructor(
    private readonly activity: Activity,
    private readonly showWaiting: (reason?: string) => void,
  ) {}

  /** An edit to an outdated version is not busy: it need not wait to be refused. */
  checkEdit(params: EditParams): { busy?: string } {
    for (const { document, edits } of changesOf(params) ?? []) {
      const ranges = edits.map(({ range }) => range);
      const busy = this.activity.obstacle(document, ranges, params.waitedMs ?? 0);
      if (busy) return { busy };
    }
    return {};
  }

  async applyEdit(params: EditParams): Promise<ApplyWorkspaceEditResult & { busy?: string }> {
    if (params.waitedMs === undefined) return this.holdAndApply(params);
    const changes = changesOf(params);
    if (!changes)
      return { applied: false, failureReason: "The document has changed or been closed." };
    const { busy } = this.checkEdit(params);
    if (busy) return { applied: false, busy };

    const combined = new vscode.WorkspaceEdit();
    const untouchedByUser = [];
    for (const { document, edits } of changes) {
      this.activity.dismissMenu(document);
      combined.set(document.uri, edits);
      if (!document.isDirty || this.agentOnly.get(document) === document.version) {
        untouchedByUser.push({ document, version: document.version });
      }
    }
    // Nothing was awaited since the check. VS Code sends these versions along, and refuses the edit
    // if a keystroke that is still on its way has moved one.
    const applied = combined.size > 0 && (await vscode.workspace.applyEdit(combined));
    if (applied)
      for (const { document, version } of untouchedByUser)
        this.agentOnly.set(document, version + 1);
    return { applied };
  }

  /** For a server that cannot wait by itself. The edit is refused before that server gives up. */
  private async holdAndApply(params: EditParams): Promise<ApplyWorkspaceEditResult> {
    const start = performance.now();
    for (;;) {
      const waitedMs = performance.now() - start;
      const { busy, ...result } = await this.applyEdit({ ...params, waitedMs });
      if (!busy || waitedMs > holdLimitMs) {
        this.showWaiting();
        return busy ? { applied: false, failureReason: `The editor is busy: ${busy}.` } : result;
      }
      this.showWaiting(busy);
      await setTimeout(holdPollMs);
    }
  }

  /**
   * VS Code can skip formatters only for the active tab, and bringing another forward would send the
   * user's keystrokes there. So such a file is saved when the turn ends, unless it is asked for again.
   * The end of a terminal's turn is not heard of here, so with no turn of our own it is saved at once.
   */
  async save(target: DocumentVersion, inTurn: boolean): Promise<{ saved: boolean }> {
    const document = documentAt(target);
    if (!document) return { saved: false };
    if (!saveWouldChangeText(document)) {
      await document.save();
    } else if (isActiveTab(document)) {
      await vscode.commands.executeCommand("workbench.action.files.saveWithoutFormatting");
    } else if (
      inTurn &&
      this.agentOnly.get(document) === document.version &&
      !this.savesPutOff.has(document)
    ) {
      this.savesPutOff.add(document);
    } else {
      await document.save();
    }
    return { saved: !document.isDirty };
  }

  async finishTurn(): Promise<void> {
    const due = [...this.savesPutOff].filter(
      (document) => !document.isClosed && this.agentOnly.get(document) === document.version,
    );
    this.savesPutOff.clear();
    this.agentOnly.clear();
    for (const document of due) await document.save();
  }

  /** VS Code rereads a clean file by itself. Forcing it with Revert could drop a keystroke, so this waits. */
  async reload(target: DocumentVersion): Promise<null> {
    const document = documentAt(target);
    if (!document || document.isDirty) return null;
    await waitFor(
      vscode.workspace.onDidChangeTextDocument,
      (event) => event.document === document,
      reloadWaitMs,
    );
    return null;
  }
}
