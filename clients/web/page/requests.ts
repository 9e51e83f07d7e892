// The requests that the page's server adds to the protocol's. Types only: nothing loads this.

import type {
  FileChange,
  Mode,
  Notification,
  Page,
  Requests,
  SessionSummary,
  UndoParams,
  UndoResult,
} from "../chat/protocol.js";

export interface ListedSession extends SessionSummary {
  openHere: boolean;
  forkOf?: string;
}

export interface Workspace {
  root: string;
  /** For a new session. */
  model: string | null;
  mode: Mode;
  sessions: ListedSession[];
}

export interface Verdict {
  length: number;
  head: string;
  /** What `lockstep audit verify` prints. */
  message: string;
  damage?: Page["damage"];
}

export type PageNotification =
  | Notification
  | { method: "web/closed"; params: { sessionId: string } }
  | { method: "web/warning"; params: { sessionId: string; message: string } };

export interface News {
  /** The number after that of the last notification. */
  cursor: number;
  missed: boolean;
  notifications: PageNotification[];
}

export interface UndoneFile extends FileChange {
  turnId?: string;
}

export interface SessionDiff {
  files: FileChange[];
  uncertain: FileChange[];
  undone: UndoneFile[];
}

interface PageOnly {
  "session/attach": [{ sessionId: string; afterSeq: number }, Page];
  "session/diff": [{ sessionId: string; turnId?: string; undone: true }, SessionDiff];
  "session/redo": [UndoParams & { sessionId: string }, UndoResult];
  "web/workspace": [object, Workspace];
  "web/verify": [{ sessionId: string }, Verdict];
  "web/poll": [{ cursor?: number }, News];
  "web/recent": [{ sessionId: string }, Omit<News, "missed">];
  "web/hold": [{ tab: string; order: number; sessionIds: string[] }, null];
  "web/diff": [{ path: string; before?: string; after?: string }, { diff: string }];
}

export type PageRequests = Omit<Requests, keyof PageOnly> & PageOnly;
