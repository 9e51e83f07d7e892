import { existsSync } from "node:fs";
import * as vscode from "vscode";
import { isActiveTab, shows } from "./buffers.js";
import { plainMessage } from "./plain-text.js";

export interface Move {
  oldUri: string;
  newUri: string;
}

function tabsOf(document: vscode.TextDocument): vscode.Tab[] {
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  return tabs.filter((tab) => shows(tab, document));
}

/** Says whether `to` now holds the text of `from`, as an unsaved change. */
async function copyText(from: vscode.TextDocument, to: vscode.TextDocument): Promise<boolean> {
  const edit = new vscode.WorkspaceEdit();
  edit.replace(to.uri, to.validateRange(new vscode.Range(0, 0, to.lineCount, 0)), from.getText());
  return (await vscode.workspace.applyEdit(edit)) && to.isDirty;
}

async function openBeside(tab: vscode.Tab, old: vscode.TextDocument, uri: vscode.Uri) {
  const { viewColumn } = tab.group;
  const editor = vscode.window.visibleTextEditors.find(
    (visible) => visible.viewColumn === viewColumn && visible.document === old,
  );
  await vscode.commands.executeCommand("vscode.open", uri, {
    viewColumn,
    background: !tab.isActive,
    preserveFocus: true,
    preview: false,
    selection: editor?.selection,
  });
}

/**
 * Replaces the tabs of a file that has been moved on disk. VS Code cannot rename a buffer without
 * moving the file itself, so the unsaved text is copied, and only then dropped from the old buffer.
 */
export async function followMove({ oldUri, newUri }: Move): Promise<{ moved: boolean }> {
  const name = vscode.Uri.parse(oldUri).toString();
  const old = vscode.workspace.textDocuments.find(({ uri }) => uri.toString() === name);
  if (!old || tabsOf(old).length === 0) return { moved: false };
  const target = await vscode.workspace.openTextDocument(vscode.Uri.parse(newUri));
  if (target.isDirty) return { moved: false };

  let copied = old.version;
  if (old.isDirty && !(await copyText(old, target))) return { moved: false };
  const untouched = target.version;
  // Revert acts on the active tab only. With no file to read, it keeps the text and calls it saved.
  if (old.isDirty && old.version === copied && isActiveTab(old) && !existsSync(old.uri.fsPath))
    await vscode.commands.executeCommand("workbench.action.files.revert");
  for (const tab of tabsOf(old)) await openBeside(tab, old, target.uri);

  // Keys that were pressed before the new tab came forward went to the old one.
  const latest = old.version;
  if (latest !== copied && target.version === untouched && (await copyText(old, target)))
    copied = latest;
  const complete = old.version === copied;
  if (complete && !old.isDirty) {
    await vscode.window.tabGroups.close(tabsOf(old), true);
  } else {
    const [from, to] = [old, target].map(({ uri }) => vscode.workspace.asRelativePath(uri));
    const advice = complete
      ? "Your unsaved text went with it, so close the old tab without saving."
      : "What you typed just now is only in the old tab.";
    void vscode.window.showWarningMessage(plainMessage(`${from} was moved to ${to}. ${advice}`));
  }
  return { moved: complete };
}
