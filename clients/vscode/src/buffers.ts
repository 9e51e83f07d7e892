import * as vscode from "vscode";
import {
  type ApplyWorkspaceEditParams,
  type ApplyWorkspaceEditResult,
  type Range,
  TextDocumentEdit,
} from "vscode-languageclient/node";
import { waitFor } from "./wait.js";

export interface DocumentVersion {
  uri: string;
  version: number | null;
}

const reloadWaitMs = 2000;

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

function isActiveTab(document: vscode.TextDocument): boolean {
  const input = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
  return input instanceof vscode.TabInputText && input.uri.toString() === document.uri.toString();
}

/** Does to the editor's buffers what the server asks, each time only at the version that it names. */
export class Buffers {
  /** The version at which a buffer that was clean holds nothing but the agent's edits. */
  private readonly agentOnly = new Map<vscode.TextDocument, number>();
  private readonly savesPutOff = new Set<vscode.TextDocument>();

  async applyEdit({ edit }: ApplyWorkspaceEditParams): Promise<ApplyWorkspaceEditResult> {
    const combined = new vscode.WorkspaceEdit();
    const untouchedByUser = [];
    for (const change of edit.documentChanges ?? []) {
      const document = TextDocumentEdit.is(change) && documentAt(change.textDocument);
      if (!document)
        return { applied: false, failureReason: "The document has changed or been closed." };
      for (const item of change.edits) {
        if ("newText" in item) combined.replace(document.uri, toRange(item.range), item.newText);
      }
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

  /**
   * VS Code can skip formatters only for the active tab, and bringing another forward would send the
   * user's keystrokes there. So such a file is saved when the turn ends, unless it is asked for again.
   */
  async save(target: DocumentVersion): Promise<{ saved: boolean }> {
    const document = documentAt(target);
    if (!document) return { saved: false };
    if (!saveWouldChangeText(document)) {
      await document.save();
    } else if (isActiveTab(document)) {
      await vscode.commands.executeCommand("workbench.action.files.saveWithoutFormatting");
    } else if (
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
