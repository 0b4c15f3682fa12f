import assert from "node:assert/strict";
import { appendFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { never, TestEngine, until } from "../support/engine.ts";

const ONE = `return agent("job")`;
const QUICK = { meta: { pi: { retry: { baseDelayMs: 1, maxDelayMs: 1 } } } };
const LOST = { end: { failure: { kind: "host_lost", message: "It died." } } } as const;

/** The agent answers in turn 6. `trouble` may reply in its place. */
const sixTurns =
  (trouble: (request) => any = () => undefined) =>
  (request) =>
    trouble(request) ?? { tool: request.turn < 6 || undefined };

const turnsSent = (engine) => engine.requests.splice(0).map(({ turn }) => turn);

/** Ends a run while its agent waits for the reply of this turn. */
async function stopAt(engine, turn: number, starting, stop: any = { type: "abort" }) {
  engine.provider = sixTurns((request) => (request.turn === turn ? never() : undefined));
  const run = await starting();
  await until(() => engine.requests.some((request) => request.turn === turn));
  await run.send(stop);
  engine.provider = sixTurns();
  engine.requests.length = 0;
  return run.done;
}

const resumed = async (engine, { runId }, launch = {}, how = {}) => (await engine.resume(runId, launch, how)).done;

test("a call goes on through resumes and a chain of runs, and no run needs an earlier one", async (t) => {
  const engine = new TestEngine(t);
  const first = await stopAt(engine, 3, () => engine.start(ONE));
  await stopAt(engine, 4, () => engine.resume(first.runId));
  const quit = { type: "interrupt", message: "Quit." };
  const second = await stopAt(engine, 5, () => engine.resume(first.runId, { args: 2 }), quit);
  const inherited = join(second.runDir, "agents", `${first.runId}-c1-1.jsonl`);
  assert.equal(statSync(inherited).nlink, 2, "the earlier turns take no more space");
  rmSync(first.runDir, { recursive: true });
  // One that never gets to the call carries it along.
  const third = await (await engine.resume(second.runId, { args: 3, caps: { maxTokens: 1 } })).done;
  rmSync(second.runDir, { recursive: true });

  const { result, live, usage } = await resumed(engine, third, { caps: { maxTokens: 1e6 } });
  assert.deepEqual(turnsSent(engine), [5, 6]);
  assert.equal(result, "job");
  const reason = "it met a budget before, and went on from turn 4";
  assert.deepEqual(live, [{ callId: "c1", label: "job", reason, fromTurn: 4 }]);
  assert.deepEqual({ paid: usage.physicalOutput, inAll: usage.logicalOutput }, { paid: 20, inAll: 60 });
});

test("the earlier turns count toward a resume's cap, and toward the call's own limits", async (t) => {
  const engine = new TestEngine(t, { provider: () => ({ tool: true, usage: { output: 1000 } }) });
  const first = await engine.run(ONE, { caps: { outputTokens: 3000 } });
  assert.deepEqual(turnsSent(engine), [1, 2, 3]);
  const second = await resumed(engine, first, { caps: { outputTokens: 5000 } });
  assert.deepEqual(turnsSent(engine), [4, 5]);
  assert.equal(second.status, "budget_exhausted");

  for (const limits of ["maxTurns: 4", "maxTokens: 500"]) {
    const stopped = await stopAt(engine, 3, () => engine.start(`return agent("job", { ${limits} })`));
    const { failures } = await resumed(engine, stopped);
    assert.deepEqual(turnsSent(engine), [3, 4], limits);
    assert.equal(failures[0].kind, "agent_limit", limits);
  }
});

test("a call goes on after a provider's failure, unless the provider has refused that conversation twice", async (t) => {
  const refusing = sixTurns(({ turn }) => (turn === 3 ? { fault: { cause: "permanent" } } : undefined));
  const engine = new TestEngine(t, { provider: refusing });
  const second = await resumed(engine, await engine.run(ONE));
  assert.deepEqual(turnsSent(engine), [1, 2, 3, 3]);
  engine.provider = sixTurns();
  assert.equal((await resumed(engine, second)).result, "job");
  assert.equal(turnsSent(engine)[0], 1);
});

test("a resume that cannot set up a worktree loses no stored turn", async (t) => {
  const engine = new TestEngine(t);
  const first = await stopAt(engine, 4, () => engine.start(ONE));
  engine.provider = () => ({ end: { failure: { kind: "workspace", message: "npm ci has failed." } } });
  const second = await resumed(engine, first);
  assert.equal(second.failures[0].kind, "workspace");
  engine.provider = sixTurns();
  engine.requests.length = 0;
  await resumed(engine, second);
  assert.deepEqual(turnsSent(engine), [4, 5, 6]);
});

test("a call starts afresh if it is retried, rerun, skipped, or has failed by its own doing", async (t) => {
  const engine = new TestEngine(t);
  const firstTurnAfter = async (outcome, how = {}) => {
    engine.requests.length = 0;
    engine.provider = sixTurns();
    await resumed(engine, outcome, {}, how);
    return turnsSent(engine)[0];
  };
  const stopped = (command?) => stopAt(engine, 3, () => engine.start(ONE), command);
  assert.equal(await firstTurnAfter(await stopped(), { retry: "c1" }), 1, "retry");
  assert.equal(await firstTurnAfter(await stopped(), { kind: "rerun" }), 1, "rerun");
  assert.equal(await firstTurnAfter(await stopped({ type: "skip", callId: "c1" })), 1, "skip");
  for (const kind of ["schema", "gate", "agent_limit", "timeout", "output_limit"]) {
    engine.provider = sixTurns(({ turn }) => (turn === 3 ? { end: { failure: { kind, message: kind } } } : undefined));
    assert.equal(await firstTurnAfter(await engine.run(ONE)), 1, kind);
  }
});

test("a lost host costs only the request in flight, however often it happens to an agent that gets on", async (t) => {
  const lost = new Set([2, 3, 4, 5]);
  const engine = new TestEngine(t, { provider: sixTurns(({ turn }) => (lost.delete(turn) ? LOST : undefined)) });
  assert.equal((await engine.run(ONE, QUICK)).result, "job");
  assert.deepEqual(turnsSent(engine), [1, 2, 2, 3, 3, 4, 4, 5, 5, 6]);

  engine.provider = sixTurns(({ turn }) => (turn === 2 ? LOST : undefined));
  assert.equal((await engine.run(ONE, QUICK)).failures[0].kind, "host_lost");
  assert.deepEqual(turnsSent(engine), [1, 2, 2, 2]);
});

test("a person's message is given once, and the answer that it shaped is still never replayed", async (t) => {
  const engine = new TestEngine(t);
  const lost = new Set([3]);
  let run;
  engine.provider = sixTurns(({ turn }) => {
    if (turn === 1) void run.send({ type: "steer", callId: "c1", text: "hint" });
    return turn === 5 ? never() : lost.delete(turn) ? LOST : undefined;
  });
  run = await engine.start(ONE, QUICK);
  await until(() => engine.requests.some(({ turn }) => turn === 5));
  await run.send({ type: "abort" });
  engine.provider = sixTurns();
  const second = await resumed(engine, run.record);
  assert.deepEqual(engine.requests.at(-1).steering, ["hint"]);
  assert.equal((await resumed(engine, second)).live[0].reason, "it was steered");
});

test("a torn last line costs nothing, and a damaged conversation is started over with a warning", async (t) => {
  const engine = new TestEngine(t);
  const first = await stopAt(engine, 3, () => engine.start(ONE));
  appendFileSync(join(first.runDir, "agents", "c1-1.jsonl"), '{"role":"assis\0\0\0');
  const second = await stopAt(engine, 5, () => engine.resume(first.runId));
  assert.equal(second.live[0].fromTurn, 2);

  writeFileSync(join(second.runDir, "agents", "c1-1.jsonl"), '{"role":"start"}\n');
  const { result, warnings } = await resumed(engine, second);
  assert.equal(result, "job");
  assert.equal(turnsSent(engine)[0], 1);
  assert.match(warnings.join(), /c1 starts over.*has been changed since/);
});
