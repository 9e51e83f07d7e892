import * as vscode from "vscode";
import { waitFor } from "./wait.js";

export interface DiagnosticsParams {
  uri?: string | null;
  /** How long to wait for a checker to catch up with the last edit. */
  waitMs?: number;
}

function openDocument(uri: string): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find((document) => document.uri.toString() === uri);
}

/** What the editor's other extensions have found. */
export class Diagnostics implements vscode.Disposable {
  /** The version of each document when a checker last reported on it. */
  private readonly checked = new WeakMap<vscode.TextDocument, number>();
  /** VS Code does not say which files have a checker, so these are the languages that have had a report. */
  private readonly checkedLanguages = new Set<string>();
  private readonly listener = vscode.languages.onDidChangeDiagnostics(({ uris }) => {
    for (const uri of uris) {
      const document = openDocument(uri.toString());
      if (!document) continue;
      this.checked.set(document, document.version);
      this.checkedLanguages.add(document.languageId);
    }
  });

  async list({ uri, waitMs }: DiagnosticsParams): Promise<object> {
    const wanted = uri ? vscode.Uri.parse(uri).toString() : undefined;
    const document = wanted && openDocument(wanted);
    if (waitMs && document && this.checkedLanguages.has(document.languageId)) {
      const fresh = () => this.checked.get(document) === document.version;
      if (!fresh()) await waitFor(vscode.languages.onDidChangeDiagnostics, fresh, waitMs);
    }
    const files = vscode.languages
      .getDiagnostics()
      .filter(([file]) => (wanted ? file.toString() === wanted : file.scheme === "file"));
    const diagnostics = files.flatMap(([file, found]) =>
      found.map(({ range, severity, message }) => ({
        uri: file.toString(),
        range: { start: range.start, end: range.end },
        severity: severity + 1,
        message,
      })),
    );
    return { diagnostics };
  }

  dispose(): void {
    this.listener.dispose();
  }
}
