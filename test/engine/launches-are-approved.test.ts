import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { script } from "../../dev/lab/lab.ts";
import { indexRuns } from "../../runtime/store/run-index.ts";
import { never, TestEngine, until } from "../support/engine.ts";

const ONE = `return agent("a")`;
const typesOf = ({ questions }: TestEngine) => questions.map(({ type }) => type);

for (const [who, request, mayRun] of [
  ["a person's command runs", { by: "person" }, true],
  ["a model's launch is refused", { by: "model" }, false],
  ["a launch that needs consent is refused", { by: "person", needsConsent: true }, false],
] as const) {
  test(`where nobody can be asked, ${who}`, async (t) => {
    const engine = new TestEngine(t);
    if (mayRun) assert.equal((await engine.run(ONE, request)).status, "completed");
    else await assert.rejects(engine.run(ONE, request), { kind: "not_approved", message: /no UI to ask in/ });
    assert.equal(engine.requests.length, mayRun ? 1 : 0, "requests sent");
  });
}

test("a launch that is cancelled spends nothing and leaves no run", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  engine.approve = () => "cancel";
  await assert.rejects(engine.run(ONE), { kind: "not_approved", message: /^You did not approve/ });
  assert.deepEqual(engine.executor.attempts, []);
  assert.deepEqual(indexRuns(engine.agentDir), []);
});

test('"always" is not asked again for that script, and is for another', async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  engine.approve = () => "always";
  for (const body of [ONE, ONE, `return agent("b")`]) await engine.run(body);
  assert.equal(engine.questions.length, 2);
});

test("an adjustment is shown before it runs, and one that cannot work changes nothing", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  const answers = [{ caps: { outputTokens: 500 } }, { caps: { outputTokens: 9 }, model: "nowhere/none" }, "once"];
  engine.approve = () => answers.shift();
  assert.equal((await engine.run("return budget.total")).result, 500);
  const shown = engine.questions.map(({ plan }) => plan.limits.budget.outputTokens);
  assert.deepEqual(shown, [undefined, 500, 500]);
  assert.match(engine.warnings.join(), /No model matches "nowhere\/none"/);
});

test("a child whose name is computed is asked for, and a no reaches the script", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  writeFileSync(join(engine.project, "kid.js"), script(ONE, { name: "kid" }));
  engine.ask = () => "cancel";
  const { result } = await engine.run(`return workflow(args).catch((error) => error.message)`, { args: "kid.js" });
  assert.match(String(result), /did not approve the child kid/);
  assert.deepEqual(typesOf(engine), ["approve_launch", "approve_child"]);
  assert.deepEqual(engine.requests, []);
});

test("a live run is taken over only once the new launch is approved", async (t) => {
  const engine = new TestEngine(t, { isAttended: true, provider: never });
  const first = await engine.start(ONE);
  await until(() => engine.requests.length === 1);
  engine.approve = ({ type }) => type === "take_over" || "cancel";
  await assert.rejects(engine.resume(first.record.runId), { kind: "not_approved" });
  assert.equal(first.state.status, "running");

  engine.approve = ({ type }) => type === "take_over" || "once";
  await engine.resume(first.record.runId);
  assert.equal(first.isLiveHere, false);
  assert.equal(first.isSuperseded, true);
});
