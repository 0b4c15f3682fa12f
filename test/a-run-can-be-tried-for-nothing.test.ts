import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Lab, script } from "../dev/lab/lab.ts";
import { TerminalPi } from "../dev/lab/terminal-pi.ts";

const TWO = script(`phase("Plan");
const id = await agent("name one", { schema: { type: "string", pattern: "^CVE-\\\\d{4}$" } });
phase("Work");
return [id, await agent("fix " + id, { label: "fix", model: args?.model })]`);

test("with no provider, a dry run takes given answers and forecasts, and check passes", async (t) => {
  const lab = await Lab.open(t);
  rmSync(join(lab.agentDir, "models.json"));
  lab.write("two.js", TWO);
  lab.write("answers.json", { fix: "done" });
  const outcome = await lab.json(`/workflow run two.js --dry-run --answers answers.json --json {"model":"sonnet"}`);
  assert.equal(outcome.exitCode, 0, outcome.stderr);
  assert.match(outcome.result.join(), /^CVE-\d{4},done$/);
  assert.equal(outcome.runId, null);
  assert.match(outcome.stderr, /Forecast: 2 agents, \$.* to \$.*, from prompt sizes/);
  assert.match(outcome.stderr, /May depend on made-up answers: Work 1/);
  assert.match(
    outcome.stderr,
    /The result below rests on made-up answers.*\nThe result above rests on made-up answers/,
  );
  const checked = await lab.json("/workflow check two.js --json");
  assert.equal(checked.ok, true, checked.stderr);
  assert.match(checked.warnings.join(), /pi has no provider/);
});

test("a terminal forecasts on a key, never pays for a mistyped dry run, and asks above askAboveUsd", async (t) => {
  const lab = await Lab.open(t);
  lab.write("two.js", TWO);
  const pi = await TerminalPi.open(lab);
  await pi.enter("/workflow run two.js");
  await pi.sees(/Run once/, /ctrl\+r/);
  await pi.keys("C-r");
  await pi.sees(/Forecast +2 agents/, /Run once/);
  await pi.escape();
  await pi.sees(/did not approve/);
  await pi.enter("/workflow run two.js --answers answers.json");
  await pi.sees(/--answers needs --dry-run/);
  await pi.enter("/workflow run two.js src --dry-run");
  await pi.sees(/the run would be real/);
  await pi.enter("/workflow run two.js --dry-run");
  await pi.sees(/The dry run of test completed/);
  assert.equal(lab.model.requests.length, 0);

  lab.settings({ askAboveUsd: 0, maxConcurrent: 1 });
  await pi.enter(`/workflow run ${lab.write("pair.js", script(`return pipeline(["a", "b"], (item) => agent(item))`))}`);
  await pi.sees(/pair\.js/, /Run once/);
  await pi.keys("Enter");
  await pi.sees(/This run has no cap/, /Yes/);
  assert.equal(lab.agentRequests.length, 1);
});
