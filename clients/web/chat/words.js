// The protocol's values in words. It uses no DOM, so the VS Code extension shares it.

/** @import { Approval, ChangedFile, EventData, LongText, Mode, Sandbox, Target, UndoResult } from "./protocol.js" */
/** @import { Role } from "./host.js" */

/** @type {Record<Mode, string>} */
export const modeDescriptions = {
  auto: "Edits and sandboxed commands run; extra permissions ask",
  ask: "Every edit and command asks first",
  plan: "Nothing is written",
};

/**
 * What to announce when a turn ends out of sight, by its reason.
 * @type {Partial<Record<string, string>>}
 */
export const endings = {
  completed: "has finished",
  error: "has failed",
  limit: "has reached a limit",
};

export const discardWarning =
  "What is not merged is deleted, and cannot be brought back. The conversation stays in the log.";

/** @type {Record<string, string>} */
const guaranteeNames = {
  writesConfined: "Writes stay in the workspace",
  homeHidden: "The home folder is hidden",
  secretsHidden: "Secret files are hidden",
  gitProtected: "The git directory is protected",
  networkBlocked: "The network is blocked",
  buffersVisible: "Commands see unsaved text",
  processesReaped: "No process outlives its command",
};

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun, plural = `${noun}s`) {
  return `${number} ${number === 1 ? noun : plural}`;
}

/** @param {number} number */
export function compact(number) {
  return number.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
}

/** @param {string} time */
export function timeAgo(time) {
  const minutes = Math.floor((Date.now() - new Date(time).getTime()) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${count(Math.floor(minutes / 60), "hour")} ago`;
  return new Date(time).toLocaleDateString();
}

/**
 * Spells out the characters that could make a command or a path look like another.
 * @param {string} text
 */
export function unmasked(text) {
  return text.replace(/(?![\n\t\u200d])[\p{Cc}\p{Cf}\u2028\u2029]/gu, (character) => {
    const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase();
    return `‹U+${code.padStart(4, "0")}›`;
  });
}

/** @param {LongText} text */
export function firstLine(text) {
  if (typeof text !== "string") return `(${compact(text.size)} bytes)`;
  const line = text.trim().slice(0, 200).split("\n", 1)[0] ?? "";
  return unmasked(line) + (line.length < text.trim().length ? " …" : "");
}

/**
 * A member of a value that a model wrote, which may have any shape.
 * @param {unknown} value
 * @param {string} key
 */
export function textMember(value, key) {
  /** @type {unknown} */
  const text = typeof value === "object" && value !== null && Reflect.get(value, key);
  return typeof text === "string" ? text : "";
}

/**
 * A stale result's own words are advice for the model.
 * @param {EventData["tool.finished"]} finished
 * @returns {{ tone: "good" | "bad" | "stale", text: string }}
 */
export function describeResult({ result, summary = "", status = result.ok ? "ok" : "failed" }) {
  if (status === "stale") return { tone: "stale", text: "stale, not applied" };
  return { tone: status === "ok" ? "good" : "bad", text: unmasked(summary) };
}

/**
 * @param {EventData["approval.resolved"]} answer
 * @param {number} [offered] How many hunks there were to choose from.
 */
export function describeAnswer({ decision, hunks, reason }, offered = 0) {
  const partial = decision.startsWith("allow") && hunks !== undefined && hunks.length < offered;
  const words = {
    allow: "Allowed once",
    allowSession: "Allowed for the session",
    allowAlways: "Allowed always",
    deny: "Denied",
    cancelled: "Not answered",
  };
  const outcome = partial ? `Allowed ${hunks.length} of ${offered} hunks` : words[decision];
  return { partial, text: unmasked(reason ? `${outcome}: ${reason}` : outcome) };
}

/** @param {{ path: string, from?: string }} file */
export function nameOf({ path, from }) {
  return unmasked(from ? `${from} → ${path}` : path);
}

/**
 * What a file's name and counts of lines leave unsaid.
 * @param {ChangedFile} file
 */
export function noteOn({ status, beforeMode, afterMode }) {
  if (status === "added") return "new";
  if (status === "deleted") return status;
  if (!beforeMode || !afterMode) return "";
  return `mode ${beforeMode.replace(/^100/, "")} → ${afterMode.replace(/^100/, "")}`;
}

/** @param {NonNullable<Approval["permissions"]>} permissions */
export function describePermissions(permissions) {
  return Object.entries(permissions).flatMap(([name, value]) => {
    if (name === "git") return ["Write the git directory"];
    if (name === "network" && value === true) return ["Use this machine's whole network"];
    const verb =
      {
        read: "Read",
        write: "Write",
        save: "Save",
        network: "Connect to",
        publish: "Publish port",
        hostPorts: "Reach this machine's port",
      }[name] ?? name;
    return Array.isArray(value) ? value.map((item) => unmasked(`${verb} ${item}`)) : [verb];
  });
}

/** @param {Sandbox} sandbox */
export function describeSandbox(sandbox) {
  const confined = sandbox.available && sandbox.guarantees.writesConfined === true;
  const guarantees = Object.entries(guaranteeNames).map(
    ([key, name]) => `${sandbox.guarantees[key] ? "✓" : "✗"} ${name}`,
  );
  const lines = [
    ...(sandbox.available ? guarantees : ["No command can run."]),
    sandbox.reason,
    sandbox.fix,
  ];
  return {
    confined,
    name: confined ? sandbox.backend : sandbox.available ? "unconfined" : "no sandbox",
    detail: lines.filter(Boolean).join("\n"),
  };
}

/** @param {Pick<UndoResult, "conflicts" | "reasons">} result */
export function describeConflicts({ conflicts, reasons = {} }) {
  return conflicts.map((path) => unmasked(`${path}: ${reasons[path] ?? "it has changed since"}`));
}

/**
 * Such as "Draft on big, merged". For one of the user's own sessions, "".
 * @param {Role} role
 */
export function describeRole({ draft, kind }) {
  const isSubagent = kind === "subagent";
  if (!draft) return isSubagent ? "Sub-agent" : "";
  const where = draft.target ? ` on ${unmasked(draft.target)}` : "";
  const state = draft.state === "open" ? "" : `, ${draft.state}`;
  return `${isSubagent ? "Sub-agent's draft" : "Draft"}${where}${state}`;
}

/**
 * The places where a draft can run.
 * @param {Target[]} targets
 * @returns {{ label: string, detail: string, target?: string }[]}
 */
export function describeTargets(targets) {
  const elsewhere = targets.map(({ name, kind }) => ({
    label: `On ${unmasked(name)}`,
    detail: kind === "kubernetes" ? "As a Kubernetes Job" : "On another machine",
    target: name,
  }));
  return [{ label: "Here", detail: "In a private view of this workspace" }, ...elsewhere];
}
