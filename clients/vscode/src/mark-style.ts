import * as vscode from "vscode";
import type { MarkedRun as Run } from "../../web/chat/protocol.js";
import { firstLine } from "../../web/chat/words.js";

const colour = (name: string) => new vscode.ThemeColor(name);

/** A run that only removes is shown on the line after it, or at the end on the last. */
export function lineOf({ first }: Run, document: vscode.TextDocument): number {
  return Math.min(first, document.lineCount - 1);
}

/**
 * An extension cannot add lines to an editor. So each removed line follows the one that took its
 * place, any others follow the last, and all show in full on hover.
 */
function removals(run: Run, document: vscode.TextDocument): vscode.DecorationOptions[] {
  const text = run.removed.join("\n");
  const fence = "`".repeat(
    Math.max(2, ...(text.match(/`+/g) ?? []).map(({ length }) => length)) + 1,
  );
  const hoverMessage = new vscode.MarkdownString(
    `${fence}diff\n${text.replace(/^/gm, "-")}\n${fence}`,
  );
  const rows = Math.min(run.removed.length, Math.max(1, run.last - run.first));
  return Array.from({ length: rows }, (_, row) => {
    const lines = run.removed.slice(row, row < rows - 1 ? row + 1 : undefined);
    const shown = firstLine(lines.map((line) => line.trim()).join(" ↵ "));
    const { range } = document.lineAt(Math.min(run.first + row, document.lineCount - 1));
    return {
      range,
      hoverMessage,
      renderOptions: { after: { contentText: shown || "blank line" } },
    };
  });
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
    const added = runs.filter(({ first, last }) => first < last);
    editor.setDecorations(
      this.added,
      added.map(({ first, last }) => new vscode.Range(first, 0, last - 1, 0)),
    );
    editor.setDecorations(
      this.removed,
      runs.flatMap((run) => removals(run, editor.document)),
    );
  }

  dispose(): void {
    this.added.dispose();
    this.removed.dispose();
  }
}
