import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import * as vscode from "vscode";

export interface Via {
  command: string;
  remoteRoot?: string;
}

interface Settings {
  path: string;
  model: string;
  settings: Record<string, unknown>;
  /** By local folder. */
  via: Record<string, Via | null>;
}

/** Only ever the user's own value: a repository must not choose the program or loosen the sandbox. */
export function userSetting<Key extends keyof Settings>(key: Key): Settings[Key] | undefined {
  return vscode.workspace.getConfiguration("lockstep").inspect<Settings[Key]>(key)?.globalValue;
}

export async function setUserSetting<Key extends keyof Settings>(
  key: Key,
  value: Settings[Key],
): Promise<void> {
  await vscode.workspace
    .getConfiguration("lockstep")
    .update(key, value, vscode.ConfigurationTarget.Global);
}

export function serverSettings(): Record<string, unknown> {
  const model = userSetting("model");
  return { ...userSetting("settings"), ...(model ? { model } : {}) };
}

/** The Linux packages of the extension carry the program of their own version. */
export const carriedProgram = join(__dirname, "../program/bin/lockstep");

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** A relative path would be looked up in the workspace, so none is accepted, from `PATH` either. */
export function findProgram(): string | undefined {
  const chosen = userSetting("path")?.replace(/^~(?=\/)/, homedir());
  const folders = [...(process.env.PATH ?? "").split(delimiter), join(homedir(), ".local/bin")];
  const installed = folders.map((folder) => join(folder, "lockstep"));
  const candidates = chosen ? [chosen] : [carriedProgram, ...installed];
  return candidates.find((path) => isAbsolute(path) && isProgram(path));
}
