import * as vscode from "vscode";
import type { UndoResult } from "../../web/chat/protocol.js";
import { describeConflicts } from "../../web/chat/words.js";

const scheme = "lockstep-preview";

export async function closeTabs(matches: (input: unknown) => boolean): Promise<void> {
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  await vscode.window.tabGroups.close(
    tabs.filter((tab) => matches(tab.input)),
    true,
  );
}

/** Shows what an undo or a rewind would do to the files, and asks whether to go on. */
export class Preview implements vscode.Disposable {
  private text = "";
  private readonly provider = vscode.workspace.registerTextDocumentContentProvider(scheme, {
    provideTextDocumentContent: () => this.text,
  });

  async confirm(verb: string, plan: UndoResult, yes: string, no: string): Promise<boolean> {
    const conflicts = describeConflicts(plan).map(
      (conflict) => `# Will be left as it is: ${conflict}\n`,
    );
    this.text = conflicts.join("") + plan.diff;
    const uri = vscode.Uri.from({
      scheme,
      path: `/${verb} preview.diff`,
      query: crypto.randomUUID(),
    });
    if (this.text) await vscode.window.showTextDocument(uri, { preview: false });
    const choice = await vscode.window.showQuickPick([yes, no], {
      title: this.text ? `${verb} as previewed?` : `${verb}?`,
      ignoreFocusOut: true,
    });
    await closeTabs((input) => input instanceof vscode.TabInputText && input.uri.scheme === scheme);
    return choice === yes;
  }

  dispose(): void {
    this.provider.dispose();
  }
}
