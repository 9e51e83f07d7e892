// The shapes of Lockstep's protocol that its JavaScript clients use. Types only: nothing loads this.

/** A string that is too large for the log, and is fetched with `blob/read`. */
export interface BlobReference {
  $blob: string;
  size: number;
}
export type LongText = string | BlobReference;

export type Mode = "auto" | "ask" | "plan";
export type Decision = "allow" | "allowSession" | "allowAlways" | "deny";

export interface Position {
  line: number;
  character: number;
}
export interface Range {
  start: Position;
  end: Position;
}

export interface Sandbox {
  available: boolean;
  backend: string;
  reason?: string;
  fix?: string;
  guarantees: Record<string, boolean>;
}

export interface OfferedHunk {
  id: string;
  path: string;
  diff: LongText;
}

export interface Approval {
  approvalId: string;
  callId: string;
  title: string;
  reason?: string;
  choices: { decision: Decision; label: string }[];
  command?: LongText;
  permissions?: Record<string, boolean | (string | number)[]>;
  diff?: LongText;
  hunks?: OfferedHunk[];
}

export interface Answer {
  approvalId: string;
  decision: Decision;
  reason?: string;
  hunks?: string[];
}

/** To a question. With no `answer`, it is skipped. */
export interface QuestionAnswer {
  questionId: string;
  answer?: string;
}

export interface Failure {
  code: string;
  message: string;
}

export interface ToolResult {
  ok: boolean;
  error?: Failure;
  output?: LongText;
  content?: unknown;
  diff?: LongText;
  /** A sub-agent's. */
  report?: LongText;
  unsaved?: string[];
  matches?: { path: string; line: number; text: string }[];
}

/** Of the files that a turn changed. */
export interface ChangedFile {
  path: string;
  status: "added" | "modified" | "deleted" | "moved";
  from?: string;
  beforeMode?: string;
  afterMode?: string;
  added: number;
  removed: number;
  diffLines?: [first: number, end: number];
}

/** `before` and `after` are digests. */
export interface LoggedChange {
  path: string;
  from?: string;
  before?: string | null;
  after?: string | null;
  beforeMode?: string;
  afterMode?: string;
  notKept?: string;
}

export interface Usage {
  input: number;
  output: number;
  cached: number;
}

export interface Attachment {
  name?: string;
  uri: string;
  path?: string;
  startLine?: number;
  endLine?: number;
  error?: Failure;
}

/** A file or resource by `uri`, the client's own `text`, or an image's `data` in base64. */
export interface ContextItem {
  uri?: string;
  range?: Range;
  name?: string;
  text?: string;
  mimeType?: string;
  data?: string;
}

export interface Prompt {
  text: string;
  context?: ContextItem[];
}

export interface Completion {
  label: string;
  kind: string;
  insertText: string;
  detail?: string;
}

/** A server of the first release sends no `title`, `summary`, `status` or turn's `files`. */
export interface EventData {
  "session.started": { roots: string[]; sandbox: Sandbox };
  "session.configured": { mode: Mode; model: string | null; title: string };
  "turn.started": object;
  "user.message": { text: LongText; context?: Attachment[] };
  "model.message": { text: LongText; reasoning: LongText; toolCalls: { name: string }[] };
  "model.usage": Usage & { cost?: number; summary?: string; subagent?: string };
  "tool.requested": { callId: string; name: string; arguments: unknown; title?: string };
  "policy.decided": { callId: string; decision: "allow" | "ask" | "deny"; reason: string };
  "question.asked": {
    questionId: string;
    callId: string;
    question: string;
    options: string[];
    source?: string;
  };
  "question.resolved": {
    questionId: string;
    outcome: "answered" | "skipped" | "prompted" | "cancelled";
    answer?: string;
  };
  "approval.requested": Approval;
  "approval.resolved": {
    approvalId: string;
    decision: Decision | "cancelled";
    reason?: string;
    hunks?: string[];
  };
  "files.changed": { origin: string; files: LoggedChange[] };
  "tool.finished": {
    callId: string;
    result: ToolResult;
    summary?: string;
    status?: "ok" | "failed" | "stale";
  };
  "command.recorded": { command: LongText };
  "command.finished": { handle: string; outcome: string; exitCode?: number };
  "network.decided": { host: string; port: number; allowed: boolean };
  "review.undone": {
    action: "undo" | "redo";
    turnId?: string;
    files: string[];
    conflicts: string[];
    steps?: LoggedChange[];
    partly?: string[];
  };
  "draft.merged": DraftOutcome;
  "draft.caughtUp": DraftOutcome;
  "draft.discarded": object;
  "subagent.started": { callId: string; sessionId: string; title: string };
  "subagent.finished": { callId: string; sessionId: string; reason: string };
  notice: { level: string; message: string; retry?: boolean };
  "context.compacted": { summary: LongText };
  "turn.finished": {
    reason: string;
    diff: LongText;
    files?: ChangedFile[];
    moreFiles?: number;
    error?: Failure;
  };
}

/** A server may also send types that are not listed here. */
export type SessionEvent = {
  [Type in keyof EventData]: {
    seq: number;
    time: string;
    type: Type;
    turnId?: string;
    data: EventData[Type];
  };
}[keyof EventData];

export interface Entry {
  event: SessionEvent;
  hash: string;
  /** What an event of an older log lacks. */
  derived?: object;
}

export interface Delta {
  kind: "text" | "reasoning" | "output";
  text: string;
  callId?: string;
}

export interface DraftStatus {
  state: "open" | "merged" | "discarded";
  target?: string;
}

/** Of a merge or of catching up. `message` says all of it. */
export interface DraftOutcome {
  files: string[];
  conflicts: string[];
  message: string;
}

export interface DraftDiff {
  files: FileChange[];
  ignored: string[];
}

/** With neither, all of the draft. */
export interface MergeParams {
  path?: string;
  hunks?: string[];
}

export interface Target {
  name: string;
  kind: string;
}

/** The params of `remote/status`. */
export interface RemoteStatus {
  state: "connecting" | "connected" | "reconnecting";
  message: string;
}

export interface SessionSummary {
  sessionId: string;
  title: string;
  updatedAt: string;
  /** It is unknown while the process that holds the session does not answer. */
  state?: SessionActivity["state"] | "unknown";
  kind?: string;
  /** By another process. */
  held?: boolean;
  draft?: DraftStatus;
  /** Of a sub-agent, unless its parent has been deleted. */
  parentId?: string;
}

/** The params of `session/state`. */
export interface SessionActivity {
  sessionId: string;
  title: string;
  state: "idle" | "working" | "waiting";
  /** The outcome of a turn that has just ended. */
  ended?: string;
}

/** Neighbouring changed lines, from `first` up to `last`. A hunk has one run or more. */
export interface MarkedRun {
  sessionId: string;
  hunkId: string;
  first: number;
  last: number;
  removed: string[];
}

export interface MarkedFile {
  uri: string;
  runs: MarkedRun[];
}

export interface Page {
  events: Entry[];
  more: boolean;
  damage?: { seq: number; reason: string; tornTail: boolean };
}

export interface Hunk {
  id: string;
  range: Range;
  diff: string;
  kept?: boolean;
}

export interface FileChange {
  path: string;
  from?: string;
  before: string | null;
  after: string | null;
  diff: string;
  hunks: Hunk[];
  notKept?: string;
}

export interface UndoParams {
  turnId?: string;
  path?: string;
  hunks?: string[];
  dryRun?: boolean;
  merge?: boolean;
}

export interface UndoResult {
  turnId?: string;
  files: string[];
  /** `files` for showing, with a move as one item. */
  listed?: string[];
  conflicts: string[];
  reasons?: Record<string, string>;
  /** The conflicts that `merge` would settle. */
  mergeable?: string[];
  diff: string;
}

export interface SetUpStep {
  title: string;
  hint?: string;
  options?: { value: string; label: string; detail: string }[];
  suggestion?: string;
  secret?: boolean;
  model?: string;
}

export interface TestVerdict {
  verdict: "passed" | "failed" | "unknown" | "none";
  current: boolean;
  callId?: string;
}

export interface CommandEvidence {
  callId: string;
  command: string;
  exitCode: number | null;
  current: boolean;
  changedSince: string[];
  background: boolean;
  reason?: string;
}

export interface Template {
  name: string;
  description: string;
}

export interface Options {
  mode?: Mode;
  model?: string;
  title?: string;
}

/** The requests that name a session: what else each takes, and what it returns. */
export interface SessionRequests {
  "session/load": [{ afterSeq?: number; limit?: number; readOnly?: boolean }, Page];
  "session/attach": [{ afterSeq?: number; limit?: number }, Page];
  "session/prompt": [Prompt & { mentions?: boolean }, object];
  "session/configure": [Options, null];
  "session/cancel": [object, null];
  "session/close": [object, null];
  "session/delete": [object, null];
  "session/compact": [object, null];
  "session/fork": [{ afterSeq?: number }, { sessionId: string }];
  "session/rewind": [
    { turnId: string; dryRun?: boolean },
    UndoResult & { sessionId?: string; prompt: Prompt },
  ];
  "session/prompts": [
    object,
    { prompts: { turnId: string; text: string; time: string; files: number }[] },
  ];
  "session/diff": [{ turnId?: string }, { files: FileChange[]; uncertain: FileChange[] }];
  "session/undo": [UndoParams, UndoResult];
  "session/keep": [{ path?: string; hunks?: string[] }, null];
  "session/redo": [object, UndoResult];
  "session/evidence": [object, { commands: CommandEvidence[]; tests?: TestVerdict }];
  "draft/diff": [{ path?: string }, DraftDiff];
  "draft/merge": [
    MergeParams,
    DraftOutcome & { resolvable: string[]; remaining: number; turnId?: string },
  ];
  "draft/catchUp": [{ resolve?: boolean }, DraftOutcome & { turnId?: string }];
  "draft/discard": [object, null];
  "approval/respond": [Answer, null];
  "question/respond": [QuestionAnswer, null];
}

export type Requests = {
  [Method in keyof SessionRequests]: [
    SessionRequests[Method][0] & { sessionId: string },
    SessionRequests[Method][1],
  ];
} & {
  "session/new": [Options & { draft?: true; target?: string }, { sessionId: string }];
  "target/list": [object, { targets: Target[] }];
  "session/list": [object, { sessions: SessionSummary[] }];
  "blob/read": [{ digest: string }, { text: string; binary?: boolean }];
  "sandbox/status": [object, Sandbox];
  "model/list": [object, { models: { id: string }[]; errors?: string[] }];
  "prompt/list": [object, { prompts: Template[] }];
  "context/complete": [{ query: string; limit?: number }, { items: Completion[] }];
  "marks/list": [{ uri?: string }, { files: MarkedFile[] }];
  "marks/keep": [{ uri?: string }, null];
  "marks/undo": [{ uri?: string; merge?: boolean }, Omit<UndoResult, "diff">];
  "session/rewrite": [
    { uri: string; range: Range; version: number; instruction: string; model?: string },
    { sessionId: string },
  ];
  "setup/next": [{ answer?: string }, SetUpStep];
};

export type Notification =
  | { method: "session/event"; params: Entry & { sessionId: string } }
  | { method: "session/delta"; params: Delta & { sessionId: string } }
  | { method: "session/failed"; params: { sessionId: string; message: string } };
