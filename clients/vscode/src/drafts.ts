import * as vscode from "vscode";
import type { MergeParams, Prompt } from "../../web/chat/protocol.js";
import { hasNothingToLose } from "../../web/chat/session-tree.js";
import { describeRole, describeTargets, discardWarning } from "../../web/chat/words.js";
import type { Catalog } from "./catalog.js";
import {
  activeSide,
  type Change,
  chooseHunks,
  closeDiffs,
  comparable,
  isShown,
  showOneOf,
  showRest,
  type Source,
  uriOf,
} from "./file-diffs.js";
import { notify, plainLabel } from "./plain-text.js";
import type { Review } from "./review.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";

const scheme = "lockstep-draft";

const sourceOf = (sessionId: string): Source => ({ scheme, sessionId });

/** Starts drafts, and reviews, merges and discards them, whichever session is shown. */
export class Drafts {
  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly catalog: Catalog,
    private readonly undoing: Review,
  ) {}

  /** Resolves to false if the user chose no place for it. */
  async start(prompt: Prompt): Promise<boolean> {
    await this.session.opened();
    // An older server would take it for an ordinary session, and change the real files.
    if (!(await this.server.has("draft/discard")))
      throw new Error("This lockstep program has no drafts. Update it.");
    const place = await this.choosePlace();
    if (!place) return false;
    const { mode, model } = this.session.state;
    const options = { mode, model, draft: true as const, target: place.target };
    const { sessionId } = await this.server.request("session/new", options);
    this.server.drafts.add(sessionId);
    try {
      await this.server.request("session/prompt", { ...prompt, sessionId, mentions: true });
    } catch (error) {
      await this.server.request("session/delete", { sessionId });
      throw error;
    } finally {
      this.catalog.refreshInBackground();
    }
    return true;
  }

  /**
   * The draft that a command means: its row's, the one whose diff or chat is shown, or else the one
   * that the user picks.
   */
  async meant(row: unknown): Promise<string | undefined> {
    if (typeof row === "string") return row;
    const side = activeSide(scheme);
    if (side) return side.sessionId;
    const drafts = (await this.catalog.refresh()).filter(
      ({ draft }) => draft && draft.state !== "discarded",
    );
    if (drafts.some(({ sessionId }) => sessionId === this.session.id)) return this.session.id;
    if (drafts.length === 0) throw new Error("There is no draft.");
    const items = drafts.map((summary) => ({
      label: plainLabel(summary.title || "New session"),
      description: plainLabel(describeRole(summary)),
      sessionId: summary.sessionId,
    }));
    return (await vscode.window.showQuickPick(items, { title: "Draft" }))?.sessionId;
  }

  async review(sessionId: string): Promise<void> {
    const files = await this.unmerged(sessionId);
    if (files.length === 0) notify("This draft has nothing to merge.");
    else await showOneOf(sourceOf(sessionId), files);
  }

  /** The shown draft's version of a file, if it has one of its own. */
  async versionOf(path: string): Promise<vscode.Uri | undefined> {
    const { id, summary } = this.session;
    if (!id || summary?.draft?.state !== "open") return undefined;
    const file = (await this.unmerged(id)).find((one) => one.path === path);
    return file?.after ? uriOf(sourceOf(id), file, false) : undefined;
  }

  async merge(sessionId: string, part: MergeParams = {}): Promise<void> {
    await this.attach(sessionId);
    const { message, files, conflicts, resolvable, remaining, turnId } = await this.server.request(
      "draft/merge",
      { ...part, sessionId },
    );
    const done = remaining === 0;
    const actions = {
      "Catch Up and Resolve": resolvable.length > 0 && (() => this.catchUp(sessionId)),
      "Undo the Merge": files.length > 0 && (() => this.undoMerge(sessionId, turnId)),
      "Discard the Draft": done && (() => this.discard(sessionId)),
    };
    notify(message, actions, conflicts.length > 0);
    if (done) await closeDiffs(sourceOf(sessionId));
    await this.catalog.refresh();
  }

  /** Merges the hunk at the cursor of the diff editor, or all of its file. */
  async mergeShown(extent: "hunk" | "file"): Promise<void> {
    const side = activeSide(scheme);
    if (!side) throw new Error("Open a draft's changes first, with Review a Draft.");
    const { sessionId, path } = side;
    const find = async () => (await this.unmerged(sessionId)).find((file) => file.path === path);
    const file = await find();
    if (!file) throw new Error("These changes have been merged already.");
    if (!isShown(side, file)) {
      notify("This file's changes are no longer what you saw. Look at them again, then merge.");
      return showRest(side, file);
    }
    const hunks = extent === "hunk" ? await chooseHunks(side, file, "Hunks to merge") : undefined;
    if (hunks?.length === 0) return;
    await this.merge(sessionId, { path, hunks });
    await showRest(side, await find());
  }

  /** The user cannot edit a draft's files, so its agent always resolves the conflicts. */
  async catchUp(sessionId: string): Promise<void> {
    await this.attach(sessionId);
    const { message } = await this.server.request("draft/catchUp", { sessionId, resolve: true });
    notify(message, {
      Show: async () => vscode.commands.executeCommand("lockstep.showSession", sessionId),
    });
    await closeDiffs(sourceOf(sessionId));
  }

  async discard(sessionId: string): Promise<void> {
    await this.catalog.refresh();
    const summary = this.catalog.find(sessionId);
    if (!hasNothingToLose(summary)) {
      const options = { modal: true, detail: discardWarning };
      const question = plainLabel(`Discard the draft “${summary?.title ?? ""}”?`);
      if (!(await vscode.window.showWarningMessage(question, options, "Discard"))) return;
    }
    await this.attach(sessionId);
    await this.server.request("draft/discard", { sessionId });
    await closeDiffs(sourceOf(sessionId));
    if (sessionId === this.session.id) await this.session.returnToOwn();
    await this.server.request("session/close", { sessionId });
    await this.catalog.refresh();
  }

  /** The notification that offers this may outlast a discard or a restart, which close the draft. */
  private async undoMerge(sessionId: string, turnId?: string): Promise<void> {
    await this.attach(sessionId);
    await this.undoing.undo({ turnId }, sessionId);
  }

  private async choosePlace(): Promise<{ target?: string } | undefined> {
    if (!(await this.server.has("target/list"))) return {};
    const places = describeTargets((await this.server.request("target/list", {})).targets);
    if (places.length === 1) return places[0];
    const items = places.map(({ label, detail, target }) => ({
      label: plainLabel(label),
      description: detail,
      target,
    }));
    return vscode.window.showQuickPick(items, { title: "Run the draft" });
  }

  private async attach(sessionId: string): Promise<void> {
    await this.server.request("session/attach", { sessionId, limit: 1 });
  }

  private async unmerged(sessionId: string): Promise<Change[]> {
    await this.attach(sessionId);
    return comparable((await this.server.request("draft/diff", { sessionId })).files);
  }
}
