import * as vscode from "vscode";
import type { Prompt } from "../../web/chat/protocol.js";
import { count, firstLine, timeAgo } from "../../web/chat/words.js";
import { mayInterrupt } from "./pickers.js";
import { plainLabel } from "./plain-text.js";
import type { Preview } from "./preview.js";
import { reportConflicts } from "./review.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";

/** The session that was last rewound, unless that has been taken back. */
const rewoundKey = "lockstep.rewoundSession";

/** Goes back to before an earlier prompt, in a fork, and offers that prompt for editing. */
export class Rewind {
  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly preview: Preview,
    private readonly memory: vscode.Memento,
    private readonly offer: (prompt: Prompt) => Promise<void>,
  ) {}

  async pick(): Promise<void> {
    const { prompts } = await this.session.request("session/prompts", {});
    if (prompts.length === 0) throw new Error("This session has no prompt to rewind to.");
    const items = prompts.toReversed().map(({ turnId, text, time, files }) => ({
      turnId,
      label: plainLabel(firstLine(text)),
      description: timeAgo(time) + (files > 0 ? ` · ${count(files, "file")} changed` : ""),
    }));
    const chosen = await vscode.window.showQuickPick(items, { title: "Rewind to before" });
    if (chosen) await this.to(chosen.turnId);
  }

  async to(turnId: string): Promise<void> {
    const sessionId = await this.session.opened();
    if (!(await this.stopTurn())) return;
    const target = { sessionId, turnId };
    const plan = await this.server.request("session/rewind", { ...target, dryRun: true });
    const { length } = plan.listed ?? plan.files;
    const yes = `Rewind the conversation${length > 0 ? ` and ${count(length, "file")}` : ""}`;
    if (!(await this.preview.confirm("Rewind", plan, yes, "Stay here"))) return;
    const result = await this.server.request("session/rewind", target);
    // With no file changed, a redo would take back some earlier undo instead.
    await this.memory.update(rewoundKey, { sessionId, changedFiles: result.files.length > 0 });
    if (result.sessionId) await this.session.switchTo(result.sessionId);
    await this.offer(result.prompt);
    reportConflicts(result);
    void vscode.window
      .showInformationMessage("Rewound. Edit the prompt and send it again.", "Take It Back")
      .then((chosen) => chosen && vscode.commands.executeCommand("lockstep.undoRewind"));
  }

  async takeBack(): Promise<void> {
    const rewound = this.memory.get<{ sessionId: string; changedFiles: boolean }>(rewoundKey);
    if (!rewound) throw new Error("There is no rewind to take back.");
    if (!(await this.stopTurn())) return;
    await this.session.switchTo(rewound.sessionId);
    if (rewound.changedFiles) reportConflicts(await this.session.request("session/redo", {}));
    await this.memory.update(rewoundKey, undefined);
  }

  /** Leaves the files as they are. */
  async fork(afterSeq?: number, text?: string): Promise<void> {
    const { sessionId } = await this.session.request("session/fork", { afterSeq });
    await this.session.switchTo(sessionId);
    if (text) await this.offer({ text });
  }

  private async stopTurn(): Promise<boolean> {
    const { busy } = this.session.state;
    if (!(await mayInterrupt(busy))) return false;
    if (busy) await this.session.request("session/cancel", {});
    return true;
  }
}
