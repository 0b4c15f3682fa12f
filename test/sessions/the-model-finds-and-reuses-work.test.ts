import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { Lab, plan, script } from "../../dev/lab/lab.ts";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { sharedOwnPi } from "../support/own-pi.ts";

const { lab, pi } = await sharedOwnPi();

const launch = (input: object) => pi.tool("workflow_run", { confirmRun: true, ...input });
const outcomeOf = async (input: object) => pi.outcome((await launch(input)).details.runId);

test("the package adds at most 400 tokens to an idle request, at four characters each", async (t) => {
  const sizeOfRequest = async (piSettings: object) => {
    const idle = await Lab.open(t, { piSettings });
    await idle.print("Hello");
    // Or the count would depend on where the checkout lies.
    return JSON.stringify(idle.model.requests[0].body).replaceAll(PACKAGE_ROOT, "").length;
  };
  const tokens = ((await sizeOfRequest({})) - (await sizeOfRequest({ packages: [] }))) / 4;
  t.diagnostic(`${tokens} tokens`);
  assert.ok(tokens > 0 && tokens <= 400, `${tokens} tokens`);
});

test("list gives the saved workflows and today's ceiling, with no run and no request", async () => {
  const meta = { name: "port", whenToUse: "When a module moves", pi: { permissions: { write: true, shell: true } } };
  lab.write(join(lab.agentDir, "workflows", "port.js"), script("return 1", meta));
  lab.write(join(lab.agentDir, "workflow-policy.json"), {
    schemaVersion: 1,
    permissions: { shell: true },
    shellAllowlist: ["npm"],
  });
  const { text, isError } = await pi.tool("workflow_status", { action: "list", runId: "", call: "" });
  assert.equal(isError, false, text);
  assert.match(
    text,
    /^port \(user\): A test\n {2}When: When a module moves\n {2}Needs: write \(not allowed\), shell$/m,
  );
  assert.match(text, /^audit \(bundled\)/m);
  assert.match(text, /^write: not allowed\..*\/workflow-setup\.\nshell: allowed\. Programs: npm,/m);
  assert.equal(lab.agentRequests.length, 0);
});

test("the model reads a finished call's answer of a run that failed", async () => {
  const body = `await agent(${JSON.stringify(plan({ say: "the finding" }))}, { label: "look" }); throw new Error("late")`;
  const { runId } = await pi.run(script(body));
  assert.match(
    (await pi.tool("workflow_status", { runId, call: "look" })).text,
    /completed\. Its answer:\nthe finding$/,
  );
  const missing = await pi.tool("workflow_status", { runId, call: "c9" });
  assert.equal(missing.isError, true);
  assert.match(missing.text, /no call "c9"/);
});

test("the model's rerun and prefix replay need approval, and repeat what a person's would", async () => {
  const reading = (path: string) => JSON.stringify(plan({ tool: "read", args: { path } }, { say: path }));
  for (const path of ["a.txt", "b.txt"]) lab.write(path, "old");
  const sourceWith = (first: string) => script(`await agent(${reading(first)}); return agent(${reading("b.txt")})`);
  const { runId: resumeFromRunId } = await pi.run(sourceWith("a.txt"));
  lab.write("a.txt", "new");

  pi.resetDialogs();
  const rerun = await outcomeOf({ resumeFromRunId, replay: "rerun" });
  assert.equal(pi.dialogs.length, 1, "dialogs");
  assert.equal(rerun.calls.replayed, 1, "calls that the rerun replayed");
  assert.match(rerun.live[0].reason, /a\.txt changed/);

  const prefix = await outcomeOf({ resumeFromRunId, replay: "prefix", script: sourceWith("./a.txt") });
  assert.equal(prefix.calls.replayed, 0, "calls that were replayed after the first that differs");
  assert.equal(prefix.calls.completed, 2, "calls that completed");

  assert.match((await launch({ name: "audit", replay: "rerun" })).text, /Refused \(usage\).*needs resumeFromRunId/);
});

test("the model is told of its script's mistakes, with the line and the fix", async () => {
  const refused = await launch({ script: script('const results = await agent("a")\nreturn resuts') });
  assert.match(
    refused.text,
    /Refused \(invalid_script\): workflow\.js:3:8: resuts is not defined\. Did you mean "results"/,
  );
  assert.equal(lab.agentRequests.length, 0);

  const { text, details } = await launch({ script: script('if (args) await glob("*")') });
  const warning = /workflow\.js:2:17: glob is not defined\. .*agent\.files/;
  assert.match(text, warning);
  assert.match(JSON.stringify(pi.dialogs), warning);
  assert.equal((await pi.outcome(details.runId)).status, "completed");
});
