import assert from "node:assert/strict";
import { test } from "node:test";
import { plan, script } from "../../dev/lab/lab.ts";
import { fanOut, holdReplies, numbered, promptsOf } from "../../dev/lab/runs.ts";
import { PRICES } from "../../dev/scripted-model/server.ts";
import { sharedOwnPi } from "../support/own-pi.ts";

const { lab, pi } = await sharedOwnPi([], {
  models: [{ id: "main" }, { id: "narrow", contextWindow: 16_000 }],
  piSettings: { compaction: { keepRecentTokens: 100, modelOverrides: { "scripted/narrow": { reserveTokens: 8000 } } } },
});
lab.write("note.txt", "the note");

function eachWants(words: number) {
  lab.model.reset();
  lab.model.respond = ({ tools }) => (tools.workflow_run ? undefined : { words });
}
const dollarsSeen = () => (lab.model.inputTokens * PRICES.input + lab.model.outputTokens * PRICES.output) / 1e6;
const tokensSeen = () => lab.model.inputTokens + lab.model.outputTokens;
const assertWithin = (amount: number, low: number, high: number) =>
  assert.ok(amount >= low && amount <= high, `${amount} is not from ${low} to ${high}`);
const SIXTEEN = fanOut(numbered(16));
const READ = { tool: "read", args: { path: "note.txt" } };

test("16 agents that each want 15,000 tokens get 2,000 in all under --budget 2000, and pi exits with 4", async () => {
  eachWants(15_000);
  const outcome = await lab.json(`/workflow run ${lab.write("sixteen.js", SIXTEEN)} --json --budget 2000`);
  assert.deepEqual([lab.model.outputTokens, outcome.usage.output], [2000, 2000]);
  assert.deepEqual([outcome.exitCode, outcome.status, outcome.calls.budgetExhausted], [4, "budget_exhausted", 16]);
  assert.deepEqual(outcome.result, Array(16).fill(null));
  assert.deepEqual(
    outcome.failures.flatMap(({ partial }: any) => partial ?? []),
    ["abc ".repeat(2000)],
  );
  assert.match(outcome.stderr, /2,000 output tokens[\s\S]*\/workflow resume \w+, with a higher --budget/);
});

test("the same holds under --max-cost and --max-tokens, and most of the cap is used", async () => {
  eachWants(15_000);
  const priced = await pi.run(SIXTEEN, "--max-cost 0.05");
  assertWithin(dollarsSeen(), 0.04, 0.05);
  assert.deepEqual([priced.status, priced.usage.costUsd.toFixed(6)], ["budget_exhausted", dollarsSeen().toFixed(6)]);
  assert.ok(priced.failures.some(({ partial }: any) => partial));

  eachWants(15_000);
  const counted = await pi.run(SIXTEEN, "--max-tokens 5000");
  // The first request of a run reserves its input twice.
  assertWithin(tokensSeen(), 3900, 5000);
  assert.deepEqual([counted.status, counted.warnings], ["budget_exhausted", []]);
});

test("13 of 16 agents finish under --budget 20000, and a higher cap pays only for the rest", async () => {
  eachWants(1500);
  const first = await pi.run(SIXTEEN, "--budget 20000");
  assert.deepEqual([first.status, first.calls.completed, lab.model.outputTokens], ["budget_exhausted", 13, 20_000]);

  eachWants(1500);
  const same = await pi.finish(`/workflow resume ${first.runId}`);
  assert.deepEqual([same.status, lab.model.outputTokens], ["budget_exhausted", 0], "the cap is the whole run's");

  eachWants(1500);
  const higher = await pi.finish(`/workflow resume ${same.runId} --budget 24500`);
  assert.deepEqual([higher.status, higher.calls.replayed, lab.agentRequests.length], ["completed", 13, 3]);
  assert.deepEqual([higher.usage.logicalOutput, higher.usage.physicalOutput], [24_000, 4500]);
});

test("a reply far longer than those of like calls is cut, and asked for once more with the room", async () => {
  const replies = holdReplies(lab, ({ prompt }) => prompt !== "first");
  const source = script(`await agent("first"); return Promise.all([agent("long"), agent("short")])`);
  const runId = await pi.start(pi.lineFor(source, "--budget 100000"));
  await replies.reach(2);
  await replies.release("long", { words: 10_000 });
  await replies.release("long", { words: 10_000 });
  replies.open();
  const { status, usage } = await pi.outcome(runId);
  const caps = lab.agentRequests.filter(({ prompt }) => prompt === "long").map(({ cap }) => cap);
  assert.deepEqual([status, caps, usage.output], ["completed", [8192, 16_384], lab.model.outputTokens]);
});

test("a person's flag replaces the script's budget, and the model's arguments only lower it", async () => {
  const source = fanOut(["a"], { budgets: { run: { maxCostUsd: 0.02 } } });
  eachWants(3000);
  assert.equal((await pi.run(source, "--max-cost 1")).status, "completed");
  const launch = async (caps: object) => {
    const { details } = await pi.tool("workflow_run", { script: source, confirmRun: true, ...caps });
    return pi.outcome(details.runId);
  };
  assertWithin((await launch({ maxCostUsd: 1 })).usage.costUsd, 0.015, 0.02);
  assertWithin((await launch({ maxCostUsd: 0.01 })).usage.costUsd, 0.005, 0.01);
  assert.equal((await launch({ budget: 70 })).usage.output, 70);
});

test("a model raises a person's cap only through a dialog that says so, whatever it has set in between", async () => {
  eachWants(3000);
  pi.answer = ({ options }) => options.find((option: string) => option.startsWith("Always"));
  const { runId, runDir } = await pi.run(
    fanOut(["a"], { budgets: { run: { maxCostUsd: 0.001 } } }),
    "--budget 100 --max-cost 1",
  );
  async function resumeWith(caps: object, choice: string) {
    [pi.dialogs, pi.answer] = [[], () => choice];
    eachWants(3000);
    const { isError } = await pi.tool("workflow_run", { resumeFromRunId: runId, confirmRun: true, ...caps });
    if (!isError) await pi.outcome(runId);
    const cap = isError
      ? lab.agentRequests.length
      : lab.journal(runDir).findLast(({ budget }) => budget).budget.outputTokens;
    return [cap, ...pi.dialogs.map(({ title }) => /The model raises your cap (.*)\./.exec(title)?.[1])];
  }
  assert.deepEqual(await resumeWith({ budget: 50 }, "Cancel"), [50]);
  assert.deepEqual(await resumeWith({ budget: 100 }, "Cancel"), [100]);
  assert.deepEqual(await resumeWith({ budget: 200 }, "Cancel"), [0, "from 100 output tokens to 200 output tokens"]);
  assert.deepEqual(await resumeWith({ maxCostUsd: 2 }, "Run once"), [100, "from $1 to $2"]);
  assert.deepEqual(await resumeWith({ maxCostUsd: 3 }, "Cancel"), [0, "from $2 to $3"]);
});

test("a cap typed after JSON args is refused, and so is one that ends plain text", async () => {
  const source = script("return args");
  for (const json of ['{"a": "x --budget 5"}', `'["a"]'`])
    await assert.rejects(pi.run(source, `${json} --max-cost 2`), /--max-cost stands after the args/);
  assert.deepEqual((await pi.run(source, '{"a": "[1] --budget 5"}')).warnings, []);
  for (const text of ["[urgent] --budget 5", "src --max-cost=$2 --model small --json", "src --timeout 1h30m"])
    await assert.rejects(pi.run(source, text), /stands after the args, so it would not hold/);
  assert.match((await pi.run(source, "explain --budget 5.")).warnings[0], /--budget stands after the args, so it is/);
});

test("an answer on the last turn completes; an agent that needs another gives null and is not retried", async () => {
  const prompts = [plan(READ, { status: 500, times: 1, say: "in time" }), plan(READ)];
  const limits = { budgets: { agent: { maxTurns: 2 } }, retry: { baseDelayMs: 1 } };
  const { status, result, failures, calls } = await pi.run(fanOut(prompts, limits, { maxTurns: 50 }));
  assert.deepEqual([status, result, calls.budgetExhausted], ["completed", ["in time", null], 1]);
  assert.deepEqual([failures[0].kind, promptsOf(lab).length], ["agent_limit", 5]);
  assert.match(lab.agentRequests[0].system, /You have 2 turns. Use tools sparingly/);
});

test("schema feedback and an overflowing request are no turns", async () => {
  const structured = (n: unknown) => ({ tool: "StructuredOutput", args: { n } });
  const schema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
  const corrected = await pi.run(fanOut([plan(structured("x"), structured(7))], {}, { schema, maxTurns: 1 }));
  assert.deepEqual(corrected.result, [{ n: 7 }]);

  lab.write("page.txt", "some words\n".repeat(200));
  const overflow = { status: 400, error: "prompt is too long: 300000 tokens > 200000 maximum" };
  const steps = [{ tool: "read", args: { path: "page.txt" } }, overflow, { say: "fits" }];
  lab.model.respond = ({ tools }) => (tools.read ? steps.shift() : { say: "A summary" });
  assert.deepEqual((await pi.run(fanOut(["read it"], {}, { maxTurns: 2 }))).result, ["fits"]);
});

test("an agent's maxTokens keeps its text and its usage, and brings a limit of 8 turns", async () => {
  eachWants(15_000);
  const { status, failures, usage } = await pi.run(fanOut(["a"], {}, { maxTokens: 3000 }));
  assertWithin(tokensSeen(), 2500, 3000);
  assert.deepEqual([status, failures[0].kind, usage.output], ["completed", "agent_limit", lab.model.outputTokens]);
  assert.equal(failures[0].partial, "abc ".repeat(usage.output));

  lab.model.reset();
  await pi.run(fanOut([plan(READ)], { budgets: { agent: { maxTokens: 1_000_000 } } }));
  assert.equal(lab.agentRequests.length, 8);
});

test("compaction is capped and counted like any request", async () => {
  lab.write("long.txt", "many words in a line\n".repeat(1500));
  async function compacting(words: number, flags: string) {
    lab.model.reset();
    const steps = [{ tool: "read", args: { path: "long.txt" } }, READ, { say: "done" }];
    lab.model.respond = ({ tools }) => (tools.read ? steps.shift() : { words });
    const outcome = await pi.run(fanOut(["read it"], {}, { model: "narrow" }), flags);
    assert.deepEqual([outcome.usage.input, outcome.usage.output], [lab.model.inputTokens, lab.model.outputTokens]);
    return { ...outcome, summaries: lab.agentRequests.filter(({ tools }) => !tools.read) };
  }
  const roomy = await compacting(300, "--budget 5000");
  assert.deepEqual([roomy.result, roomy.summaries.length > 0], [["done"], true]);
  const tight = await compacting(300, "--budget 200");
  assert.deepEqual([tight.status, tight.usage.output], ["budget_exhausted", 200]);
});

test("a reply that a full context cut is not paid for again, nor blamed on the budget", async () => {
  eachWants(15_000);
  const { status } = await pi.run(fanOut(["words ".repeat(6000)], {}, { model: "narrow" }), "--budget 16000");
  assert.deepEqual([status, lab.agentRequests.filter(({ tools }) => tools.read).length], ["completed", 1]);
});

test("what a run pays goes into pi's own total, and a replay adds nothing", async () => {
  const total = async () => (await pi.request({ type: "get_session_stats" })).data;
  eachWants(100);
  const before = await total();
  const { runId, usage } = await pi.run(fanOut(["a", "b"]));
  await pi.finish(`/workflow resume ${runId}`);
  const { tokens, cost } = await total();
  assert.deepEqual([tokens.input - before.tokens.input, tokens.output - before.tokens.output], [usage.input, 200]);
  assert.equal((cost - before.cost).toFixed(6), usage.costUsd.toFixed(6));
});
