// An extension that lets a test read the active editor exactly, and run a command with arguments.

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

exports.activate = () => {
  const server = createServer((socket) => {
    createInterface({ input: socket }).once("line", (line) => {
      void answer(line)
        .catch((/** @type {unknown} */ error) => ({ error: String(error) }))
        .then((reply) => socket.end(JSON.stringify(reply)));
    });
  });
  server.listen(`${__dirname}/socket`);
};
