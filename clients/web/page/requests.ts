// The requests that the page's server adds to the protocol's. Types only: nothing loads this.

import type { Mode, Notification, Page, Requests, SessionSummary } from "../chat/protocol.js";

export interface Workspace {
  root: string;
  /** For a new session. */
  model: string | null;
  mode: Mode;
  sessions: (SessionSummary & { openHere: boolean })[];
}

export interface Verdict {
  length: number;
  head: string;
  damage?: Page["damage"];
}

export type PageRequests = Requests & {
  "web/workspace": [object, Workspace];
  "web/verify": [{ sessionId: string }, Verdict];
  "web/poll": [
    { cursor?: number },
    { cursor: number; missed: boolean; notifications: Notification[] },
  ];
};
