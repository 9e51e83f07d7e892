// Answers the server's language requests with the providers that other extensions have registered.

import { basename, extname } from "node:path";
import * as vscode from "vscode";
import type { Position, Range } from "../../web/chat/protocol.js";

interface Place {
  uri: string;
  position: Position;
}

interface FoundSymbol {
  name: string;
  kind: string;
  container?: string;
  uri: string;
  range: Range;
}

/** VS Code's answer for a document is both at once. */
type OutlineItem = vscode.SymbolInformation & Partial<vscode.DocumentSymbol>;

const { SymbolKind } = vscode;
const kindsOfCode = [
  SymbolKind.Function,
  SymbolKind.Method,
  SymbolKind.Class,
  SymbolKind.Struct,
  SymbolKind.Interface,
  SymbolKind.Enum,
];
/** VS Code itself outlines these, and calls a selector a class. */
const styleSheets = ["css", "less", "scss"];
/** Suffixes that one language server takes together. */
const families = [
  [".c", ".h", ".cc", ".hh", ".cpp", ".hpp", ".cxx", ".hxx"],
  [".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"],
];

const plainRange = ({ start, end }: vscode.Range): Range => ({ start, end });

function provide<Result>(what: string, ...args: unknown[]): Thenable<Result | undefined> {
  return vscode.commands.executeCommand(`vscode.execute${what}Provider`, ...args);
}

function flatten(items: OutlineItem[], uri?: string, parent?: string): FoundSymbol[] {
  return items.flatMap((item) => [
    {
      name: item.name,
      kind: SymbolKind[item.kind].toLowerCase(),
      container: parent ?? (item.containerName || undefined),
      uri: uri ?? item.location.uri.toString(),
      range: plainRange(item.selectionRange ?? item.location.range),
    },
    ...flatten((item.children ?? []) as OutlineItem[], uri, item.name),
  ]);
}

/** VS Code does not say which files have a language server, so one is inferred from an outline of code. */
async function anyIsServed(documents: readonly vscode.TextDocument[]): Promise<boolean> {
  const hasCode = (items: vscode.DocumentSymbol[] = []): boolean =>
    items.some(({ kind, children }) => kindsOfCode.includes(kind) || hasCode(children));
  for (const { uri, languageId } of documents) {
    if (uri.scheme !== "file" || !vscode.workspace.getWorkspaceFolder(uri)) continue;
    if (styleSheets.includes(languageId)) continue;
    const outline = provide<vscode.DocumentSymbol[]>("DocumentSymbol", uri);
    if (await outline.then(hasCode, () => false)) return true;
  }
  return false;
}

function typeOf({ fsPath }: vscode.Uri): string {
  const suffix = extname(fsPath) || basename(fsPath);
  return families.find((family) => family.includes(suffix))?.[0] ?? suffix;
}

/**
 * A closed file is loaded out of sight, so that its language server hears of it. That would also start
 * the extensions for a new language, which may build what the agent wrote, outside the sandbox.
 */
async function loadable(name: string): Promise<vscode.Uri> {
  const uri = vscode.Uri.parse(name);
  const alike = vscode.workspace.textDocuments.filter((open) => typeOf(open.uri) === typeOf(uri));
  const isOpen = alike.some((open) => open.uri.toString() === uri.toString());
  if (isOpen || (await anyIsServed(alike))) return uri;
  throw new Error(
    `No language server is at work on an open file like ${basename(uri.fsPath)}. Use search, or ask the user to open it.`,
  );
}

async function askAt<Result>(what: string, { uri, position }: Place, ...more: unknown[]) {
  const document = await vscode.workspace.openTextDocument(await loadable(uri));
  const at = new vscode.Position(position.line, position.character);
  return provide<Result>(what, document.uri, at, ...more);
}

async function symbols({ query, uri }: { query: string; uri?: string }): Promise<object> {
  if (!uri)
    return { symbols: flatten((await provide<OutlineItem[]>("WorkspaceSymbol", query)) ?? []) };
  // This loads a closed file only for as long as it takes. `openTextDocument` would keep it for
  // minutes, and a rename would then go through a buffer, and the formatters that run on saving.
  const file = await loadable(uri);
  const outline = await provide<OutlineItem[]>("DocumentSymbol", file);
  if (!outline) {
    const name = vscode.workspace.asRelativePath(file);
    throw new Error(`No language server in VS Code lists any symbol of ${name}.`);
  }
  return { symbols: flatten(outline, uri) };
}

async function locations(what: string, place: Place): Promise<object> {
  const found = (await askAt<(vscode.Location | vscode.LocationLink)[]>(what, place)) ?? [];
  return {
    locations: found.map((item) =>
      "uri" in item
        ? { uri: item.uri.toString(), range: plainRange(item.range) }
        : {
            uri: item.targetUri.toString(),
            range: plainRange(item.targetSelectionRange ?? item.targetRange),
          },
    ),
  };
}

/** The public API lists only an edit's changes of text, and would hide that files must move too. */
function changesOnlyText(edit: vscode.WorkspaceEdit): boolean {
  const all = (edit as { _allEntries?: () => unknown[] })._allEntries?.();
  return all?.length === edit.entries().reduce((sum, [, edits]) => sum + edits.length, 0);
}

async function rename(params: Place & { newName: string }): Promise<object> {
  const edited = new Set<string>();
  const listener = vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
    if (contentChanges.length > 0) edited.add(document.uri.toString());
  });
  const edit = await askAt<vscode.WorkspaceEdit>("DocumentRename", params, params.newName).finally(
    () => void listener.dispose(),
  );
  if (!edit) throw new Error("No language server in VS Code can rename what is there.");
  if (!changesOnlyText(edit))
    throw new Error("This rename would also make, move or delete files. Do it by hand.");
  if ([...edited].some((uri) => uri.startsWith("file:")))
    throw new Error("A file was edited while the language server worked. Try again.");
  const changes = edit.entries().map(([file, edits]) => {
    const uri = file.toString();
    return {
      uri,
      version: vscode.workspace.textDocuments.find((open) => open.uri.toString() === uri)?.version,
      edits: edits.map(({ range, newText }) => ({ range: plainRange(range), newText })),
    };
  });
  return { changes };
}

export const languageRequests: Record<string, (params: never) => Promise<object>> = {
  "editor/symbols": symbols,
  "editor/definition": (place: Place) => locations("Definition", place),
  "editor/references": (place: Place) => locations("Reference", place),
  "editor/rename": rename,
};

/** Whether a language server has been seen at work on a file in view. */
export class LanguageServers implements vscode.Disposable {
  available = false;
  private looking?: Promise<void>;
  private readonly listeners = vscode.Disposable.from(
    vscode.window.onDidChangeVisibleTextEditors(() => this.look()),
    vscode.languages.onDidChangeDiagnostics(() => this.look()),
    vscode.extensions.onDidChange(async () => {
      if (this.available && !(await this.anyOutline())) this.set(false);
    }),
  );

  constructor(private readonly onChange: () => void) {}

  look(): Promise<void> {
    if (this.available) return Promise.resolve();
    return (this.looking ??= this.anyOutline().then((found) => {
      this.looking = undefined;
      if (found) this.set(true);
    }));
  }

  dispose(): void {
    this.listeners.dispose();
  }

  private set(available: boolean): void {
    this.available = available;
    this.onChange();
  }

  private anyOutline(): Promise<boolean> {
    return anyIsServed(vscode.window.visibleTextEditors.map(({ document }) => document));
  }
}
