import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { faultOf } from "../../runtime/agents/host/faults.ts";
import { LAUNCH_FLAGS, launchOptionsOf } from "../../runtime/commands/flags.ts";
import { parseLine, parseWords, withFlagsLast } from "../../runtime/commands/line.ts";
import { Chooser } from "../../runtime/engine/economy/choice.ts";
import { googleQuota, openai } from "../support/provider-errors.ts";

const model = { provider: "p", id: "m", cost: { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 } };

/** Like agents that move in step, against a provider that bills the expected hits. Gives their share of the live cost. */
function shareOfLive({ agents, turns, shared, growth, output, hits }) {
  const chooser = new Chooser();
  const shapeAt = (replies: number) => ({
    ...{ kind: "like", model, hasTools: true, replies, newTokens: replies === 0 ? 200 : growth },
    cachedTokens: shared + (replies === 0 ? 0 : 200 + (replies - 1) * growth),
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
  turns: fc.integer({ min: 1, max: 40 }),
  shared: fc.constantFrom(0, 1500, 20_000),
  growth: fc.integer({ min: 300, max: 8000 }),
  output: fc.integer({ min: 20, max: 1500 }),
  hits: fc.constantFrom(0.3, 0.5, 0.7, 0.98),
};

test("a large job costs at most a twentieth more than live, whatever its turns and hits", () =>
  fc.assert(
    fc.property(fc.record(JOB), (job) => void assert.ok(shareOfLive({ ...job, agents: 500 }) <= 1.05)),
    { seed: 29, numRuns: 60 },
  ));

test("short agents get nearly the whole discount, and a start that batches keep missing goes live", () => {
  const job = { agents: 500, shared: 0, growth: 3000, output: 300 };
  assert.ok(shareOfLive({ ...job, turns: 1, hits: 0.3 }) <= 0.51);
  assert.ok(shareOfLive({ ...job, turns: 4, hits: 0.7 }) <= 0.66);
  assert.ok(shareOfLive({ ...job, turns: 30, hits: 0.98 }) <= 0.6);
  assert.ok(shareOfLive({ ...job, turns: 1, shared: 20_000, hits: 0.98 }) <= 0.65);
  assert.ok(shareOfLive({ ...job, turns: 1, shared: 20_000, hits: 0.3 }) <= 1.05);
});

test("a full flex tier is told from a limit of the account", () => {
  const noFlexIn = (status: number, body: object, headers = {}) =>
    faultOf({ stopReason: "error" }, { status, headers, body: JSON.stringify(body), askedForFlex: true }).noFlex;
  const google = (code: number, status: string, message: string) => ({ error: { code, status, message } });
  assert.deepEqual(
    [
      noFlexIn(429, { error: { message: "Resource Unavailable", code: "resource_unavailable" } }),
      noFlexIn(408, openai("Request timed out.")),
      noFlexIn(503, google(503, "UNAVAILABLE", "The service is currently unavailable.")),
      noFlexIn(429, google(429, "RESOURCE_EXHAUSTED", "Resource has been exhausted.")),
      noFlexIn(400, openai("Flex is not available for this model.")),
      noFlexIn(400, openai("Invalid value for 'service_tier'.")),
      noFlexIn(429, openai("Rate limit reached for requests. Please try again in 2s.")),
      noFlexIn(429, googleQuota("InputTokensPerMinute", "30000")),
      noFlexIn(400, openai("Your input exceeds the context window of this model.")),
    ],
    ["now", "now", "now", "now", "ever", "ever", undefined, undefined, undefined],
  );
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
