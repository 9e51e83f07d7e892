// Runs `BINARY acp` under the official SDK's client, and lets a test drive that client over
// standard input and output, in LSP's framing. Each line that the agent writes is reported too.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { Readable, Writable } from "node:stream";

import { RequestError, client, ndJsonStream } from "@agentclientprotocol/sdk";

const awaited = new Map();
let lastId = 0;

function tell(message) {
  const body = JSON.stringify(message);
  process.stdout.write(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
}

function askTest(method, params) {
  tell({ id: ++lastId, method, params });
  return new Promise((resolve, reject) => awaited.set(lastId, { resolve, reject }));
}

const agent = spawn(process.argv[2], ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
agent.on("close", (code) => process.exit(code ?? 1));
createInterface(agent.stdout).on("line", (line) => tell({ method: "wire", params: line }));

const app = client({ name: "test" });
for (const method of [
  "session/request_permission",
  "elicitation/create",
  "fs/read_text_file",
  "fs/write_text_file",
]) {
  app.onRequest(method, ({ params }) => askTest(method, params));
}
app.onNotification("session/update", ({ params }) => tell({ method: "session/update", params }));
const connection = app.connect(
  ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout)),
);

function hear({ id, method, params, result, error }) {
  if (!method) {
    const { resolve, reject } = awaited.get(id);
    if (error) reject(new RequestError(error.code, error.message));
    else resolve(result);
  } else if (id === undefined) {
    connection.agent.notify(method, params);
  } else {
    connection.agent.request(method, params).then(
      (answer) => tell({ id, result: answer ?? null }),
      ({ code, message }) => tell({ id, error: { code: code ?? 0, message } }),
    );
  }
}

// The test's messages are ASCII, so characters count as bytes.
let unread = "";
for await (const chunk of process.stdin) {
  unread += chunk;
  for (let header; (header = /^Content-Length: (\d+)\r\n\r\n/.exec(unread));) {
    const end = header[0].length + Number(header[1]);
    if (unread.length < end) break;
    hear(JSON.parse(unread.slice(header[0].length, end)));
    unread = unread.slice(end);
  }
}
agent.stdin.end();
