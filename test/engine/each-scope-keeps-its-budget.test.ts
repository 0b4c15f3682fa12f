import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { withAccess } from "../../runtime/pi/model-access.ts";
import { resultCard } from "../../runtime/ui/cards.ts";
import { resultMessageOf } from "../../runtime/ui/result.ts";
import { describeOutcome } from "../../runtime/ui/summary.ts";
import { never, TestEngine, testModel } from "../support/engine.ts";

const eachWants = (output: number) => ({ provider: () => ({ value: "done", usage: { output } }) });
const budgets = (given: object) => ({ pi: { budgets: given } });

test("a lone agent can use the whole of a budget, and the script sees it go", async (t) => {
  const models = [testModel("test/main", { maxTokens: 16_384 })];
  const engine = new TestEngine(t, { ...eachWants(12_000), models });
  const body = `await agent("write"); return { total: budget.total, spent: budget.spent(), left: budget.remaining() }`;
  const { status, result } = await engine.run(body, { caps: { outputTokens: 12_000 } });
  assert.deepEqual(
    { status, result, requests: engine.requests.length },
    { status: "completed", result: { total: 12_000, spent: 12_000, left: 0 }, requests: 1 },
  );
});

test("a refused call rejects, and the run is budget_exhausted whether the script catches that or not", async (t) => {
  const engine = new TestEngine(t, eachWants(100));
  const caps = { outputTokens: 50 };
  const caught = await engine.run(`return agent("a").catch((error) => error.kind)`, { caps });
  assert.equal(caught.status, "budget_exhausted");
  assert.equal(caught.result, "budget_exhausted");
  const thrown = await engine.run(`await agent("a").catch(() => { throw new Error("mine") })`, { caps });
  assert.equal(thrown.status, "budget_exhausted");
  assert.equal(thrown.error?.kind, "budget_exhausted");
  assert.match(thrown.warnings[0], /then threw.*mine/);
});

// Each lets one call of 100 tokens in and 1,000 out finish, and not two.
for (const limit of [{ maxTokens: 1600 }, { maxCostUsd: 0.015 }, { maxAgents: 1 }]) {
  const twice = `[await agent("a"), await agent("b").catch((error) => error.message)]`;
  const refusal = (owner: string) => new RegExp(`^done,The (budget|limit) of ${owner}, `);

  test(`${Object.keys(limit)} holds for a run, for each phase apart, and for a child`, async (t) => {
    const engine = new TestEngine(t, eachWants(1000));
    const run = await engine.run(`return ${twice}`, { meta: budgets({ run: limit }) });
    assert.match(String(run.result), refusal("the run"));

    const inPhases = `phase("One"); const one = ${twice}; phase("Two"); return [one, ${twice}]`;
    const phases = await engine.run(inPhases, { meta: budgets({ phase: limit }) });
    assert.match(String(phases.result[0]), refusal('the phase "One"'));
    assert.match(String(phases.result[1]), refusal('the phase "Two"'));

    engine.save("kid.js", `return ${twice}`, { name: "kid", ...budgets({ run: limit }) });
    const parent = await engine.run(`return [await workflow("kid.js"), await agent("c")]`);
    assert.match(String(parent.result[0]), refusal("the child kid"));
    assert.equal(parent.result[1], "done");
    for (const [name, { status }] of Object.entries({ run, phases, parent }))
      assert.equal(status, "budget_exhausted", name);
  });
}

test("a child cannot spend past its parent's cap", async (t) => {
  const engine = new TestEngine(t, eachWants(1000));
  engine.save("rich.js", `return parallel([agent("a"), agent("b")])`, budgets({ run: { maxTokens: 1_000_000 } }));
  const { usage } = await engine.run(`return workflow("rich.js")`, { caps: { outputTokens: 1200 } });
  assert.equal(usage.output, 1200);
});

test("maxTimeMs stops a run's script, but only the calls of a phase or a child", async (t) => {
  const engine = new TestEngine(t, { provider: ({ prompt }) => (prompt === "slow" ? never() : prompt) });
  const slow = `agent("slow").catch((error) => error.message)`;
  const run = await engine.run(`return ${slow}`, { meta: budgets({ run: { maxTimeMs: 100 } }) });
  assert.equal(run.result, null);
  assert.equal(run.error?.message, "The run's time, 100ms, is up.");

  const inPhase = `return [await phase("P", () => ${slow}), await agent("next")]`;
  const phase = await engine.run(inPhase, { meta: budgets({ phase: { maxTimeMs: 100 } }) });
  assert.deepEqual(phase.result, ['The time of the phase "P", 100ms, is up.', "next"]);

  engine.save("timed.js", `return ${slow}`, { name: "timed", ...budgets({ run: { maxTimeMs: 100 } }) });
  const child = await engine.run(`return [await workflow("timed.js"), await agent("next")]`);
  assert.deepEqual(child.result, ["The time of the child timed, 100ms, is up.", "next"]);
  for (const [name, { status }] of Object.entries({ run, phase, child }))
    assert.equal(status, "budget_exhausted", name);

  const { status, result, failures } = await engine.run(`return agent("slow", { timeoutMs: 100 })`);
  assert.deepEqual({ status, result, kind: failures[0].kind }, { status: "completed", result: null, kind: "timeout" });
});

test("a reply that the run's budget cut is blamed on that budget, though the agent has a limit too", async (t) => {
  const engine = new TestEngine(t, eachWants(7000));
  const body = `return parallel([() => agent("a", { maxTokens: 5000 })])`;
  const { status, failures } = await engine.run(body, { caps: { outputTokens: 2000 } });
  assert.deepEqual({ status, kind: failures[0].kind }, { status: "budget_exhausted", kind: "budget_exhausted" });
});

test("no request goes to a model with no price under a dollar cap, unless its user has stated zero", async (t) => {
  const priced = (id: string, price: number) =>
    testModel(`test/${id}`, { cost: { input: price, output: price, cacheRead: 0, cacheWrite: 0 } });
  const engine = new TestEngine(t);
  writeFileSync(
    join(engine.agentDir, "models.json"),
    `{ "providers": { "test": { // As pi reads it.
      "models": [{ "id": "bare" }, { "id": "own", "cost": { "input": 0, "output": 0 } },],
      "modelOverrides": { "overridden": { "cost": { "input": 0, "output": 0 } }, "stale": { "cost": { "input": 1 } } } } } }`,
  );
  const listed = [priced("router", -1e6), ...["bare", "stale", "own", "overridden"].map((id) => priced(id, 0))];
  const ctx = { modelRegistry: { getRegisteredProviderIds: () => [], isUsingOAuth: () => false } };
  const capped = new TestEngine(t, { models: [testModel("test/main"), ...withAccess(listed, engine.agentDir, ctx)] });
  const cap = { maxCostUsd: 1 };
  const refusal = /has no price.*models\.json.*"modelOverrides"/;
  capped.save("child.js", `return agent("a")`, { pi: { budgets: { run: cap } } });
  for (const model of ["router", "bare", "stale"]) {
    await assert.rejects(capped.run(`return agent("a")`, { model, caps: cap }), refusal);
    await assert.rejects(
      capped.run(`return agent("a")`, { model, meta: { pi: { budgets: { phase: cap } } } }),
      refusal,
    );
    await assert.rejects(capped.run(`return workflow("child.js")`, { model }), refusal);
    const computed = await capped.run(`return agent("a", { model: args })`, { args: model, caps: cap });
    assert.match(computed.failures[0].message, refusal);
  }
  assert.deepEqual(capped.requests, []);
  for (const launch of [{ model: "own", caps: cap }, { model: "overridden", caps: cap }, { model: "bare" }])
    assert.equal((await capped.run(`return agent("a")`, launch)).calls.completed, 1);
});

test("the advice to resume names what raises the limit that was reached", async (t) => {
  const theme: any = { fg: (_color, text) => text, bg: (_color, text) => text, bold: (text) => text };
  const cases: [object, string][] = [
    [{ caps: { maxCostUsd: 0.015 } }, "--max-cost"],
    [{ caps: { outputTokens: 1000 } }, "--budget"],
    [{ meta: budgets({ run: { maxTokens: 1600 } }) }, "--max-tokens"],
    [{ caps: { timeoutMs: 1 } }, "--timeout"],
    [{ meta: { pi: { maxAgents: 1 } } }, "--max-agents"],
    [{ meta: budgets({ phase: { maxCostUsd: 0.015 } }) }, "limit in the script's meta.pi, and --script <path>"],
  ];
  for (const [launch, way] of cases) {
    const engine = new TestEngine(t, way === "--timeout" ? { provider: never } : eachWants(1000));
    const outcome = await engine.run(`phase("Work"); await agent("a"); await agent("b")`, launch);
    const advice = `To pay only for what is missing: /workflow resume ${outcome.runId}, with a higher ${way}`;
    assert.equal(describeOutcome(outcome).at(-1), advice);
    const message = resultMessageOf(outcome);
    const card = resultCard(message, { expanded: true }, theme).render(200);
    assert.equal(card.find((line) => line.includes("To pay"))?.trim(), advice, "the card differs");
    if (way === "--max-cost") assert.match(message.content, /resumeFromRunId "\w+", with a higher maxCostUsd/);
  }
});
