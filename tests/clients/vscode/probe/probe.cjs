// An extension that lets a test read the active editor exactly, run a command with arguments, and
// start a language server.

const { createRequire } = require("node:module");
const { createServer } = require("node:net");
const { createInterface } = require("node:readline");
const vscode = require("vscode");

/** @param {string} line */
async function answer(line) {
  /** @type {unknown} */
  const parsed = JSON.parse(line);
  const { command, args, text, cursor } =
    /** @type {{ command: string, args: unknown[], text?: string, cursor?: [number, number] }} */ (
      parsed
    );
  // The reply comes after the events of every key pressed so far, so all extensions have had them.
  await vscode.commands.executeCommand(command, ...args);
  const editor = vscode.window.activeTextEditor;
  if (!editor) return null;
  const { document } = editor;
  const all = new vscode.Range(0, 0, document.lineCount, 0);
  if (text !== undefined) await editor.edit((edit) => edit.replace(all, text));
  if (cursor) editor.selection = new vscode.Selection(...cursor, ...cursor);
  await vscode.commands.executeCommand("noop");
  return { path: document.uri.fsPath, text: document.getText(), dirty: document.isDirty };
}

/**
 * @param {string} library The folder of vscode-languageclient.
 * @param {string} command
 */
async function startLanguageServer(library, command) {
  /** @type {unknown} */
  const loaded = createRequire(`${library}/`)("vscode-languageclient/node");
  const { LanguageClient } = /** @type {typeof import("vscode-languageclient/node")} */ (loaded);
  await new LanguageClient(
    "c",
    // The background index runs at idle priority, so a busy machine would starve it.
    { command, args: ["--background-index=false"] },
    { documentSelector: [{ pattern: "**/*.[ch]" }] },
  ).start();
}

/** @param {string} name */
function requireUnloaded(name) {
  if (vscode.workspace.textDocuments.some(({ fileName }) => fileName.endsWith(name)))
    throw new Error(`${name} is loaded.`);
}

exports.activate = () => {
  vscode.commands.registerCommand("probe.requireUnloaded", requireUnloaded);
  vscode.commands.registerCommand("probe.startLanguageServer", startLanguageServer);
  const server = createServer((socket) => {
    createInterface({ input: socket }).once("line", (line) => {
      void answer(line)
        .catch((/** @type {unknown} */ error) => ({ error: String(error) }))
        .then((reply) => socket.end(JSON.stringify(reply)));
    });
  });
  server.listen(`${__dirname}/socket`);
};
