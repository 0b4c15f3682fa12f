import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { script } from "../../dev/lab/lab.ts";
import { list } from "../../runtime/commands/list.ts";
import { spend } from "../../runtime/commands/spend.ts";
import { WorkflowError } from "../../runtime/common/errors.ts";
import { open } from "../../runtime/engine/open.ts";
import { Recorder } from "../../runtime/engine/recorder.ts";
import { recoverRuns } from "../../runtime/engine/recovery.ts";
import { adopt, start } from "../../runtime/engine/start.ts";
import { parseScript } from "../../runtime/script/parse.ts";
import { foldEvents } from "../../runtime/store/fold.ts";
import { outcomeOf } from "../../runtime/store/outcome.ts";
import { removeExpiredRuns } from "../../runtime/store/retention.ts";
import { hasExpired, indexRuns, unfinishedLaunchesIn } from "../../runtime/store/run-index.ts";
import { openRun } from "../../runtime/store/stored-run.ts";
import { describeAllRuns, describeSpend } from "../../runtime/ui/list-text.ts";
import { describePlan } from "../../runtime/ui/plan-text.ts";
import { describeOutcome } from "../../runtime/ui/summary.ts";
import { allRunRowsOf, runRowsOf } from "../../runtime/views/runs.ts";
import { spendOf } from "../../runtime/views/spend.ts";
import { Checkout, sh } from "../support/checkout.ts";
import { never, TestEngine, until } from "../support/engine.ts";

const resumed = async (engine, { runId }, launch = {}, how = {}) => (await engine.resume(runId, launch, how)).done;
const bytesIn = (dir: string) =>
  fs
    .readdirSync(dir, { recursive: true, encoding: "utf8" })
    .reduce((sum, name) => sum + fs.statSync(join(dir, name)).size, 0);
const costing = (costUsd: number) => () => ({ usage: { costUsd } });

/** Its new owner is this process, and gets the handover as JSON. */
function detachingEngine(t, options = {}, change = (env) => env) {
  const engine = new TestEngine(t, options);
  engine.spawnOwner = async () => ({
    async take(handover) {
      const { host } = engine;
      const env = change(await host.environmentIn(engine.project));
      const run = await adopt(JSON.parse(JSON.stringify(handover)), env, host);
      return run.record.runId;
    },
    dismiss() {},
  });
  return engine;
}

test("ten answers add under 1% to a run of 20 MB, which stays one run", async (t) => {
  const engine = new TestEngine(t, { provider: ({ prompt }) => prompt.padEnd(25_000, "x") });
  let outcome = await engine.run(`
    const answers = await parallel(Array.from({ length: 400 }, (_, n) => () => (log("item " + n), agent("job " + n))))
    const given = []
    for (let n = 0; n < 10; n++) given.push(await agent.askUser("Question " + n))
    return [answers.length, given.join("")]`);
  const before = bytesIn(outcome.runDir);
  assert.ok(before > 20e6);
  for (let n = 0; n < 10; n++)
    outcome = await resumed(engine, outcome, {}, { answer: { callId: `c${401 + n}`, value: String(n) } });
  assert.deepEqual(outcome.result, [400, "0123456789"]);
  const growth = bytesIn(outcome.runDir) / before - 1;
  t.diagnostic(`${before} bytes grew by ${(growth * 100).toFixed(2)}%`);
  assert.ok(growth < 0.01);
  assert.equal(engine.requests.length, 400);
  assert.deepEqual(
    runRowsOf(engine.host.places).map(({ runId, status }) => [runId, status]),
    [[outcome.runId, "completed"]],
  );
  const stored = openRun(outcome.runDir);
  assert.deepEqual({ ...outcomeOf(stored), elapsedMs: 0 }, { ...outcome, elapsedMs: 0 }, "a reader sees another run");
  assert.equal(foldEvents(stored.events).logs.length, 400);
});

test("the journal is written in pieces, as thousands of large answers at once would pass the limit of a string", (t) => {
  const path = join(new TestEngine(t).agentDir, "journal.jsonl");
  const recorder = new Recorder(path);
  for (let n = 0; n < 40; n++) recorder.record({ type: "warning", message: "x".repeat(250_000) });
  assert.ok(fs.statSync(path).size > 8e6);
  recorder.close();
});

test("only other args, another script, child or model, or a rerun make a new run", async (t) => {
  const engine = new TestEngine(t);
  const body = `return [await agent("a"), await workflow("child.js")]`;
  engine.save("child.js", `return agent("b")`, { name: "child" });
  const first = await engine.run(body, { args: { n: 1 } });
  const from = async (launch: object, how = {}) => {
    const { runId, resumedFrom } = await resumed(engine, first, launch, how);
    assert.equal(resumedFrom, runId === first.runId ? undefined : first.runId);
    return runId === first.runId ? "same" : "new";
  };
  const source = (text: string) => ({ script: parseScript(script(text), "test.js") });
  for (const launch of [{}, { args: '{"n": 1}' }, { model: "test/main" }, { caps: { maxCostUsd: 9 } }, source(body)])
    assert.equal(await from(launch), "same", JSON.stringify(launch).slice(0, 80));
  assert.equal(await from({}, { retry: "c1" }), "same");
  for (const launch of [{ args: { n: 2 } }, { model: "test/small" }, source(`${body};`)])
    assert.equal(await from(launch), "new");
  assert.equal(await from({}, { kind: "rerun" }), "new");
  engine.save("child.js", `return agent("c")`, { name: "child" });
  assert.equal(await from(source(body)), "new");
});

test("a call that was refused or never began keeps its id", async (t) => {
  const engine = new TestEngine(t, { settings: { maxAgents: 2 } });
  const first = await engine.run(`return Promise.allSettled(["a", "b", "c", "d"].map((prompt) => agent(prompt)))`);
  engine.settings = {};
  const { live } = await resumed(engine, first);
  assert.deepEqual(
    live.map(({ callId, label }) => callId + label),
    ["c3c", "c4d"],
  );
});

test("the bill and the cap are the whole run's, also for an answer that was replaced", async (t) => {
  const engine = new TestEngine(t, { provider: costing(1), isAttended: true });
  const first = await engine.run(`return [await agent("a"), await agent("b")]`, { caps: { maxCostUsd: 3 } });
  const second = await resumed(engine, first, {}, { retry: "c1" });
  assert.deepEqual([second.usage.costUsd, second.totalUsage.costUsd], [1, 3]);
  assert.match(describeOutcome(second)[1], /\$3\.00 · \$1\.00 of it in this launch/);
  assert.match(
    describePlan(engine.questions.at(-1).plan, "").join(),
    /has cost \$2\.00 so far, which counts against its cap/,
  );
  const third = await resumed(engine, first, {}, { retry: "c2" });
  assert.deepEqual([third.status, third.totalUsage.costUsd], ["budget_exhausted", 3]);
});

test("a detach or a take-over that is refused leaves the run going", async (t) => {
  const reply = Promise.withResolvers<string>();
  const lackingModels = (env) => ({ ...env, allModels: { exactly: () => undefined } });
  const engine = detachingEngine(t, { isAttended: true, provider: () => reply.promise }, lackingModels);
  const run = await engine.start(`return agent("a")`);
  await until(() => engine.requests.length === 1);
  await assert.rejects(run.send({ type: "detach" }), { kind: "auth" });
  await assert.rejects(engine.resume(run.record.runId, { detach: true }), { kind: "auth" });
  engine.executorFactory.prepare = () => Promise.reject(new WorkflowError("cluster", "No."));
  for (const launch of [{}, { args: "other" }])
    await assert.rejects(engine.resume(run.record.runId, launch), { kind: "cluster" });
  reply.resolve("A");
  assert.equal((await run.done).result, "A");
  assert.equal(engine.requests.length, 1);
});

test("a resume whose dialog was open during a detach takes over from the new owner", async (t) => {
  const engine = detachingEngine(t, { isAttended: true, provider: () => ({ tool: true }) });
  const first = await engine.start(`return agent("a")`);
  engine.approve = async ({ type }) => {
    if (type === "take_over") return true;
    await first.send({ type: "detach" });
    return "once";
  };
  const run = await engine.resume(first.record.runId);
  engine.provider = () => "A";
  assert.equal((await run.done).result, "A");
  assert.equal(engine.journalOf(run).filter(({ type }) => type === "run_ended").length, 1);
  const turns = engine.requests.map(({ turn }) => turn);
  assert.ok(turns.length - new Set(turns).size <= 1, "more than the request in flight was sent again");
});

test("a question about spending is still open after a detach, and the list says that the run waits", async (t) => {
  const engine = detachingEngine(t, { isAttended: true, provider: costing(5), settings: { maxConcurrent: 1 } });
  const first = await engine.start(`return parallel(Array.from({ length: 10 }, (_, n) => () => agent("item " + n)))`);
  await until(() => first.state.questions.size === 1 && first.state.running.size === 1);
  const paid = engine.requests.length;
  await first.send({ type: "detach" });
  const run = open(first.record.runId, engine.host.places);
  await until(() => allRunRowsOf(engine.agentDir)[0].status === "waiting");
  assert.equal(engine.requests.length, paid);
  const [callId] = run.state.questions.keys();
  const listed = describeAllRuns(allRunRowsOf(engine.agentDir));
  assert.match(listed, new RegExp(`^Waiting for you\n.* waiting +\\$${5 * paid}\\.00 .*\n.*answer \\w+ ${callId}$`));
  await run.send({ type: "answer", callId, value: true });
  assert.equal((await run.done).totalUsage.costUsd, 50);
});

test("after two hours of sleep a live owner is not taken for dead, but another process with its id is", async (t) => {
  const engine = new TestEngine(t, { provider: never });
  const { folder, record } = await engine.start(`return agent("a")`);
  const twoHoursAgo = new Date(Date.now() - 7_200_000);
  fs.utimesSync(join(folder.dir, "owner.lock"), twoHoursAgo, twoHoursAgo);
  assert.deepEqual(await recoverRuns(engine.host.places, indexRuns(engine.agentDir), []), []);
  assert.equal(openRun(folder.dir).state.status, "running");
  await folder.writeRecord({ ...record, owner: { ...record.owner, started: "at another time" } });
  assert.equal(openRun(folder.dir).state.status, "interrupted");
});

test("what a killed launch has left is removed, and what a live one is making is not", async (t) => {
  const { engine } = new Checkout(t, { "a.txt": "old\n" }).commit();
  const gate = Promise.withResolvers<void>();
  const { prepare } = engine.executorFactory;
  engine.executorFactory.prepare = (base) => gate.promise.then(() => prepare(base));
  const launching = engine.run(`return 1`, { meta: { pi: { permissions: { write: true } } } });
  const snapshot = await until(() =>
    unfinishedLaunchesIn(engine.agentDir).find((dir) => fs.existsSync(join(dir, "launching.json"))),
  );

  const dead = spawn("true");
  await once(dead, "exit");
  const mark = { ...JSON.parse(fs.readFileSync(join(snapshot, "launching.json"), "utf8")), pid: dead.pid };
  for (const dir of [`${snapshot}-killed`, join(engine.agentDir, "workflow-runs", "test", "halfmade")]) {
    fs.mkdirSync(dir, { recursive: true });
    fs.writeFileSync(join(dir, "launching.json"), JSON.stringify(mark));
  }
  assert.deepEqual(runRowsOf(engine.host.places), []);
  await recoverRuns(engine.host.places, [], []);
  assert.deepEqual(unfinishedLaunchesIn(engine.agentDir), [snapshot]);
  gate.resolve();
  assert.equal((await launching).result, 1);
  assert.deepEqual(unfinishedLaunchesIn(engine.agentDir), []);
});

test("an expired run with unapplied changes is kept and not read again, and goes once they are applied", async (t) => {
  const checkout = new Checkout(t, { "a.txt": "old\n" }).commit();
  const { engine } = checkout;
  const first = await checkout.run([sh("echo new > a.txt")]);
  await resumed(engine, first);
  const ids = () => indexRuns(engine.agentDir).map(({ runId }) => runId);
  t.mock.timers.enable({ apis: ["Date"], now: Date.now() + 40 * 86_400_000 });
  await removeExpiredRuns(indexRuns(engine.agentDir), 30);
  assert.deepEqual(ids(), [first.runId]);
  assert.equal(hasExpired(indexRuns(engine.agentDir)[0], 30), false);
  t.mock.timers.reset();

  await resumed(engine, first, { args: "other" });
  await checkout.apply();
  t.mock.timers.enable({ apis: ["Date"], now: Date.now() + 80 * 86_400_000 });
  await removeExpiredRuns(indexRuns(engine.agentDir), 30);
  assert.deepEqual(ids(), []);
});

test("an apply is refused if the run was continued during its review, and an applied change can be redone", async (t) => {
  const checkout = new Checkout(t, { "a.txt": "old\n" }).commit();
  let text = "one";
  const first = await checkout.run([(folder) => sh(`echo ${text} > a.txt`)(folder)]);
  const retryWith = (next: string) => {
    text = next;
    return resumed(checkout.engine, first, {}, { retry: "c1" });
  };
  await assert.rejects(
    checkout.apply({ yes: false }, () => retryWith("two").then(() => true)),
    /continued meanwhile/,
  );
  await checkout.apply();
  assert.equal((await retryWith("three")).changes[0].state, "merged");
  await assert.rejects(checkout.apply(), /an earlier form of this work.*--undo$/);
  await checkout.apply({ undo: true });
  await checkout.apply();
  assert.equal(checkout.read("a.txt"), "three\n");
});

test("`last` does not pass over a run whose run.json is empty", async (t) => {
  const engine = new TestEngine(t);
  await engine.run(`return 1`);
  const path = join((await engine.run(`return 2`)).runDir, "run.json");
  fs.writeFileSync(path, "");
  await assert.rejects(engine.resume("last"), ({ kind, message }) => kind === "invalid_file" && message.includes(path));
});

test("a conversation that is damaged in the middle is named, and no fork gets half of it", async (t) => {
  const engine = new TestEngine(t, { provider: ({ turn }) => ({ tool: turn < 3 || undefined }) });
  const first = await engine.run(`await agent("a", { as: "a" }); return agent("fork", { from: "a" })`);
  const path = join(first.runDir, "agents", "c1-1.jsonl");
  fs.writeFileSync(path, fs.readFileSync(path, "utf8").replace('{"role":"assistant"', '{"role:"assistant"'));
  const { failures } = await resumed(engine, first, {}, { retry: "c2" });
  assert.ok(failures[0].message.includes(`${path} is damaged`), failures[0].message);
});

test("a launch whose signal has aborted leaves nothing, whenever that was", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  const request = { by: "person", caps: {}, script: parseScript(script(`return agent("a")`), "test.js") } as const;
  await assert.rejects(start(request, engine.host, AbortSignal.abort()), /was cancelled/);
  const late = new AbortController();
  engine.approve = () => late.abort() ?? "once";
  await assert.rejects(start(request, engine.host, late.signal), /was cancelled/);
  assert.deepEqual([indexRuns(engine.agentDir), engine.requests], [[], []]);
});

test("a malformed command is refused, and the journal stays readable", async (t) => {
  const engine = new TestEngine(t, { provider: never });
  const run = await engine.start(`return agent("a")`);
  await until(() => engine.requests.length === 1);
  const steers = [undefined, 7, null, { a: 1 }, " "].map((text) => ({ type: "steer", callId: "c1", text }));
  for (const command of [...steers, { type: "interrupt" }, { type: "answer", callId: "c1" }, { type: "skip" }, null])
    await assert.rejects(run.send(command as any), { kind: "usage" });
  assert.equal(openRun(run.folder.dir).state.status, "running");
});

test("spend counts live, ended and removed runs once each, and keeps no prompt", async (t) => {
  const engine = new TestEngine(t, {
    provider: ({ prompt }) => (prompt === "stuck" ? never() : { usage: { costUsd: 1 } }),
  });
  const old = await engine.run(`return [await agent("secret"), await agent("b", { model: "test/small" })]`, {
    meta: { name: "old" },
  });
  await resumed(engine, old, {}, { retry: "c1" });
  const beforeRemoval = spendOf(engine.agentDir);
  await removeExpiredRuns(indexRuns(engine.agentDir), -1);
  assert.deepEqual([indexRuns(engine.agentDir), spendOf(engine.agentDir)], [[], beforeRemoval]);

  await engine.run(`return agent("c")`);
  const live = await engine.start(`await agent("d"); return agent("stuck")`);
  await until(() => engine.journalOf(live).some(({ callId }) => callId === "c2"));
  const { costUsd, runs, byModel, byWorkflow, byProject } = spendOf(engine.agentDir);
  const named = (rows, key) => rows.map((row) => `${row[key]} ${row.costUsd}`);
  assert.deepEqual([costUsd, runs], [5, 3]);
  assert.deepEqual(named(byModel, "model"), ["test/main 4", "test/small 1"]);
  assert.deepEqual(named(byWorkflow, "workflow"), ["old 3", "test 2"]);
  assert.deepEqual(named(byProject, "project"), [`${engine.project} 5`]);
  assert.equal(spendOf(engine.agentDir, Date.now() + 3_600_000).costUsd, 0);

  const path = join(engine.agentDir, "workflow-spend.jsonl");
  assert.doesNotMatch(fs.readFileSync(path, "utf8"), /secret/);
  fs.appendFileSync(path, '\n{"formatVersion":1,"runId":"to');
  assert.match(
    describeSpend(spendOf(engine.agentDir)),
    /^Workflows have cost \$5\.00 .*workflow-spend.jsonl:3 is damaged/s,
  );
});

test("spend and list --all cover every project from any folder, and --since takes a time or a date", async (t) => {
  const engine = new TestEngine(t, { provider: costing(2) });
  const { runId } = await engine.run(`return agent("a")`);
  const elsewhere: any = { places: { ...engine.host.places, project: engine.agentDir } };
  const viewOf = async (command, flags: Record<string, string> = {}) =>
    (await command({ flags: new Map(Object.entries(flags)) }, elsewhere)).view;
  const rows = ({ runs }) => runs.map((row) => [row.runId, row.project, row.costUsd]);
  assert.deepEqual(rows(await viewOf(list)), []);
  assert.deepEqual(rows(await viewOf(list, { all: "" })), [[runId, engine.project, 2]]);

  t.mock.timers.enable({ apis: ["Date"], now: Date.now() + 3 * 86_400_000 });
  const costs = { "7d": 2, "2d": 0, "2001-2-3": 2, "2999-01-01": 0 };
  for (const [since, costUsd] of Object.entries(costs))
    assert.equal((await viewOf(spend, { since })).costUsd, costUsd, since);
  for (const since of ["7", "2026-02-30"]) await assert.rejects(viewOf(spend, { since }), { kind: "usage" });
  t.mock.timers.reset();
});
