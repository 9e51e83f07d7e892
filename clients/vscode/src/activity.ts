import * as vscode from "vscode";

/** How long an edit waits for something that may be over already, or is merely on offer. */
const patienceMs = 2000;

/** A place in one version of a document. */
interface Spot {
  document: vscode.TextDocument;
  version: number;
  range: vscode.Range;
}

function spotIn(document: vscode.TextDocument, start: vscode.Position, end = start): Spot {
  return { document, version: document.version, range: new vscode.Range(start, end) };
}

function cursorIsAt(spot: Spot | undefined, { document, selection }: vscode.TextEditor): boolean {
  return (
    spot?.document === document &&
    spot.version === document.version &&
    spot.range.contains(selection.active)
  );
}

/**
 * Judges whether an edit would disturb what the user is in the middle of. VS Code does not tell an
 * extension that a completion menu or an input method is open, so both are inferred from typing.
 */
export class Activity implements vscode.Disposable {
  /** The editor that the user has worked in since they last turned to the agent. */
  private editor?: vscode.TextEditor;
  private typed?: Spot;
  private menu?: Spot;
  /** Where a move up or down ended. An edit makes VS Code forget the column that it aims for. */
  private stepped?: Spot;
  private cursor?: Spot;
  private readonly listeners = vscode.Disposable.from(
    vscode.window.onDidChangeTextEditorSelection((event) => this.selected(event)),
    vscode.workspace.onDidChangeTextDocument((event) => this.changed(event)),
    // It offers nothing. Being asked is the only sign that a menu was opened without typing.
    vscode.languages.registerCompletionItemProvider(
      { scheme: "file" },
      { provideCompletionItems: (document, position) => this.completing(document, position) },
    ),
  );

  /** Why these ranges must not be replaced now, if there is a reason. */
  obstacle(
    document: vscode.TextDocument,
    ranges: vscode.Range[],
    waitedMs: number,
  ): string | undefined {
    const editor = this.editorOf(document);
    if (!editor) return undefined;
    const { selection, selections } = editor;
    const touched = ranges.some((range) => range.intersection(selection));
    if (selections.length > 1) return "several cursors are in use";
    if (!selection.isEmpty && (touched || waitedMs < patienceMs)) return "text is selected";
    if (waitedMs >= patienceMs) return undefined;
    if (cursorIsAt(this.menu, editor)) return "completions are on offer";
    if (this.inWord(editor)) return "a word is being typed";
    if (cursorIsAt(this.stepped, editor)) return "the cursor is moving";
    return touched ? "the cursor is in the way" : undefined;
  }

  /** Closes a completion menu, whose items hold positions that an edit is about to move. */
  dismissMenu(document: vscode.TextDocument): void {
    const editor = this.editorOf(document);
    if (editor && (cursorIsAt(this.menu, editor) || this.inWord(editor)))
      void vscode.commands.executeCommand("hideSuggestWidget");
  }

  /** What the user left selected when they turned to the agent is what they want it to work on. */
  forget(): void {
    this.editor = undefined;
  }

  dispose(): void {
    this.listeners.dispose();
  }

  private editorOf(document: vscode.TextDocument): vscode.TextEditor | undefined {
    const { activeTextEditor, state } = vscode.window;
    const inUse = state.focused && this.editor === activeTextEditor;
    return inUse && this.editor?.document === document ? this.editor : undefined;
  }

  private inWord(editor: vscode.TextEditor): boolean {
    const { line, character } = editor.selection.active;
    return (
      cursorIsAt(this.typed, editor) &&
      /\S/.test(editor.document.lineAt(line).text.charAt(character - 1))
    );
  }

  private selected({ textEditor, kind }: vscode.TextEditorSelectionChangeEvent): void {
    if (textEditor !== vscode.window.activeTextEditor) return;
    const from = this.cursor;
    const to = (this.cursor = spotIn(textEditor.document, textEditor.selection.active));
    // A cursor that an edit has pushed along has no kind.
    if (kind === undefined) return;
    this.editor = textEditor;
    const vertical =
      kind === vscode.TextEditorSelectionChangeKind.Keyboard &&
      from?.version === to.version &&
      from.range.start.line !== to.range.start.line;
    this.stepped = vertical ? to : undefined;
  }

  private changed({ document, contentChanges: [change] }: vscode.TextDocumentChangeEvent): void {
    if (document !== vscode.window.activeTextEditor?.document) return;
    if (!change || change.text.includes("\n")) return;
    const { start } = change.range;
    this.typed = spotIn(document, start, start.translate(0, change.text.length));
  }

  private completing(document: vscode.TextDocument, position: vscode.Position): undefined {
    const editor = vscode.window.activeTextEditor;
    if (editor?.document !== document || !editor.selection.active.isEqual(position)) return;
    this.editor = editor;
    this.menu = spotIn(document, position);
  }
}
