import * as vscode from "vscode";
import { firstLine } from "../../web/chat/words.js";
import type { Run } from "./hunks.js";

const colour = (name: string) => new vscode.ThemeColor(name);

/** A run that only removes is shown on the line after it, or at the end on the last. */
export function lineOf({ first }: Run, document: vscode.TextDocument): number {
  return Math.min(first, document.lineCount - 1);
}

/** An extension cannot add lines to an editor, so removed ones follow a line, and show on hover. */
function removal(run: Run, document: vscode.TextDocument): vscode.DecorationOptions {
  const text = run.removed.join("\n");
  const fence = "`".repeat(
    Math.max(2, ...(text.match(/`+/g) ?? []).map(({ length }) => length)) + 1,
  );
  return {
    range: document.lineAt(lineOf(run, document)).range,
    hoverMessage: new vscode.MarkdownString(`${fence}diff\n${text.replace(/^/gm, "-")}\n${fence}`),
    renderOptions: { after: { contentText: firstLine(text) || "blank line" } },
  };
}

/** How the agent's changes look in an editor. */
export class MarkStyle implements vscode.Disposable {
  private readonly added = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: colour("diffEditor.insertedLineBackground"),
    overviewRulerColor: colour("editorOverviewRuler.addedForeground"),
    overviewRulerLane: vscode.OverviewRulerLane.Left,
  });
  private readonly removed = vscode.window.createTextEditorDecorationType({
    after: {
      margin: "0 0 0 2em",
      color: colour("descriptionForeground"),
      backgroundColor: colour("diffEditor.removedTextBackground"),
      textDecoration: "line-through",
    },
  });

  draw(editor: vscode.TextEditor, runs: Run[]): void {
    const added = runs.filter(({ first, end }) => first < end);
    const removed = runs.filter((run) => run.removed.length > 0);
    editor.setDecorations(
      this.added,
      added.map(({ first, end }) => new vscode.Range(first, 0, end - 1, 0)),
    );
    editor.setDecorations(
      this.removed,
      removed.map((run) => removal(run, editor.document)),
    );
  }

  dispose(): void {
    this.added.dispose();
    this.removed.dispose();
  }
}
