import assert from "node:assert/strict";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as fc from "fast-check";
import { script } from "../../dev/lab/lab.ts";
import { numbered } from "../../dev/lab/runs.ts";
import { parseScript } from "../../runtime/script/parse.ts";
import { TestEngine, testModel, until } from "../support/engine.ts";

const REFUSED = { fault: { cause: "permanent" } } as const;
const failOnly =
  (...prompts: string[]) =>
  ({ prompt }) =>
    prompts.includes(prompt) ? REFUSED : `re ${prompt}`;
const inTurn = (...prompts: string[]) =>
  `const all = []; for (const p of ${JSON.stringify(prompts)}) all.push(await agent(p)); return all`;
const edited = (body: string, meta = {}) => ({ script: parseScript(script(body, meta), "edited.js") });

/** Resumes with a provider that answers all. Gives the outcome, with the prompts that were `paid` for. */
async function resume(engine: TestEngine, runId: string | null, launch = {}) {
  engine.provider = failOnly();
  engine.requests.length = 0;
  const outcome = await (await engine.resume(runId, launch)).done;
  return { ...outcome, paid: engine.prompts.sort() };
}

/** A copy of a run, as if its pi had died while it wrote the line after these events. Gives the copy's id. */
function cutAfter({ runDir, runId }: any, events: object[]) {
  const id = `cut${events.length}x${runId}`;
  cpSync(runDir, join(runDir, "..", id), { recursive: true });
  // The stored conversations are from after the cut.
  rmSync(join(runDir, "..", id, "agents"), { recursive: true, force: true });
  const recordPath = join(runDir, "..", id, "run.json");
  writeFileSync(recordPath, readFileSync(recordPath, "utf8").replace(runId, id));
  const lines = events.map((event) => `${JSON.stringify(event)}\n`);
  writeFileSync(join(runDir, "..", id, "journal.jsonl"), `${lines.join("")}{"type":"call_en`);
  return id;
}

test("when call 4 of 100 fails, a resume makes one request", async (t) => {
  const engine = new TestEngine(t, { provider: failOnly("job 4") });
  const { runId } = await engine.run(`return parallel(${JSON.stringify(numbered(100))}.map((p) => () => agent(p)))`);
  const { paid, result } = await resume(engine, runId);
  assert.deepEqual(paid, ["job 4"]);
  assert.deepEqual(result, numbered(100, "re job"));
});

test("an edited stage runs again with what depends on it, and labels and phases change nothing", async (t) => {
  const stages = (verb: string, options = "{}") => `const other = await agent("other", ${options})
    return pipeline(["a", "b"], (x) => agent("find " + x, ${options}), (x) => agent("${verb} " + x), (x) => agent("sum " + x))`;
  const engine = new TestEngine(t, { provider: failOnly() });
  const { runId } = await engine.run(stages("check"));
  const { paid, calls } = await resume(engine, runId, edited(stages("refute", "{ label: 'new', phase: 'New' }")));
  assert.deepEqual(paid, [
    "refute re find a",
    "refute re find b",
    "sum re refute re find a",
    "sum re refute re find b",
  ]);
  assert.equal(calls.replayed, 3);
});

test("each option that can change an answer makes its call run again, and the run's limits do not", async (t) => {
  const options = ["model: 'small'", "thinking: 'high'", "tools: ['read']", "maxTurns: 3", "agentType: 'Explore'", ""];
  const source = (all: string[]) =>
    `return Promise.all([${all.map((option, at) => `agent("call ${at}", { ${option} })`)}])`;
  const engine = new TestEngine(t, { models: [testModel("test/main", { reasoning: true }), testModel("test/small")] });
  const { runId } = await engine.run(source(options.map(() => "")));
  const changed = edited(source(options), { pi: { budgets: { agent: { maxTurns: 5 } } } });
  const { paid } = await resume(engine, runId, { ...changed, caps: { outputTokens: 100_000 } });
  assert.deepEqual(paid, ["call 0", "call 1", "call 2", "call 3", "call 4"]);
});

test("a script that asked again after a failure pays for neither call on resume", async (t) => {
  const engine = new TestEngine(t);
  engine.provider = () => (engine.requests.length === 1 ? REFUSED : "at last");
  const { runId } = await engine.run(`return (await agent("flaky")) ?? agent("flaky")`);
  const { result, paid } = await resume(engine, runId);
  assert.deepEqual({ result, paid }, { result: "at last", paid: [] });
});

test("resuming a resumed run loses nothing, not even the calls that it never reached", async (t) => {
  const engine = new TestEngine(t, { provider: failOnly("b") });
  const first = await engine.run(inTurn("a", "b", "c"));
  const second = await resume(engine, first.runId, edited(inTurn("b")));
  rmSync(first.runDir, { recursive: true });
  const { result, paid } = await resume(engine, second.runId, edited(inTurn("a", "b", "c")));
  assert.deepEqual({ result, paid }, { result: ["re a", "re b", "re c"], paid: [] });
});

test("wherever a journal breaks off, a resume pays for just the answers that it lacks, in a child too", async (t) => {
  const twoStages = (...items: string[]) =>
    `pipeline(${JSON.stringify(items)}, (item) => agent(item), (answer) => agent("check " + answer))`;
  const engine = new TestEngine(t, { provider: failOnly() });
  engine.save("child.js", `return ${twoStages("c")}`, { name: "child" });
  const whole = await engine.run(`return Promise.all([workflow("child.js"), ${twoStages("a", "b")}])`);
  assert.deepEqual(whole.result, [["re check re c"], ["re check re a", "re check re b"]]);
  const events = engine.journalOf(whole);
  const queued = events.filter(({ type }) => type === "call_queued");

  for (let length = events.indexOf(queued[0]); length < events.length; length++) {
    const kept = events.slice(0, length);
    const ended = kept.filter(({ type }) => type === "call_ended").map(({ callId }) => callId);
    const missing = queued.filter(({ callId }) => !ended.includes(callId)).map(({ prompt }) => prompt.value);
    const { result, paid } = await resume(engine, cutAfter(whole, kept));
    assert.deepEqual({ length, result, paid }, { length, result: whole.result, paid: missing.sort() });
  }
});

const RACES = `const seen = []
  const ask = (prompt) => agent(prompt).then((answer) => (seen.push(answer), answer))
  const first = ["a", "b", "c"].map(ask)
  const chain = ask("d").then(() => ask("e after " + seen.length))
  const winner = await Promise.race(first)
  const second = await Promise.race([ask("f for " + winner), chain])
  await Promise.all([...first, chain])
  return { winner, second, seen }`;

/** Runs RACES, and lets the waiting requests finish in the order that `choices` picks. */
async function raceInOrder(engine: TestEngine, choices: number[]) {
  const held = new Map<string, () => void>();
  engine.provider = ({ prompt }) => new Promise((send) => held.set(prompt, () => send(`re ${prompt}`)));
  const run = await engine.start(RACES);
  const count = (type: string) => engine.journalOf(run).filter((event) => event.type === type).length;
  for (const [done, choice] of choices.entries()) {
    await until(() => count("run_ended") || (held.size > 0 && held.size === count("call_queued") - done));
    if (count("run_ended")) break;
    const prompt = [...held.keys()].sort()[choice % held.size];
    held.get(prompt)();
    held.delete(prompt);
    await until(() => count("run_ended") || count("call_delivered") > done);
  }
  return run.done;
}

test("any order of completion replays to the same result, Promise.race included, also if a replay is cut off", async (t) => {
  const winners = new Set();
  const choices = fc.array(fc.nat(11), { minLength: 6, maxLength: 6 });
  const property = fc.asyncProperty(choices, fc.nat(5), async (order, kept) => {
    const engine = new TestEngine(t);
    const first: any = await raceInOrder(engine, order);
    winners.add(first.result.winner);
    const second = await resume(engine, first.runId);
    assert.deepEqual({ result: second.result, paid: second.paid }, { result: first.result, paid: [] });

    const events = engine.journalOf(second);
    const cut = events.indexOf(events.filter(({ type }) => type === "call_delivered").at(kept - 6));
    const third = await resume(engine, cutAfter(second, events.slice(0, cut)));
    assert.deepEqual({ result: third.result, paid: third.paid }, { result: first.result, paid: [] }, "after the cut");
  });
  await fc.assert(property, { seed: 4, numRuns: 5, endOnFailure: true });
  assert.ok(winners.size > 1, "the orders must really differ");
});
