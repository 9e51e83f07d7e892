import * as vscode from "vscode";
import type { UndoParams, UndoResult } from "../../web/chat/protocol.js";
import { count, describeConflicts } from "../../web/chat/words.js";
import {
  activeSide,
  type Change,
  chooseHunks,
  comparable,
  provideSides,
  showOneOf,
  showRest,
} from "./file-diffs.js";
import { plainMessage, showFailure } from "./plain-text.js";
import type { Preview } from "./preview.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";

const scheme = "lockstep-review";

type Outcome = Omit<UndoResult, "diff">;

const leftAlone = (result: Outcome) =>
  plainMessage(`Left as they are: ${describeConflicts(result).join("; ")}`);

export function reportConflicts(result: Outcome): void {
  if (result.conflicts.length > 0) void vscode.window.showWarningMessage(leftAlone(result));
}

/** `merge` undoes the lines that a formatter has wrapped or indented anew. */
function report(result: Outcome, nothing: string, merge?: () => Promise<void>): void {
  if (merge && result.mergeable?.length) {
    vscode.window
      .showWarningMessage(leftAlone(result), "Undo by Merging")
      .then((chosen) => chosen && merge())
      .then(undefined, showFailure);
    return;
  }
  reportConflicts(result);
  if (result.conflicts.length + result.files.length === 0)
    void vscode.window.showInformationMessage(nothing);
}

/** The agent's changes in VS Code's diff editor, and taking them back. */
export class Review implements vscode.Disposable {
  /** The sessions that the last undo of marks reached, which need not include the one that is shown. */
  private undoneIn: string[] = [];
  private readonly providers: vscode.Disposable;

  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly preview: Preview,
  ) {
    this.providers = vscode.Disposable.from(
      provideSides(server),
      session.onUpdate(({ kind }) => kind === "reset" && (this.undoneIn = [])),
    );
  }

  async show(turnId?: string, path?: string): Promise<void> {
    const files = (await this.changes(turnId)).filter((file) => !path || file.path === path);
    if (files.length === 0) {
      void vscode.window.showInformationMessage("There are no changes by the agent to review.");
      return;
    }
    await showOneOf({ scheme, sessionId: await this.session.opened(), turnId }, files);
  }

  /** Shows first what would happen, if a command made changes or some cannot be taken back. */
  async undo(params: UndoParams, inSession?: string): Promise<void> {
    const sessionId = inSession ?? (await this.session.opened());
    const plan = await this.server.request("session/undo", { ...params, sessionId, dryRun: true });
    if (plan.files.length === 0) {
      if (!plan.turnId) return report(plan, "There is nothing to undo.");
      // It changes no file, but lets the next undo reach the turn before.
      return this.undoNow(
        { ...params, sessionId, turnId: plan.turnId },
        "Those changes are gone already. Another undo takes the turn before.",
      );
    }
    const reviewed = params.path !== undefined;
    const needsPreview =
      plan.conflicts.length > 0 || (!reviewed && this.session.state.commandTurns.has(plan.turnId));
    const yes = `Undo ${count((plan.listed ?? plan.files).length, "file")}`;
    if (needsPreview && !(await this.preview.confirm("Undo", plan, yes, "Keep the changes")))
      return;
    await this.undoNow({ ...params, sessionId, turnId: reviewed ? params.turnId : plan.turnId });
  }

  undoHunk(sessionId: string, hunkId: string): Promise<void> {
    return this.undoNow({ sessionId, hunks: [hunkId] });
  }

  async undoMarks(params: { uri?: string; merge?: boolean }, sessionIds: string[]): Promise<void> {
    const result = await this.server.request("marks/undo", params);
    this.undoneIn = [...new Set(sessionIds)];
    report(result, "There is nothing to undo.", () =>
      this.undoMarks({ ...params, merge: true }, sessionIds),
    );
  }

  async redo(): Promise<void> {
    const undoneIn = this.undoneIn.splice(0);
    for (const sessionId of undoneIn.length > 0 ? undoneIn : [await this.session.opened()])
      report(await this.server.request("session/redo", { sessionId }), "There is nothing to redo.");
  }

  get isShown(): boolean {
    return activeSide(scheme) !== undefined;
  }

  /** Undoes the hunk at the cursor of the diff editor, or all of its file. */
  async undoShown(extent: "hunk" | "file"): Promise<void> {
    const side = activeSide(scheme);
    if (!side) return;
    const { turnId, path } = side;
    if (side.sessionId !== this.session.id) throw new Error("This diff is from another session.");
    const find = async () => (await this.changes(turnId)).find((file) => file.path === path);
    const file = await find();
    if (!file) throw new Error("These changes have been undone already.");
    const hunks = extent === "hunk" ? await chooseHunks(side, file, "Hunks to undo") : undefined;
    if (hunks?.length === 0) return;
    await this.undo({ turnId, path, hunks });

    const rest = await find();
    if (rest?.before === file.before && rest.after === file.after) return;
    await showRest(side, rest);
  }

  dispose(): void {
    this.providers.dispose();
  }

  private async undoNow(
    params: UndoParams & { sessionId: string },
    nothing = "There is nothing to undo.",
  ): Promise<void> {
    const result = await this.server.request("session/undo", params);
    this.undoneIn = [params.sessionId];
    report(result, nothing, () => this.undoNow({ ...params, merge: true }));
  }

  private async changes(turnId?: string): Promise<Change[]> {
    const { files, uncertain } = await this.session.request("session/diff", { turnId });
    return [...comparable(files), ...uncertain.map((file) => ({ ...file, uncertain: true }))];
  }
}
