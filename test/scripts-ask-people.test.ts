import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Lab, script, until } from "../dev/lab/lab.ts";
import { TerminalPi } from "../dev/lab/terminal-pi.ts";
import { indexRuns } from "../runtime/store/run-index.ts";

const lab = await Lab.open({ after });
const THREE = script(`return [
  await agent.askUser("Which \\x1b]0;owned\\x07one?", { schema: { enum: ["red", "green"] } }),
  await agent.askUser("How many?", { schema: { type: "integer" } }),
  await agent.askUser("Sure?", { schema: { type: "boolean" } }),
]`);

test("with no UI a question ends the run with exit code 5, even under --yes, and an answer resumes it", async () => {
  const source = script(`return agent.askUser("Which?\\n::error::x", { schema: { enum: ["plan A", "plan B"] } })`);
  const first = await lab.json(`/workflow run ${lab.write("ask.js", source)} --yes --json`);
  assert.equal(first.exitCode, 5);
  assert.deepEqual(first.questions, [
    { callId: "c1", question: "Which?\n::error::x", schema: { enum: ["plan A", "plan B"] } },
  ]);
  assert.match(first.stderr, new RegExp(`To answer: /workflow answer ${first.runId} c1 <one of: plan A, plan B>`));
  assert.doesNotMatch(first.stderr, /^\s*::error/m);
  const refused = await lab.print("/workflow answer last c1 plan C");
  assert.equal(refused.exitCode, 2);
  assert.match(refused.stderr, /The workflow test asks "Which\?.*stays open/s);
  const { stdout, exitCode } = await lab.print('/workflow answer last c1 "Plan b"');
  assert.deepEqual({ stdout, exitCode }, { stdout: "plan B", exitCode: 0 });
});

test("a terminal asks as a choice, in an editor, and as a yes or no; Escape leaves the question for the inspector", async () => {
  const pi = await TerminalPi.open(lab);
  await pi.enter(`/workflow run ${lab.write("three.js", THREE)}`);
  await pi.sees(/Run once/);
  await pi.keys("Enter");
  await pi.sees(/Which \\x1b\]0;owned\\x07one\?/, /red/, /green/);
  // The first Enter finds nothing chosen.
  await pi.keys("Enter", "Down", "Down", "Enter");
  await pi.sees(/How many\?/, /new line/);
  // The editor drops what is typed as it comes up.
  await sleep(1000);
  await pi.type("many\r");
  await pi.sees(/That does not fit: answer must be/);
  await pi.keys("C-u");
  await pi.type("3\r");
  await pi.sees(/Sure\?/, /Yes/, /esc later/);
  await pi.escape();
  await pi.sees(/The question stays open/);
  await pi.enter("/workflows");
  await pi.sees(/\bn answer/);
  await pi.keys("n");
  await pi.sees(/Sure\?/, /esc later/);
  await pi.keys("Up", "Enter");
  await pi.sees(/completed/);
  await until(() => indexRuns(lab.agentDir)[0].rawRecord.endedAt);
  assert.deepEqual(JSON.parse(lab.read(`${indexRuns(lab.agentDir)[0].dir}/result.json`)).result, ["green", 3, false]);
});

test("an RPC client gets pi's own dialogs; the model sees a question, and is told that only the user can answer", async () => {
  const pi = await lab.rpc();
  const answers = ["Run once", "red", "4", undefined];
  pi.answer = () => answers.shift();
  const runId = await pi.start(pi.lineFor(THREE));
  await pi.waitFor(({ message }) => /stays open/.test(message));
  assert.match((await pi.tool("workflow_status", { runId })).text, /Question c3: Sure\?\nOnly the user can answer/);
  assert.match((await pi.command(`/workflow answer ${runId} c3 y`)).text, /has its answer/);
  assert.deepEqual((await pi.outcome(runId)).result, ["red", 4, true]);
});
