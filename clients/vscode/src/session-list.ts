import * as vscode from "vscode";
import type { SessionActivity, SessionSummary } from "../../web/chat/protocol.js";
import { sessionTree } from "../../web/chat/session-tree.js";
import { describeRole, endings, messageOf, timeAgo } from "../../web/chat/words.js";
import type { Catalog } from "./catalog.js";
import { notify, plainLabel } from "./plain-text.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";

type Item = vscode.QuickPickItem & { sessionId: string };

export const looks = {
  idle: { icon: "comment", words: "" },
  working: { icon: "loading~spin", words: "working" },
  waiting: { icon: "bell-dot", words: "waiting for you" },
  unknown: { icon: "question", words: "unknown" },
};
/** Sessions that other windows hold announce nothing here. */
export const listAgainMs = 2000;

/** The sessions that run beside the one that is shown: their list, their count and their notices. */
export class SessionList implements vscode.Disposable {
  /** Of the sessions that are open here, those that are not idle. */
  private readonly active = new Map<string, SessionActivity["state"]>();
  private readonly item = vscode.window.createStatusBarItem(
    "sessions",
    vscode.StatusBarAlignment.Right,
    99,
  );
  private readonly listeners: vscode.Disposable;

  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly catalog: Catalog,
    private readonly chat: { isVisible: boolean; open(): Promise<void> },
  ) {
    this.listeners = vscode.Disposable.from(
      this.item,
      server.onActivity((activity) => this.follow(activity)),
      server.onState(() => {
        this.active.clear();
        this.render();
      }),
      catalog.onChange(() => this.render()),
      session.onUpdate(({ kind }) => kind === "reset" && this.render()),
    );
    this.item.name = "Lockstep Sessions";
    this.item.tooltip = "Lockstep's other sessions";
    this.item.command = "lockstep.pickSession";
  }

  async pick(): Promise<void> {
    const picker = vscode.window.createQuickPick<Item>();
    const fill = async () => {
      const sessions = (await this.catalog.refresh()).filter(
        ({ kind, state }) => kind !== "rewrite" || state === "waiting",
      );
      const items = sessionTree(sessions, this.session.id)
        .flatMap(({ session, children }) => [session, ...children])
        .map((summary) => this.describe(summary));
      if (JSON.stringify(items) === JSON.stringify(picker.items)) return;
      const activeId = picker.activeItems[0]?.sessionId;
      picker.items = items;
      if (activeId) picker.activeItems = items.filter(({ sessionId }) => sessionId === activeId);
    };
    const refill = () => void fill().catch((error: unknown) => this.warn(error));
    const timer = setInterval(refill, listAgainMs);
    const listener = this.server.onActivity(refill);
    try {
      await fill();
      Object.assign(picker, { title: "Session", keepScrollPosition: true });
      picker.show();
      const chosen = await new Promise<Item | undefined>((resolve) => {
        picker.onDidAccept(() => resolve(picker.selectedItems[0]));
        picker.onDidHide(() => resolve(undefined));
      });
      picker.hide();
      if (chosen) await this.show(chosen.sessionId);
    } finally {
      clearInterval(timer);
      vscode.Disposable.from(listener, picker).dispose();
    }
  }

  async show(sessionId: string): Promise<void> {
    await this.session.switchTo(sessionId);
    await this.chat.open();
  }

  dispose(): void {
    this.listeners.dispose();
  }

  private describe(summary: SessionSummary): Item {
    const { sessionId, title, updatedAt, state = "idle", held, parentId } = summary;
    const role = plainLabel(describeRole(summary));
    const { icon, words } = looks[state];
    const where = sessionId === this.session.id ? "current" : held && "in another window";
    return {
      sessionId,
      label: `${parentId ? "$(indent) " : ""}$(${icon}) ${plainLabel(title || "New session")}`,
      description: [words || timeAgo(updatedAt), role, where].filter(Boolean).join(" · "),
    };
  }

  private follow({ sessionId, title, state, ended }: SessionActivity): void {
    const asks = state === "waiting" && this.active.get(sessionId) !== state;
    const ending = ended && !this.catalog.progress.onlyMerged(sessionId) && endings[ended];
    if (state === "idle") this.active.delete(sessionId);
    else this.active.set(sessionId, state);
    this.render();
    if (sessionId === this.session.id && this.chat.isVisible) return;
    const news = asks ? "needs your answer" : ending;
    if (news)
      this.announce(sessionId, `“${title || "New session"}” ${news}.`, asks).catch(
        (error: unknown) => this.warn(error),
      );
  }

  private async announce(sessionId: string, message: string, asks: boolean): Promise<void> {
    await this.catalog.refresh();
    const { kind, draft, parentId } = this.catalog.find(sessionId) ?? {};
    // A rewrite ends in the file itself, and a sub-agent speaks through its parent.
    if ((kind === "rewrite" && !asks) || parentId) return;
    const review = async () => vscode.commands.executeCommand("lockstep.reviewDraft", sessionId);
    notify(draft ? `The draft ${message}` : message, {
      Review: draft?.state === "open" && !asks && review,
      Show: () => this.show(sessionId),
    });
  }

  private render(): void {
    const others = [...this.active].filter(
      ([id]) => id !== this.session.id && !this.catalog.find(id)?.parentId,
    );
    const parts = (["working", "waiting"] as const).flatMap((wanted) => {
      const { length } = others.filter(([, state]) => state === wanted);
      return length > 0 ? `$(${looks[wanted].icon}) ${length} ${wanted}` : [];
    });
    this.item.text = parts.join(" ");
    this.item.backgroundColor = others.some(([, state]) => state === "waiting")
      ? new vscode.ThemeColor("statusBarItem.warningBackground")
      : undefined;
    if (parts.length > 0) this.item.show();
    else this.item.hide();
  }

  private warn(error: unknown): void {
    this.server.log.warn(messageOf(error));
  }
}
