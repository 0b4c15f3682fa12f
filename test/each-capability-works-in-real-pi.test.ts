// One short journey for each capability whose cases are in sessions/. Here the package is the bundle that pi loads, and
// agents are in agent hosts.
import assert from "node:assert/strict";
import { after, beforeEach, test } from "node:test";
import { Lab, plan, script } from "../dev/lab/lab.ts";
import { acting, commitFiles, read, setPolicy, write, writing } from "../dev/lab/repository.ts";
import { fanOut, holdReplies, numbered } from "../dev/lab/runs.ts";
import { afterRequests, outage } from "../dev/scripted-model/faults.ts";
import { CONTROLS } from "./support/shared-pi.ts";

const lab = await Lab.open({ after }, { wires: true });
commitFiles(lab, { "a.txt": "a\n", "gate.sh": "echo $$ > report.xml; grep -q cured a.txt" });
setPolicy(lab, { shellAllowlist: ["sh"] });
const other = lab.write(
  "../other.ts",
  `export default (pi) => pi.registerCommand("ask", { handler: (script, ctx) => new Promise((done) => {
    pi.events.on("workflows:completed", ({ status }) => done(ctx.ui.notify("heard " + status)))
    pi.events.emit("workflows:rpc:run", { requestId: 1, script })
  }) })`,
);
const pi = await lab.rpc(["-e", CONTROLS, "-e", other]);
beforeEach(() => lab.model.reset());

test("a gate that fails on the unchanged files goes back to its agent, and only the agent's work is kept", async () => {
  lab.model.respond = ({ turn }) => (turn === 1 ? write("a.txt", "cured") : undefined);
  const { changes, warnings } = await pi.run(writing(`await agent("Fix", { tools: ["write"], gate: "sh gate.sh" })`));
  assert.deepEqual(changes[0].files, ["a.txt"]);
  assert.match(warnings.join(), /fails in the same way on the unchanged files/);
});

test("a conflict goes back to its agent", async () => {
  lab.model.respond = ({ prompt, turn }) => (turn % 2 ? undefined : write("a.txt", turn ? "x y" : prompt));
  const body = `await parallel(["x", "y"].map((text) => () => agent(text, { tools: ["write"] }))); return agent.read("a.txt")`;
  const { runId, result } = await pi.run(writing(body));
  assert.deepEqual([result, (await pi.finish(`/workflow resolve ${runId}`)).result], ["x", "x y"]);
});

test("a rerun pays for the agent whose file has changed", async () => {
  for (const name of ["b", "c"]) lab.write(name, "old");
  const { runId } = await pi.run(script(`return [await ${acting([read("b")])}, await ${acting([read("c")])}]`));
  lab.write("c", "new");
  const { result, calls } = await pi.finish(`/workflow rerun ${runId}`);
  assert.deepEqual([result, calls.replayed], [["old", "new"], 1]);
});

test("a legacy file runs as a child workflow, and the run has a report", async () => {
  const phases = [
    { id: "p", name: "p", mode: "sequential", tasks: [{ id: "a", name: "a", prompt: plan({ say: "so" }) }] },
  ];
  lab.write(".pi/workflows/old.json", { schemaVersion: 1, key: "old", name: "Old", phases });
  const { runId, result } = await pi.run(script('return workflow("old")'));
  assert.deepEqual(result, { "p/a": "so" });
  await pi.command(`/workflow report ${runId} ../report.html`);
  assert.match(lab.read("../report.html"), /p\/a/);
});

test("prompts with a long start pay for it once, on several hosts", async (t) => {
  lab.settings({ agentsPerProcess: 2 });
  t.after(() => void lab.settings({}));
  const prompts = numbered(4, "A line that all the agents are given.\n".repeat(500));
  await pi.run(fanOut(prompts), "--model claude/main --concurrency 4");
  assert.equal(lab.agentRequests.filter(({ billed }) => billed.cacheRead > 4000).length, 3);
});

test("a run outlasts an outage on each wire", async () => {
  for (const model of ["claude/main", "gpt/main", "gemini/main"]) {
    lab.model.reset();
    lab.model.faults.add(afterRequests(1, outage({ ms: 100 })));
    const { result } = await pi.run(fanOut(numbered(3), { retry: { baseDelayMs: 20 } }), `--model ${model}`);
    assert.deepEqual([result, lab.model.traffic.refused > 0], [["ok", "ok", "ok"], true], model);
  }
});

test("a person's message reaches an agent at work", async () => {
  const replies = holdReplies(lab);
  const runId = await pi.start(pi.lineFor(fanOut(["List"])));
  await replies.reach(1);
  await pi.command("/steer c1 Add b.js");
  await pi.request({ type: "get_state" });
  replies.open();
  assert.deepEqual(
    [(await pi.outcome(runId)).warnings, lab.agentRequests.at(-1).messages.at(-1).text],
    [[], "Add b.js"],
  );
});

test("another extension starts a run by an event, and hears of its end", async () => {
  assert.match((await pi.command(`/ask ${script('return agent("Go")')}`)).text, /heard completed/);
});

test("Workflow Mode guides the model, which launches a script", async () => {
  await pi.command("/workflow mode on");
  const { details } = await pi.tool("workflow_run", { script: fanOut(["a"]), confirmRun: true });
  assert.deepEqual((await pi.outcome(details.runId)).result, ["ok"]);
  assert.match(lab.model.requests[0].system, /Workflow Mode is on/);
});
