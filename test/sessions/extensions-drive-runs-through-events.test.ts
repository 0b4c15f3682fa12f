// A second extension in real pi, which knows this package by its events alone.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { Lab, script, until } from "../../dev/lab/lab.ts";
import { ownPi } from "../support/own-pi.ts";

const lab = await Lab.open({ after });
const LOG = lab.write(join(lab.home, "heard.jsonl"), "");
const other = lab.write(
  join(lab.home, "other.ts"),
  `import { appendFileSync } from "node:fs"
export default (pi) => {
  const listen = (channel) => pi.events.on(channel, (data) => appendFileSync(${JSON.stringify(LOG)}, JSON.stringify({ channel, data }) + "\\n"))
  for (const name of ["started", "phase", "agent", "log", "completed", "failed"]) listen("workflows:" + name)
  pi.events.on("workflows:log", () => { throw new Error("A faulty listener") })
  const ask = (method, request) => {
    listen("workflows:rpc:" + method + ":reply:" + request.requestId)
    pi.events.emit("workflows:rpc:" + method, request)
  }
  pi.on("session_start", () => ask("status", { requestId: "early", runId: "last" }))
  pi.registerCommand("ask", { handler: async (line) => ask(...JSON.parse(line)) })
}`,
);
const pi = await ownPi(lab, ["-e", other]);
beforeEach(() => {
  lab.model.reset();
  pi.resetDialogs();
});

const heard = () =>
  lab
    .read(LOG)
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
const hear = async (channel: string, runId?: string) =>
  (await until(() => heard().find((one) => one.channel === channel && (!runId || one.data.runId === runId)))).data;

let serial = 0;
async function ask(method: string, request = {}) {
  const requestId = `r${++serial}`;
  await pi.command(`/ask ${JSON.stringify([method, { requestId, ...request }])}`);
  return hear(`workflows:rpc:${method}:reply:${requestId}`);
}

test("ping names the methods, and a request sent while the session starts is answered", async () => {
  assert.deepEqual(await ask("ping"), {
    success: true,
    data: { version: 1, methods: ["ping", "run", "status", "stop"] },
  });
  assert.match((await hear("workflows:rpc:status:reply:early")).error, /No workflow has run/);
});

test("a run is approved, announced step by step, and starts no turn of the main model", async () => {
  const source = script(`phase("Look"); log("hello " + args); return { said: await agent("Go", { label: "go" }) }`);
  const { runId } = (await ask("run", { script: source, args: "there" })).data;
  const { tokens, totalUsage, ...ending } = await hear("workflows:completed", runId);
  const outcome = await pi.outcome(runId);

  assert.deepEqual(
    pi.dialogs.map(({ options }) => options[0]),
    ["Run once"],
  );
  assert.deepEqual(ending, { runId, status: "completed", returnValue: { said: "ok" }, agentCount: 1 });
  assert.deepEqual([tokens, totalUsage], [outcome.usage, outcome.totalUsage]);
  const agent = { runId, callKey: "c1", phase: "Look", label: "go" };
  const { scriptPath } = JSON.parse(lab.read(join(outcome.runDir, "run.json")));
  assert.deepEqual(
    heard()
      .filter(({ data }) => data.runId === runId)
      .slice(0, -1)
      .map(({ channel, data }) => [channel, data]),
    [
      ["workflows:started", { runId, name: "test", scriptPath }],
      ["workflows:phase", { runId, title: "Look" }],
      ["workflows:log", { runId, message: "hello there" }],
      ["workflows:agent", { ...agent, status: "queued", agentId: null }],
      ["workflows:agent", { ...agent, status: "running", agentId: "c1-1" }],
      ["workflows:agent", { ...agent, status: "completed", agentId: "c1-1" }],
    ],
  );
  assert.ok(!pi.events.some(({ type }) => type === "agent_start"));
});

test("a run is watched and stopped, also across /new", async () => {
  lab.model.respond = () => new Promise(() => {});
  const { runId } = (await ask("run", { script: script(`phase("Wait"); await agent("Wait")`), confirmRun: true })).data;
  await until(() => lab.model.open === 1);
  await pi.request({ type: "new_session" });
  const { status, phases } = (await ask("status", { runId })).data;
  assert.deepEqual([status, phases[0].title, phases[0].calls[0].status], ["running", "Wait", "running"]);

  assert.deepEqual((await ask("stop", { runId })).data, { runId, stopped: true });
  const ending = await hear("workflows:failed", runId);
  assert.deepEqual([ending.status, ending.error, ending.agentCount], ["cancelled", "The run was aborted.", 1]);
  assert.deepEqual((await ask("stop", { runId })).data, { runId, stopped: false });
  await until(() => lab.model.open === 0);
});

test("a refused, mistyped or unknown request is an error, and launches nothing", async () => {
  const started = () => heard().filter(({ channel }) => channel === "workflows:started").length;
  const before = started();
  const source = script(`return agent("Go")`);
  pi.answer = () => "Cancel";
  for (const [method, request, error] of [
    ["run", { script: source }, /did not approve/],
    ["run", { script: source, maxCostUSD: 1 }, /Did you mean "maxCostUsd"/],
    ["run", { script: source, confirmRun: false }, /confirmRun is false/],
    ["run", { script: 7 }, /script must be string/],
    ["status", { runId: "nosuchrun" }, /There is no run/],
    ["stop", {}, /runId is missing/],
  ] as const) {
    const reply = await ask(method, request);
    assert.equal(reply.success, false);
    assert.match(reply.error, error);
  }
  assert.deepEqual([started(), lab.model.requests], [before, []]);
});
