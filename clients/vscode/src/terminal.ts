import * as vscode from "vscode";
import type { ContextItem } from "../../web/chat/protocol.js";

const mostLines = 200;

type Part = "selection" | "end";

/** One copy at a time, or the second would put back what the first had on the clipboard. */
let lastCopy: Promise<unknown> = Promise.resolve();

/** The active terminal's selection or last lines. VS Code gives them only by the clipboard. */
export function terminalText(part: Part): Promise<ContextItem> {
  const copied = lastCopy.then(() => copy(part));
  lastCopy = copied.catch(() => undefined);
  return copied;
}

async function copy(part: Part): Promise<ContextItem> {
  const terminal = vscode.window.activeTerminal;
  if (!terminal) throw new Error("No terminal is open.");
  const { clipboard } = vscode.env;
  const run = (name: string) => vscode.commands.executeCommand(`workbench.action.terminal.${name}`);
  const saved = await clipboard.readText();
  let text;
  try {
    await clipboard.writeText("");
    if (part === "end") await run("selectAll");
    await run("copySelection");
    if (part === "end") await run("clearSelection");
    text = (await clipboard.readText()).trimEnd();
  } finally {
    await clipboard.writeText(saved);
  }
  if (!text) throw new Error("The terminal gave no text.");
  if (part === "end") text = text.split("\n").slice(-mostLines).join("\n");
  return { name: `Terminal: ${terminal.name}`, text };
}
