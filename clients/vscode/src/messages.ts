// What the extension and its webview say to each other.

import type { ChatHost, ChatStatus } from "../../web/chat/host.js";
import type { Delta, Prompt, SessionEvent } from "../../web/chat/protocol.js";

export type Host = Required<Omit<ChatHost, "redo">>;

export type ToExtension =
  { kind: "ready" } | { kind: "call"; id: number; method: keyof Host; args: unknown[] };

export type SessionUpdate =
  | { kind: "reset"; sessionId?: string }
  | { kind: "events"; events: SessionEvent[] }
  | { kind: "delta"; delta: Delta }
  | { kind: "abandoned"; message: string };

export type ToWebview =
  | SessionUpdate
  | { kind: "status"; status: ChatStatus }
  | { kind: "focus" }
  | { kind: "offer"; prompt: Prompt }
  | { kind: "reply"; id: number; result?: unknown; error?: string };
