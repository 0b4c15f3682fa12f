import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { until } from "../../dev/lab/lab.ts";
import { acting, commitFiles, node, setPolicy } from "../../dev/lab/repository.ts";
import { foldEvents } from "../../runtime/store/fold.ts";
import { openRun } from "../../runtime/store/stored-run.ts";
import { describeCallView } from "../../runtime/ui/call-status.ts";
import { callViewOf } from "../../runtime/views/call.ts";
import { TestEngine } from "../support/engine.ts";
import { realAgents } from "../support/real-agents.ts";

const usage = { input: 1, output: 1, cacheRead: 0, cacheWrite: 0, costUsd: 0 };

/** Each with its second. */
const STORY: [number, string, object?][] = [
  [0, "call_queued", { workflow: 0, label: "look", prompt: { value: "" }, model: "a/b" }],
  [2, "attempt_started", { attempt: 1 }],
  [3, "request_sent"],
  [7, "call_usage", { usage }],
  [7, "call_activity", { text: "grep foo" }],
  [7, "call_activity", { text: "read a.js" }],
  [8, "activity_ended", { text: "read a.js" }],
  [12, "activity_ended", { text: "grep foo" }],
  [12, "request_sent"],
  [13, "call_retrying", { message: "429", delayMs: 6000 }],
  [13, "call_waiting", { reason: "provider" }],
  [19, "request_sent", { isRepeat: true }],
  [19, "call_waiting"],
];

function viewAt(second: number) {
  const story = STORY.filter(([at]) => at <= second).map(([at, type, fields]) => ({
    ...{ type, callId: "c1", at: at * 1000 },
    ...fields,
  }));
  const events = [{ type: "run_started", at: 0, description: "", phases: [], budget: {}, cautions: [] }, ...story];
  const run = { events, state: foldEvents(events), record: { runId: "r" }, folder: { tailOf() {} } };
  return callViewOf(run, "look", second * 1000);
}

test("a call says what it is doing and since when, at each point of its life", () => {
  const doingAt = (second: number) => viewAt(second).doing.map(({ text, forMs }) => `${text} ${forMs / 1000}`);
  assert.deepEqual([1, 5, 7, 10, 15, 99].map(doingAt), [
    ["waiting for a slot 1"],
    ["waiting for the model 2"],
    ["grep foo 0", "read a.js 0"],
    ["grep foo 3"],
    ["waiting for the provider 2"],
    ["waiting for the model 80"],
  ]);
});

test("each turn has its waits, its model's time and each tool's", () => {
  const view = viewAt(99);
  const tools = [
    { text: "grep foo", ms: 5000 },
    { text: "read a.js", ms: 1000 },
  ];
  assert.deepEqual(view.turns, [
    { waitedMs: { slot: 2000 }, requests: 1, modelMs: 4000, tools },
    { waitedMs: { provider: 6000 }, requests: 2, modelMs: 81_000, tools: [] },
  ]);
  assert.match(describeCallView(view), /\nNow: waiting for the model \(for 1m20s, since .*\)\n/);
  assert.match(describeCallView(view), /\n {2}2\. waited 6s \(provider\) · model 1m21s in 2 requests$/);
});

test("a request that is sent again belongs to its turn, and the times outlast a resume", async (t) => {
  const engine = new TestEngine(t);
  engine.provider = ({ turn, tries }) =>
    turn === 1 ? { tool: true } : tries === 1 ? { fault: { cause: "transient", isOwn: true } } : "done";
  const meta = { pi: { retry: { baseDelayMs: 0 } } };
  const { runId, runDir } = await engine.run(`await agent("a")`, { meta });
  await (await engine.resume(runId)).done;
  const { turns, answer } = callViewOf(openRun(runDir), "c1");
  assert.deepEqual(
    [turns.map(({ requests, tools }) => [requests, tools.length]).join(" "), answer],
    ["1,1 2,0", "done"],
  );
});

test("the end of a running command's output can be seen, as text, and is not kept", async (t) => {
  const { lab, engine } = await realAgents(t);
  commitFiles(lab, { "a.js": "" });
  setPolicy(lab);
  const code = String.raw`console.log("\x1b[31m::error::first\x1b[0m\n10%\r50%"); setInterval(() => {}, 1000)`;
  const body = `await Promise.allSettled([${acting([node(code)])}, agent.exec(["node", "-e", ${JSON.stringify(code)}])])`;
  const run = await engine.start(body, { meta: { pi: { permissions: { write: true, shell: true } } } });
  const viewOf = (callId: string) => callViewOf(openRun(run.folder.dir), callId);
  await until(() => run.folder.tailOf("c1") && run.folder.tailOf("c2"));
  assert.match(describeCallView(viewOf("c1")), /\nNow: bash node -e .*\n {2}\| ::error::first\n {2}\| 50%\n1 turn/);
  assert.match(describeCallView(viewOf("c2")), /\nNow: running .*\n {2}\| ::error::first\n {2}\| 50%$/);
  await run.send({ type: "abort" });
  assert.deepEqual(
    [viewOf("c1").doing, readdirSync(run.folder.agentsDir).filter((name) => name.endsWith(".tail"))],
    [[], []],
  );
});
