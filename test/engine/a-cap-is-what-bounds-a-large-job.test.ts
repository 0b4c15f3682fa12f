import assert from "node:assert/strict";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { test } from "node:test";
import { script } from "../../dev/lab/lab.ts";
import { launchOptionsOf } from "../../runtime/commands/flags.ts";
import { writeJson } from "../../runtime/common/files.ts";
import { limitsOf } from "../../runtime/engine/launch/limits.ts";
import { DEFAULT_SETTINGS, loadSettings } from "../../runtime/library/settings.ts";
import { parseScript } from "../../runtime/script/parse.ts";
import { followProgress } from "../../runtime/ui/progress.ts";
import { describeOutcome } from "../../runtime/ui/summary.ts";
import { TestEngine } from "../support/engine.ts";

const NONE = [100_000, 365 * 24 * 60];
const items = (length: number) =>
  `return pipeline(Array.from({ length: ${length} }, String), (_, __, i) => agent("p" + i))`;

test("a person's cap lifts the default limits on agents and time, and no limit that somebody has set", () => {
  const limits = ({ person = {}, model = {}, settings = {}, pi = {} }) => {
    const env = { settings: { ...DEFAULT_SETTINGS, ...settings }, isAttended: true };
    const { maxAgents, timeoutMs } = limitsOf(parseScript(script("", { pi }), "a.js").meta, env, { person, model });
    return [maxAgents, timeoutMs / 60_000];
  };
  const person = { maxCostUsd: 5 };
  for (const cap of [person, { maxTokens: 9 }, { outputTokens: 9 }]) assert.deepEqual(limits({ person: cap }), NONE);
  for (const other of [{}, { model: person }, { pi: { budgets: { run: person } } }, { person: { concurrency: 2 } }])
    assert.deepEqual(limits(other), [1000, 60]);
  assert.deepEqual(limits({ person, settings: { maxAgents: 1000, timeoutMinutes: 60 } }), [1000, 60]);
  assert.deepEqual(limits({ person, pi: { maxAgents: 3000, timeoutMs: 7_200_000 } }), [3000, 120]);
  const flagged = launchOptionsOf(new Map([["max-agents", "5k"]])).caps;
  assert.deepEqual(limits({ person: flagged, settings: { maxAgents: 2 }, pi: { maxAgents: 3 } }), [5000, 60]);
});

test("a project cannot raise a limit that the user has left unset", (t) => {
  const { project, host } = new TestEngine(t);
  writeJson(join(project, ".pi/workflows.json"), { maxAgents: 1001, timeoutMinutes: 30 });
  const { settings, warnings } = loadSettings(host.places);
  assert.deepEqual([settings.maxAgents, settings.timeoutMinutes], [null, 30]);
  assert.match(warnings.join(), /can only lower maxAgents from 1000/);
});

test("a run that met --max-agents is finished by a higher one, and a script is told that it gets fewer", async (t) => {
  const engine = new TestEngine(t, { settings: { maxAgents: 2 } });
  const meta = { pi: { maxAgents: 4 } };
  const { warnings } = await engine.run("", { meta });
  assert.match(warnings.join(), /asks for 4 agents, but the setting maxAgents allows 2.*--max-agents 4/);
  const first = await engine.run(items(4), { meta, caps: { maxAgents: 3 } });
  assert.deepEqual([first.status, first.calls.completed, first.warnings], ["budget_exhausted", 3, []]);
  const second = await (await engine.resume(first.runId, { caps: { maxAgents: 4 } })).done;
  assert.deepEqual([second.status, engine.prompts.length], ["completed", 4]);
});

test("under a cap a list may pass 4,096 items", async (t) => {
  const engine = new TestEngine(t);
  const body = "return (await parallel(Array(5000).fill(1))).length";
  assert.match((await engine.run(body)).error.message, /limit is 4096.*--max-agents/);
  assert.equal((await engine.run(body, { caps: { maxCostUsd: 1 } })).result, 5000);
});

test("a log and a summary tell of a reached cap once, and a log has no line for each call", async (t) => {
  for (const body of [items(30), `for (;;) await agent("p")`]) {
    const engine = new TestEngine(t, { provider: () => ({ value: "done", usage: { output: 1000 } }) });
    const run = await engine.start(body, { caps: { maxCostUsd: 0.1 } });
    const log = new PassThrough({ encoding: "utf8" });
    await followProgress(run, log as any);
    const outcome = await run.done;
    const lines = [...log.read().trim().split("\n"), ...describeOutcome(outcome)];
    assert.ok(outcome.status === "budget_exhausted" && outcome.calls.completed > 1);
    assert.equal(lines.filter((line) => line.includes("does not cover")).length, 1, lines.join("\n"));
    assert.ok(lines.length <= 6, lines.join("\n"));
  }
});
