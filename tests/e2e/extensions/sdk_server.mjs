// Usage: sdk_server.mjs stdio|http|oauth
//
// A server made with the official SDK that speaks only revision 2026-07-28. With `oauth` it wants a
// token from the SDK's authorization server, which runs beside it. It prints its address.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import process from "node:process";
import { Readable } from "node:stream";
import * as mcp from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const { AbortController, Request, URL, console } = globalThis;
const mode = process.argv[2];
const text = (value) => ({ content: [{ type: "text", text: value }] });
const object = (properties, required = []) => ({ type: "object", properties, required });
const takes = (...shape) => ({ inputSchema: mcp.fromJsonSchema(object(...shape)) });
const state = { grown: false, cancelled: 0 };
let handler;

function makeServer() {
  const server = new mcp.McpServer({ name: "sdk", version: "1" });
  const region = { type: "string", "x-mcp-header": "Region" };
  server.registerTool("query", takes({ region }), (given) => text(`in ${given.region}`));
  server.registerTool("deploy", takes({}), (_, context) => {
    const answer = context.mcpReq.inputResponses?.where;
    if (answer) return text(JSON.stringify([answer, context.mcpReq.requestState()]));
    const requestedSchema = object({ stage: { type: "string", enum: ["test", "live"] } }, ["stage"]);
    const where = mcp.inputRequired.elicit({ message: "Deploy where?", requestedSchema });
    return mcp.inputRequired({ inputRequests: { where }, requestState: "round one" });
  });
  server.registerTool("hang", takes({}), async (_, { mcpReq }) => {
    const aborted = once(mcpReq.signal, "abort");
    const params = { progressToken: mcpReq._meta.progressToken, progress: 1, message: "hanging" };
    await mcpReq.notify({ method: "notifications/progress", params });
    await aborted;
    return text(`${++state.cancelled}`);
  });
  server.registerTool("cancelled", takes({}), () => text(`${state.cancelled}`));
  server.registerTool("token", takes({}), (_, context) => text(context.http.authInfo.token));

  const addTool = () => server.registerTool("late", takes({}), () => text("here"));
  if (state.grown) addTool();
  server.registerTool("grow", takes({}), () => {
    state.grown = true;
    addTool();
    handler?.notify.toolsChanged();
    return text("grown");
  });

  const argsSchema = mcp.fromJsonSchema(object({ who: { type: "string" } }, ["who"]));
  server.registerPrompt("greet", { description: "Say hello", argsSchema }, ({ who }) => ({
    messages: [{ role: "user", content: { type: "text", text: `Greet ${who}.` } }],
  }));
  server.registerResource("notes", "notes://today", {}, (uri) => ({
    contents: [{ uri: uri.href, text: "Buy milk." }],
  }));
  return server;
}

/** The SDK's router checks PKCE and the client. This keeps the tokens, and rotates them. */
async function addAuthorization(app, address) {
  const load = (name) => import(`@modelcontextprotocol/sdk/${name}.js`);
  const { DemoInMemoryAuthProvider } = await load("examples/server/demoInMemoryOAuthProvider");
  const { InvalidGrantError, InvalidTokenError } = await load("server/auth/errors");
  const { requireBearerAuth } = await load("server/auth/middleware/bearerAuth");
  const router = await load("server/auth/router");
  const resourceServerUrl = new URL("/mcp", address);
  const access = new Set();
  const refresh = new Set();
  const issued = [];
  let lifetime = 3600;

  function issue() {
    const tokens = { access_token: randomUUID(), refresh_token: randomUUID() };
    access.add(tokens.access_token);
    refresh.add(tokens.refresh_token);
    issued.push(tokens);
    return { ...tokens, token_type: "bearer", expires_in: lifetime };
  }

  class Provider extends DemoInMemoryAuthProvider {
    // The router has checked the address, and allows any port on loopback. The demo does not.
    authorize(client, params, response) {
      return super.authorize({ ...client, redirect_uris: [params.redirectUri] }, params, response);
    }
    async exchangeAuthorizationCode(...given) {
      await super.exchangeAuthorizationCode(...given);
      return issue();
    }
    async exchangeRefreshToken(_client, token, _scopes, resource) {
      if (resource?.href === resourceServerUrl.href && refresh.delete(token)) return issue();
      throw new InvalidGrantError("That refresh token is spent");
    }
    async verifyAccessToken(token) {
      if (access.has(token)) return { token, scopes: ["tools"], expiresAt: Date.now() / 1000 + 60 };
      throw new InvalidTokenError("That token has expired");
    }
  }
  const provider = new Provider((resource) => resource?.href === resourceServerUrl.href);
  await provider.clientsStore.registerClient({
    client_id: "by-hand",
    client_secret: "fake-client-secret",
    redirect_uris: ["http://127.0.0.1/callback"],
  });

  app.get("/control", ({ query }, response) => {
    if (query.expire) access.clear();
    if (query.revoke) refresh.clear();
    if (query.lifetime) lifetime = Number(query.lifetime);
    response.json(issued);
  });
  const issuerUrl = new URL(address);
  app.use(router.mcpAuthRouter({ provider, issuerUrl, resourceServerUrl, scopesSupported: ["tools"] }));
  const resourceMetadataUrl = router.getOAuthProtectedResourceMetadataUrl(resourceServerUrl);
  app.use("/mcp", requireBearerAuth({ verifier: provider, resourceMetadataUrl }));
}

async function serveHttp() {
  const app = (await import("express")).default();
  const listener = app.listen(0, "127.0.0.1");
  await once(listener, "listening");
  const address = `http://127.0.0.1:${listener.address().port}`;
  if (mode === "oauth") await addAuthorization(app, address);
  handler = mcp.createMcpHandler(makeServer, { legacy: "reject" });
  app.post("/mcp", async (request, response) => {
    const closed = new AbortController();
    response.on("close", () => closed.abort());
    const { method, headers } = request;
    const options = { method, headers, body: request, duplex: "half", signal: closed.signal };
    const answer = await handler.fetch(new Request(`${address}/mcp`, options), { authInfo: request.auth });
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    (answer.body ? Readable.fromWeb(answer.body) : Readable.from([])).pipe(response);
  });
  console.log(address);
}

if (mode === "stdio") serveStdio(makeServer, { legacy: "reject" });
else await serveHttp();
