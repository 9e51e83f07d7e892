import * as vscode from "vscode";
import type { LanguageClient } from "vscode-languageclient/node";

/**
 * Reports every file buffer. The language client's own sync knows nothing of the dirty flag, which
 * must stay in order with the changes, so all of it goes through one queue here.
 */
export class DocumentSync implements vscode.Disposable {
  private queue = Promise.resolve();
  private readonly sentVersions = new WeakMap<vscode.TextDocument, number>();
  private readonly listeners: vscode.Disposable;

  constructor(private readonly client: LanguageClient) {
    const { workspace } = vscode;
    this.listeners = vscode.Disposable.from(
      workspace.onDidOpenTextDocument((document) => this.opened(document)),
      workspace.onDidChangeTextDocument((event) => this.changed(event)),
      workspace.onDidSaveTextDocument((document) => this.mention("textDocument/didSave", document)),
      workspace.onDidCloseTextDocument((document) =>
        this.mention("textDocument/didClose", document),
      ),
    );
    for (const document of workspace.textDocuments) this.opened(document);
  }

  /** Resolves once everything so far has been written to the server. */
  flushed(): Promise<void> {
    return this.queue;
  }

  dispose(): void {
    this.listeners.dispose();
  }

  private opened(document: vscode.TextDocument): void {
    this.send("textDocument/didOpen", document, (uri, version) => ({
      textDocument: { uri, version, languageId: document.languageId, text: document.getText() },
    }));
    this.declareState(document);
  }

  private changed({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
    // A change of line endings raises the version and lists no changes, as a change of the flag does.
    const isEmpty = contentChanges.length === 0;
    if (!isEmpty || this.sentVersions.get(document) !== document.version) {
      const asRange = (range: vscode.Range) => this.client.code2ProtocolConverter.asRange(range);
      this.send("textDocument/didChange", document, (uri, version) => ({
        textDocument: { uri, version },
        contentChanges: isEmpty
          ? [{ text: document.getText() }]
          : contentChanges.map(({ range, text }) => ({ range: asRange(range), text })),
      }));
    } else {
      // `isDirty` lags behind an edit, and can be trusted only in an event of its own.
      this.declareState(document);
    }
  }

  private declareState(document: vscode.TextDocument): void {
    this.send("document/state", document, (uri, version) => ({
      uri,
      version,
      dirty: document.isDirty,
    }));
  }

  private mention(method: string, document: vscode.TextDocument): void {
    this.send(method, document, (uri) => ({ textDocument: { uri } }));
  }

  private send(
    method: string,
    document: vscode.TextDocument,
    build: (uri: string, version: number) => object,
  ): void {
    if (document.uri.scheme !== "file") return;
    const params = build(document.uri.toString(), document.version);
    if (method.endsWith("didOpen") || method.endsWith("didChange"))
      this.sentVersions.set(document, document.version);
    // A send fails only if the server has gone, and the next one is told everything anew.
    this.queue = this.queue
      .then(() => this.client.sendNotification(method, params))
      .catch(() => undefined);
  }
}
