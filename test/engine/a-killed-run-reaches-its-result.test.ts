// KILL_SEEDS=20 tries that many seeds.
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { execa } from "execa";
import * as fc from "fast-check";
import { eventsOfCall } from "../../runtime/store/call-events.ts";
import { outcomeOf } from "../../runtime/store/outcome.ts";
import { indexRuns } from "../../runtime/store/run-index.ts";
import { openRun } from "../../runtime/store/stored-run.ts";
import { Checkout } from "../support/checkout.ts";
import { SEEDS } from "../support/kills.ts";

const LAUNCH = join(import.meta.dirname, "..", "support", "killed-launch.ts");
const KILLS = 4;
/** The first stops the job on its way. */
const CAPS = { low: 0.0012, high: 1 };

const LINES = ["a", "b", "c"].map((item) => `A project write ${item} Ada\n`);
/** An edit or a command that ran twice on the same files would double its line. */
const UNDISTURBED = {
  result: { items: LINES.map((line) => `check ${line}`), go: true, all: LINES.join(""), last: "study > sum up" },
  failures: [],
  files: LINES.flatMap((line) => [line, line]),
};

/** Does what a person would after each launch, until the job is done. A launch may end before its kill. */
async function finish(t, kills: { killAfter: number; delayMs: number }[]) {
  const checkout = new Checkout(t, { "README.md": "A project" }).commit();
  checkout.setPolicy({ shellMode: "unsandboxed", shellAllowlist: ["sh", "cat"] });
  const { project, agentDir } = checkout.engine;
  const log = join(agentDir, "requests.jsonl");
  const endings: string[] = [];
  let next: object = {};
  let answered: unknown[] = [];
  for (let maxCostUsd = CAPS.low; ; ) {
    writeFileSync(log, "");
    const kill = kills[endings.filter((ending) => ending === "interrupted").length];
    const launch = { places: { project, agentDir }, log, maxCostUsd, ...next, ...kill };
    const { failed, signal, stderr } = await execa(process.execPath, [LAUNCH, JSON.stringify(launch)], {
      env: { NODE_OPTIONS: process.env.LAB_NODE_OPTIONS },
      reject: false,
    });
    assert.ok(!failed || signal === "SIGKILL", stderr);

    const [{ dir, runId }, ...others] = indexRuns(agentDir);
    const { state, events, ...files } = openRun(dir);
    const outcome = outcomeOf({ ...files, state });
    const sent = readFileSync(log, "utf8")
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line)[0]);
    assert.deepEqual(others, []);
    assert.deepEqual(
      sent.filter((prompt) => answered.includes(prompt)),
      [],
      "finished work was paid for again",
    );
    assert.ok(outcome.totalUsage.costUsd <= maxCostUsd, "the cap was passed");
    assert.ok(endings.push(outcome.status) < 20, endings.join());
    if (outcome.status === "completed") {
      await checkout.apply();
      const names = ["a", "b", "c"].flatMap((item) => [`${item}.txt`, `${item}.log`]);
      assert.ok(!existsSync(files.folder.workDir));
      const { result, failures } = outcome;
      return {
        work: { result, failures, files: names.map((name) => checkout.read(name)) },
        endings,
        hasRaisedCap: maxCostUsd === CAPS.high,
      };
    }
    const finished = [...state.calls.values(), ...state.earlier.values()].filter(
      ({ status }) => status === "completed",
    );
    answered = finished.map((call) => (eventsOfCall(call, events).prompt as any).value);
    const hasMetCap = outcome.failures.some(({ kind }) => kind === "budget_exhausted");
    if (hasMetCap) maxCostUsd = CAPS.high;
    const [question] = (!hasMetCap && outcome.questions) || [];
    assert.ok(!answered.includes(question?.question), "a question was asked again");
    const answer = question && { callId: question.callId, value: question.schema ? true : "Ada" };
    next = { runId, answer };
  }
}

test("a run with forks, questions, commands, writers and a cap reaches the same result however it is killed", async (t) => {
  for (const seed of SEEDS) {
    const point = fc.record({ killAfter: fc.integer({ min: 1, max: 45 }), delayMs: fc.nat(20) });
    const { work, endings, hasRaisedCap } = await finish(
      t,
      await fc.sample(fc.noBias(point), { seed, numRuns: KILLS }),
    );
    t.diagnostic(`seed ${seed}: ${endings.join(", ")}`);
    assert.deepEqual(work, UNDISTURBED, `seed ${seed}`);
    assert.ok(endings.includes("interrupted"), "no launch was killed");
    assert.ok(hasRaisedCap, "the cap was never met");
  }
});
