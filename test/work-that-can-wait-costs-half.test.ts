// --economy through real pi, git and Anthropic's SDK. The providers are scripted from their documents.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { startServer, startWorker } from "../dev/lab/cluster.ts";
import { Lab, script, until } from "../dev/lab/lab.ts";
import { descendantsOf, stillAlive } from "../dev/lab/processes.ts";
import { acting, commitFiles, node, read, setPolicy, write, writing } from "../dev/lab/repository.ts";

const lab = await Lab.open({ after }, { wires: true });
commitFiles(lab, { "a.txt": "one\n" });
setPolicy(lab);
beforeEach(() => lab.model.reset());

const json = async (...words: string[]) => JSON.parse((await lab.bin([...words, "--json"])).stdout);
const tiersOf = (requests) => requests.map(({ tier }) => tier ?? "live");
const assertBilled = ({ totalUsage }, dollars = lab.model.traffic.dollars) =>
  assert.ok(
    Math.abs(totalUsage.costUsd - dollars) < 2e-9 && totalUsage.estimatedUsd === 0,
    `${JSON.stringify(totalUsage)} is not $${dollars}`,
  );

const COUNT = { type: "object", properties: { count: { type: "integer" } }, required: ["count"] };
const thinking = (step) => ({ think: 50, ...step });
/** Too short to be cached, as the others here are, so none of them needs a scout. */
const counter = `agent(${JSON.stringify(
  `<plan>${JSON.stringify([read("a.txt"), { tool: "StructuredOutput", args: { count: "many" } }, { tool: "StructuredOutput", args: { count: 1 } }].map(thinking))}</plan>`,
)}, { tools: ["read"], schema: ${JSON.stringify(COUNT)} })`;

test("a run that is killed before it learns its batch's id finds that batch, and pays for no turn twice", async () => {
  const { batches } = lab.model;
  const writer = acting([write("b.txt", "two\n"), read("b.txt")]);
  const builder = acting([
    node(`require("fs").writeFileSync("built.log", "kept")`),
    node(`console.log(require("fs").readFileSync("built.log", "utf8"))`),
  ]);
  const path = lab.write("scripts/job.js", writing(`return Promise.all([${counter}, ${writer}, ${builder}])`));
  const first = lab.bin(["run", path, "--economy", "--model", "claude/thinker:low"]);
  const killed = Promise.withResolvers();
  batches.onCreate = () => (batches.all.length === 1 ? killed.promise : undefined);
  await until(() => batches.all.length === 2, "the second batch");
  const family = descendantsOf(first.pid);
  first.kill("SIGKILL");
  await until(() => stillAlive(family).length === 0, "its hosts to end");
  killed.resolve("drop");

  const outcome = await json("resume", "last");
  assert.deepEqual([outcome.result[0], outcome.result[1], outcome.failures], [{ count: 1 }, "two\n", []]);
  assert.deepEqual(
    outcome.changes.flatMap(({ files }) => files),
    ["b.txt"],
  );
  // An agent that has run a command stays in its session, where its ignored files are.
  assert.equal(outcome.result[2].trim(), "kept");
  const byAgent = Map.groupBy(lab.model.requests, ({ prompt }) => prompt)
    .values()
    .map((own) => tiersOf(own).join());
  assert.deepEqual([...byAgent].sort(), ["batch,batch,batch", "batch,batch,batch", "batch,live,live"]);
  assert.deepEqual(
    batches.all.map(({ size, isDeleted }) => [size, isDeleted]),
    [
      [3, true],
      [2, true],
      [2, true],
    ],
  );
  assert.match(batches.all[0].headers["anthropic-beta"], /interleaved-thinking/);
  assertBilled(outcome);
});

test("OpenAI and Gemini are asked for flex until they have capacity, and the bill is what their replies report", async () => {
  const path = lab.write(
    "scripts/flex.js",
    script(`return Promise.all(["gpt/main", "gemini/main"].map((model) => agent("hi", { model })))`, {
      pi: { retry: { maxAttempts: 1, baseDelayMs: 5, maxDelayMs: 20 } },
    }),
  );
  lab.model.flex = "full";
  const running = json("run", path, "--economy=8h");
  await until(() => new Set(lab.model.requests.map(({ api }) => api)).size === 2 && lab.model.traffic.refused > 8);
  lab.model.flex = "served";
  const outcome = await running;
  assert.deepEqual([outcome.result, new Set(tiersOf(lab.model.requests))], [["ok", "ok"], new Set(["flex"])]);
  assertBilled(outcome);
  assert.equal(outcome.economySavedUsd, outcome.totalUsage.costUsd);

  lab.model.reset();
  lab.model.flex = "ignored";
  const ignored = await json("run", path, "--economy");
  assertBilled(ignored);
  assert.deepEqual(
    [ignored.economySavedUsd, ignored.warnings.filter((text) => /replied at full price/.test(text)).length],
    [0, 2],
  );
});

test("the model's tool launches with it, and an extension's hook sees what goes in a batch", async () => {
  const hook = lab.write(
    join(lab.home, "hook.js"),
    `export default (pi) => pi.on("before_provider_request", ({ payload }) => ({ ...payload, metadata: { user_id: "hooked" } }));`,
  );
  const args = { script: script(`return agent("hi", { model: "claude/main" })`), economy: "8h", confirmRun: true };
  lab.model.respond = ({ tools, turn }) =>
    tools.workflow_run && turn === 0 ? { tool: "workflow_run", args } : undefined;
  await lab.print("use a workflow", ["-e", hook, "--approve-workflows"]);
  assert.deepEqual(
    lab.agentRequests.map(({ tier, body }) => [tier, body.metadata]),
    [["batch", { user_id: "hooked" }]],
  );
});

test("on a cluster, workers write the requests and the run's own machine sends the batches", async (t) => {
  const { urlWithPassword, url } = await startServer(lab);
  const worker = await startWorker(lab, { url }, { concurrency: 1 });
  const claude = { ...lab.model.wireConfig("claude"), apiKey: "worker-key" };
  worker.lab.write(join(worker.lab.agentDir, "models.json"), { providers: { claude } });
  lab.settings({ cluster: { url: urlWithPassword } });
  t.after(() => lab.settings({}));
  const path = lab.write(
    "scripts/far.js",
    writing(`return Promise.all([${counter}, ${acting([write("c.txt", "three\n"), read("c.txt")])}])`),
  );
  const outcome = await json("run", path, "--economy", "--model", "claude/thinker:low");
  assert.deepEqual(
    [outcome.result, outcome.changes.flatMap(({ files }) => files)],
    [[{ count: 1 }, "three\n"], ["c.txt"]],
  );
  assert.deepEqual(
    lab.model.batches.all.map(({ size, headers }) => [size, headers["x-api-key"]]),
    Array(3).fill([2, "none"]),
  );
  // A later session judges the rejected answer again, and must not count it again.
  assert.equal(outcome.rejectedTries, 1);
  assertBilled(outcome);
});
