import { basename } from "node:path";
import * as vscode from "vscode";
import { joinMoves } from "../../web/chat/moves.js";
import type { FileChange } from "../../web/chat/protocol.js";
import { count, firstLine, nameOf } from "../../web/chat/words.js";
import { plainLabel } from "./plain-text.js";
import { closeTabs } from "./preview.js";
import type { Server } from "./server.js";

/** A diff's scheme says which buttons its editor has: to undo, or to merge. */
const titles = { "lockstep-review": "agent's changes", "lockstep-draft": "draft" };

/** Whose changes a diff shows. With no turn, the whole session's. */
export interface Source {
  scheme: keyof typeof titles;
  sessionId: string;
  turnId?: string;
}

/** One side of a file's diff, as the query of its URI. */
export interface Side extends Source {
  path: string;
  digest: string | null;
  isBefore: boolean;
}

export type Change = FileChange & { uncertain?: boolean };

export function uriOf(
  { scheme, sessionId, turnId }: Source,
  file: Change,
  isBefore: boolean,
): vscode.Uri {
  const { path, before, after } = file;
  const side: Side = {
    scheme,
    sessionId,
    turnId,
    path,
    digest: isBefore ? before : after,
    isBefore,
  };
  return vscode.Uri.from({ scheme, path: path.replace(/^\/*/, "/"), query: JSON.stringify(side) });
}

/** The side that has the cursor, if the active editor is such a diff. */
export function activeSide(scheme: Source["scheme"]): Side | undefined {
  const uri = vscode.window.activeTextEditor?.document.uri;
  return uri?.scheme === scheme ? (JSON.parse(uri.query) as Side) : undefined;
}

/** A moved file is compared with what it was under its old name. */
export function comparable(files: FileChange[]): Change[] {
  return joinMoves(files).map((file) => ({
    ...file,
    before: file.before ?? file.movedBefore ?? null,
  }));
}

/** Both sides come from the server's store, never from the user's files. */
export function provideSides(server: Server): vscode.Disposable {
  const provideTextDocumentContent = async ({ query }: vscode.Uri) => {
    const { digest } = JSON.parse(query) as Side;
    if (!digest) return "";
    const { text, binary } = await server.request("blob/read", { digest });
    return binary ? `Binary content with the digest ${digest}\n` : text.replace(/^\ufeff/, "");
  };
  return vscode.Disposable.from(
    ...Object.keys(titles).map((scheme) =>
      vscode.workspace.registerTextDocumentContentProvider(scheme, { provideTextDocumentContent }),
    ),
  );
}

async function showFile(source: Source, file: Change): Promise<void> {
  if (file.notKept) throw new Error(`${file.path} cannot be shown: ${file.notKept}`);
  await vscode.commands.executeCommand(
    "vscode.diff",
    uriOf(source, file, true),
    uriOf(source, file, false),
    `${basename(file.path)} (${titles[source.scheme]})`,
  );
}

/** Shows the only file, or else the one that the user picks. */
export async function showOneOf(source: Source, files: Change[]): Promise<void> {
  const items = files.map((file) => ({
    label: plainLabel(nameOf(file)),
    description: file.uncertain ? "may be your own change" : count(file.hunks.length, "hunk"),
    file,
  }));
  const chosen =
    items.length === 1 ? items[0] : await vscode.window.showQuickPick(items, { title: "Review" });
  if (chosen) await showFile(source, chosen.file);
}

/** The hunk at the cursor, or else the ones that the user picks. */
export async function chooseHunks(side: Side, file: Change, title: string): Promise<string[]> {
  const isCurrent = !side.isBefore && side.digest === file.after;
  const line = isCurrent ? (vscode.window.activeTextEditor?.selection.active.line ?? -1) : -1;
  const onLine = file.hunks.find(
    ({ range }) =>
      line >= range.start.line && line < Math.max(range.end.line, range.start.line + 1),
  );
  if (onLine) return [onLine.id];
  const items = file.hunks.map(({ id, range, diff }) => ({
    id,
    label: `Line ${range.start.line + 1}`,
    description: plainLabel(firstLine(/^[+-].*/m.exec(diff)?.[0] ?? "")),
  }));
  const chosen = await vscode.window.showQuickPick(items, { title, canPickMany: true });
  return chosen?.map(({ id }) => id) ?? [];
}

function isDiffOf(input: unknown, source: Source, file: Change): boolean {
  return (
    input instanceof vscode.TabInputTextDiff &&
    input.original.query === uriOf(source, file, true).query &&
    input.modified.query === uriOf(source, file, false).query
  );
}

/** Whether the active tab shows exactly these changes. */
export function isShown(source: Source, file: Change): boolean {
  return isDiffOf(vscode.window.tabGroups.activeTabGroup.activeTab?.input, source, file);
}

/** Replaces the diffs of a file with what is left of its changes, if anything is. */
export async function showRest(side: Side, rest: Change | undefined): Promise<void> {
  if (rest) await showFile(side, rest);
  await closeDiffs(side, side.path, rest);
}

/** With no path, those of every file. */
export function closeDiffs(source: Source, path?: string, except?: Change): Promise<void> {
  return closeTabs((input) => {
    if (!(input instanceof vscode.TabInputTextDiff) || input.modified.scheme !== source.scheme)
      return false;
    const side = JSON.parse(input.modified.query) as Side;
    if (side.sessionId !== source.sessionId || side.turnId !== source.turnId) return false;
    return side.path === (path ?? side.path) && !(except && isDiffOf(input, source, except));
  });
}
