import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { never, TestEngine, until } from "../support/engine.ts";
import { LIMIT_MS } from "../support/time.ts";

const ceiling = { permissions: { shell: true, write: true }, shellAllowlist: ["make"], allowInPlace: true };
const meta = { pi: { permissions: { shell: true }, retry: { baseDelayMs: 1 } } };
const MAKE = `return agent.exec(["make"]).then(({ stdout }) => stdout, ({ kind }) => kind)`;
const MADE = { answer: { value: { exitCode: 0, stdout: "made", stderr: "" } } };
const LOST = { failure: { kind: "host_lost", message: "The agent host died." } } as const;

/** Each attempt of a command takes the next of these ends. With none, it goes on until it is cancelled. */
function engineFor(t, ends: (object | undefined)[], options = {}) {
  const engine = new TestEngine(t, { ceiling, ...options });
  const git = (...words: string[]) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@localhost", ...words], { cwd: engine.project });
  writeFileSync(join(engine.project, "a.txt"), "a");
  for (const words of [
    ["init", "-q"],
    ["add", "-A"],
    ["commit", "-qm", "start"],
  ])
    git(...words);
  engine.executor.start = (_spec, onEvent) => {
    const end = ends.shift();
    if (end) setImmediate(() => onEvent({ type: "ended", ...end }));
    return { send: ({ type }) => type === "cancel" && !end && setImmediate(() => onEvent({ type: "ended" })) };
  };
  return engine;
}

async function cutOff(engine: TestEngine, ends: unknown[], inPlace: boolean) {
  const left = ends.length;
  const run = await engine.start(MAKE, { meta, inPlace });
  await until(() => ends.length < left);
  await run.send({ type: "interrupt", message: "Quit." });
  return run.record.runId;
}

test("a command whose host is lost is tried again as often as an agent, but never in place", async (t) => {
  for (const [ends, inPlace, result, unused] of [
    [[LOST, LOST, MADE], false, "made", 0],
    [[LOST, LOST, LOST, MADE], false, "host_lost", 1],
    [[LOST, MADE], true, "host_lost", 1],
  ] as any) {
    const outcome = await engineFor(t, ends).run(MAKE, { meta, inPlace });
    assert.deepEqual([outcome.result, ends.length], [result, unused]);
  }
});

test("a call whose git is killed is tried again", async (t) => {
  const real = execFileSync("sh", ["-c", "command -v git"], { encoding: "utf8" }).trim();
  const { PATH } = process.env;
  t.after(() => Object.assign(process.env, { PATH }));
  for (const [body, word, result] of [
    [`return agent.files("*")`, "ls-files", ["a.txt"]],
    [MAKE, "status", "made"],
  ] as const) {
    const engine = engineFor(t, [MADE, MADE], { provider: never, isAttended: true });
    const [bin, flag] = [join(engine.agentDir, "bin"), join(engine.agentDir, "killed")];
    mkdirSync(bin);
    const killer = `case " $* " in *" ${word} "*) mkdir ${flag} 2>/dev/null && kill -9 $$;; esac; exec ${real} "$@"`;
    writeFileSync(join(bin, "git"), `#!/bin/sh\n${killer}`, { mode: 0o755 });
    engine.ask = () => {
      process.env.PATH = `${bin}:${PATH}`;
      return "go";
    };
    const run = await engine.start(`await agent.askUser("Go?"); ${body}`, { meta: body === MAKE ? meta : {} });
    assert.deepEqual(
      [(await run.done).result, existsSync(flag), run.state.calls.get("c2").attempts],
      [result, true, 2],
    );
    process.env.PATH = PATH;
  }
});

test("a command that was cut off runs again in a fresh worktree, and the run says so", async (t) => {
  const ends = [undefined, MADE];
  const engine = engineFor(t, ends);
  const { result, warnings } = await (await engine.resume(await cutOff(engine, ends, false))).done;
  assert.equal(result, "made");
  assert.match(warnings.join(), /"make" \(c1\) was cut off before it ended, so it runs again/);
});

test("in place it is repeated only after a yes, which covers no later cut", async (t) => {
  const ends = [undefined, undefined, MADE];
  const engine = engineFor(t, ends);
  const runId = await cutOff(engine, ends, true);
  const resume = async () => (await engine.resume(runId)).done;
  const answer = ({ questions }, value: boolean) =>
    engine.resume(runId, {}, { answer: { callId: questions[0].callId, value } });

  await resume();
  const asked = await resume();
  assert.deepEqual([asked.status, ends.length], ["waiting", 2]);
  assert.match(asked.questions[0].question, /"make" \(c1\) was cut off.*Run it again/);
  const second = await answer(asked as any, true);
  await until(() => ends.length === 1);
  await second.send({ type: "abort" });
  const declined = await (await answer((await resume()) as any, false)).done;
  assert.deepEqual([declined.result, ends.length], ["skipped", 1]);
  assert.equal((await (await engine.resume(runId, {}, { retry: "c1" })).done).result, "made");
});

test("a phase's time limit ends its question, and refuses a later one", async (t) => {
  const engine = new TestEngine(t, { isAttended: true, provider: never });
  const body = `phase("p")
    const ask = () => agent.askUser("Well?").catch(({ kind }) => kind)
    const [first] = await Promise.all([ask(), agent("works").catch(() => {})])
    return [first, await ask()]`;
  const run = await engine.start(body, { meta: { pi: { budgets: { phase: { maxTimeMs: LIMIT_MS } } } } });
  await until(() => engine.requests.length === 1);
  engine.clock.skip();
  assert.deepEqual((await run.done).result, ["budget_exhausted", "budget_exhausted"]);
});

test("an agent's first turn resets the count of its lost hosts, as any later one does", async (t) => {
  const engine = new TestEngine(t);
  const replies = [{ end: LOST }, { end: LOST }, { tool: true }, { end: LOST }, { end: LOST }, "done"];
  engine.provider = () => replies.shift() as any;
  assert.equal((await engine.run(`return agent("a")`, { meta: { pi: { retry: meta.pi.retry } } })).result, "done");
});

test("the journal has what each call waits for, and since when", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  engine.provider = ({ prompt }) =>
    prompt === "fails" ? { fault: { cause: "transient", status: 500 } } : prompt === "source" ? never() : undefined;
  const body = `return Promise.all([agent("source", { as: "s" }), agent("fork", { from: "s" }), agent("fails"), agent.askUser("Well?")])`;
  const run = await engine.start(body, { meta: { pi: { retry: { baseDelayMs: 20_000 } } } });
  await until(() => run.state.calls.get("c3")?.wait);
  const calls = [...run.state.calls.values()];
  assert.deepEqual(
    calls.map(({ wait }) => wait?.reason),
    [undefined, "source", "retry", "person"],
  );
  assert.ok(calls[1].wait.since >= calls[1].queuedAt);
  assert.deepEqual([calls[1].note, run.state.waiting], ["waiting for the call that it forks", undefined]);
});
