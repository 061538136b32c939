// A server on the official TypeScript SDK, with its own authorization server. It prints its address.
// /mcp and /sse need a login. /open/mcp and /open/sse do not. It keeps notes in the folder that it is given.
const { randomUUID } = require("node:crypto");
const { writeFileSync } = require("node:fs");
const { join } = require("node:path");
const express = require("express");
const { z } = require("zod");
const { UrlElicitationRequiredError } = require("@modelcontextprotocol/sdk/types.js");
const sdk = (name) => require(`@modelcontextprotocol/sdk/server/${name}.js`);
const { InvalidGrantError, InvalidTokenError } = sdk("auth/errors");

const clients = new Map(), grants = new Map(), tokens = new Map(), transports = new Map();

function issue(grant) {
  const access_token = randomUUID(), refresh_token = randomUUID();
  tokens.set(access_token, grant);
  grants.set(refresh_token, grant);
  return { access_token, refresh_token, token_type: "bearer", expires_in: 3600, scope: grant.scopes.join(" ") };
}

async function spend(client, key) {
  const grant = grants.get(key);
  if (grant?.clientId !== client.client_id) throw new InvalidGrantError("Unknown or spent");
  grants.delete(key);
  return issue(grant);
}

// The SDK's router checks clients, redirect addresses and PKCE. The header `user` stands for a login page.
const provider = {
  clientsStore: {
    getClient: (id) => clients.get(id),
    registerClient: (client) => clients.set(client.client_id, client) && client,
  },
  async authorize(client, { state, scopes, codeChallenge, redirectUri }, response) {
    const code = randomUUID(), user = response.req.get("user");
    grants.set(code, { user, clientId: client.client_id, scopes, codeChallenge });
    response.redirect(`${redirectUri}?${new URLSearchParams(user ? { code, state } : { error: "access_denied", state })}`);
  },
  challengeForAuthorizationCode: async (client, code) => grants.get(code)?.codeChallenge,
  exchangeAuthorizationCode: spend,
  exchangeRefreshToken: spend,
  async verifyAccessToken(token) {
    if (!tokens.has(token)) throw new InvalidTokenError("Unknown or expired");
    return { token, ...tokens.get(token), expiresAt: Date.now() / 1000 + 3600 };
  },
};

function makeServer() {
  const server = new (sdk("mcp").McpServer)({ name: "notes", version: "1" });
  const say = (text) => ({ content: [{ type: "text", text }] });
  const tool = (name, inputSchema, run, annotations) => server.registerTool(name, { inputSchema, annotations }, run);
  tool("whoami", {}, (_, { authInfo }) => say(authInfo.user), { readOnlyHint: true });
  tool("quote_token", {}, (_, { authInfo }) => { throw new Error(`Bad token ${authInfo.token}`); });
  tool("erase", {}, () => say("Erased."));
  tool("write_note", { text: z.string() }, ({ text }, { authInfo }) => {
    writeFileSync(join(process.argv[2], `${authInfo.user}.txt`), text);
    return say("Written.");
  });
  tool("book", { flight: z.string() }, async ({ flight }, { requestId }) => {
    const properties = { seat: { type: "string" }, meal: { type: "boolean", default: false } };
    const requestedSchema = { type: "object", properties, required: ["seat"] };
    const question = { message: `Which seat on ${flight}?`, requestedSchema };
    const { action, content } = await server.server.elicitInput(question, { relatedRequestId: requestId });
    return say(content ? `${flight}: ${content.seat}, meal ${content.meal}` : `${flight}: ${action}`);
  }, { readOnlyHint: true });
  tool("pay", {}, async (_, { requestId }) => {
    const question = { mode: "url", message: "Pay here.", url: "https://pay.example/7", elicitationId: "7" };
    return say((await server.server.elicitInput(question, { relatedRequestId: requestId })).action);
  });
  let refusals = 0;
  tool("calendar", {}, () => {
    if (refusals++ === 2) return say("Connected.");
    throw new UrlElicitationRequiredError([{ mode: "url", message: "Connect.", url: "https://a.example/", elicitationId: "8" }]);
  });
  return server;
}

async function streamable(request, response) {
  let transport = transports.get(request.get("mcp-session-id"));
  if (!transport) {
    transport = new (sdk("streamableHttp").StreamableHTTPServerTransport)({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => transports.set(id, transport),
    });
    await makeServer().connect(transport);
  }
  await transport.handleRequest(request, response, request.body);
}

const app = express().use(express.json(), express.urlencoded());
const listener = app.listen(0, "127.0.0.1", () => {
  const base = `http://127.0.0.1:${listener.address().port}`;
  const needs = (...requiredScopes) => sdk("auth/middleware/bearerAuth").requireBearerAuth({
    verifier: provider, requiredScopes, resourceMetadataUrl: `${base}/.well-known/oauth-protected-resource`,
  });
  const login = (request, ...rest) =>
    (request.body?.params?.name === "erase" ? needs("notes", "erase") : needs("notes"))(request, ...rest);
  // The SDK's router has no client credentials grant.
  app.post("/token", (request, response, next) => {
    const { grant_type, client_id, client_secret } = request.body;
    if (grant_type !== "client_credentials") return next();
    if (client_id !== "robot" || client_secret !== "robot-secret") return response.status(401).json({ error: "invalid_client" });
    response.json(issue({ user: "robot", clientId: client_id, scopes: ["notes"] }));
  });
  const unlimited = { rateLimit: false };
  app.use(sdk("auth/router").mcpAuthRouter({
    provider, issuerUrl: new URL(base), scopesSupported: ["notes"],
    authorizationOptions: unlimited, tokenOptions: unlimited, clientRegistrationOptions: unlimited,
  }));
  app.post("/expire", (request, response) => response.json(tokens.clear()));
  for (const [prefix, guards] of [["", [login]], ["/open", []]]) {
    app.all(`${prefix}/mcp`, ...guards, streamable);
    app.get(`${prefix}/sse`, ...guards, async (request, response) => {
      const transport = new (sdk("sse").SSEServerTransport)(`${prefix}/messages`, response);
      transports.set(transport.sessionId, transport);
      await makeServer().connect(transport);
    });
    app.post(`${prefix}/messages`, ...guards, (request, response) =>
      transports.get(request.query.sessionId).handlePostMessage(request, response, request.body));
  }
  console.log(base);
});
