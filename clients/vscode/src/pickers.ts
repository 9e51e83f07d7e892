import * as vscode from "vscode";
import type { Mode } from "../../web/chat/protocol.js";
import { modeDescriptions } from "../../web/chat/words.js";
import { plainLabel } from "./plain-text.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";

const currentMark = (isCurrent: boolean) => (isCurrent ? "current" : undefined);

/** Asks before something that would end a running turn. */
export async function mayInterrupt(busy: boolean): Promise<boolean> {
  if (!busy) return true;
  return Boolean(
    await vscode.window.showWarningMessage(
      "The agent is still working.",
      { modal: true },
      "Stop It",
    ),
  );
}

export async function pickMode(session: Session): Promise<void> {
  const items = Object.entries(modeDescriptions).map(([mode, detail]) => ({
    label: mode,
    description: currentMark(mode === session.state.mode),
    detail,
  }));
  const chosen = await vscode.window.showQuickPick(items, { title: "Mode" });
  if (chosen) await session.request("session/configure", { mode: chosen.label as Mode });
}

/** One of the models that the providers list, or a name that is typed. */
export async function chooseModel(
  server: Server,
  current?: string,
  prefix = "",
): Promise<string | undefined> {
  const listItems = async (): Promise<(vscode.QuickPickItem & { id?: string })[]> => {
    const { models, errors = [] } = await server.request("model/list", {});
    const listed = models.filter(({ id }) => id.startsWith(prefix));
    return [
      ...listed.map(({ id }) => ({
        id,
        label: plainLabel(id),
        description: currentMark(id === current),
      })),
      { label: "$(edit) Type a name…", detail: plainLabel(errors.join(" ")), alwaysShow: true },
    ];
  };
  const chosen = await vscode.window.showQuickPick(listItems(), { title: "Model" });
  if (!chosen || chosen.id) return chosen?.id;
  return vscode.window.showInputBox({
    title: "Model",
    value: prefix,
    valueSelection: [prefix.length, prefix.length],
    validateInput: (name) =>
      /^[^/\s]+\/\S+$/.test(name) ? undefined : "Write it as PROVIDER/MODEL.",
  });
}

export async function pickModel(server: Server, session: Session): Promise<void> {
  const model = await chooseModel(server, session.state.model);
  if (model) await session.request("session/configure", { model });
}

export async function renameSession(session: Session): Promise<void> {
  const title = await vscode.window.showInputBox({
    title: "Session title",
    value: session.state.title,
  });
  if (title) await session.request("session/configure", { title });
}
