import assert from "node:assert/strict";
import { test } from "node:test";
import { never, TestEngine, until } from "../support/engine.ts";

const REFUSAL = { kind: "wrong_state", message: /has just been continued/ };

/** A run whose one call is unfinished. */
async function abortedRun(engine: TestEngine): Promise<string> {
  engine.provider = never;
  const run = await engine.start(`return agent("a " + args)`, { args: "x" });
  await until(() => engine.requests.length === 1);
  await run.send({ type: "abort" });
  engine.provider = () => "done";
  return run.record.runId;
}

for (const kind of ["resume", "rerun"]) {
  test(`of three ${kind}s at the same moment, one pays and the others are refused`, async (t) => {
    const engine = new TestEngine(t);
    const runId = await abortedRun(engine);
    const tries = await Promise.allSettled([1, 2, 3].map(async () => (await engine.resume(runId, {}, { kind })).done));
    const refusals = tries.flatMap((one) => (one.status === "rejected" ? one.reason : []));
    assert.equal(refusals.length, 2, "launches refused");
    for (const { message } of refusals) assert.match(message, REFUSAL.message);
    assert.equal(engine.requests.length, 2, "the aborted request, and the winner's");
  });
}

test("a resume is refused, before anybody is asked, while a rerun is going", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  const runId = await abortedRun(engine);
  engine.provider = never;
  await engine.resume(runId, {}, { kind: "rerun" });
  const asked = engine.questions.length;
  await assert.rejects(engine.resume(runId), REFUSAL);
  assert.equal(engine.questions.length, asked);
});

test("a resume is refused if another came and went while its dialog was open", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  const runId = await abortedRun(engine);
  engine.approve = async () => {
    engine.approve = () => "once";
    await (await engine.resume(runId)).done;
    return "once";
  };
  await assert.rejects(engine.resume(runId), REFUSAL);
});

test("a later resume of a run that another has gone on from goes ahead, with a warning", async (t) => {
  const engine = new TestEngine(t);
  const runId = await abortedRun(engine);
  const second = await (await engine.resume(runId, {}, { kind: "rerun" })).done;
  const third = await (await engine.resume(runId)).done;
  assert.equal(third.status, "completed");
  assert.match(third.warnings.join(), new RegExp(`already continued as ${second.runId}`));
});

test("resumes with other args or another model are other work, and go side by side", async (t) => {
  const engine = new TestEngine(t);
  const runId = await abortedRun(engine);
  engine.provider = never;
  await Promise.all([{}, { args: "y" }, { model: "test/small" }].map((change) => engine.resume(runId, change)));
  await until(() => engine.executor.inFlight === 3);
});
