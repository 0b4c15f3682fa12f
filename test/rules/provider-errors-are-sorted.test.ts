import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { Value } from "typebox/value";
import { ATTEMPT_EVENTS } from "../../runtime/agents/executor.ts";
import { faultOf } from "../../runtime/agents/host/faults.ts";
import { NO_USAGE } from "../../runtime/agents/usage.ts";
import { ERRORS, googleQuota, NOW, openai } from "../support/provider-errors.ts";

const SEEDED = { seed: 12, numRuns: 300 };
const failed = (errorMessage: string, more = {}): any => ({ stopReason: "error", errorMessage, ...more });
const textOf = (body: unknown) => (typeof body === "string" ? body : JSON.stringify(body));
const refusal = (status: number, body: unknown, headers: any = {}, secrets: string[] = []) =>
  faultOf(failed("pi's own words"), { status, headers, body: textOf(body), secrets }, NOW);

test("each provider's refusal gets its cause, its status, its wait and a sentence", () => {
  for (const [cause, cases] of Object.entries(ERRORS)) {
    for (const [name, status, body, { headers, waitMs } = {} as any] of cases) {
      const fromText = faultOf(failed(`${status} ${textOf(body)}`), { status, headers } as any, NOW);
      for (const { message, ...fault } of [refusal(status, body, headers), fromText]) {
        assert.deepEqual({ name, ...fault }, { name, cause, status, ...(waitMs && { retryAfterMs: waitMs }) });
        assert.match(message, new RegExp(`^${status} [^{}<>\\n]+$`), name);
      }
    }
  }
});

test("an input that is above the whole limit for a minute is refused for good", () => {
  const bodies = [googleQuota("InputTokensPerMinute", "30000"), openai("TPM: Limit 30000, Requested 160000.")];
  for (const body of bodies) {
    const causeAt = (inputTokens: number) => faultOf(failed(""), { status: 429, body, inputTokens }).cause;
    assert.deepEqual([causeAt(30_000), causeAt(40_000)], ["rate_limit", "permanent"]);
  }
  const ofRequests = { status: 429, body: googleQuota("RequestsPerMinute", "10"), inputTokens: 40_000 };
  assert.equal(faultOf(failed(""), ofRequests).cause, "rate_limit");
});

test("a failure before any response is sorted by what pi says", () => {
  const causes = {
    "Connection error.: connect ECONNREFUSED 127.0.0.1:1": "transient",
    "No API key for provider: openai": "auth",
    "Could not load credentials from any providers": "auth",
    'OAuth refresh failed for x: {"error":"invalid_grant"}': "auth",
    "OAuth refresh failed for x: fetch failed": "transient",
    "Throttling error: Too many tokens, please wait before trying again.": "rate_limit",
    "Unsupported thinking level": "permanent",
  };
  for (const [text, cause] of Object.entries(causes)) assert.equal(faultOf(failed(text)).cause, cause, text);
});

test("a slip of the model is the request's own, and a refusal by the model never halts a run", () => {
  const slips = [
    faultOf(failed("Provider stopped", { rawStopReason: "MALFORMED_FUNCTION_CALL" }), { status: 200 }),
    refusal(400, openai("Failed to call a function.", "tool_use_failed")),
    refusal(500, openai("Failed to parse tool call arguments as JSON")),
  ];
  for (const { cause, isSlip, message } of slips) assert.ok(cause === "transient" && isSlip, message);
  const refused = failed("I will not help to raise a credit balance", { rawStopReason: "refusal" });
  assert.equal(faultOf(refused, { status: 200 }).cause, "permanent");
});

test("the user's words, quoted in a refusal, never halt or slow a run", async () => {
  const words = fc.constantFrom("credit balance", "invalid api key", "usage limit", "try again in 5s", "overloaded");
  const quote = fc.constantFrom("'", '"', "`");
  const property = fc.property(
    fc.array(words, { minLength: 1 }),
    quote,
    fc.constantFrom(400, 404, 422),
    (some, mark, status) => {
      assert.equal(refusal(status, openai(`It doesn't take ${mark}${some.join(" ")}${mark} here`)).cause, "permanent");
    },
  );
  await fc.assert(property, SEEDED);
});

test("a stated wait of any length outweighs status and wording", async () => {
  const wording = fc.constantFrom("You exceeded your current quota", "Usage limit reached", "Forbidden");
  const seconds = fc.integer({ min: 1, max: 30 * 86_400 });
  const property = fc.property(fc.constantFrom(400, 403, 429, 503, 529), wording, seconds, (status, words, wait) => {
    const span = `${Math.floor(wait / 3600)}h${Math.floor(wait / 60) % 60}m${wait % 60}s`;
    const ways = {
      header: refusal(status, openai(words), { "retry-after": `${wait}` }),
      field: refusal(status, openai(words, undefined, { resets_at: NOW / 1000 + wait })),
      span: refusal(status, openai(`${words}. Try again in ${span}.`)),
      time: refusal(status, openai(`${words}. It resets at ${new Date(NOW + wait * 1000).toISOString()}.`)),
    };
    for (const [way, { cause, retryAfterMs }] of Object.entries(ways))
      assert.deepEqual({ way, cause, retryAfterMs }, { way, cause: "rate_limit", retryAfterMs: wait * 1000 });
  });
  await fc.assert(property, { ...SEEDED, numRuns: 60 });
});

test("a time of day is the next at which that zone's clocks show it, also across a change of the clocks", async () => {
  const zone = fc.constantFrom("Europe/Paris", "America/Los_Angeles", "Asia/Kolkata", "Pacific/Auckland");
  const now = fc.integer({ min: 0, max: 72 }).map((hours) => Date.parse("2026-03-27T20:30Z") + hours * 3_600_000);
  const property = fc.property(zone, now, fc.integer({ min: 4, max: 11 }), (timeZone, at, hour) => {
    const { retryAfterMs = 0 } = faultOf(failed(`429 Limit resets ${hour}:15pm (${timeZone})`), {}, at);
    const shown = new Date(at + retryAfterMs).toLocaleTimeString("en-GB", { timeZone });
    assert.equal(shown, `${hour + 12}:15:00`);
    assert.ok(retryAfterMs <= 25 * 3_600_000, `${retryAfterMs} ms is more than a day`);
  });
  await fc.assert(property, { ...SEEDED, numRuns: 60 });
});

test("whatever a server sends gives a valid fault on one line, without the key", async () => {
  const key = "a-key-of-no-known-form";
  const field = fc.constantFrom("error", "message", "code", "status", "details", "headers", "violations", "resets_at");
  const leaf = fc.oneof(fc.jsonValue({ maxDepth: 1 }), fc.constantFrom(`Bad ${key}`, "\u001b[2J", { toString: 1 }));
  const body = fc.oneof(fc.string(), fc.object({ key: field, values: [leaf], maxDepth: 3 }));
  const headers = fc.dictionary(fc.constantFrom("retry-after", "retry-after-ms", "x-ratelimit-reset"), fc.string());
  const property = fc.property(fc.constantFrom(200, 400, 429, 500), body, headers, (status, sent, sentHeaders) => {
    const fault = refusal(status, sent, sentHeaders, [key]);
    assert.ok(Value.Check(ATTEMPT_EVENTS.reply, { usage: NO_USAGE, wasCut: false, fault }), JSON.stringify(fault));
    assert.match(fault.message, /^\P{Cc}{1,2000}$/u);
    assert.ok(!fault.message.includes(key), fault.message);
  });
  await fc.assert(property, SEEDED);
  const { message } = refusal(401, openai("Bad key sk-proj-0123456789abcdef at /v1?key=0123456789abcdef"));
  assert.equal(message, "401 Bad key [key] at /v1?key=[key]");
});
