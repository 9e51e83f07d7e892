import { basename } from "node:path";
import * as vscode from "vscode";
import type { Range } from "../../web/chat/protocol.js";

export interface Attachment {
  label: string;
  context: { uri: string; range?: Range };
}

/** The selection, or else the file, in the active editor. */
export function activeAttachment(): Attachment | undefined {
  const editor = vscode.window.activeTextEditor;
  if (editor?.document.uri.scheme !== "file") return undefined;
  const { uri } = editor.document;
  if (!vscode.workspace.getWorkspaceFolder(uri)) return undefined;
  const { start, end, isEmpty } = editor.selection;
  const name = basename(uri.fsPath);
  if (isEmpty) return { label: name, context: { uri: uri.toString() } };
  const lastLine = end.character === 0 ? end.line : end.line + 1;
  return {
    label: `${name}:${start.line + 1}–${lastLine}`,
    context: { uri: uri.toString(), range: { start, end } },
  };
}
