import assert from "node:assert/strict";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { script } from "../../dev/lab/lab.ts";
import { testBundle } from "../../runtime/engine/dry/bundle-tests.ts";
import { readAnswers } from "../../runtime/engine/dry/given-answers.ts";
import { open } from "../../runtime/engine/open.ts";
import { dryRun } from "../../runtime/engine/start.ts";
import { bundleOf } from "../../runtime/library/bundle.ts";
import { parseScript } from "../../runtime/script/parse.ts";
import { exitCodeOf } from "../../runtime/store/outcome.ts";
import { resultMessageOf } from "../../runtime/ui/result.ts";
import { never, TestEngine, testModel, until } from "../support/engine.ts";

const scriptOf = (body: string, meta?: object) => parseScript(script(body, meta), "test.js");
const dry = (engine: TestEngine, body: string | undefined, { meta, answers, ...request }: any = {}): Promise<any> =>
  dryRun({ by: "person", caps: {}, script: body && scriptOf(body, meta), ...request }, engine.host, answers);
const countsOf = ({ byPhase }: any) =>
  Object.fromEntries(byPhase.map(({ phase, agents, dependsOnAnswers }) => [phase, { agents, dependsOnAnswers }]));

const SHELL = { ceiling: { permissions: { write: true, shell: true }, shellAllowlist: ["touch", "true"] } };
const USES_SHELL = { pi: { permissions: { write: true, shell: true } } };
const LIST = `{ type: "array", items: { type: "string" } }`;
const CHECK_AND_VERIFY = `return pipeline(Array.from({ length: args }, (_, index) => index),
  (item) => agent("check " + item, { phase: "Check", schema: ${LIST} }),
  (found, item) => found.length > 0 ? agent("verify " + item, { phase: "Verify" }) : null)`;

test("files are real, all else is made up, and nothing is asked, sent, run or stored", async (t) => {
  const engine = new TestEngine(t, { ...SHELL, isAttended: true });
  writeFileSync(join(engine.project, "a.txt"), "real");
  const body = `return {
    text: await agent.read((await agent.files("*.txt"))[0]),
    source: await agent("go", { as: "first", label: "go", tools: ["write"] }),
    fork: await agent("on", { from: "first", schema: { enum: [7] } }),
    command: await agent.exec(["touch", "made"]),
    choice: await agent.askUser("Which?", { schema: { enum: ["only"] } }),
    byDefault: await agent.askUser("Name?", { default: "Ann" }),
  }`;
  const outcome = await dry(engine, body, { meta: USES_SHELL });
  assert.deepEqual(outcome.result, {
    text: "real",
    source: "(A made-up answer to go)",
    fork: 7,
    command: { exitCode: 0, stdout: "", stderr: "" },
    choice: "only",
    byDefault: "Ann",
  });
  assert.equal(outcome.forecast.agents, 2);
  assert.match(outcome.warnings.join(), /A real run would be refused here/);
  assert.deepEqual(engine.executor.attempts, []);
  assert.deepEqual(engine.questions, []);
  assert.deepEqual(readdirSync(engine.project), ["a.txt"]);
  assert.equal(existsSync(join(engine.agentDir, "workflow-runs")), false, "a run was stored");
});

test("a result that rests on made-up answers says so on both sides, and no other does", async (t) => {
  const engine = new TestEngine(t);
  const shown = (outcome) => resultMessageOf(outcome, [], "person").content;
  const body = `await agent("audit"); return "high: a hole"`;
  assert.match(
    shown(await dry(engine, body)),
    /\nThe result below rests on made-up answers.*\n\nResult:\nhigh: a hole\n\nThe result above rests on made-up.*$/,
  );
  assert.doesNotMatch(shown(await dry(engine, `return agent.files("*")`)), /rests on/);
  assert.doesNotMatch(shown(await engine.run(body)), /rests on/);
});

test("a dry resume counts what is missing, and neither ends nor continues the run", async (t) => {
  const engine = new TestEngine(t, { provider: ({ prompt }) => (prompt === "b" ? never() : "real") });
  const run = await engine.start(`return [await agent("a"), await agent("b")]`);
  await until(() => engine.prompts.includes("b"));
  const outcome = await dry(engine, undefined, { from: { kind: "resume", reference: "last" } });
  assert.deepEqual(outcome.result, ["real", "(A made-up answer to b)"]);
  assert.equal(outcome.forecast.agents, 1);
  assert.equal(run.state.status, "running");
  assert.equal(open("last", engine.host.places).record.runId, run.record.runId);
  await run.send({ type: "abort" });
  engine.provider = () => "paid";
  const resumed = await (await engine.resume("last")).done;
  assert.deepEqual(resumed.result, ["real", "paid"]);
  assert.deepEqual(resumed.warnings, []);
});

test("given answers are used by label, and one that does not fit or is not used is said", async (t) => {
  const engine = new TestEngine(t, SHELL);
  const path = join(engine.project, "answers.json");
  const given = { " item:*": "any", "item:b": "own", tests: { exitCode: 1 }, count: "many", cuont: 1, sure: false };
  writeFileSync(path, `\ufeff${JSON.stringify(given, null, 2).replaceAll("\n", "\r\n")}`);
  const body = `return [await agent("x", { label: "item:a" }), await agent("x", { label: "item:b" }),
    (await agent.exec(["true"], { label: "tests" })).exitCode,
    await agent.askUser("Sure?", { label: "sure", schema: { type: "boolean" }, default: true }),
    await agent("x", { label: "count", schema: { type: "integer" } })]`;
  const outcome = await dry(engine, body, { meta: USES_SHELL, answers: readAnswers(path) });
  assert.deepEqual(outcome.result, ["any", "own", 1, false, null]);
  assert.match(outcome.failures[0].message, /The given answer does not fit: answer must be/);
  assert.equal(exitCodeOf(outcome), 3);
  assert.ok(outcome.warnings.includes('No call used the answer "cuont". Did you mean "count"?'), outcome.warnings);
  writeFileSync(path, "[]");
  assert.throws(() => readAnswers(path), /must hold an object of answers by label/);
});

test("loops end: on an empty list, on a yes, and on the output budget", async (t) => {
  const engine = new TestEngine(t);
  const search = `let n = 0; while ((await agent("round " + n++, { schema: ${LIST} })).length > 0); return n`;
  assert.equal((await dry(engine, search)).result, 4);
  assert.equal(
    (await dry(engine, `while (!(await agent("ok?", { schema: { type: "boolean" } })));`)).status,
    "completed",
  );
  const spend = `let n = 0; while (budget.remaining() > 50000) await agent("more " + n++); return n`;
  const outcome = await dry(engine, spend, { caps: { outputTokens: 55_000 } });
  assert.equal(outcome.result, 5);
  assert.equal(outcome.usage.output, 0);
});

test("after a real run of 8 items, the forecast for 80 brackets the real cost within a factor of 2", async (t) => {
  const engine = new TestEngine(t);
  const first = await dry(engine, CHECK_AND_VERIFY, { args: 80 });
  assert.equal(first.forecast.basis, "prompt_sizes");
  assert.match(first.forecast.assumptions.join(), /from 1 turn .* to 8 turns/);
  assert.deepEqual(countsOf(first.forecast), {
    Check: { agents: 80, dependsOnAnswers: false },
    Verify: { agents: 80, dependsOnAnswers: true },
  });

  engine.provider = ({ prompt, turn }) => {
    const item = Number(prompt.split(" ")[1]);
    const usage = { input: 3000 * turn, output: 100 + ((item * 137) % 500) };
    return turn <= item % 3 ? { tool: true, usage } : { value: item % 2 ? [] : ["finding"], usage };
  };
  await engine.run(CHECK_AND_VERIFY, { args: 8 });
  const { forecast } = await dry(engine, CHECK_AND_VERIFY, { args: 80 });
  const real = (await engine.run(CHECK_AND_VERIFY, { args: 80 })).usage.costUsd;
  const { low, high } = forecast.costUsd;
  assert.equal(forecast.basis, "earlier_runs");
  assert.ok(real / 2 <= low && low <= real && real <= high && high <= real * 2, `${real} in ${low} to ${high}`);
});

test("the agents that a kill cut short count in a forecast, before and after their resume", async (t) => {
  const engine = new TestEngine(t);
  const body = `return pipeline(Array.from({ length: args }, (_, index) => index), (item) => agent("item " + item))`;
  const oneInFourIsQuick = ({ prompt, turn }) => ({ tool: (prompt.slice(5) % 4 > 0 && turn < 6) || undefined });
  engine.provider = (request) => (request.turn === 6 ? never() : oneInFourIsQuick(request));
  const run = await engine.start(body, { args: 4 });
  await until(() => engine.requests.filter(({ turn }) => turn === 6).length === 3);
  await run.send({ type: "interrupt", message: "Quit." });
  const forecastOf8 = async () => (await dry(engine, body, { args: 8 })).forecast.costUsd;
  const afterKill = await forecastOf8();
  engine.provider = oneInFourIsQuick;
  await (await engine.resume(run.record.runId)).done;
  const afterResume = await forecastOf8();
  const real = (await engine.run(body, { args: 8 })).usage.costUsd;
  for (const [when, { low, high }] of Object.entries({ afterKill, afterResume }))
    assert.ok(real / 2 <= low && low <= real && real <= high && high <= real * 2, `${when}: ${real} in ${low}-${high}`);
});

test("earlier runs are priced anew for another model", async (t) => {
  const dear = testModel("test/dear", { cost: { input: 10, output: 100, cacheRead: 1, cacheWrite: 10 } });
  const engine = new TestEngine(t, { models: [testModel("test/main"), dear] });
  const { usage } = await engine.run(`return agent("a")`);
  const { low, high } = (await dry(engine, `return agent("a")`, { model: "dear" })).forecast.costUsd;
  assert.ok(low < usage.costUsd * 10 && usage.costUsd * 10 < high, `${low} to ${high}`);
});

test("the approval shows a forecast only when asked, and drops it when the launch changes", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  const choices = ["forecast", { caps: {}, model: "small" }, "once"];
  engine.approve = () => choices.shift();
  assert.equal((await engine.run(`return agent("a")`)).result, "a");
  assert.deepEqual(
    engine.questions.map(({ dryRun }) => dryRun?.forecast.agents),
    [undefined, 1, undefined],
  );
  assert.deepEqual(engine.prompts, ["a"]);
});

test("a bundle's result is compared only where no answer was made up", async (t) => {
  const engine = new TestEngine(t);
  const source = scriptOf(`if (args === "bad") throw new Error("no"); return agent("x", { label: "x" })`);
  const tests = [
    { name: "right", answers: { x: "one" }, expected: "one" },
    { name: "wrong", answers: { x: "two" }, expected: "one" },
    { name: "open", expected: "one" },
    { name: "throws", args: "bad" },
  ];
  assert.deepEqual(await testBundle(bundleOf(source, tests), source, engine.host), [
    '"right" passes',
    '"wrong" fails: it gives "two", not "one"',
    '"open" runs to its end. With 1 made-up answer, its result is not compared',
    '"throws" fails: test.js:2: no',
  ]);
});
