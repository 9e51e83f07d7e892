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

/** A notification, with a button for each action that is not false. Nothing waits for the answer. */
export function notify(
  message: string,
  actions: Record<string, false | (() => Promise<unknown>)> = {},
  isWarning = false,
): void {
  const labels = Object.keys(actions).filter((label) => actions[label]);
  const show = isWarning ? "showWarningMessage" : "showInformationMessage";
  vscode.window[show](plainMessage(message), ...labels)
    .then((chosen) => {
      const action = chosen && actions[chosen];
      return action && action();
    })
    .then(undefined, showFailure);
}
