import * as vscode from "vscode";
import { sessionTree } from "../../web/chat/session-tree.js";
import { describeRole, timeAgo } from "../../web/chat/words.js";
import type { Catalog } from "./catalog.js";
import { plainLabel } from "./plain-text.js";
import { listAgainMs, looks } from "./session-list.js";
import type { Session } from "./session.js";

/** The view of drafts and sub-agents, by their ids. It is there only while it has some to show. */
export class DraftTree implements vscode.TreeDataProvider<string>, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<undefined>();
  readonly onDidChangeTreeData = this.changed.event;
  /** The children of each row at the top. */
  private rows = new Map<string, string[]>();
  private drawn = "";
  private readonly view = vscode.window.createTreeView("lockstep.drafts", {
    treeDataProvider: this,
  });
  private readonly timer: NodeJS.Timeout;
  private readonly listeners: vscode.Disposable;

  constructor(
    private readonly catalog: Catalog,
    private readonly session: Session,
  ) {
    this.timer = setInterval(() => this.view.visible && catalog.refreshInBackground(), listAgainMs);
    this.listeners = vscode.Disposable.from(
      this.changed,
      this.view,
      catalog.onChange(() => this.update()),
      session.onUpdate(({ kind }) => kind === "reset" && this.update()),
    );
  }

  getChildren(parentId?: string): string[] {
    return parentId ? (this.rows.get(parentId) ?? []) : [...this.rows.keys()];
  }

  getTreeItem(id: string): vscode.TreeItem {
    const summary = this.catalog.find(id);
    if (!summary) return new vscode.TreeItem("");
    const { title, draft, state = "idle", updatedAt } = summary;
    const { icon, words } = looks[state];
    const restingIcon = draft ? (draft.state === "merged" ? "git-merge" : "edit") : icon;
    const step = state === "working" ? this.catalog.progress.stepOf(id) : undefined;
    const status = step ?? (words || (draft?.state === "merged" ? "merged" : timeAgo(updatedAt)));
    const { Expanded, None } = vscode.TreeItemCollapsibleState;
    return Object.assign(new vscode.TreeItem(plainLabel(title || "New session")), {
      id,
      description: plainLabel([status, draft?.target].filter(Boolean).join(" · ")),
      tooltip: [title, describeRole(summary), status].filter(Boolean).join("\n"),
      iconPath: new vscode.ThemeIcon(state === "idle" ? restingIcon : icon),
      collapsibleState: this.rows.get(id)?.length ? Expanded : None,
      contextValue: draft?.state,
      command: { title: "Show", command: "lockstep.showSession", arguments: [id] },
    });
  }

  dispose(): void {
    clearInterval(this.timer);
    this.listeners.dispose();
  }

  private update(): void {
    this.rows = new Map(
      sessionTree(this.catalog.sessions, this.session.id)
        .filter(({ session, children }) => describeRole(session) || children.length > 0)
        .map(({ session, children }) => [session.sessionId, children.map((one) => one.sessionId)]),
    );
    // The list changes with every event of any session, and a redrawn row loses its hover.
    const drawn = JSON.stringify([...this.rows].flat(2).map((id) => this.getTreeItem(id)));
    if (drawn === this.drawn) return;
    this.drawn = drawn;
    this.changed.fire(undefined);
    void vscode.commands.executeCommand("setContext", "lockstep.hasDrafts", this.rows.size > 0);
  }
}
