import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { Lab, script } from "../../dev/lab/lab.ts";
import { fanOut, numbered } from "../../dev/lab/runs.ts";
import { manyTurns } from "../../dev/scripted-model/script.ts";
import { sharedOwnPi } from "../support/own-pi.ts";

const { lab, pi } = await sharedOwnPi([], { wires: true });
lab.write("page.txt", "a line of some forty letters and spaces\n".repeat(250));

/** Agents that think and read 10 KB in each turn. The last reply thinks `lastThinks` tokens. */
async function job({ calls, turns, lastThinks = 300 }: any, flags: string) {
  lab.model.reset();
  const each = { think: 300, streamMs: 0, deltas: 1 };
  lab.model.respond = manyTurns(turns, { path: "page.txt", each, answer: () => ({ think: lastThinks, words: 500 }) });
  const outcome = await pi.run(fanOut(numbered(calls)), flags);
  const thinkingOf = (prompt: string) =>
    new Set(lab.agentRequests.filter((sent) => sent.prompt === prompt).map(({ thinking }) => JSON.stringify(thinking)));
  for (const prompt of numbered(calls)) assert.ok(thinkingOf(prompt).size <= 1, `the thinking of ${prompt} changed`);
  assert.deepEqual(
    lab.agentRequests.flatMap(({ invalid }) => invalid ?? []),
    [],
    "the provider refused a request",
  );
  const { dollars, requests } = lab.model.traffic;
  return { ...outcome, dollars, requests };
}

for (const model of ["claude/thinker:high", "claude/adaptive:high", "gpt/thinker:high", "gemini/2.5-pro:high"]) {
  test(`on ${model}, a cap that the job fits in finishes it for what it costs with no cap`, async () => {
    const shape = { calls: 6, turns: 4, lastThinks: 9000 };
    const uncapped = await job(shape, `--model ${model}`);
    for (const times of model.startsWith("claude/thinker") ? [1.3, 5] : [1.3]) {
      const cap = (uncapped.dollars * times).toFixed(2);
      const { status, dollars, requests } = await job(shape, `--model ${model} --max-cost ${cap}`);
      assert.deepEqual({ status, requests }, { status: "completed", requests: uncapped.requests }, `under $${cap}`);
      assert.ok(dollars <= uncapped.dollars * 1.15, `$${dollars} under $${cap}, and $${uncapped.dollars} with no cap`);
    }
  });
}

test("a cap with no room for the level's thinking budget lowers it for whole agents, and says so", async () => {
  const shape = { calls: 6, turns: 3 };
  const uncapped = await job(shape, "--model claude/thinker:high");
  const capped = await job(shape, `--model claude/thinker:high --max-cost ${(uncapped.dollars * 1.3).toFixed(3)}`);
  assert.equal(capped.status, "completed");
  assert.ok(capped.dollars <= uncapped.dollars * 1.15, `$${capped.dollars} against $${uncapped.dollars}`);
  assert.match(capped.warnings.join(), /too little room for the thinking level/);
});

test("a tiny cap asks for the least thinking that a model has, and never for its default", async () => {
  const seen = {};
  for (const model of ["claude/thinker", "gpt/thinker", "gemini/2.5-pro"]) {
    const { status } = await job({ calls: 1, turns: 0 }, `--model ${model}:low --budget 1500`);
    assert.equal(status, "completed", model);
    seen[model] = lab.agentRequests[0].thinking;
  }
  assert.deepEqual(seen, {
    "claude/thinker": undefined,
    "gpt/thinker": { level: "minimal" },
    "gemini/2.5-pro": { budget: 128, level: undefined },
  });
});

test("of 32 like calls, caps worth 6 and 12 finish 4 and 9, and the whole job costs at most 5% more for them", async (t) => {
  const [shape, flags] = [{ calls: 32, turns: 8 }, "--model claude/thinker:medium"];
  const uncapped = await job(shape, flags);
  const capWorth = (calls: number) => Number(((uncapped.dollars * calls) / 32).toFixed(2));
  const resume = async ({ runId }, cap: number) => ({
    ...(await pi.finish(`/workflow resume ${runId} --max-cost ${cap}`)),
    dollars: lab.model.traffic.dollars,
  });
  const six = await job(shape, `${flags} --max-cost ${capWorth(6)}`);
  assert.ok(six.calls.completed >= 4 && six.dollars <= capWorth(6), `$${six.dollars} finished ${six.calls.completed}`);
  const twelve = await resume(six, capWorth(12));
  assert.ok(
    twelve.calls.completed >= 9 && twelve.dollars <= capWorth(12),
    `$${twelve.dollars} finished ${twelve.calls.completed}`,
  );
  const whole = await resume(twelve, capWorth(64));
  assert.deepEqual(whole.result, uncapped.result);
  const costs = `$${whole.dollars} in three runs, and $${uncapped.dollars} in one`;
  assert.ok(whole.dollars <= uncapped.dollars * 1.05, costs);
  t.diagnostic(`${six.calls.completed}, then ${twelve.calls.completed} calls; ${costs}`);
});

test("Sign in with ChatGPT takes no cap, and a launch under one says so", async (t) => {
  const signedIn = await Lab.open(t);
  const openai = { type: "oauth", access: "none", refresh: "none", expires: Date.now() + 86_400_000 };
  signedIn.write(join(signedIn.agentDir, "auth.json"), { openai });
  // The call is never reached, so nothing is sent.
  const path = signedIn.write("idle.js", script(`if (args) await agent("a")`));
  const { warnings } = await signedIn.json(`/workflow run --json --model openai/gpt-5.6-terra --max-cost 2 ${path}`);
  assert.deepEqual(warnings, [
    "openai/gpt-5.6-terra takes no output cap, so few of its requests go at once, and one reply can pass a budget.",
  ]);
});
