import assert from "node:assert/strict";
import { test } from "node:test";
import { plan, until } from "../../dev/lab/lab.ts";
import { dirOf, eventsIn, fanOut, holdReplies, journaled, numbered, promptsOf } from "../../dev/lab/runs.ts";
import { sharedOwnPi } from "../support/own-pi.ts";

const { lab, pi } = await sharedOwnPi();
lab.write("note.txt", "the note");
const READ = { tool: "read", args: { path: "note.txt" } };
const QUICK = { retry: { baseDelayMs: 1 } };
const statusOf = (runId: string) => pi.json(`/workflow status ${runId} --json`);

test("429 twice and then success: the call completes, after a wait and a probe, and repeats no tool", async () => {
  const prompt = plan(READ, { status: 429, times: 2, echoTool: true });
  const { result, failures, runDir } = await pi.run(fanOut([prompt], { retry: { baseDelayMs: 20, jitter: 0 } }));
  assert.deepEqual([result, failures], [["the note"], []]);
  const sent = lab.agentRequests.map(({ turn, prompt }) => (prompt === "Say OK." ? "probe" : turn));
  assert.deepEqual([sent, eventsIn(runDir, "call_retrying")[0].delayMs], [[0, 1, 1, "probe", 1], 20]);
  assert.equal(eventsIn(runDir, "call_activity").length, 1);
});

test("a request that alone gets 500 for ever is sent exactly maxAttempts times, and one that gets 400 once", async () => {
  for (const [status, maxAttempts, requests] of [
    [500, undefined, 3],
    [503, 5, 5],
    [500, 1, 1],
    [400, 5, 1],
  ]) {
    lab.model.reset();
    const prompt = plan({ status });
    const outcome = await pi.run(fanOut([prompt], { retry: { baseDelayMs: 1, maxAttempts } }));
    assert.deepEqual(
      {
        requests: promptsOf(lab).filter((sent) => sent === prompt).length,
        result: outcome.result,
        kind: outcome.failures[0].kind,
      },
      { requests, result: [null], kind: "provider" },
    );
    assert.match(outcome.failures[0].message, new RegExp(`^${status} scripted failure`));
  }
});

for (const [name, flags] of Object.entries({ "a slot": "--concurrency 1", "the budget": "--budget 9000" })) {
  test(`a 429 and its Retry-After hold back the calls that wait for ${name} too`, async () => {
    const replies = holdReplies(lab);
    const runId = await pi.start(pi.lineFor(fanOut(["a", "b", "c"], QUICK), flags));
    await replies.reach(1);
    const refusedAt = Date.now();
    await replies.release(replies.prompts[0], { status: 429, headers: { "retry-after-ms": "400" } });
    replies.open();
    assert.equal((await pi.outcome(runId)).calls.completed, 3);
    for (const { receivedAt } of lab.agentRequests.slice(1)) assert.ok(receivedAt >= refusedAt + 400);
  });
}

const STOPPERS = [
  ["auth", { status: 401, error: "Invalid API key" }],
  ["quota", { status: 400, error: "Your credit balance is too low" }],
] as const;
for (const [kind, step] of STOPPERS) {
  test(`${step.status} "${step.error}" stops dispatch, keeps the answer that was under way, and can be resumed`, async () => {
    const replies = holdReplies(lab);
    const runId = await pi.start(pi.lineFor(fanOut(numbered(6)), "--concurrency 2 --wait 1h"));
    await replies.reach(2);
    await replies.release("job 1", step);
    await replies.release("Say OK.", step);
    await journaled(lab, runId, "call_ended", 5);
    replies.open();
    const { status, error, calls } = await pi.outcome(runId);
    assert.deepEqual([status, error.kind, calls.completed, lab.agentRequests.length], ["failed", kind, 1, 3]);
    assert.ok(error.message.includes(step.error));
    const resumed = await pi.finish(`/workflow resume ${runId}`);
    assert.deepEqual([resumed.status, resumed.calls.replayed], ["completed", 1]);
  });
}

test("an error that only quotes a word such as billing fails its own call, and not the run", async () => {
  lab.model.respond = () => ({ status: 400, error: "Invalid schema: 'billing' has no type" });
  const { status, failures } = await pi.run(fanOut(["a"]));
  assert.deepEqual([status, failures[0].kind], ["completed", "provider"]);
});

test("a tool call that the model's own limit cuts off is paid for three times at most, and is never an answer", async () => {
  const schema = { type: "object", properties: { path: { type: "string" } } };
  for (const [tool, options] of Object.entries({ read: {}, StructuredOutput: { schema } })) {
    lab.model.reset();
    lab.model.respond = ({ turn }) => (turn < 6 ? { tool, args: { path: "abc ".repeat(17_000) } } : { status: 400 });
    const { result, failures } = await pi.run(fanOut(["a"], {}, options));
    assert.deepEqual([result, failures[0]?.kind, lab.agentRequests.length], [[null], "output_limit", 3]);
  }
});

test("pause lets open calls end and holds back the rest, and resume goes on in the same run", async () => {
  const replies = holdReplies(lab);
  const runId = await pi.start(pi.lineFor(fanOut(["a", "b"]), "--concurrency 1"));
  await replies.reach(1);
  await pi.command(`/workflow pause ${runId}`);
  replies.open();
  await journaled(lab, runId, "call_delivered");
  const { status, calls } = await statusOf(runId);
  assert.deepEqual([status, calls.completed], ["paused", 1]);
  assert.match((await pi.command(`/workflow resume ${runId}`)).text, /goes on/);
  assert.deepEqual((await pi.outcome(runId)).result, ["re a", "re b"]);
  const turns = eventsIn(dirOf(lab, runId)).filter(({ type }) => /paused|attempt_started/.test(type));
  assert.deepEqual(
    turns.map(({ type }) => type),
    ["attempt_started", "paused", "unpaused", "attempt_started"],
  );
});

test("the model pauses, unpauses and aborts with workflow_status, and abort hangs up on the provider", async () => {
  const replies = holdReplies(lab);
  const runId = await pi.start(pi.lineFor(fanOut(numbered(3)), "--concurrency 2"));
  await replies.reach(2);
  for (const [action, status] of Object.entries({ pause: "paused", unpause: "running", abort: "cancelled" }))
    assert.equal((await pi.tool("workflow_status", { action })).details.status, status);
  await until(() => lab.model.open === 0);
  assert.deepEqual([(await pi.outcome(runId)).calls.cancelled, lab.agentRequests.length], [3, 2]);
  assert.match((await pi.command(`/workflow abort ${runId}`)).text, /already ended: cancelled/);
});

// Last, as a request or a host that was given up may still be on its way out when the run ends.
test("a silent request is given up and sent again, and silence for ever fails as stalled", async () => {
  lab.settings({ stallMinutes: 0.015 });
  let silences = 0;
  holdReplies(lab, ({ prompt }) => prompt === "never" || silences++ === 0);
  // On a busy machine a reply that does come can be too late as well.
  const once = await pi.run(fanOut(["once"], { retry: { baseDelayMs: 1, maxAttempts: 10 } }));
  assert.deepEqual(once.result, ["re once"]);
  const never = await pi.run(fanOut(["never"], { retry: { baseDelayMs: 1, maxAttempts: 2 } }));
  assert.equal(never.failures[0].kind, "stalled");
});
