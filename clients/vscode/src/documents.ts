import * as vscode from "vscode";
import type { LanguageClient } from "vscode-languageclient/node";

/** What the server has been told of a buffer. */
interface Report {
  uri: string;
  version: number;
  /** The params of the last `document/state`, and the flag that it replaced. */
  state?: { dirty: boolean };
  wasDirty?: boolean;
}

/**
 * Reports every file buffer. The language client's own sync knows nothing of the dirty flag, which
 * must stay in order with the changes, so all of it goes through one queue here.
 */
export class DocumentSync implements vscode.Disposable {
  private queue = Promise.resolve();
  private readonly reports = new WeakMap<vscode.TextDocument, Report>();
  private readonly listeners: vscode.Disposable;

  constructor(private readonly client: LanguageClient) {
    const { workspace } = vscode;
    this.listeners = vscode.Disposable.from(
      workspace.onDidOpenTextDocument((document) => this.opened(document)),
      workspace.onDidChangeTextDocument((event) => this.changed(event)),
      workspace.onDidSaveTextDocument((document) => this.saved(document)),
      workspace.onDidCloseTextDocument((document) => this.closed(document)),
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
    if (document.uri.scheme !== "file") return;
    const report = { uri: document.uri.toString(), version: document.version };
    this.reports.set(document, report);
    this.send("textDocument/didOpen", {
      textDocument: { ...report, languageId: document.languageId, text: document.getText() },
    });
    this.declare(report, document.isDirty);
  }

  private changed({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
    const report = this.reports.get(document);
    if (!report) return;
    if (report.version === document.version) return this.declare(report, document.isDirty);
    report.version = document.version;
    const converter = this.client.code2ProtocolConverter;
    const changes = contentChanges.map(({ range, text }) => ({
      range: converter.asRange(range),
      text,
    }));
    this.send("textDocument/didChange", {
      textDocument: { uri: report.uri, version: report.version },
      // A change of line endings lists no changes.
      contentChanges: changes.length > 0 ? changes : [{ text: document.getText() }],
    });
    // The flag lags behind the first edit, so "clean" is believed only in an event of its own.
    if (document.isDirty) this.declare(report, true);
  }

  /**
   * Just before this event, VS Code calls the buffer clean even if the user typed while the file was
   * being written. That report is still in the queue, and is put right. A buffer that did become
   * clean has had an event of its own already.
   */
  private saved(document: vscode.TextDocument): void {
    const report = this.reports.get(document);
    if (!report?.state) return;
    report.state.dirty = report.wasDirty ?? false;
    this.send("textDocument/didSave", { textDocument: { uri: report.uri } });
    this.declare(report, report.state.dirty);
  }

  private closed(document: vscode.TextDocument): void {
    const report = this.reports.get(document);
    if (report) this.send("textDocument/didClose", { textDocument: { uri: report.uri } });
    this.reports.delete(document);
  }

  private declare(report: Report, dirty: boolean): void {
    const state = { uri: report.uri, version: report.version, dirty };
    report.wasDirty = report.state?.dirty;
    report.state = state;
    this.send("document/state", state);
  }

  private send(method: string, params: object): void {
    // A send fails only if the server has gone, and the next one is told everything anew.
    this.queue = this.queue
      .then(() => this.client.sendNotification(method, params))
      .catch(() => undefined);
  }
}
