import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { script } from "../../dev/lab/lab.ts";
import { parseScript } from "../../runtime/script/parse.ts";
import { findCall } from "../../runtime/store/state.ts";
import { openRun } from "../../runtime/store/stored-run.ts";
import { textsOf } from "../../runtime/ui/call-texts.ts";
import { describeCall } from "../../runtime/ui/model-text.ts";
import { never, TestEngine, until } from "../support/engine.ts";

/** Each answer is the messages of its conversation. */
const recite = ({ before, prompt }) => [...before, prompt].join(" > ");
const sentBy = (engine) => engine.requests.splice(0).map(recite);
const startFollowUp = (engine, { runId }, call, text, launch = {}) =>
  engine.resume(runId, launch, { followUps: [{ call, text }], keepsFinished: true });
const followUp = async (...args: Parameters<typeof startFollowUp>) => (await startFollowUp(...args)).done;
const resumed = async (engine, { runId }, how = {}, launch = {}) => (await engine.resume(runId, launch, how)).done;

const PAIR = `return parallel(["a", "b"].map((prompt) => () => agent(prompt, { label: prompt })))`;

async function afterRun(t, body = PAIR) {
  const engine = new TestEngine(t, { provider: recite });
  const first = await engine.run(body);
  sentBy(engine);
  return { engine, first };
}

test("the new answer replaces the old, and only the calls that used it and its forks run again", async (t) => {
  const { engine, first } = await afterRun(
    t,
    `const [a, b] = await Promise.all([agent("a", { as: "a" }), agent("b")])
    return [await agent("of " + a), await agent("of " + b), await agent("fork", { from: "a" })]`,
  );
  const second = await followUp(engine, first, "c1", "more");
  assert.deepEqual(second.result, ["of a > more", "of b", "a > more > fork"]);
  assert.deepEqual(sentBy(engine), ["a > more", "of a > more", "a > more > fork"]);
  assert.deepEqual((await resumed(engine, second)).result, second.result);
  assert.deepEqual(sentBy(engine), [], "a resume paid again");
  await assert.rejects(followUp(engine, second, "c5", "?"), /no longer makes the call c5. Its label now belongs to c7/);
  const third = await followUp(engine, second, "c7", "of the fork");
  assert.deepEqual(sentBy(engine), ["a > more > fork > of the fork"]);
  assert.equal(third.calls.replayed, 4);
});

test("a call is followed up again after a replay, and keeps its earlier answers, until a retry or a rerun", async (t) => {
  const { engine, first } = await afterRun(t);
  const second = await followUp(engine, first, "a", "one");
  const replay = await resumed(engine, second);
  const last = await followUp(engine, replay, "a", "two");
  assert.deepEqual(last.result, ["a > one > two", "b"]);
  const run = openRun(first.runDir);
  assert.deepEqual(textsOf(findCall(run.state, "c1"), run.events), {
    prompt: { value: "a" },
    replaced: [{ value: "a" }, { value: "a > one" }],
    steering: ["one", "two"],
    answer: { value: "a > one > two" },
  });
  assert.match(describeCall(run, "a").text, /a > one > two\nIts earlier answer, since replaced:\na > one$/);
  assert.deepEqual((await resumed(engine, last, { retry: "a" })).result, ["a", "b"]);
  assert.deepEqual((await resumed(engine, last, { kind: "rerun" })).result, ["a", "b"]);
});

test("a follow-up whose launch died before it reached the call is not lost, not even to another", async (t) => {
  const { engine, first } = await afterRun(t);
  await followUp(engine, first, "a", "one");
  const path = join(first.runDir, "journal.jsonl");
  writeFileSync(path, readFileSync(path, "utf8").replace(/(?<="amends":"c1".*\n)[\s\S]*/, ""));
  assert.deepEqual((await followUp(engine, first, "c1", "two")).result, ["a > one\n\ntwo", "b"]);
});

for (const stopsAt of [1, 2]) {
  test(`a follow-up that is stopped in its turn ${stopsAt} is finished by a resume, and has its text once`, async (t) => {
    const { engine, first } = await afterRun(t);
    engine.provider = ({ turn }) => (turn < stopsAt ? { tool: true } : never());
    const run = await startFollowUp(engine, first, "a", "more");
    await until(() => engine.requests.length === stopsAt);
    await run.send({ type: "abort" });
    const stopped = await run.done;
    engine.provider = ({ spec, turn }) => ({
      value: { turn, stored: spec.earlier.lines.filter(({ role }) => role === "user").map(({ content }) => content) },
    });
    const { result } = await resumed(engine, stopped);
    assert.deepEqual(result, [{ turn: stopsAt, stored: stopsAt === 1 ? ["a"] : ["a", "more"] }, "b"]);
    assert.equal(engine.requests.at(-1).prompt, "more");
    engine.provider = recite;
    assert.equal((await followUp(engine, stopped, "a", "too")).result[0], "a > more > too");
  });
}

test("a failed call is followed up, and a follow-up that fails is reported and tried again by a resume", async (t) => {
  const engine = new TestEngine(t);
  const failing = ({ prompt, turn }) =>
    prompt === "b"
      ? "b"
      : turn === 1
        ? { tool: true as const }
        : { end: { failure: { kind: "gate" as const, message: "Red" } } };
  engine.provider = failing;
  const second = await followUp(engine, await engine.run(PAIR), "a", "hint");
  assert.deepEqual(second.result, [null, "b"]);
  assert.equal(second.failures[0].kind, "gate");
  engine.provider = recite;
  assert.deepEqual((await resumed(engine, second)).result, ["a > hint", "b"]);
});

test("a follow-up pays for no other call that had failed, and still reports it", async (t) => {
  const engine = new TestEngine(t);
  engine.provider = ({ prompt }) => (prompt === "b" ? { fault: { cause: "permanent" } } : undefined);
  const first = await engine.run(PAIR);
  engine.provider = recite;
  sentBy(engine);
  const { result, failures } = await followUp(engine, first, "a", "more");
  assert.deepEqual(sentBy(engine), ["a > more"]);
  assert.deepEqual(result, ["a > more", null]);
  assert.equal(failures[0].label, "b");
});

test("what the call cost before counts toward the cap, and a text that a cap held back is not lost", async (t) => {
  const engine = new TestEngine(t, { provider: (request) => ({ value: recite(request), usage: { costUsd: 1 } }) });
  const first = await engine.run(`return agent("a")`);
  const held = await followUp(engine, first, "c1", "one", { caps: { maxCostUsd: 1 } });
  assert.equal(held.status, "budget_exhausted");
  const { result } = await followUp(engine, held, "c1", "two", { caps: { maxCostUsd: 9 } });
  assert.equal(result, "a > one\n\ntwo");
});

test("an answer that was kept from another model is followed up on today's, and the others stay kept", async (t) => {
  const { engine, first } = await afterRun(t);
  const kept = await resumed(engine, first, { keepsFinished: true }, { model: "test/small" });
  const second = await followUp(engine, kept, "a", "more");
  assert.deepEqual((await resumed(engine, second)).result, ["a > more", "b"]);
  assert.deepEqual(
    engine.requests.map(({ spec }) => spec.model.id),
    ["small"],
  );
});

test("answers that were steered stand, and can be followed up", async (t) => {
  const steered = Promise.withResolvers<void>();
  const engine = new TestEngine(t, { provider: (request) => steered.promise.then(() => recite(request)) });
  const run = await engine.start(PAIR);
  await until(() => engine.requests.length === 2);
  for (const callId of ["c1", "c2"]) await run.send({ type: "steer", callId, text: "left" });
  steered.resolve();
  const first = await run.done;
  sentBy(engine);
  await resumed(engine, await followUp(engine, first, "a", "more"));
  assert.deepEqual(sentBy(engine), ["a > left > more"]);
});

test("a text that the script gave no chance to send is reported", async (t) => {
  const { engine, first } = await afterRun(t);
  const other = parseScript(script(`return agent("b")`), "other.js");
  const { warnings } = await followUp(engine, first, "a", "more", { script: other });
  assert.match(warnings.join(), /follow-up was not sent.*: more/);
});

test("a call with no conversation is refused before anything runs, and the refusal names retry", async (t) => {
  const { engine, first } = await afterRun(
    t,
    `await agent("a"); await agent.files("*"); await agent("x", { from: "nobody" }).catch(() => {})`,
  );
  const agents = join(first.runDir, "agents");
  for (const name of readdirSync(agents)) rmSync(join(agents, name));
  const reasons = { c1: "Cannot read", c2: "It is no agent", c3: "never started" };
  for (const [call, reason] of Object.entries(reasons))
    await assert.rejects(followUp(engine, first, call, "more"), new RegExp(`${reason}.*/workflow retry \\w+ ${call}$`));
  assert.deepEqual(sentBy(engine), []);
});
