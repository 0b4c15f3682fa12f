import assert from "node:assert/strict";
import { test } from "node:test";
import { script, until } from "../../dev/lab/lab.ts";
import { commitFiles, setPolicy, write, writing } from "../../dev/lab/repository.ts";
import { sharedOwnPi } from "../support/own-pi.ts";
import { viewsIn } from "../support/page.ts";

const { lab, pi } = await sharedOwnPi([], {
  wires: true,
  models: [
    { id: "main" },
    {
      id: "claude-next",
      api: "anthropic-messages",
      compat: { supportsMidConvoSystemMessages: true, supportsMidConvoToolChanges: true },
    },
    { id: "keyed", compat: { promptCacheKeyMode: "enabled" } },
    { id: "gpt-next", api: "openai-responses", compat: { supportsExplicitPromptCacheMode: true } },
  ],
});

const LINE = "A line of the study that all the agents are given.\n";
/** 33,000 tokens. */
const STUDY = LINE.repeat(2590);
const questions = (count: number) =>
  script(`const study = ${JSON.stringify(LINE)}.repeat(2590)
    return parallel(Array.from({ length: ${count} }, (_, i) => () => agent(study + "Question " + i)))`);
const distinct = (of: (request: any) => unknown) => new Set(lab.agentRequests.map(of)).size;

test("16 prompts with a long start pay for it once, and the outcome and the report say so", async () => {
  lab.model.latencyMs = 300;
  const { usage, cacheSavedUsd, runId } = await pi.run(questions(16), "--model claude/main --concurrency 16");

  assert.ok(usage.costUsd <= 0.55, `it cost $${usage.costUsd}`);
  const sent = lab.agentRequests.map(({ body }) => body.messages[0].content.map(({ text }) => text).join(""));
  assert.deepEqual(sent.sort(), Array.from({ length: 16 }, (_, i) => `${STUDY}Question ${i}`).sort());
  const uncached = ((usage.input + usage.cacheRead + usage.cacheWrite) * 3 + usage.output * 15) / 1e6;
  assert.equal(cacheSavedUsd.toFixed(6), (uncached - usage.costUsd).toFixed(6));
  const saying = `the cache saved $${cacheSavedUsd.toFixed(2)}`;
  assert.ok(JSON.stringify((await pi.resultMessage(runId)).content).includes(saying), "the result message");
  await pi.command(`/workflow report ${runId} report.html`);
  assert.equal(viewsIn(lab.read("report.html")).summary.cacheSavedUsd.toFixed(6), cacheSavedUsd.toFixed(6));
});

/** A study with a long answer, and 8 forks of it. All but the first must read it all. Gives the first's bill. */
async function forkStudy(options: object, model = "claude/main") {
  const answer = "schema" in options ? { tool: "StructuredOutput", args: { verdict: "fine" } } : undefined;
  lab.model.latencyMs = 200;
  lab.model.respond = ({ turn }) => (turn === 0 ? { words: 5000 } : answer);
  const source = script(`const study = ${JSON.stringify(LINE)}.repeat(2590)
    agent(study + "Another reader")
    agent(study + "Study it", { as: "study" })
    const options = { from: "study", ...${JSON.stringify(options)} }
    return parallel(Array.from({ length: 8 }, (_, i) => () => agent("Question " + i, options)))`);
  const { failures } = await pi.run(source, `--model ${model}`);
  assert.deepEqual(failures, []);
  const [first, ...others] = lab.agentRequests.filter(({ turn }) => turn === 1).map(({ billed }) => billed);
  assert.equal(others.length, 7);
  for (const { cacheRead, cacheWrite, input } of others)
    assert.ok(cacheRead > 38_000 && cacheWrite + input < 500, `a fork read ${cacheRead} and wrote ${cacheWrite}`);
  return first;
}

test("forks read their source from the cache, and only the first writes its answer there", async () => {
  const { cacheRead } = await forkStudy({});
  assert.ok(cacheRead > 33_000, `the first fork read ${cacheRead}`);
});

test("forks with their own schema write the source once more between them, unless the model takes new tools midway", async () => {
  const schema = { type: "object", properties: { verdict: { type: "string" } }, required: ["verdict"] };
  await forkStudy({ schema });
  lab.model.reset();
  const { cacheRead } = await forkStudy({ schema }, "scripted/claude-next");
  assert.ok(cacheRead > 33_000, `the first fork read ${cacheRead}`);
});

test("like agents send one cache key on the OpenAI wires, and keep their own sessions", async () => {
  const source = script(`await parallel(["a", "b", "c"].map((name) => () => agent("Task " + name)))
    return agent("Another kind", { tools: ["read"] })`);
  for (const model of ["gpt/main", "scripted/keyed"]) {
    lab.model.reset();
    await pi.run(source, `--model ${model}`);
    const [a, b, c, other] = lab.agentRequests.map(({ body }) => body.prompt_cache_key);
    assert.ok(a && other && a !== other, `${model}: each kind has a key of its own`);
    assert.deepEqual([b, c], [a, a], model);
    if (model === "gpt/main")
      assert.equal(
        distinct(({ headers }) => headers["x-client-request-id"]),
        4,
        "sessions",
      );
  }
});

test("a model that needs breakpoints gets one after the system prompt and one after the shared start", async () => {
  await pi.run(questions(2), "--model scripted/gpt-next");
  const marks = lab.agentRequests.map(({ body }) =>
    body.input.map(({ content }) => content.map((block) => block.prompt_cache_breakpoint?.mode ?? "none").join()),
  );
  assert.deepEqual(marks, Array(2).fill(["explicit", "explicit,none"]));
  assert.equal(
    distinct(({ body }) => body.input[1].content[0].text),
    1,
    "shared starts",
  );
});

test("siblings with a short start wait for nobody, and a wire with no marks gets each prompt in one piece", async () => {
  lab.model.respond = () => until(() => lab.model.requests.length === 4).then(() => undefined);
  const { result } = await pi.run(script('return parallel([1, 2, 3, 4].map((n) => () => agent("Task " + n)))'));
  assert.deepEqual(result, ["ok", "ok", "ok", "ok"]);

  lab.model.reset();
  await pi.run(questions(2));
  assert.deepEqual(
    lab.agentRequests.map(({ body }) => body.messages.at(-1).content.length),
    [1, 1],
  );
});

test("writers in worktrees send one system prompt, which names no checkout, and read it from the cache", async () => {
  setPolicy(lab);
  commitFiles(lab, { "a.txt": "a\n" });
  lab.model.latencyMs = 300;
  const body = 'return parallel(Array.from({ length: 32 }, (_, i) => () => agent("Migrate file " + i)))';
  await pi.run(writing(body), "--tools read,grep,find,ls,write,edit --model claude/main --concurrency 16");

  assert.equal(
    distinct(({ system }) => system),
    1,
    "system prompts",
  );
  assert.ok(!lab.agentRequests[0].system.includes(lab.home), lab.agentRequests[0].system);
  const readers = lab.agentRequests.filter(({ billed }) => billed.cacheRead > 0).length;
  assert.ok(readers >= 30, `${readers} of 32 read the cache`);
});

test("a writer that goes on in another worktree reads its conversation, marked prompt and all, from the cache", async () => {
  setPolicy(lab);
  commitFiles(lab, { "b.txt": "b\n" });
  const body = `const study = ${JSON.stringify(LINE)}.repeat(200)
    return parallel(["one", "two"].map((name) => () => agent(study + name, { tools: ["write"] })))`;
  lab.model.respond = ({ prompt, turn }) => {
    if (!prompt.endsWith("two")) return undefined;
    return turn === 0 ? write("new.txt", "text ".repeat(2000)) : { status: 400 };
  };
  const { runId } = await pi.run(writing(body), "--model claude/main");
  const { billed } = lab.agentRequests.find(({ prompt, turn }) => prompt.endsWith("two") && turn === 0);

  lab.model.respond = undefined;
  await pi.finish(`/workflow resume ${runId}`);
  const { turn, billed: resumed } = lab.agentRequests.at(-1);
  assert.deepEqual(
    { turn, cacheRead: resumed.cacheRead },
    { turn: 1, cacheRead: billed.cacheRead + billed.cacheWrite },
  );
});
