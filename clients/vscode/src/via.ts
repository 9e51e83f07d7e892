// Running the server on another machine. The setting is the user's own, and names the folders.

import { homedir } from "node:os";
import { isAbsolute, resolve } from "node:path";
import * as vscode from "vscode";
import { setUserSetting, userSetting, type Via } from "./settings.js";

function pathOf(folder: string): string {
  const path = folder.replace(/^~(?=\/|$)/, homedir());
  return isAbsolute(path) ? resolve(path) : path;
}

/** The setting's entry for the innermost folder that has this path. */
function entryFor(path: string): [folder: string, via: Via | null] | undefined {
  return Object.entries(userSetting("via") ?? {})
    .filter(([folder]) => `${path}/`.startsWith(pathOf(folder).replace(/\/?$/, "/")))
    .sort(([one], [other]) => pathOf(other).length - pathOf(one).length)[0];
}

/** For each of the workspace's folders. */
export function viaEntries(): ReturnType<typeof entryFor>[] {
  return (vscode.workspace.workspaceFolders ?? []).map(({ uri }) => entryFor(uri.fsPath));
}

/** The command that this workspace is reached through, if any, and the flags that say so. */
export function viaForWorkspace(): { command: string; flags: string[] } | undefined {
  const entries = viaEntries();
  const commands = new Set<string | undefined>();
  const maps = new Set<string>();
  for (const entry of entries) {
    const [folder = "", via] = entry ?? [];
    if (entry && (typeof via?.command !== "string" || !via.command.trim()))
      throw new Error(
        `The setting lockstep.via needs a command for ${folder}, such as "ssh HOST".`,
      );
    commands.add(via?.command);
    if (via?.remoteRoot) maps.add(`${pathOf(folder)}=${via.remoteRoot}`);
  }
  if (commands.size > 1)
    throw new Error(
      "A window has one server, so lockstep.via must give all of its folders the same command.",
    );
  const [command] = commands;
  if (!command) return undefined;
  return { command, flags: ["--via", command, ...[...maps].flatMap((map) => ["--map", map])] };
}

/** Asks where the first folder's server is to run, and writes the setting. */
export async function chooseVia(): Promise<void> {
  const path = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath;
  if (!path) throw new Error("Open a folder first.");
  const [folder = path, via] = entryFor(path) ?? [];
  const command = await vscode.window.showInputBox({
    title: "Reach it through",
    prompt: `The command that runs a program where the files of ${folder} are. Leave it empty to run here.`,
    placeHolder: "ssh HOST",
    value: via?.command,
    ignoreFocusOut: true,
  });
  if (command === undefined) return;
  const others = Object.entries(userSetting("via") ?? {}).filter(([other]) => other !== folder);
  if (command.trim()) {
    const remoteRoot = await vscode.window.showInputBox({
      title: "The folder's path there",
      value: via?.remoteRoot ?? pathOf(folder),
      ignoreFocusOut: true,
    });
    if (remoteRoot === undefined) return;
    others.push([folder, { command, remoteRoot }]);
  }
  await setUserSetting("via", Object.fromEntries(others));
}
