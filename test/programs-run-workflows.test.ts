// The library, from this process. Its pis are real, and only the model is scripted.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { execa } from "execa";
import { Lab, script } from "../dev/lab/lab.ts";
import { descendantsOf } from "../dev/lab/processes.ts";
import { echo, holdReplies, promptsOf } from "../dev/lab/runs.ts";
import { PACKAGE_ROOT } from "../dev/paths.ts";
import { listRuns, openRun, runWorkflow } from "../runtime/api/index.mjs";
import { optionsOf } from "../runtime/api/options.ts";
import { resume } from "../runtime/commands/launch.ts";

const lab = await Lab.open({ after }, { piSettings: { packages: [] } });
lab.git("init");
const cwd = lab.project;
for (const [name, value] of Object.entries(lab.env)) if (value) process.env[name] = value;
beforeEach(() => {
  lab.model.reset();
  lab.model.respond = echo;
  process.env.PATH = lab.env.PATH;
});

/** A dry run needs none. */
function hidePi() {
  mkdirSync(join(lab.home, "empty"), { recursive: true });
  process.env.PATH = join(lab.home, "empty");
}

test("a program runs a workflow, hears of it, prints nothing and ends by itself", async () => {
  lab.write(".pi/workflows/test.js", script('phase("One"); log("hi"); return agent(args.word, { label: "a" })'));
  const program = lab.write(
    "main.mjs",
    `import { runWorkflow } from ${JSON.stringify(join(PACKAGE_ROOT, "runtime/api/index.mjs"))};
    const events = [];
    const onEvent = (event) => { events.push(event.type); if (event.type === "log") throw new Error("mine") };
    const outcome = await runWorkflow("test", { args: { word: "hello" }, maxCostUsd: 1, model: "small", onEvent });
    process.send({ outcome, events }, () => process.disconnect());`,
  );
  const child = execa("node", [program], { cwd, all: true, ipc: true, serialization: "json" });
  const { all, ipcOutput } = await child;
  const [{ outcome, events }] = ipcOutput as any;
  assert.equal(all, "");
  assert.deepEqual([outcome.status, outcome.result], ["completed", "re hello"]);
  assert.deepEqual(outcome.warnings, ["onEvent threw: mine"]);
  assert.equal(lab.agentRequests[0].model, "small");
  assert.deepEqual(events, ["started", "phase", "log", "agent", "agent", "agent", "completed"]);
});

test("a signal cancels the run and leaves no process, and the run is then found, resumed and answered", async () => {
  const held = holdReplies(lab, ({ prompt }) => prompt === "second");
  const body = `await agent("first"); await agent("second");
    return agent.askUser("Which?", { label: "which", schema: { type: "array" } })`;
  const stop = new AbortController();
  const running = runWorkflow(lab.write("asks.js", script(body)), { cwd, signal: stop.signal });
  await held.reach(1);
  const below = join(cwd, ".pi");
  const run = await openRun("last", { cwd: below });
  assert.equal((await run.pause()).status, "paused");
  await assert.rejects(run.wait({ signal: AbortSignal.timeout(1) }), { name: "TimeoutError" });
  assert.equal((await run.resume()).status, "running");
  stop.abort();
  assert.equal((await running).status, "cancelled");
  // The one that is left is the `ps` that looks.
  assert.ok(descendantsOf(process.pid).length <= 1);
  assert.deepEqual((await listRuns({ cwd: below }))[0].status, "cancelled");
  await assert.rejects(run.abort(), { kind: "wrong_state" });

  held.open();
  const waiting = await run.resume();
  assert.deepEqual([waiting.status, waiting.questions[0].question], ["waiting", "Which?"]);
  assert.match((await run.answer("which", "no list")).error.message, /stays open/);
  assert.deepEqual((await run.answer("which", [1, "b"])).result, [1, "b"]);
  assert.deepEqual(promptsOf(lab), ["first", "second", "second"]);
  assert.deepEqual((await run.wait()).result, (await run.status()).result);
});

test("what cannot be launched is an outcome that says why, in the program's terms", async () => {
  hidePi();
  const path = lab.write("one.js", script('return agent("hello")'));
  const online = lab.write("online.js", script("return 1", { pi: { permissions: { network: true } } }));
  const cyclic = { self: {} };
  cyclic.self = cyclic;
  const cases: [string, object, RegExp][] = [
    [path, {}, /no `pi` on the PATH/],
    [path, { maxCostUSD: 1 }, /no option maxCostUSD\. Did you mean .*maxCostUsd/],
    [path, { maxCostUsd: 0 }, /^maxCostUsd must be dollars above 0/],
    [path, { maxCostUsd: Number.NaN }, /^maxCostUsd must be/],
    [path, { maxCostUsd: null }, /^maxCostUsd cannot be null/],
    [path, { dryRun: "yes" }, /^dryRun must be true or false/],
    [path, { answers: () => "a" }, /^answers needs dryRun/],
    [path, { args: cyclic }, /^args must be JSON/],
    [path, { cwd: join(cwd, "absent") }, /no folder/],
    [path, { signal: AbortSignal.abort() }, /had aborted/],
    [undefined, {}, /must be a text/],
    [online, { dryRun: true }, /network permission.*pi-workflow setup/s],
  ];
  for (const [name, options, why] of cases) {
    const { status, error } = await runWorkflow(name, { cwd, ...options });
    assert.equal(status, "refused");
    assert.match(error.message, why);
  }
  await assert.rejects(openRun(null, { cwd }), /needs a run's id/);
  assert.equal(lab.model.requests.length, 0);
});

test("a workflow is unit-tested with no pi: a function answers its calls, and the outcome lists them", async () => {
  hidePi();
  const schema = { type: "array", items: { type: "string" } };
  const body = `phase("Plan");
    const files = await agent("plan " + args, { label: "plan", schema: ${JSON.stringify(schema)} });
    const notes = await parallel(files.map((file) => () => agent("check " + file, { label: file, maxTurns: 3 })));
    return [notes, await agent.askUser("Go on?")]`;
  const path = lab.write("unit.js", script(body));
  async function answers({ label, kind, prompt }) {
    if (label === "b") throw new Error("down");
    return { plan: ["a", "b", "c"], a: prompt.toUpperCase() }[label] ?? (kind === "askUser" ? "yes" : undefined);
  }
  const outcome = await runWorkflow(path, { cwd, args: "src", dryRun: true, answers, timeout: 60_000 });
  assert.deepEqual(outcome.result, [["CHECK A", null, "(A made-up answer to c)"], "yes"]);
  assert.deepEqual(
    outcome.failures.map(({ label, message }) => [label, message]),
    [["b", "down"]],
  );
  const { calls, madeUpAnswers } = outcome.dryRun;
  const first = { callId: "c1", kind: "agent", label: "plan", phase: "Plan", prompt: "plan src" };
  assert.deepEqual(calls[0], { ...first, options: { label: "plan", schema } });
  assert.deepEqual([calls.length, calls[1].options.maxTurns, calls[4].kind, madeUpAnswers], [5, 3, "askUser", 1]);

  for (const stuckAt of ["agent", "askUser"]) {
    const stop = new AbortController();
    const stuck = (call) => (call.kind === stuckAt ? new Promise(() => stop.abort()) : answers(call));
    const { status } = await runWorkflow(path, { cwd, dryRun: true, answers: stuck, signal: stop.signal });
    assert.equal(status, "cancelled");
  }
});

test("the types have an option for every flag of a launch", () => {
  const types = readFileSync(join(PACKAGE_ROOT, "runtime/api/types.d.ts"), "utf8");
  assert.deepEqual(
    [...optionsOf(resume).keys()].filter((option) => !types.includes(`\n  ${option}?: `)),
    [],
  );
});
