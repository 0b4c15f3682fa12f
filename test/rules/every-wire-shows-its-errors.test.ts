// pi-ai's own clients, each against a server on loopback.
import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import { type TestContext, test } from "node:test";
import { streamSimple } from "@earendil-works/pi-ai/compat";
import { withDefaults } from "../../dev/scripted-model/models.ts";
import { exchange } from "../../runtime/agents/host/exchange.ts";
import { watchReads } from "../../runtime/agents/host/pi-workarounds.ts";
import { anthropic, googleQuota, openai } from "../support/provider-errors.ts";

const CODEX = "openai-codex-responses";
const BEDROCK = "bedrock-converse-stream";
const FETCH_WIRES = [
  "anthropic-messages",
  "openai-completions",
  "openai-responses",
  "azure-openai-responses",
  CODEX,
  "google-generative-ai",
  "google-vertex",
  "google-interactions",
  "mistral-conversations",
  "pi-messages",
];
/** Codex reads the account out of its key. */
const KEY = `key.${btoa(JSON.stringify({ "https://api.openai.com/auth": { chatgpt_account_id: "a" } }))}.end`;
const ENV = { AWS_BEDROCK_SKIP_AUTH: "1", AWS_BEDROCK_FORCE_HTTP1: "1", AWS_REGION: "us-east-1", NO_PROXY: "*" };

type Answer = (response: ServerResponse) => void;
const refuse =
  (status: number, body: object, headers = {}): Answer =>
  (response) =>
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
const begin = (response: ServerResponse) => response.writeHead(200, { "content-type": "text/event-stream" });
const stream =
  (data: object, event = ""): Answer =>
  (response) =>
    begin(response).end(`${event && `event: ${event}\n`}data: ${JSON.stringify(data)}\n\n`);

async function provider(t: TestContext) {
  let [current, requests] = [(() => {}) as Answer, 0];
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    requests++;
    request.resume().on("end", () => current(response));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${(server.address() as any).port}`;
  const onlyLoopback: typeof fetch = (url, init) => {
    assert.ok(String(url).startsWith(baseUrl), `A request for ${url}`);
    return fetch(url, init);
  };

  async function ask(api: string, answer: Answer, { transport = "sse", ...more }: any = {}) {
    [current, requests] = [answer, 0];
    const model = { ...withDefaults({ id: "m" }), api, provider: "test", baseUrl };
    const context = { messages: [{ role: "user", content: "Hello", timestamp: 0 }] };
    const options = { apiKey: KEY, env: ENV, transport, fetch: api === BEDROCK ? undefined : onlyLoopback };
    if (api === "google-interactions") Object.assign(options, { headers: { Authorization: `Bearer ${KEY}` } });
    const { reply, report } = await exchange(streamSimple as any, [model, context, options] as any, {
      cap: null,
      signal: t.signal,
      silenceLimits: { pulseMs: 1000, stallMs: 4000 },
      onSignOfLife() {},
      onContent() {},
      ...more,
    });
    return { ...report.fault, requests, stored: reply.errorMessage };
  }
  return { server, ask };
}

test("on every wire that takes a fetch, a refusal is sorted by its status, headers and body", async (t) => {
  const { ask } = await provider(t);
  const cases: [Answer, object][] = [
    [
      refuse(429, openai("Too many tokens"), { "retry-after": "7" }),
      { cause: "rate_limit", status: 429, retryAfterMs: 7000, message: "429 Too many tokens" },
    ],
    [refuse(429, openai("Slow down")), { cause: "rate_limit", status: 429, message: "429 Slow down" }],
    [refuse(429, openai("No", "insufficient_quota")), { cause: "quota", status: 429, message: "429 No" }],
    [
      refuse(400, openai(`Invalid API key ${KEY}`)),
      { cause: "auth", status: 400, message: "400 Invalid API key [key]" },
    ],
    [refuse(500, openai("Oops")), { cause: "transient", status: 500, message: "500 Oops" }],
  ];
  for (const api of FETCH_WIRES) {
    for (const [answer, fault] of cases) {
      const expected = { api, ...fault, requests: 1, stored: (fault as any).message };
      assert.deepEqual({ api, ...(await ask(api, answer)) }, expected);
    }
  }
});

test("on every wire, a connection that is cut before or in the reply is transient", async (t) => {
  const { ask } = await provider(t);
  const cuts: Record<string, Answer> = {
    before: (response) => response.destroy(),
    within: (response) => begin(response).write('data: {"a', () => response.destroy()),
    "ended early": (response) => begin(response).end('data: {"a'),
  };
  // The SDK prints what it cannot parse.
  t.mock.method(console, "error", () => {});
  for (const api of [...FETCH_WIRES, BEDROCK]) {
    for (const [when, cut] of Object.entries(cuts)) {
      const { cause, message, requests } = await ask(api, cut);
      assert.deepEqual({ cause, requests }, { cause: "transient", requests: 1 }, `${api}, ${when}: ${message}`);
    }
  }
});

test("an error inside a 200 stream is sorted by its code", async (t) => {
  const { ask } = await provider(t);
  const failed = (code: string) => stream({ type: "response.failed", response: openai("No", code) });
  const limited = { type: "error", ...openai("Please try again in 4.5s.", "rate_limit_exceeded") };
  const cases: [string, Answer, string, number?][] = [
    ["anthropic-messages", stream(anthropic("overloaded_error", "Overloaded"), "error"), "rate_limit"],
    ["anthropic-messages", stream(anthropic("api_error", "No"), "error"), "transient"],
    ["openai-completions", stream(openai("No", 429)), "rate_limit"],
    ["openai-completions", stream(openai("No", 402)), "quota"],
    ["openai-responses", stream(limited, "error"), "rate_limit", 4500],
    ["openai-responses", stream({ type: "error", ...openai("No", "insufficient_quota") }, "error"), "quota"],
    ["azure-openai-responses", failed("server_error"), "transient"],
    ["openai-responses", stream({ type: "response.failed", response: { status: "failed" } }), "transient"],
    ["openai-responses", failed("never_heard_of"), "transient"],
    [CODEX, stream({ type: "response.failed", response: {} }), "transient"],
    [CODEX, failed("server_is_overloaded"), "rate_limit"],
    [CODEX, failed("invalid_prompt"), "permanent"],
    ["google-generative-ai", stream(googleQuota("PerMinute")), "rate_limit", 21_000],
    ["google-vertex", stream({ candidates: [{ finishReason: "MALFORMED_FUNCTION_CALL" }] }), "transient"],
    ["google-generative-ai", stream({ promptFeedback: { blockReason: "SAFETY" } }), "permanent"],
    ["mistral-conversations", stream(openai("No", 429)), "rate_limit"],
  ];
  for (const [api, answer, expected, waitMs] of cases) {
    const { cause, retryAfterMs, message } = await ask(api, answer);
    assert.deepEqual({ cause, retryAfterMs }, { cause: expected, retryAfterMs: waitMs }, `${api}: ${message}`);
    assert.doesNotMatch(message ?? "", /[{}]/);
  }
});

test("Bedrock's refusals are sorted, and its client does not try again by itself", async (t) => {
  const { ask } = await provider(t);
  const cases = [
    [429, "ThrottlingException", "Too many tokens, please wait before trying again.", "rate_limit"],
    [503, "ServiceUnavailableException", "Bedrock is unable to process your request.", "transient"],
    [403, "UnrecognizedClientException", "The security token included in the request is invalid.", "auth"],
    [400, "ValidationException", "The provided model identifier is invalid.", "permanent"],
  ] as const;
  for (const [sent, type, message, expected] of cases) {
    const { cause, status, requests } = await ask(BEDROCK, refuse(sent, { message }, { "x-amzn-errortype": type }));
    assert.deepEqual({ type, cause, status, requests }, { type, cause: expected, status: sent, requests: 1 });
  }
});

test("a usage limit on Codex's websocket keeps its reset", async (t) => {
  const { server, ask } = await provider(t);
  const error = { type: "usage_limit_reached", message: "The usage limit has been reached", resets_in_seconds: 7200 };
  const event = Buffer.from(JSON.stringify({ type: "error", status_code: 429, error }));
  server.on("upgrade", ({ headers }, socket) => {
    const accept = hash("sha1", `${headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`, "base64");
    socket.write(
      `HTTP/1.1 101 OK\r\nupgrade: websocket\r\nconnection: upgrade\r\nsec-websocket-accept: ${accept}\r\n\r\n`,
    );
    socket.on("error", () => {}).once("data", () => socket.end(Buffer.from([0x81, 126, 0, event.length, ...event])));
  });
  const { cause, status, retryAfterMs } = await ask(CODEX, refuse(404, {}), { transport: "websocket" });
  assert.deepEqual({ cause, status, retryAfterMs }, { cause: "rate_limit", status: 429, retryAfterMs: 7_200_000 });
});

test("a full context is no fault, so that the session compacts", async (t) => {
  const { ask } = await provider(t);
  const tooLong = refuse(400, anthropic("invalid_request_error", "prompt is too long"));
  assert.deepEqual(await ask("anthropic-messages", tooLong), { requests: 1, stored: "400 prompt is too long" });
});

test("a ping that pi drops is a sign of life", async (t) => {
  const { ask } = await provider(t);
  for (const api of FETCH_WIRES) {
    // Each ping waits until the last was noticed, so one that is not leaves the request hanging.
    let [open, pings] = [undefined as ServerResponse | undefined, 0];
    const ping = () => (pings++ < 20 ? open?.write(": ping\n\n") : open?.end());
    const answer: Answer = (response) => {
      open = begin(response);
      ping();
    };
    await ask(api, answer, { onSignOfLife: ping, signal: AbortSignal.timeout(30_000) });
    assert.ok(pings > 20, `${api} noticed ${pings} pings`);
  }
});

test("a reply is watched once, also if an extension's own wire pipes it", async () => {
  const ways = {
    getReader: (body) => body.getReader().read(),
    iteration: (body) => Array.fromAsync(body),
    pipeThrough: (body) => Array.fromAsync(body.pipeThrough(new TextDecoderStream())),
    pipeTo: (body) => body.pipeTo(new WritableStream()),
  };
  for (const [way, read] of Object.entries(ways)) {
    const { body } = new Response(": ping");
    const seen: string[] = [];
    watchReads(body, (chunk) => seen.push(Buffer.from(chunk).toString()));
    await read(body);
    assert.deepEqual(seen, [": ping"], way);
  }
});
