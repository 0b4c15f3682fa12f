import assert from "node:assert/strict";
import { describe, test } from "node:test";
import * as fc from "fast-check";
import { emptyReply, exchange } from "../../runtime/agents/host/exchange.ts";
import { faultOf } from "../../runtime/agents/host/faults.ts";
import { NO_USAGE } from "../../runtime/agents/usage.ts";
import { LAUNCH_FLAGS, launchOptionsOf } from "../../runtime/commands/flags.ts";
import { parseLine, parseWords, withFlagsLast } from "../../runtime/commands/line.ts";
import { Chooser } from "../../runtime/engine/economy/choice.ts";
import { googleQuota, openai } from "../support/provider-errors.ts";

const model = { provider: "p", id: "m", cost: { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 } };

/** Like agents that move in step, against a provider that bills the expected hits. Gives their share of the live cost. */
function shareOfLive({ prompt = 200, agents, turns, shared, growth, output, hits }) {
  const chooser = new Chooser();
  const shapeAt = (replies: number) => ({
    ...{ kind: "like", model, hasTools: true, replies, newTokens: replies === 0 ? prompt : growth },
    cachedTokens: shared + (replies === 0 ? 0 : prompt + (replies - 1) * growth),
  });
  function send(replies: number, hit: number) {
    const { cachedTokens, newTokens } = shapeAt(replies);
    const [all, cacheRead] = [cachedTokens + newTokens, cachedTokens < 1024 ? 0 : cachedTokens * hit];
    const usage = { input: all < 1024 ? all : 0, cacheWrite: all < 1024 ? 0 : all - cacheRead, cacheRead, output };
    return { usage, cost: Object.entries(usage).reduce((sum, [part, tokens]) => sum + tokens * model.cost[part], 0) };
  }
  const liveFrom = (start: number) =>
    Array.from({ length: turns - start }, (_, nth) => send(start + nth, nth === 0 && start > 0 ? 0 : 1));
  const costOf = (requests) => requests.reduce((sum, { cost }) => sum + cost, 0);
  let paid = 0;
  for (let waiting = Array(agents).fill(0); waiting.length > 0; ) {
    const choices = chooser.choose(waiting.map(shapeAt), { inBatches: [], scouting: new Set(), mayHold: true });
    assert.ok(
      choices.some((choice) => choice !== "hold"),
      "all are held, and none goes first",
    );
    waiting = waiting.flatMap((replies, nth) => {
      if (choices[nth] === "hold") return replies;
      const sent = choices[nth] === "batch" ? [send(replies, hits)] : liveFrom(replies);
      paid += costOf(sent) * (choices[nth] === "batch" ? 0.5 : 1);
      for (const [later, { usage }] of sent.entries()) chooser.noteReply(shapeAt(replies + later), usage);
      if (choices[nth] === "batch") chooser.noteHit(shapeAt(replies), sent[0].usage);
      if (replies + sent.length < turns) return replies + 1;
      chooser.noteFinished("like", turns);
      return [];
    });
  }
  return paid / (agents * costOf(liveFrom(0)));
}

const JOB = {
  agents: fc.oneof(fc.integer({ min: 1, max: 8 }), fc.integer({ min: 9, max: 120 }), fc.constant(500)),
  turns: fc.integer({ min: 1, max: 40 }),
  prompt: fc.constantFrom(200, 1500, 10_000),
  shared: fc.constantFrom(0, 1500, 20_000),
  growth: fc.integer({ min: 300, max: 8000 }),
  output: fc.integer({ min: 20, max: 1500 }),
  hits: fc.constantFrom(0.3, 0.5, 0.7, 0.98),
};

test("a job costs at most a twentieth more than live, whatever its size, turns and hits", () => {
  const terse = { growth: 300, output: 20, hits: 0.3 };
  const examples = [
    [{ ...terse, agents: 30, turns: 1, shared: 20_000 }],
    [{ ...terse, agents: 30, turns: 1, shared: 1500 }],
    [{ ...terse, agents: 1, turns: 4, shared: 0, growth: 8000 }],
    [{ ...terse, agents: 8, turns: 5, shared: 0, prompt: 10_000 }],
  ];
  fc.assert(
    fc.property(fc.record(JOB), (job) => void assert.ok(shareOfLive(job) <= 1.05)),
    { seed: 29, numRuns: 200, examples },
  );
});

test("a job too small for pilots never costs more than live", () =>
  fc.assert(
    fc.property(
      fc.record({ ...JOB, agents: fc.integer({ min: 1, max: 19 }) }),
      (job) => void assert.ok(shareOfLive(job) <= 1 + 1e-9),
    ),
    { seed: 29, numRuns: 500 },
  ));

test("short agents get nearly the whole discount, and a start that batches keep missing goes live", () => {
  const job = { agents: 500, shared: 0, growth: 3000, output: 300 };
  assert.ok(shareOfLive({ ...job, turns: 1, hits: 0.3 }) <= 0.51);
  assert.ok(shareOfLive({ ...job, turns: 4, hits: 0.7 }) <= 0.66);
  assert.ok(shareOfLive({ ...job, turns: 30, hits: 0.98 }) <= 0.6);
  assert.ok(shareOfLive({ ...job, turns: 1, shared: 20_000, hits: 0.98 }) <= 0.65);
  assert.ok(shareOfLive({ ...job, turns: 1, shared: 20_000, hits: 0.3 }) <= 1.05);
});

describe("pilots, which measure the hits of a batch", () => {
  const shapesOf = (count: number, fields: object) =>
    Array.from({ length: count }, () => ({ kind: "k", model, hasTools: false, replies: 0, newTokens: 100, ...fields }));
  const batched = (chooser: Chooser, shapes, inBatches = []) => {
    const choices = chooser.choose(shapes, { inBatches, scouting: new Set(), mayHold: true });
    return shapes.filter((_shape, nth) => choices[nth] === "batch");
  };

  test("hold nobody once they have shown that the shared start is too short for the model's cache", () => {
    const [chooser, shapes] = [new Chooser(), shapesOf(100, { cachedTokens: 3000 })];
    chooser.noteReply(shapesOf(1, { replies: 1 })[0], { ...NO_USAGE, output: 300 });
    const pilots = batched(chooser, shapes);
    const usage = { ...NO_USAGE, input: 3100, output: 10 };
    for (const shape of pilots) chooser.noteReply(shape, usage);
    for (const shape of pilots) chooser.noteHit(shape, usage);
    assert.deepEqual([pilots.length, batched(chooser, shapes.slice(10)).length], [10, 90]);
  });

  test("are the same ten until they are long enough to tell", () => {
    const chooser = new Chooser();
    chooser.noteReply(shapesOf(1, { replies: 1, newTokens: 2000 })[0], { ...NO_USAGE, output: 100 });
    chooser.noteFinished("k", 8);
    const shapes = shapesOf(100, { hasTools: true, cachedTokens: 0 });
    const [pilots, held] = [batched(chooser, shapes), shapes.slice(10)];
    assert.deepEqual([pilots.length, batched(chooser, held, pilots).length], [10, 0]);
    const returned = shapesOf(10, { hasTools: true, replies: 1, cachedTokens: 100, newTokens: 2000 });
    assert.deepEqual(batched(chooser, [...held, ...returned]), returned);
  });
});

test("a full flex tier is told from a limit of the account", () => {
  const noFlexIn = (status: number, body: object, headers = {}) =>
    faultOf({ stopReason: "error" }, { status, headers, body: JSON.stringify(body), askedForFlex: true }).noFlex;
  const google = (code: number, status: string, message: string) => ({ error: { code, status, message } });
  assert.deepEqual(
    [
      noFlexIn(429, { error: { message: "Resource Unavailable", code: "resource_unavailable" } }),
      noFlexIn(429, openai("We're currently processing too many requests. Please try again later.")),
      noFlexIn(408, openai("Request timed out.")),
      noFlexIn(503, google(503, "UNAVAILABLE", "The service is currently unavailable.")),
      noFlexIn(429, google(429, "RESOURCE_EXHAUSTED", "Resource has been exhausted.")),
      noFlexIn(400, openai("Flex is not available for this model.")),
      noFlexIn(400, openai("Invalid value for 'service_tier'.")),
      noFlexIn(429, openai("Rate limit reached for requests. Please try again in 2s.")),
      noFlexIn(429, googleQuota("InputTokensPerMinute", "30000")),
      noFlexIn(400, openai("Your input exceeds the context window of this model.")),
    ],
    ["now", "now", "now", "now", "now", "ever", "ever", undefined, undefined, undefined],
  );
});

test("a lack of capacity is not billed, also when it comes inside a stream", async () => {
  const request = [{ ...model, api: "openai-responses", baseUrl: "" }, { messages: [] }];
  const error = { code: "flex_unavailable", message: "Flex processing is temporarily unavailable." };
  const send = (asked, _context, options) => {
    options.onResponse({ status: 200, headers: {} }, asked);
    options.onProviderStreamEvent({ type: "error", error }, asked);
    return Object.assign([], { result: () => emptyReply(request, "error", error.message) });
  };
  const silenceLimits = { pulseMs: 1000, stallMs: 1000 };
  const options = { cap: null, tier: "flex", signal: new AbortController().signal, silenceLimits, onSignOfLife() {} };
  const { report } = await exchange(send, request, options);
  assert.deepEqual([report.fault.noFlex, report.unreportedOutput], ["now", undefined]);
});

test("--economy takes its deadline after an equals sign, and no other word", () => {
  const typed = (line: string) => parseLine(line, LAUNCH_FLAGS, 1);
  const split = (line: string) => parseWords(withFlagsLast(line.split(" "), LAUNCH_FLAGS), LAUNCH_FLAGS, 1);
  for (const parse of [typed, split]) {
    const read = (line: string) => [launchOptionsOf(parse(line).flags).economy, parse(line).rest];
    assert.deepEqual(read("audit --economy src"), [{ withinMs: undefined }, "src"]);
    assert.deepEqual(read("--economy audit"), [{ withinMs: undefined }, ""]);
    assert.deepEqual(read("audit --economy=1h30m src"), [{ withinMs: 5_400_000 }, "src"]);
    assert.throws(() => read("audit --economy=8 src"), /must be a time/);
    assert.throws(() => read("audit --economy 8h src"), /Write --economy=8h/);
  }
});
