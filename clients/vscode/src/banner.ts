import { existsSync } from "node:fs";
import type { Banner } from "../../web/chat/host.js";
import type { Remote, Server } from "./server.js";
import type { Session } from "./session.js";
import { carriedProgram, userSetting } from "./settings.js";
import { viaEntries } from "./via.js";

/** All that a banner can do, and so all the commands that the webview can run. */
export const bannerActions = {
  trust: { id: "workbench.trust.manage", label: "Manage Workspace Trust" },
  openFolder: { id: "workbench.action.files.openFolder", label: "Open Folder" },
  locate: { id: "lockstep.locateProgram", label: "Locate the Program…" },
  retry: { id: "lockstep.restart", label: "Try Again" },
  log: { id: "lockstep.showLog", label: "Show the Log" },
  answer: { id: "notifications.showList", label: "Answer…" },
  via: { id: "lockstep.chooseVia", label: "Choose Where It Runs…" },
  setUp: { id: "lockstep.setUpModel", label: "Set Up a Model…" },
};

function whyNoProgram(): string {
  const path = userSetting("path");
  const carried = existsSync(carriedProgram);
  if (path) {
    const wrong = `The setting lockstep.path is "${path}", which is not the absolute path of a program.`;
    return carried ? `${wrong} Clear it to use the one inside the extension.` : wrong;
  }
  return carried
    ? `The one inside the extension, ${carriedProgram}, may not be run. Install the extension again, on a disk that allows programs.`
    : "It is not on PATH or in ~/.local/bin. Install the extension's package for Linux, which has it inside, or build it from source and locate it.";
}

function bannerForRemote({ command, state, message, asking }: Remote): Banner {
  const { answer, via, retry } = bannerActions;
  const title = `${state === "connecting" ? "Connecting" : "Reconnecting"} through ${command}`;
  return { title, text: message, actions: [asking ? answer : retry, via] };
}

/** What stands between the user and a first prompt, if anything. */
export function bannerFor({ state, remote }: Server, session: Session): Banner | undefined {
  const { trust, openFolder, locate, retry, log, setUp, via } = bannerActions;
  if (remote && remote.state !== "connected") return bannerForRemote(remote);
  switch (state.kind) {
    case "starting":
      return undefined;
    case "untrusted":
      return {
        title: "This workspace is not trusted",
        text: "The agent edits files and runs the project's commands, so it does not start in Restricted Mode.",
        actions: [trust],
      };
    case "noFolder":
      return {
        title: "No folder is open",
        text: "The agent works inside a folder.",
        actions: [openFolder],
      };
    case "noProgram":
      return {
        title: "The lockstep program was not found",
        text: whyNoProgram(),
        actions: [locate, retry],
      };
    case "failed":
      return {
        title: "The server is not running",
        text: state.message,
        actions: viaEntries().some(Boolean) ? [retry, via, log] : [retry, log],
      };
    case "running":
      if (session.failure)
        return { title: "No session could be opened", text: session.failure, actions: [retry] };
      if (!session.id || session.state.model) return undefined;
      return {
        title: "Choose a model",
        text: "Use a hosted model with your API key, or one that runs on this machine.",
        actions: [setUp],
      };
  }
}
