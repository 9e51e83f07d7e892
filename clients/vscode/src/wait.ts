import type * as vscode from "vscode";

/** Resolves at the first event that matches, or when the time is up. */
export function waitFor<T>(
  event: vscode.Event<T>,
  matches: (value: T) => boolean,
  limitMs: number,
): Promise<void> {
  return new Promise((resolve) => {
    const finish = () => {
      clearTimeout(timer);
      listener.dispose();
      resolve();
    };
    const timer = setTimeout(finish, limitMs);
    const listener = event((value) => matches(value) && finish());
  });
}
