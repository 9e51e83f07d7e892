// VS Code finds links (commands too) in notifications and icons in labels. These keep text as text.

import * as vscode from "vscode";
import { messageOf } from "../../web/chat/words.js";

export function plainMessage(text: string): string {
  return text.replaceAll("](", "]\u200b(");
}

export function plainLabel(text: string): string {
  return plainMessage(text).replaceAll("$(", "$\u200b(");
}

export function showFailure(error: unknown): void {
  void vscode.window.showErrorMessage(plainMessage(messageOf(error)));
}
