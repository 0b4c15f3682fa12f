import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { Lab, plan, script, until } from "../../dev/lab/lab.ts";
import { ownPi } from "../support/own-pi.ts";

const lab = await Lab.open({ after });
const other = lab.write(
  join(lab.home, "other.ts"),
  `export default (pi) => {
  const CHANNEL = "firstpick:exclusive-mode:v1"
  let heard, forces = false
  pi.events.on(CHANNEL, (data) => { if (data.mode === "workflow") heard = data })
  pi.on("before_agent_start", () => forces ? { systemPrompt: "A prompt of my own" } : undefined)
  pi.registerCommand("plan", { handler: async (word) => pi.events.emit(CHANNEL, { version: 1, mode: "plan", enabled: word === "on" }) })
  pi.registerCommand("heard", { handler: async (_line, ctx) => ctx.ui.notify(JSON.stringify(heard)) })
  pi.registerCommand("force", { handler: async () => { forces = !forces } })
}`,
);
const pi = await ownPi(lab, ["-e", other]);

const isGuided = (request: any) => JSON.stringify(request.body).includes("Workflow Mode is on");
const statuses = () => pi.events.filter(({ statusKey }) => statusKey === "workflow-mode").map((one) => one.statusText);

function payload() {
  const [line, ...others] = pi.events.findLast(({ widgetKey }) => widgetKey === "workflow-mode:rpc").widgetLines;
  const { type, version, updatedAt, ...state } = JSON.parse(line.replace(/^WORKFLOW_MODE_RPC_PAYLOAD /, ""));
  assert.deepEqual([type, version, others], ["firstpick.pi-extension-workflows.mode", 1, []]);
  assert.ok(Date.parse(updatedAt) > 0);
  return state;
}

/** Has the user say something, and gives the request that the model got. */
async function turn(message = "Please run a workflow") {
  const since = pi.events.length;
  await pi.request({ type: "prompt", message });
  await pi.waitFor(({ type }) => type === "agent_settled", since);
  return lab.model.requests.at(-1) as any;
}

test("the request has the guidance while the mode is on, and no trace of it before or after", async () => {
  assert.deepEqual(payload(), { enabled: false, behavior: "persistent", phase: "off" });
  const before = await turn();
  assert.ok(!isGuided(before));

  await pi.command("/workflow mode ON");
  assert.deepEqual(payload(), { enabled: true, behavior: "persistent", phase: "armed" });
  assert.equal((await pi.json("/heard")).enabled, true);
  for (const request of [await turn(), await turn()]) {
    assert.match(request.system, /Workflow Mode is on.*meta\.pi\.permissions.*workflow_run/s);
    assert.equal(request.messages.at(-1).text, "Please run a workflow");
  }
  assert.deepEqual(statuses().slice(-3), ["Workflow: on", "Workflow: running", "Workflow: on"]);

  await pi.command("/workflow mode toggle");
  const afterwards = await turn();
  assert.deepEqual([afterwards.system, isGuided(afterwards), statuses().at(-1)], [before.system, false, undefined]);
});

test("once is for the user's next turn alone, which a run's result does not use up", async () => {
  const gate = Promise.withResolvers<any>();
  lab.model.respond = ({ prompt }) => (prompt === "Wait" ? gate.promise : undefined);
  const args = { script: script(`return agent("Wait")`), confirmRun: true };
  await turn(plan({ tool: "workflow_run", args }, { say: "done" }));
  await pi.command("/workflow mode once");
  assert.deepEqual(
    [payload(), statuses().at(-1)],
    [{ enabled: true, behavior: "once", phase: "armed" }, "Workflow: once"],
  );

  const since = pi.events.length;
  gate.resolve({});
  await pi.waitFor(({ type }) => type === "agent_settled", since);
  assert.ok(!isGuided(lab.model.requests.at(-1)));
  assert.deepEqual([isGuided(await turn(plan({}))), isGuided(await turn()), payload().phase], [true, false, "off"]);
});

test("it is kept with its session", async () => {
  await pi.command("/workflow mode on");
  const { sessionFile } = (await pi.request({ type: "get_state" })).data;
  assert.match(lab.read(sessionFile), /"customType":"workflow-mode-state"/);
  await pi.request({ type: "new_session" });
  assert.deepEqual([payload().enabled, isGuided(await turn())], [false, false]);
  await pi.request({ type: "switch_session", sessionPath: sessionFile });
  assert.deepEqual([payload().enabled, isGuided(await turn())], [true, true]);
});

test("it holds where another extension replaces the system prompt", async () => {
  await pi.command("/force");
  assert.match((await turn()).system, /^A prompt of my own\n\nWorkflow Mode is on/);
  await pi.command("/force");
});

test("it goes off, and stays off, while another exclusive mode is on", async () => {
  assert.match((await pi.command("/plan on")).text, /Workflow Mode is off, as the mode "plan"/);
  for (const word of ["on", "once", "toggle"]) {
    const { text, isError } = await pi.command(`/workflow mode ${word}`);
    assert.ok(isError && /another exclusive mode is on: plan/.test(text), text);
  }
  assert.deepEqual([isGuided(await turn()), (await pi.json("/heard")).enabled], [false, false]);
  await pi.command("/plan off");
  assert.equal((await pi.command("/workflow mode")).text, "Workflow Mode is off.");
  await pi.command("/workflow mode on");
  await until(() => payload().enabled);
});

test("a mistyped word gets the nearest one, and changes nothing", async () => {
  assert.match((await pi.command("/workflow mode togle")).text, /Did you mean "toggle"\?\nUsage:/);
  assert.equal(payload().enabled, true);
});
