import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { AGENT_HOST_MARK } from "../../runtime/agents/host-protocol.ts";
import { WorkflowError } from "../../runtime/common/errors.ts";
import { answerQuestion } from "../../runtime/engine/answer.ts";
import { sendToOwner } from "../../runtime/engine/control/client.ts";
import { notificationsSent } from "../../runtime/engine/live-runs.ts";
import { open } from "../../runtime/engine/open.ts";
import { recoverRuns } from "../../runtime/engine/recovery.ts";
import { adopt } from "../../runtime/engine/start.ts";
import { indexRuns } from "../../runtime/store/run-index.ts";
import { never, TestEngine, until } from "../support/engine.ts";

async function stuckRun(t: any) {
  const engine = new TestEngine(t, { provider: never });
  const run = await engine.start(`return agent("a")`);
  await until(() => engine.requests.length === 1);
  const channelPath = run.folder.path("control.json");
  return { engine, run, channelPath, channel: JSON.parse(readFileSync(channelPath, "utf8")) };
}

function setEnv(t: any, name: string, value: string) {
  const before = process.env[name];
  process.env[name] = value;
  t.after(() => (before === undefined ? delete process.env[name] : Object.assign(process.env, { [name]: before })));
}

/** Its new owner is this process, and gets the handover as JSON. */
function detachingEngine(t: any, options = {}) {
  const engine = new TestEngine(t, options);
  engine.spawnOwner = async () => ({
    async take(handover) {
      const { host } = engine;
      const run = await adopt(JSON.parse(JSON.stringify(handover)), host.environmentIn(engine.project), host);
      return run.record.runId;
    },
    dismiss() {},
  });
  return engine;
}

test("a command crosses the channel whole, and an error comes back with its kind", async (t) => {
  const { engine, run } = await stuckRun(t);
  const text = "two\nlines\u2028and é";
  assert.deepEqual(await sendToOwner(run, { type: "steer", callId: "c1", text }), {});
  assert.equal(engine.journalOf(run).find(({ type }) => type === "call_steered").text, text);
  assert.equal((await sendToOwner(run, { type: "skip", callId: "c9" })).failure?.kind, "wrong_state");
  assert.equal((await sendToOwner(run, { type: "of-a-later-version" } as any)).failure?.kind, "usage");
});

test("of an abort and a pause at once, the second is refused, and the channel goes with the run", async (t) => {
  const { run, channel, channelPath } = await stuckRun(t);
  assert.equal(statSync(dirname(channel.address)).mode & 0o077, 0, "others can enter the socket's folder");
  const [abort, pause] = await Promise.all([sendToOwner(run, { type: "abort" }), sendToOwner(run, { type: "pause" })]);
  assert.deepEqual(abort, {});
  assert.equal(pause.failure?.kind, "wrong_state");
  assert.deepEqual([channelPath, dirname(channel.address)].filter(existsSync), []);
});

test("no command is obeyed without the token, from an agent's process, or for another machine", async (t) => {
  const { run, channel, channelPath } = await stuckRun(t);
  const elsewhere = { ...run, record: { ...run.record, owner: { pid: 1, host: "another-machine" } } };
  await assert.rejects(sendToOwner(elsewhere, { type: "pause" }), /on another machine/);
  writeFileSync(channelPath, JSON.stringify({ ...channel, token: "wrong" }));
  assert.equal((await sendToOwner(run, { type: "pause" })).failure?.kind, "policy_denied");
  writeFileSync(channelPath, JSON.stringify(channel));
  setEnv(t, AGENT_HOST_MARK, "pi/agent/");
  const refused = assert.rejects(sendToOwner(run, { type: "pause" }), { kind: "policy_denied" });
  delete process.env[AGENT_HOST_MARK];
  await refused;
  assert.equal(run.state.status, "running");
});

test("a temp folder that is too long for a socket does not cost the channel", async (t) => {
  const engine = new TestEngine(t, { provider: never });
  setEnv(t, "TMPDIR", join(engine.project, "x".repeat(120)));
  const run = await engine.start(`return agent("a")`);
  assert.deepEqual(await sendToOwner(run, { type: "pause" }), {});
});

test("a run that is detached while paused stays so, keeps its steered answer, and keeps its id", async (t) => {
  const engine = detachingEngine(t);
  const { promise: reply, resolve: send } = Promise.withResolvers<string>();
  engine.provider = ({ prompt }) => (prompt === "a" ? reply : "B");
  const old = await engine.start(`return [await agent("a"), await agent("b")]`);
  await until(() => engine.requests.length === 1);
  await old.send({ type: "steer", callId: "c1", text: "Be brief." });
  await old.send({ type: "pause" });
  send("A");
  await until(() => old.state.tally.completed === 1);
  await old.send({ type: "detach" });
  const run = open(old.record.runId, engine.host.places);
  assert.equal(indexRuns(engine.agentDir).length, 1);
  assert.equal(run.state.status, "paused");
  await assert.rejects(run.send({ type: "detach" }), /detached already/);
  await run.send({ type: "unpause" });
  assert.deepEqual((await run.done).result, ["A", "B"]);
  assert.equal(run.state.tally.replayed, 1);
  assert.deepEqual((await old.done).result, ["A", "B"], "the first handle follows the run");
});

test("detaching repeats no failed or skipped call, nor what the script made of them, but a later resume does", async (t) => {
  const engine = detachingEngine(t);
  const refused = { fault: { cause: "permanent", message: "No." }, usage: { output: 7 } } as const;
  engine.provider = ({ prompt }) => (prompt === "fails" ? refused : prompt === "skipped" ? never() : undefined);
  const old = await engine.start(`
    const first = [await agent("fails"), await agent("skipped"), await agent.read("none").catch(() => "unread")]
    return [await agent(JSON.stringify([first, budget.spent()])), await agent("last")]`);
  await until(() => engine.prompts.includes("skipped"));
  engine.provider = ({ prompt }) => (prompt === "last" && !old.isSuperseded ? { tool: true } : undefined);
  await old.send({ type: "skip", callId: "c2" });
  await until(() => engine.prompts.includes("last"));
  writeFileSync(join(engine.project, "none"), "now there");
  await old.send({ type: "detach" });

  const { runId, result, failures } = await open(old.record.runId, engine.host.places).done;
  const digest = '[[null,null,"unread"],7]';
  assert.deepEqual(result, [digest, "last"]);
  assert.deepEqual(
    engine.prompts.filter((prompt) => prompt !== "last"),
    ["fails", "skipped", digest],
  );
  assert.deepEqual(
    failures.map(({ callId }) => callId),
    ["c1", "c2", "c3"],
  );
  assert.match((await (await engine.resume(runId)).done).result[0], /"fails","skipped","now there"/);
});

test("detaching gives each agent a person's message once, whether it had begun or not", async (t) => {
  const engine = detachingEngine(t, { settings: { maxConcurrent: 1 } });
  const old = await engine.start(`return parallel(["begun", "queued"].map((prompt) => () => agent(prompt)))`);
  engine.provider = ({ steering }) => (old.isSuperseded ? steering.join() : { tool: true });
  await until(() => engine.requests.length > 0);
  await old.send({ type: "steer", callId: "c1", text: "one" });
  await old.send({ type: "steer", callId: "c2", text: "two" });
  await until(() => engine.requests.at(-1).steering.length > 0);
  await old.send({ type: "detach" });
  assert.deepEqual((await open(old.record.runId, engine.host.places).done).result, ["one", "two"]);
});

test("a run whose new process does not start goes on where it is", async (t) => {
  const engine = new TestEngine(t, { provider: never });
  engine.spawnOwner = () => Promise.reject(new WorkflowError("host_lost", "No pi."));
  const run = await engine.start(`return agent("a")`);
  await assert.rejects(run.send({ type: "detach" }), { kind: "host_lost" });
  await run.send({ type: "pause" });
  assert.equal(run.state.status, "paused");
});

test("an abort while a run is being detached wins, and nothing goes on", async (t) => {
  const engine = detachingEngine(t, { provider: never });
  const run = await engine.start(`return agent("a")`);
  await until(() => engine.requests.length === 1);
  const detaching = assert.rejects(run.send({ type: "detach" }), /aborted/);
  await until(() => readdirSync(run.folder.dir).some((name) => name.startsWith("owner-")));
  await run.send({ type: "abort" });
  await detaching;
  assert.equal(indexRuns(engine.agentDir).length, 1);
});

/** Gives a detached run that has come to a child which its approval did not cover. */
async function askingAboutChild(t: any) {
  const engine = detachingEngine(t, { isAttended: true });
  const file = engine.save("child.js", `return agent("of the child")`, { name: "child" });
  engine.ask = () => undefined;
  const run = await engine.start(`await agent("a"); return workflow(["child", "js"].join("."))`, { detach: true });
  await until(() => run.state.questions.size === 1);
  return { engine, file, run };
}

test("a detached run asks about a computed child, and runs the script that it showed", async (t) => {
  const { engine, file, run } = await askingAboutChild(t);
  const { question } = run.state.questions.get("c2");
  assert.equal(readFileSync(question.split("would run: ")[1], "utf8"), readFileSync(file, "utf8"));
  assert.match(run.state.waiting.reason, /child needs approval/);
  assert.deepEqual(engine.prompts, ["a"]);
  engine.save("child.js", `return agent("not what was shown")`, { name: "child" });
  assert.equal(await answerQuestion(run, "c2", "yes", engine.host), "answered");
  assert.equal((await run.done).result, "of the child");
  assert.deepEqual([...run.state.calls.keys()], ["c1", "c2", "c3"]);
});

for (const [command, status] of [
  [{ type: "answer", callId: "c2", value: false }, "failed"],
  [{ type: "abort" }, "cancelled"],
] as const) {
  test(`a detached run's computed child does not run after a refusal by ${command.type}`, async (t) => {
    const { engine, run } = await askingAboutChild(t);
    await run.send(command);
    assert.equal((await run.done).status, status);
    assert.deepEqual(engine.prompts, ["a"]);
  });
}

test("a detached run's pause and its end are each told once", async (t) => {
  const engine = detachingEngine(t, { provider: never });
  const run = await engine.start(`return agent("a")`, { detach: true });
  const news = async () =>
    (await recoverRuns(engine.host.places, indexRuns(engine.agentDir), [])).map(({ text }) => text).join();
  assert.equal(await news(), "");
  await run.send({ type: "pause" });
  assert.match(await news(), /is paused/);
  assert.equal(await news(), "");
  await run.send({ type: "abort" });
  assert.match(await news(), /has ended: cancelled/);
  assert.equal(await news(), "");
});

test("a notify command that fails is reported, and leaves the result as it is", async (t) => {
  const engine = new TestEngine(t, { settings: { notify: "echo no mail >&2; exit 3" } });
  const { runId } = await engine.run(`return "x".repeat(200000)`);
  await notificationsSent();
  const { status, warnings } = await open(runId as string, engine.host.places).done;
  assert.equal(status, "completed");
  assert.deepEqual(warnings, ["The notify command failed (exit code 3). It said: no mail"]);
  assert.deepEqual(engine.warnings, warnings);
});
