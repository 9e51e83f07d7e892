import * as vscode from "vscode";
import type { CommandEvidence, Sandbox, TestVerdict } from "../../web/chat/protocol.js";
import { describeSandbox, firstLine, messageOf } from "../../web/chat/words.js";
import { bannerFor } from "./banner.js";
import { plainLabel } from "./plain-text.js";
import type { Remote, Server } from "./server.js";
import type { Session } from "./session.js";

const evidenceDelayMs = 600;
const icons = new Map([
  ["passed", "$(pass)"],
  ["failed", "$(error)"],
]);

/** The run that decides the tests, or else the last one. */
type ShownRun = CommandEvidence & { tests?: TestVerdict["verdict"] };

function describeRun(run: ShownRun): { text: string; detail: string } {
  const subject = run.tests ? "tests" : "last run";
  const outcome = run.tests ?? (run.exitCode === 0 ? "passed" : "failed");
  const heading = `${firstLine(run.command)} ${outcome === "unknown" ? "hid its result" : outcome}`;
  if (run.current) {
    const icon = icons.get(outcome) ?? "$(question)";
    return {
      text: `${icon} ${subject} ${outcome}`,
      detail: `${heading}, and nothing has changed since.`,
    };
  }
  const why = run.reason ?? `Changed since: ${run.changedSince.slice(0, 10).join(", ")}`;
  return { text: `$(history) ${subject} ${outcome}, out of date`, detail: `${heading}. ${why}` };
}

function describeRemote({ command, state }: Remote): string {
  const name = command.length > 24 ? `${command.slice(0, 23)}…` : command;
  return state === "connected" ? `$(remote) ${plainLabel(name)}` : `$(debug-disconnect) ${state}…`;
}

/** The status bar's item: what the agent is doing, the real sandbox, and whether the last test run still holds. */
export class StatusItem implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem(
    "status",
    vscode.StatusBarAlignment.Right,
    100,
  );
  private sandbox?: Sandbox;
  private lastRun?: ShownRun;
  private timer?: NodeJS.Timeout;
  private readonly listeners: vscode.Disposable;

  constructor(
    private readonly server: Server,
    private readonly session: Session,
  ) {
    const watcher = vscode.workspace.createFileSystemWatcher("**/*");
    const onFileChange = ({ scheme }: vscode.Uri) =>
      scheme === "file" && this.lastRun && this.checkEvidenceSoon();
    this.listeners = vscode.Disposable.from(
      this.item,
      watcher,
      watcher.onDidChange(onFileChange),
      watcher.onDidCreate(onFileChange),
      watcher.onDidDelete(onFileChange),
      vscode.workspace.onDidChangeTextDocument(({ document }) => onFileChange(document.uri)),
      server.onState(({ kind }) => {
        void this.refresh(() => this.checkSandbox());
        if (kind === "running" && session.id) this.checkEvidenceSoon();
      }),
      server.onRemote(() => {
        if (this.lastRun) this.checkEvidenceSoon();
        this.render();
      }),
      server.onWaiting(() => this.render()),
      session.onUpdate((update) => {
        if (update.kind === "delta") return;
        if (update.kind === "reset") this.lastRun = undefined;
        const events = update.kind === "events" ? update.events : [];
        if (events.some(({ type }) => type === "tool.finished" || type === "turn.finished"))
          this.checkEvidenceSoon();
        this.render();
      }),
    );
    this.item.name = "Lockstep";
    this.item.command = "lockstep.openChat";
    this.render();
    this.item.show();
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.listeners.dispose();
  }

  private async refresh(check: () => Promise<void>): Promise<void> {
    if (this.server.isCutOff) return;
    if (this.server.state.kind === "running") {
      await check().catch((error: unknown) => this.server.log.warn(messageOf(error)));
    } else {
      this.sandbox = this.lastRun = undefined;
    }
    this.render();
  }

  private async checkSandbox(): Promise<void> {
    this.sandbox = await this.server.request("sandbox/status", {});
  }

  private checkEvidenceSoon(): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      void this.refresh(async () => {
        const { commands, tests } = await this.session.request("session/evidence", {});
        const deciding = commands.find(({ callId }) => callId === tests?.callId);
        this.lastRun =
          tests && deciding
            ? { ...deciding, current: tests.current, tests: tests.verdict }
            : commands.findLast((run) => !run.background);
      });
    }, evidenceDelayMs);
  }

  private render(): void {
    const { busy, openApprovals } = this.session.state;
    const obstacle = bannerFor(this.server, this.session)?.title;
    const sandbox = this.sandbox && describeSandbox(this.sandbox);
    const run = this.lastRun && describeRun(this.lastRun);
    const { remote } = this.server;
    const asking = openApprovals.size > 0;
    const working = busy || this.server.state.kind === "starting";
    const activity = asking
      ? "$(bell-dot) "
      : working
        ? "$(loading~spin) "
        : obstacle
          ? "$(warning) "
          : "";
    this.item.text = [
      `${activity}Lockstep`,
      remote && describeRemote(remote),
      this.server.waiting && `$(watch) edit waiting: ${plainLabel(this.server.waiting)}`,
      sandbox && `${sandbox.confined ? "$(shield)" : "$(unlock)"} ${plainLabel(sandbox.name)}`,
      run?.text,
    ]
      .filter(Boolean)
      .join(" · ");
    this.item.tooltip = [
      asking && "Answer needed",
      obstacle,
      remote?.message,
      sandbox?.detail,
      run?.detail,
    ]
      .filter(Boolean)
      .join("\n\n");
    const alarming =
      asking || sandbox?.confined === false || this.server.isCutOff || remote?.asking;
    this.item.backgroundColor = alarming
      ? new vscode.ThemeColor("statusBarItem.warningBackground")
      : undefined;
  }
}
