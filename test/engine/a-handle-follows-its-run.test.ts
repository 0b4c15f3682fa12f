import assert from "node:assert/strict";
import { cpSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { open } from "../../runtime/engine/open.ts";
import { never, TestEngine, until } from "../support/engine.ts";

const asStored = (events: unknown) => JSON.parse(JSON.stringify(events));

/** A run whose second call waits for `finish`. */
async function halfDone(engine: TestEngine, body = `await agent("a"); return agent("b")`) {
  const { promise, resolve: finish } = Promise.withResolvers<string>();
  engine.executor.provider = ({ prompt }) => (prompt === "b" ? promise : prompt);
  const run = await engine.start(body);
  await until(() => engine.requests.length === 2);
  return { run, finish };
}

test("events(from) gives the journal from that position, whether it is past or still to come", async (t) => {
  const engine = new TestEngine(t);
  const { run, finish } = await halfDone(engine);
  const now = run.state.eventCount;
  const positions = [0, 2, now, now + 2];
  const streams = positions.map((from) => run.events(from));
  const byDefault = run.events();
  finish("end");
  await run.done;
  const journal = engine.journalOf(run);
  const ended = open(run.record.runId, engine.host.places);
  for (const [index, from] of positions.entries()) {
    for (const [which, stream] of Object.entries({
      live: streams[index],
      late: run.events(from),
      stored: ended.events(from),
    }))
      assert.deepEqual(asStored(await Array.fromAsync(stream)), journal.slice(from), `${which}, from ${from}`);
  }
  assert.deepEqual(asStored(await Array.fromAsync(byDefault)), journal.slice(now));
});

test("open gives a live run's own handle, and an ended run takes no command", async (t) => {
  const engine = new TestEngine(t);
  const { run, finish } = await halfDone(engine);
  assert.equal(open("last", engine.host.places), run);
  finish("end");
  await run.done;
  const ended = open("last", engine.host.places);
  assert.equal((await ended.done).result, "end");
  await assert.rejects(ended.send({ type: "pause" }), { kind: "wrong_state", message: /already ended: completed/ });
});

test("a run whose owner has no control channel refuses commands, and is followed to its end", async (t) => {
  const engine = new TestEngine(t);
  const { run, finish } = await halfDone(engine);
  await run.send({ type: "pause" });
  // A copy has a live owner and is unknown to this process, as another's run is.
  const copy = join(run.folder.dir, "..", "elsewhere");
  cpSync(run.folder.dir, copy, { recursive: true });
  rmSync(join(copy, "control.json"));
  const watched = open("elsewhere", engine.host.places);
  await assert.rejects(watched.send({ type: "abort" }), { kind: "wrong_state", message: /belongs to another pi/ });
  const { done } = watched;
  finish("end");
  await run.done;
  for (const name of ["journal.jsonl", "run.json"] as const) cpSync(run.folder.path(name), join(copy, name));
  assert.equal((await done).result, "end");
});

const LARGE = "x".repeat(300_000);
const DAMAGES = { removed: rmSync, changed: (path: string) => writeFileSync(path, "{}") };

for (const [what, damage] of Object.entries(DAMAGES)) {
  test(`done settles, with the result and a warning, if a stored value was ${what}`, async (t) => {
    const engine = new TestEngine(t);
    engine.provider = ({ prompt }) => {
      if (prompt === "a") return { end: { failure: { kind: "schema", message: "No." }, lastValue: LARGE } };
      const values = join(open("last", engine.host.places).folder.dir, "values");
      for (const name of readdirSync(values)) damage(join(values, name));
      return "fine";
    };
    const outcome = await engine.run(`await agent("a"); return agent("b")`);
    assert.equal(outcome.result, "fine");
    assert.equal(outcome.failures[0]?.kind, "schema");
    assert.match(outcome.warnings.join(), /values.* (is missing|has been changed)/);
    assert.deepEqual(
      readdirSync(outcome.runDir as string).filter((name) => name.endsWith(".lock")),
      [],
    );
  });
}

test("done settles if the run's whole folder has gone", async (t) => {
  const engine = new TestEngine(t);
  const { run, finish } = await halfDone(engine);
  rmSync(run.folder.dir, { recursive: true });
  writeFileSync(run.folder.dir, "in the way");
  finish("end");
  const outcome = await run.done;
  assert.equal(outcome.error?.kind, "storage");
  assert.match(outcome.warnings.join(), /run\.json/);
});

test("done settles if the executor throws as it closes", async (t) => {
  const engine = new TestEngine(t, { provider: never });
  const { prepare } = engine.executorFactory;
  engine.executorFactory.prepare = async (base) => {
    const openExecutor = await prepare(base);
    return (...site) => ({ ...openExecutor(...site), close: () => assert.fail("It would not close.") });
  };
  const run = await engine.start(`return agent("a")`);
  await run.send({ type: "abort" });
  assert.deepEqual((await run.done).warnings, ["It would not close."]);
});
