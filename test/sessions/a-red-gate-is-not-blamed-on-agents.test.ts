import assert from "node:assert/strict";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { until } from "../../dev/lab/lab.ts";
import { stillAlive } from "../../dev/lab/processes.ts";
import { commitFiles, setPolicy, write, writing } from "../../dev/lab/repository.ts";
import { sharedOwnPi } from "../support/own-pi.ts";

const { lab, pi } = await sharedOwnPi();
const [RUNS, PID] = [join(lab.home, "baseline-runs"), join(lab.home, "baseline-pid")];
commitFiles(lab, {
  "gate.js": `const fs = require("fs");
    const work = fs.readdirSync(".").filter((name) => name.endsWith(".txt")).map((name) => fs.readFileSync(name, "utf8")).join();
    if (!work && process.argv[2] === "hang") {
      fs.writeFileSync(${JSON.stringify(PID)}, String(process.pid));
      return setInterval(() => {}, 1000);
    }
    if (!work) fs.appendFileSync(${JSON.stringify(RUNS)}, "x"), fs.writeFileSync("litter", "");
    console.log(work === "other" ? "another fault" : "old fault", "in", __filename, "(" + performance.now() + "ms)");
    process.exitCode = work === "cure" ? 0 : 1;`,
});
// The gate keeps its counts outside its worktree.
setPolicy(lab, { allowInPlace: true, shellMode: "unsandboxed" });

const job = (names: string[], gate = "node gate.js") =>
  writing(
    `return parallel(${JSON.stringify(names)}.map((name) => () => agent(name, { label: name, tools: ["write"], gate: "${gate}" })))`,
  );
/** Writes its name. After feedback, all but "stubborn" make the gate pass. */
const working = ({ prompt, turn }) =>
  turn === 0
    ? write(`${prompt}.txt`, prompt)
    : turn === 2 && prompt !== "stubborn"
      ? write(`${prompt}.txt`, "cure")
      : { say: "done" };
const feedbackTo = (name: string) =>
  lab.agentRequests.find(({ prompt, turn }) => prompt === name && turn === 2).messages.at(-1).text;

test("a gate that fails for many agents runs once on the unchanged files, and they and the outcome are told", async () => {
  lab.model.respond = working;
  const outcome = await pi.run(job(["same", "other", "stubborn"]));
  assert.deepEqual(outcome.result, ["done", "done", null]);
  assert.equal(lab.read(RUNS), "x", "the runs on the unchanged files");
  assert.match(feedbackTo("same"), /It fails in the same way on the unchanged files/);
  assert.match(feedbackTo("other"), /It also fails on the unchanged files, with other output/);
  assert.match(outcome.failures[0].message, /after 3 rounds\. It fails in the same way on the unchanged files/);
  assert.equal(outcome.warnings.filter((text) => /"node gate.js" fails in the same way/.test(text)).length, 1);
  assert.deepEqual(outcome.changes.flatMap(({ files }) => files).sort(), ["other.txt", "same.txt", "stubborn.txt"]);
});

test("in place, where no files are unchanged, a failure goes straight back to the agent", async (t) => {
  t.after(() => rmSync(join(lab.project, "same.txt")));
  lab.model.respond = working;
  const outcome = await pi.run(job(["same"]), "--in-place");
  assert.deepEqual(outcome.result, ["done"]);
  assert.doesNotMatch(feedbackTo("same"), /unchanged files/);
});

test("an abort ends the gate on the unchanged files, and leaves no worktree", async () => {
  lab.model.respond = working;
  const runId = await pi.start(`/workflow run ${lab.write("scripts/hang.js", job(["a"], "node gate.js hang"))}`);
  await until(() => existsSync(PID) && lab.read(PID));
  await pi.command(`/workflow abort ${runId}`);
  const { runDir } = await pi.outcome(runId);
  await until(() => stillAlive([Number(lab.read(PID))]).length === 0, "the gate to end");
  // A host that is slow to stop keeps its folder until it has exited.
  await until(() => !readdirSync(runDir).includes("work"), "the worktrees to go");
});
