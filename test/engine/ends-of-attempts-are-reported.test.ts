import assert from "node:assert/strict";
import { test } from "node:test";
import { TestEngine, until } from "../support/engine.ts";

for (const [steeringDelivered, replayed, warning] of [
  [0, 1, /last 2 messages were not delivered/],
  [1, 0, /last message was not delivered/],
] as const) {
  test(`of two messages ${steeringDelivered} came in time: the rest is reported, and ${replayed} call replays`, async (t) => {
    const reply = Promise.withResolvers<any>();
    const engine = new TestEngine(t, { provider: () => reply.promise });
    const run = await engine.start('return agent("a")');
    await until(() => engine.requests.length === 1);
    for (const text of ["one", "two"]) await run.send({ type: "steer", callId: "c1", text });
    reply.resolve({ end: { answer: { value: "done" }, steeringDelivered } });
    const { runId, warnings } = await run.done;
    assert.match(warnings.join(), warning);
    assert.equal((await (await engine.resume(runId)).done).calls.replayed, replayed);
  });
}

test("the rejected tries of an attempt that was started over still count", async (t) => {
  const ends = [
    { failure: { kind: "stalled", message: "silent" }, rejectedTries: 2 },
    { answer: { value: "done" }, rejectedTries: 1 },
  ];
  const engine = new TestEngine(t, { provider: () => ({ end: ends.shift() as any }) });
  const { rejectedTries } = await engine.run('return agent("a")', { meta: { pi: { retry: { baseDelayMs: 1 } } } });
  assert.equal(rejectedTries, 3);
});
