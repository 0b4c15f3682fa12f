import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { never, TestEngine, until } from "../support/engine.ts";

const SIBLINGS = 'return parallel([1, 2, 3, 4, 5, 6].map((n) => () => agent("study ".repeat(20000) + n)))';

const FIRST_REPLIES = {
  "is throttled": { fault: { cause: "rate_limit", retryAfterMs: 50 } },
  "is refused for good": { fault: { cause: "permanent" } },
  "loses its host": { end: { failure: { kind: "host_lost", message: "gone" } } },
};

for (const [what, reply] of Object.entries(FIRST_REPLIES))
  test(`if the first sibling ${what}, one request at a time goes until a reply has begun`, async (t) => {
    const engine = new TestEngine(t, { settings: { maxConcurrent: 4 } });
    const sentMeanwhile: number[] = [];
    engine.provider = async () => {
      const number = engine.requests.length;
      if (number > 2) return "ok";
      await sleep(100);
      sentMeanwhile.push(engine.requests.length - number);
      return number === 1 ? (reply as any) : "ok";
    };
    const { calls } = await engine.run(SIBLINGS);
    assert.deepEqual(sentMeanwhile, [0, 0]);
    assert.equal(calls.completed, what === "is refused for good" ? 5 : 6);
  });

test("siblings go once the first reply has begun, and need not wait for its end", async (t) => {
  const engine = new TestEngine(t, { settings: { maxConcurrent: 6 } });
  engine.provider = async ({ emit }) => {
    emit({ type: "activity", isReplying: true });
    await until(() => engine.requests.length === 6);
    return "ok";
  };
  assert.equal((await engine.run(SIBLINGS)).calls.completed, 6);
});

test("an abort ends the siblings that wait, and none of them sends anything", async (t) => {
  const engine = new TestEngine(t, { provider: never });
  const run = await engine.start(SIBLINGS);
  await until(() => engine.requests.length > 0);
  await run.send({ type: "abort" });
  assert.equal((await run.done).calls.cancelled, 6);
  assert.equal(engine.requests.length, 1);
});
