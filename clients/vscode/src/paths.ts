import { resolve } from "node:path";
import * as vscode from "vscode";

/** The server spells a path relative to the first root, and any other in full. */
export function uriOfPath(path: string): vscode.Uri {
  return vscode.Uri.file(resolve(vscode.workspace.workspaceFolders?.[0]?.uri.fsPath ?? "/", path));
}
