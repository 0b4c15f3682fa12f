import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { script } from "../../dev/lab/lab.ts";
import { indexRuns } from "../../runtime/store/run-index.ts";
import { never, TestEngine, until } from "../support/engine.ts";

const ONE = `return agent("a")`;
const WRITES = { pi: { permissions: { write: true } } };
const CAPPED = { pi: { budgets: { phase: { maxTokens: 5000 } } } };

function engineWithout(t, capability: string, options = {}): TestEngine {
  const engine = new TestEngine(t, options);
  engine.executorFactory.name = "the test's executor";
  engine.executorFactory.capabilities[capability] = false;
  const policy = { schemaVersion: 1, permissions: { write: true }, allowInPlace: true };
  writeFileSync(join(engine.agentDir, "workflow-policy.json"), JSON.stringify(policy));
  writeFileSync(join(engine.project, "capped.js"), script(ONE, { name: "capped", ...CAPPED }));
  return engine;
}

for (const { lacks, need, body = ONE, launch = {}, says } of [
  { lacks: "caps", need: "a dollar cap", launch: { caps: { maxCostUsd: 2 } }, says: "A limit" },
  { lacks: "caps", need: "a phase's budget", launch: { meta: CAPPED }, says: "A limit" },
  { lacks: "caps", need: "a call's maxTurns", body: `return agent("a", { maxTurns: 2 })`, says: "A limit" },
  { lacks: "caps", need: "a child's budget", body: `return workflow("capped.js")`, says: "A limit" },
  { lacks: "guard", need: "any agent", says: "The guard" },
  { lacks: "workspaces", need: "a writer", launch: { meta: WRITES }, says: "An agent that writes" },
  { lacks: "inPlace", need: "--in-place", launch: { meta: WRITES, inPlace: true }, says: "--in-place" },
]) {
  test(`an executor without ${lacks} refuses ${need} before approval`, async (t) => {
    const engine = engineWithout(t, lacks, { isAttended: true });
    const message = new RegExp(`^${says}.*cannot work on the test's executor`);
    await assert.rejects(engine.start(body, launch), { kind: "policy_denied", message });
    assert.deepEqual(engine.questions, []);
    assert.deepEqual(engine.executor.attempts, []);
    assert.deepEqual(indexRuns(engine.agentDir), []);
  });
}

test("an executor without caps runs what needs none, and refuses a call whose limit was computed", async (t) => {
  const engine = engineWithout(t, "caps");
  const body = `return [await agent("a"), await agent("b", { maxTurns: args.turns }).catch((error) => error.message)]`;
  const { result }: any = await engine.run(body, { args: { turns: 2 }, meta: { pi: { maxAgents: 5 } } });
  assert.equal(result[0], "a");
  assert.match(result[1], /cannot work on the test's executor/);
  assert.equal(engine.requests.length, 1);
});

test("an executor without steering refuses a message, and the call stays fit for replay", async (t) => {
  const engine = engineWithout(t, "steering", { provider: never });
  const run = await engine.start(ONE);
  await until(() => engine.requests.length === 1);
  await assert.rejects(run.send({ type: "steer", callId: "c1", text: "left" }), /Steering cannot work/);
  assert.equal(run.state.calls.get("c1")?.wasSteered, false);
});
