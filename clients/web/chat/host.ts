// What the chat view needs from the program around it. Types only: nothing loads this.

import type {
  Answer,
  Completion,
  ContextItem,
  Options,
  QuestionAnswer,
  SessionSummary,
  Template,
} from "./protocol.js";

export type DraftAction = "review" | "merge" | "catchUp" | "discard";

/** What sets a draft or a sub-agent apart from the user's own sessions. */
export type Role = Pick<SessionSummary, "draft" | "kind" | "parentId">;

/** The view shows the message of a promise that rejects. */
export interface ChatHost {
  /** `attach` says whether to send what `ChatStatus.attachment` names; `items` are always sent. */
  prompt: (text: string, attach: boolean, items?: ContextItem[]) => Promise<void>;
  /** As `prompt`, but in a new draft. It resolves to false if the user thinks better of it. */
  startDraft: (text: string, attach: boolean, items?: ContextItem[]) => Promise<boolean>;
  /** On the draft that is shown. */
  actOnDraft: (action: DraftAction) => Promise<void>;
  /** With no id, the user's own session that was last shown. */
  openSession: (sessionId?: string) => Promise<void>;
  cancel: () => Promise<void>;
  respond: (answer: Answer | QuestionAnswer) => Promise<void>;
  readBlob: (digest: string) => Promise<string>;
  undo: (turnId: string) => Promise<void>;
  redo?: (turnId: string) => Promise<void>;
  pick: (what: "model" | "mode") => Promise<void>;
  /** One of the banner's actions. */
  act: (id: string) => Promise<void>;
  /** Without it, the view shows a turn's diff itself. */
  review?: (turnId: string, path?: string) => Promise<void>;
  openFile?: (path: string, line?: number) => Promise<void>;
  /** What may follow an `@`. A host that has this sends its prompts with `mentions`. */
  complete?: (query: string) => Promise<Completion[]>;
  /** Previews and rewinds, shows the fork, and gives the prompt to `ChatView.offerPrompt`. */
  rewind?: (turnId: string) => Promise<void>;
  /** Shows a fork that ends at `afterSeq`, and gives `text` to `ChatView.offerPrompt`. */
  fork?: (afterSeq: number, text: string) => Promise<void>;
}

/** Where unsent prompts are kept, so that they outlive a reload. An unknown key has "". */
export interface PromptStore {
  get: (key: string) => string;
  set: (key: string, text: string) => void;
}

export interface Banner {
  title: string;
  text: string;
  actions: { id: string; label: string }[];
}

export interface ChatStatus {
  /** What stands in the way of a prompt, and how to mend it. */
  banner?: Banner;
  /** The file or selection that a prompt can carry. */
  attachment?: string;
  /** What to show until the session has a mode and a model of its own. */
  defaults?: Options;
  templates?: Template[];
  /** The session can be watched, but not driven. */
  readOnly?: boolean;
  role?: Role;
}
