import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { script } from "../../dev/lab/lab.ts";
import { parseScript } from "../../runtime/script/parse.ts";
import { never, TestEngine, until } from "../support/engine.ts";

/** Each answer is the prompts of its conversation. */
const recite = ({ before, prompt }) => [...before, prompt].join(" > ");
const promptsSent = (engine) => engine.requests.splice(0).map(({ prompt }) => prompt);
const resumed = async (engine, { runId }, how = {}, launch = {}) => (await engine.resume(runId, launch, how)).done;

const STUDY = `
  const study = agent("study", { as: "study" })
  return Promise.all([study, agent("a", { from: "study" }), agent("b", { from: "study" }), agent("other")])`;

test("forks wait for their source without a slot, and each gets a copy", async (t) => {
  const engine = new TestEngine(t, { settings: { maxConcurrent: 2 } });
  engine.provider = async (request) => {
    if (request.prompt === "study") await until(() => engine.requests.some(({ prompt }) => prompt === "other"));
    return recite(request);
  };
  assert.deepEqual((await engine.run(STUDY)).result, ["study", "study > a", "study > b", "other"]);
});

test("a thread goes on under one name, and a fork has it as it was when the fork was made", async (t) => {
  const engine = new TestEngine(t, { provider: recite });
  const { result } = await engine.run(`
    agent("1", { as: "t" })
    agent("2", { from: "t", as: "t" })
    const aside = agent("aside", { from: "t" })
    return Promise.all([aside, agent("3", { from: "t", as: "t" }), agent("4", { from: "t" })])`);
  assert.deepEqual(result, ["1 > 2 > aside", "1 > 2 > 3", "1 > 2 > 3 > 4"]);
});

test("a name that is unknown, taken, or another script's is an invalid call", async (t) => {
  const engine = new TestEngine(t, { provider: recite });
  const child = `return [await agent("x", { from: "study" }).catch((e) => e.message), await agent("own", { as: "study" })]`;
  writeFileSync(join(engine.project, "child.js"), script(child, { name: "child" }));
  const { result, failures } = await engine.run(`
    const refused = (options) => agent("x", options).catch((error) => error.message)
    await agent("study", { as: "study" })
    return {
      unknown: await refused({ from: "studdy" }),
      itself: await refused({ from: "loop", as: "loop" }),
      taken: await refused({ as: "study" }),
      child: await workflow(${JSON.stringify(join(engine.project, "child.js"))}),
      fork: await agent("fork", { from: "study" }),
    }`);
  assert.match(result.unknown, /no earlier call of this script has as: "studdy".*"study"/);
  assert.match(result.itself, /no earlier call/);
  assert.match(result.taken, /already names c1/);
  assert.match(result.child[0], /no earlier call/);
  assert.equal(result.fork, "study > fork");
  assert.deepEqual([...new Set(failures.map(({ kind }) => kind))], ["invalid_call"]);
});

test("the forks of a source that fails give null with its reason, and its name is free again", async (t) => {
  const engine = new TestEngine(t);
  engine.provider = (request) =>
    request.prompt === "bad" ? { fault: { cause: "permanent", message: "No such thing." } } : recite(request);
  const { result, failures } = await engine.run(`
    agent("bad", { as: "s" })
    const lost = await agent("a", { from: "s" })
    await agent("good", { as: "s" })
    return [lost, await agent("b", { from: "s" })]`);
  assert.deepEqual(result, [null, "good > b"]);
  assert.equal(failures[1].kind, "source_failed");
  assert.match(failures[1].message, /"s" \(c1\), which failed: No such thing/);
  assert.deepEqual(promptsSent(engine), ["bad", "good", "b"]);
});

test("a fork that waits can be skipped, and ends with its source or its run", async (t) => {
  const engine = new TestEngine(t, { provider: ({ prompt }) => (prompt === "study" ? never() : undefined) });
  for (const [last, expected] of [
    [{ type: "skip", callId: "c1" }, "source_failed"],
    [{ type: "abort" }, "cancelled"],
  ] as const) {
    const run = await engine.start(STUDY);
    await until(() => run.state.tally.completed === 1);
    await run.send({ type: "skip", callId: "c2" });
    await until(() => run.state.tally.skipped === 1);
    await run.send(last);
    assert.equal((await run.done).failures.find(({ callId }) => callId === "c3").kind, expected);
  }
});

test("a fork replays only if its source did, through any chain of resumes", async (t) => {
  const engine = new TestEngine(t, { provider: recite });
  const body = `await agent("study", { as: "s" }); await agent("between"); return agent("a", { from: "s" })`;
  const first = await resumed(engine, await engine.run(body));
  assert.deepEqual(promptsSent(engine), ["study", "between", "a"]);

  const retried = await resumed(engine, first, { retry: "c1" });
  assert.deepEqual(promptsSent(engine), ["study", "a"]);
  assert.equal(retried.live[1].reason, 'its source, "s", ran live');

  // The source runs again in a run that never gets to the fork, whose old answer is carried along.
  const short = parseScript(script(`await agent("study", { as: "s" })`), "test.js");
  const cut = await resumed(engine, retried, { retry: "c1" }, { script: short });
  await resumed(engine, cut, {}, { script: parseScript(script(body), "test.js") });
  assert.deepEqual(promptsSent(engine), ["study", "a"]);
});

test("a finished call can be named later and forked, unless its conversation was never stored", async (t) => {
  const engine = new TestEngine(t, { provider: recite });
  const edited = { script: parseScript(script(STUDY), "test.js") };
  const first = await engine.run(`return agent("study")`);
  const second = await resumed(engine, first, {}, { args: "other" });
  rmSync(first.runDir, { recursive: true });
  assert.equal((await resumed(engine, second, {}, edited)).result[1], "study > a");
  assert.deepEqual(promptsSent(engine).sort(), ["a", "b", "other", "study"]);

  // As in a run of format version 1.
  const old = await engine.run(`return agent("study")`);
  writeFileSync(join(old.runDir, "agents", "c1-1.jsonl"), '{"role":"user","content":"study"}\n');
  const { result, live } = await resumed(engine, old, {}, edited);
  assert.equal(result[1], "study > a");
  assert.equal(live[0].reason, "its conversation was not stored");
});

test("an executor that stores no turns takes no forks", async (t) => {
  const engine = new TestEngine(t);
  engine.executorFactory.capabilities.storedTurns = false;
  await assert.rejects(engine.run(STUDY), /forking a conversation cannot work/);
});
