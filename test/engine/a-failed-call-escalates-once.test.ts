import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { Checkout, put } from "../support/checkout.ts";
import { never, TestEngine, until } from "../support/engine.ts";

const failing = (kind: any) => ({ end: { failure: { kind, message: `It failed its ${kind}.` } } });
const BODY = `return pipeline(["easy", "schema", "gate", "timeout"], (item) => agent(item, { model: "small" }))`;
/** The small model takes one turn, and then fails as its prompt says. */
const weak = ({ prompt, spec, turn }) =>
  spec.model.id !== "small" || prompt === "easy"
    ? spec.model.id
    : turn === 1
      ? { tool: true as const }
      : failing(prompt);
const sentTo = (engine: TestEngine, id: string) =>
  engine.requests
    .filter(({ spec }) => spec.model.id === id)
    .map(({ prompt, turn }) => `${prompt} ${turn}`)
    .sort();

describe("escalation", () => {
  test("only a failed schema or gate starts afresh, as one call with two attempts, and is replayed as one", async (t) => {
    const engine = new TestEngine(t, { provider: weak });
    const run = await engine.start(BODY, { escalateTo: "main2:high" });
    const { result, calls, escalated, runId } = await run.done;
    assert.deepEqual([result, calls.total, escalated], [["small", "main2", "main2", null], 4, 2]);
    assert.deepEqual(sentTo(engine, "main2"), ["gate 1", "schema 1"]);
    assert.equal(engine.requests.at(-1)?.spec.thinking, "high");
    assert.deepEqual(
      [...run.state.calls.values()].map(({ attempts }) => attempts),
      [1, 2, 2, 1],
    );
    const again = await (await engine.resume(runId)).done;
    assert.deepEqual([again.calls.replayed, again.escalated, sentTo(engine, "main2").length], [3, 2, 2]);
  });

  test("it happens once, a call's own option wins, and a slip is refused before the launch", async (t) => {
    const engine = new TestEngine(t, { provider: () => failing("schema") });
    const { failures } = await engine.run(`return agent("a", { escalateTo: "small" })`, { escalateTo: "main2" });
    assert.deepEqual([engine.requests.map(({ spec }) => spec.model.id), failures.length], [["main", "small"], 1]);
    await assert.rejects(engine.run(`return agent("a", { escalateTo: "nothing" })`), /No model matches/);
  });

  test("a resume never pays the first model again: not after an abort, and not when it adds the flag", async (t) => {
    const engine = new TestEngine(t, { provider: weak });
    const { runId } = await engine.run(BODY);
    engine.requests.length = 0;
    engine.provider = (request) =>
      request.spec.model.id === "small" ? weak(request) : request.turn === 1 ? { tool: true } : never();
    const second = await engine.resume(runId, { escalateTo: "main2" });
    await until(() => sentTo(engine, "main2").length === 4);
    await second.send({ type: "abort" });
    engine.provider = weak;
    const { result } = await (await engine.resume(runId)).done;
    assert.deepEqual(result, ["small", "main2", "main2", null]);
    assert.deepEqual(sentTo(engine, "main2"), ["gate 1", "gate 2", "gate 2", "schema 1", "schema 2", "schema 2"]);
    assert.ok(sentTo(engine, "small").every((sent) => sent.startsWith("timeout")));
  });

  test("the second attempt is under the run's cap, and a resume begins with it", async (t) => {
    const engine = new TestEngine(t, {
      provider: (request) =>
        request.turn === 1 && request.spec.model.id === "small"
          ? { tool: true, usage: { costUsd: 0.999999 } }
          : weak(request),
    });
    const body = `return agent("schema", { model: "small", escalateTo: "main2" })`;
    const cut = await engine.run(body, { caps: { maxCostUsd: 1 } });
    assert.deepEqual([cut.status, sentTo(engine, "main2")], ["budget_exhausted", []]);
    assert.equal((await (await engine.resume(cut.runId, { caps: { maxCostUsd: 9 } })).done).result, "main2");
  });

  test("a writer starts from its first files, and its answer is reused only where it would escalate alike", async (t) => {
    const checkout = new Checkout(t, { base: "" }).commit();
    const { engine } = checkout;
    engine.provider = ({ spec }) => {
      if (spec.tools.includes("write")) put(spec.root, spec.model.id, "work");
      return spec.model.id === "main" ? failing("gate") : "done";
    };
    const meta = { pi: { permissions: { write: true } } };
    const { changes } = await engine.run(`return agent("a", { tools: ["write"] })`, { meta, escalateTo: "small" });
    assert.deepEqual(
      changes.map(({ files, state }) => [files, state]),
      [[["small"], "merged"]],
    );
    const read = async (escalateTo?: string) => engine.run(`return agent("b")`, { reuse: true, escalateTo });
    await read("small");
    assert.deepEqual([(await read("small")).reused?.calls, (await read()).result], [1, null]);
  });
});
