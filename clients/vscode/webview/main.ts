import { ChatView } from "../../web/chat/chat.js";
import type { PromptStore } from "../../web/chat/host.js";
import type { Host, ToExtension, ToWebview } from "../src/messages.js";

/** What VS Code keeps of the view across a reload. */
interface State {
  version: 1;
  drafts: Record<string, string>;
}

declare function acquireVsCodeApi(): {
  postMessage(message: ToExtension): void;
  getState(): State | undefined;
  setState(state: State): void;
};

const vscode = acquireVsCodeApi();
const waiting = new Map<number, { resolve(result: unknown): void; reject(error: Error): void }>();
let lastId = 0;

function remote<Method extends keyof Host>(method: Method): Host[Method] {
  const call = (...args: unknown[]) =>
    new Promise((resolve, reject) => {
      waiting.set(++lastId, { resolve, reject });
      vscode.postMessage({ kind: "call", id: lastId, method, args });
    });
  return call as Host[Method];
}

const store: PromptStore = {
  get: (key) => vscode.getState()?.drafts[key] ?? "",
  set: (key, text) => {
    const all = Object.entries({ ...vscode.getState()?.drafts, [key]: text });
    vscode.setState({ version: 1, drafts: Object.fromEntries(all.filter(([, kept]) => kept)) });
  },
};

const host: Host = {
  prompt: remote("prompt"),
  startDraft: remote("startDraft"),
  actOnDraft: remote("actOnDraft"),
  openSession: remote("openSession"),
  cancel: remote("cancel"),
  respond: remote("respond"),
  readBlob: remote("readBlob"),
  undo: remote("undo"),
  pick: remote("pick"),
  act: remote("act"),
  review: remote("review"),
  openFile: remote("openFile"),
  complete: remote("complete"),
  rewind: remote("rewind"),
  fork: remote("fork"),
};
const view = new ChatView(host, store);

window.addEventListener("message", ({ data: message }: MessageEvent<ToWebview>) => {
  switch (message.kind) {
    case "reset":
      return view.reset(message.sessionId);
    case "events":
      return view.addEvents(message.events);
    case "delta":
      return view.addDelta(message.delta);
    case "abandoned":
      return view.abandonTurn(message.message);
    case "status":
      return view.setStatus(message.status);
    case "focus":
      return view.focus();
    case "offer":
      return view.offerPrompt(message.prompt);
    case "reply":
      if (message.error === undefined) waiting.get(message.id)?.resolve(message.result);
      else waiting.get(message.id)?.reject(new Error(message.error));
      waiting.delete(message.id);
  }
});

document.body.append(view.node);
vscode.postMessage({ kind: "ready" });
