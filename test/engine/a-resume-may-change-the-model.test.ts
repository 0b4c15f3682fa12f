import assert from "node:assert/strict";
import { test } from "node:test";
import { script } from "../../dev/lab/lab.ts";
import { parseScript } from "../../runtime/script/parse.ts";
import { describePlan } from "../../runtime/ui/plan-text.ts";
import { TestEngine } from "../support/engine.ts";

const KEEP = { keepsFinished: true };
const FOUR = 'return parallel(["a", "b", "c", "d"].map((name) => () => agent(name)))';

/** Each answer names its model. */
function engineOf(t) {
  const engine = new TestEngine(t, { isAttended: true, settings: { maxConcurrent: 1 } });
  const failOn = (...prompts: string[]) => {
    engine.provider = ({ prompt, spec }) =>
      prompts.includes(prompt) ? { fault: { cause: "permanent" } } : `${prompt} by ${spec.model.id}`;
  };
  failOn();
  const resume = async ({ runId }, request = {}, how = {}) => (await engine.resume(runId, request, how)).done;
  let shown: string | undefined;
  engine.approve = ({ plan }) => {
    shown = new Map(describePlan(plan, "")).get("Resumes")?.replace(/^\w+: /, "");
    return "once";
  };
  const dialog = () => shown;
  return { engine, failOn, resume, dialog };
}

test("kept answers stand through later resumes and later models, until the model changes without the flag", async (t) => {
  const { engine, failOn, resume } = engineOf(t);
  failOn("b", "c", "d");
  let run = await engine.run(FOUR);
  failOn("c", "d");
  run = await resume(run, { model: "test/small" }, KEEP);
  failOn("d");
  run = await resume(run);
  failOn();
  run = await resume(run, { model: "other/main2" }, KEEP);
  assert.deepEqual(run.result, ["a by main", "b by small", "c by small", "d by main2"]);
  assert.equal(run.calls.replayed, 3);

  run = await resume(run, {}, { retry: "c1" });
  assert.deepEqual(run.result, ["a by main2", "b by small", "c by small", "d by main2"], "a retry uses today's model");
  run = await resume(run, { model: "test/main" });
  assert.deepEqual(run.result, ["a by main", "b by main", "c by main", "d by main"]);
});

for (const replay of ["content", "prefix"])
  test(`equal prompts, and calls that name a model, each keep their own answer (by ${replay})`, async (t) => {
    const { engine, resume } = engineOf(t);
    let asked = 0;
    engine.provider = ({ spec }) =>
      ++asked === 2 ? { fault: { cause: "permanent" } } : `${asked} by ${spec.model.id}`;
    const body = `const votes = await parallel([1, 2, 3].map(() => () => agent("vote")))
      return [...votes, await agent("x", { model: "other/main2" }), await agent("y", { phase: "Own" })]`;
    const first = await engine.run(body, { meta: { phases: [{ title: "Own", model: "other/main2" }] } });
    const second = await resume(first, { model: "test/small:high" }, { ...KEEP, replay });
    const expected = ["1 by main", "6 by small", "3 by main", "4 by main2", "5 by main2"];
    assert.deepEqual(second.result, expected);
    assert.deepEqual((await resume(second, {}, { replay })).result, expected, "after one more resume");
  });

const SMALL = { model: "test/small" };
const MODEL_DOUBT = "; the default model or its thinking level has changed";
const FORECASTS = [
  { name: "nothing has changed", says: "4 of its 4 calls can be replayed", replays: 4 },
  { name: "the last call failed", fails: "d", says: "3 of its 4 calls can be replayed", replays: 3 },
  { name: "the model changes", request: SMALL, says: "0 of its 4 calls can be replayed", replays: 0 },
  { name: "answers are kept", request: SMALL, how: KEEP, says: "4 of its 4 calls can be replayed", replays: 4 },
  {
    name: "one call names another model",
    body: 'await agent("a"); await agent("b", { model: "other/main2" })',
    request: SMALL,
    says: `up to 1 of its 2 calls can be replayed${MODEL_DOUBT}`,
    replays: 1,
  },
  ...[
    'await agent("a", { model: ["test", "main"].join("/") })',
    'const ask = agent; await ask("a", { model: "test/main" })',
  ].map((body) => ({
    name: `the source hides a model: ${body}`,
    body,
    request: SMALL,
    says: `up to 1 of its 1 call can be replayed${MODEL_DOUBT}`,
    replays: 1,
  })),
  {
    name: "an answer was built on a failure",
    body: 'return agent("sum of " + await agent("a"))',
    fails: "a",
    says: "up to 1 of its 2 calls can be replayed; some may depend on a call that runs again",
    replays: 0,
  },
  {
    name: "the script changes",
    request: { script: parseScript(script('return agent("new")'), "new.js") },
    says: "up to 4 of its 4 calls can be replayed; the script has changed",
    replays: 0,
  },
  {
    name: "the args change",
    request: { args: "other" },
    says: "up to 4 of its 4 calls can be replayed; the args have changed",
    replays: 4,
  },
  {
    name: "the tools change",
    request: { tools: ["read"] },
    says: "up to 4 of its 4 calls can be replayed; the agents' tools or authority have changed",
    replays: 0,
  },
];

for (const { name, body = FOUR, fails, request, how, says, replays } of FORECASTS as any[])
  test(`the dialog's count of replays is true when ${name}`, async (t) => {
    const { engine, failOn, resume, dialog } = engineOf(t);
    failOn(fails);
    const first = await engine.run(body);
    failOn();
    const { calls } = await resume(first, request, how);
    assert.deepEqual({ says: dialog(), replays: calls.replayed }, { says, replays });
  });
