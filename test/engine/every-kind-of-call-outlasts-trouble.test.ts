// Forks, follow-ups, questions and the calls that no model answers, with agents of many turns and a provider that falters.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { never, TestEngine, until } from "../support/engine.ts";

const TURNS = 4;
const QUICK = { pi: { retry: { baseDelayMs: 1, maxDelayMs: 2 } } };
const THROTTLED = { fault: { cause: "rate_limit", message: "429" } } as const;
const DOWN = { fault: { cause: "transient", status: 500, message: "500 down" } } as const;

const JOB = `const files = await agent.files("*.txt")
  const [, notes] = await Promise.all([agent("study", { as: "study", label: "study" }), agent.read(files[0])])
  const [choice, ...forks] = await Promise.all([
    agent.askUser("Which?"),
    ...files.map((file) => agent(notes + " " + file, { from: "study" })),
  ])
  return [...forks, await agent("do " + choice)]`;
const FILES = ["a.txt", "b.txt", "c.txt", "d.txt"];
const resultAfter = (source: string) => [...FILES.map((file) => `${source} > see ${file}`), "do this"];

/** It refuses every fifth request, and serves nobody while `isDown`. An answer is the prompts of its conversation. */
function troubled(t, options = {}) {
  const engine = new TestEngine(t, options);
  for (const file of FILES) writeFileSync(join(engine.project, file), "see");
  const provider = { isDown: false, served: [] as string[], hangsAfter: Number.POSITIVE_INFINITY };
  let sent = 0;
  engine.provider = async ({ before, prompt, turn, isProbe, signal }) => {
    if (provider.isDown) return DOWN;
    if (++sent % 5 === 0) return THROTTLED;
    await sleep(2);
    // The executor takes a turn over each reply. Until that is over, a kill would lose one that counts as served.
    await nextTurn();
    if (isProbe || signal.aborted) return undefined;
    if (provider.served.length >= provider.hangsAfter) return never();
    const value = [...before, prompt].join(" > ");
    provider.served.push(`${value} #${turn}`);
    return turn < TURNS ? { tool: true } : { value };
  };
  return { engine, provider };
}

function assertPaidOnce({ served }, agents: number) {
  const repeated = served.filter((request, index) => served.indexOf(request) < index);
  assert.deepEqual({ repeated, turns: served.length }, { repeated: [], turns: agents * TURNS });
}

test("forks go on through throttling, an outage and kills, and neither a turn nor a question comes twice", async (t) => {
  const { engine, provider } = troubled(t, { isAttended: true });
  engine.ask = () => "this";
  let run = await engine.start(JOB, { meta: QUICK, caps: { maxCostUsd: 1 } });
  for (const turns of [2, 7, 13, 22]) {
    provider.hangsAfter = turns;
    await until(() => provider.served.length === turns);
    await run.send({ type: "interrupt", message: "Quit." });
    provider.isDown = true;
    run = await engine.resume(run.record.runId);
    await until(() => run.state.waiting?.reason.includes("500 down"));
    provider.isDown = false;
  }
  provider.hangsAfter = Number.POSITIVE_INFINITY;
  const { result, failures } = await run.done;
  assert.deepEqual({ result, failures }, { result: resultAfter("study"), failures: [] });
  assertPaidOnce(provider, 6);
  assert.equal(engine.questions.filter(({ type }) => type === "ask_user").length, 1);
});

test("with nobody to ask, throttled forks finish before the run waits, and a follow-up outlasts an outage", async (t) => {
  const { engine, provider } = troubled(t);
  const waiting = await engine.run(JOB, { meta: QUICK });
  assert.equal(waiting.status, "waiting");
  assertPaidOnce(provider, 5);
  const answer = { callId: waiting.questions[0].callId, value: "this" };

  // The run that has the answer gives up on the provider, and so does the one that has the follow-up.
  let { runId } = waiting;
  provider.isDown = true;
  for (const how of [{ answer }, { followUps: [{ call: "study", text: "more" }] }]) {
    const outcome = await (await engine.resume(runId, { caps: { waitMs: 20 } }, how)).done;
    assert.equal(outcome.error?.kind, "provider", Object.keys(how)[0]);
    ({ runId } = outcome);
  }
  provider.isDown = false;
  const { result, failures } = await (await engine.resume(runId, { caps: { waitMs: 60_000 } })).done;
  assert.deepEqual({ result, failures }, { result: resultAfter("study > more"), failures: [] });
  assertPaidOnce(provider, 11);
});

test("a question is answered, and files are read, while the provider serves nobody", async (t) => {
  const { engine, provider } = troubled(t, { isAttended: true, settings: { maxConcurrent: 1 } });
  provider.isDown = true;
  engine.ask = never;
  const body = `return Promise.all([agent("job"), agent.askUser("Which?").then(agent.read)])`;
  const run = await engine.start(body, { meta: QUICK });
  await until(() => run.state.waiting);
  await run.send({ type: "answer", callId: "c2", value: "a.txt" });
  await until(() => run.state.calls.get("c3")?.status === "completed");
  assert.match((await until(() => run.state.waiting)).reason, /500 down/);
  provider.isDown = false;
  assert.deepEqual((await run.done).result, ["job", "see"]);
});
