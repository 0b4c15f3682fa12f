import assert from "node:assert/strict";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { plan, script, until } from "../../dev/lab/lab.ts";
import { descendantsOf, stillAlive } from "../../dev/lab/processes.ts";
import {
  acting,
  bash,
  commitFiles,
  node,
  read,
  setPolicy,
  toolResults,
  write,
  writing,
} from "../../dev/lab/repository.ts";
import { fanOut } from "../../dev/lab/runs.ts";
import { defaultStep, manyTurns } from "../../dev/scripted-model/script.ts";
import { sharedOwnPi } from "../support/own-pi.ts";

const { lab, pi } = await sharedOwnPi([], {
  wires: true,
  models: [{ id: "main" }, { id: "narrow", contextWindow: 16_000 }],
  piSettings: { compaction: { keepRecentTokens: 100, modelOverrides: { "scripted/narrow": { reserveTokens: 8000 } } } },
});
commitFiles(lab, { "README.md": "A line of text.\n".repeat(400), "long.txt": "many words in a line\n".repeat(1500) });
// Commands keep their counts and pids outside their worktrees.
setPolicy(lab, { shellMode: "unsandboxed" });

const patchOf = ({ runDir, changes }, index = 0) =>
  lab.read(join(runDir, "changes", `${changes[index].changeId}.patch`));

/** Aborts a run while the first request that matches is in flight. Gives that request too. */
async function abortAt(source: string, matches, respond = defaultStep) {
  let held;
  lab.model.respond = (request) => {
    if (request.tools.workflow_run) return undefined;
    if (held || !matches(request)) return respond(request);
    held = request;
    return new Promise(() => {});
  };
  const runId = await pi.start(pi.lineFor(source));
  await until(() => held);
  await pi.command(`/workflow abort ${runId}`);
  await pi.outcome(runId);
  lab.model.requests = [];
  return { runId, held };
}

/** A command that hangs the first time, once it has left its host's id and its own in this file. */
function hangsOnce(flag: string) {
  const path = join(lab.home, flag);
  const hang = `fs.writeFileSync("${path}", process.ppid + " " + process.pid); setTimeout(() => {}, 120000)`;
  const reached = async () => (await until(() => existsSync(path) && lab.read(path))).split(" ").map(Number);
  return { step: node(`if (!fs.existsSync("${path}")) { ${hang} }`), reached };
}

for (const model of ["claude/thinker", "gpt/thinker", "gemini/2.5-pro"]) {
  test(`on ${model}, a resume sends the interrupted request again byte for byte`, async () => {
    const source = fanOut(["study"], {}, { model, thinking: "low" });
    const { runId, held } = await abortAt(source, ({ turn }) => turn === 2, manyTurns(3, { each: { think: 40 } }));
    const { result } = await pi.finish(`/workflow resume ${runId}`);
    const [again] = lab.agentRequests;
    assert.deepEqual(result, ["re study"]);
    assert.equal(JSON.stringify(again.body), JSON.stringify(held.body));
    assert.match(JSON.stringify(again.body), /signature|encrypted_content/i);
    if (model.startsWith("claude")) assert.ok(again.billed.cacheRead > again.billed.cacheWrite, "the cache was missed");
  });
}

test("an agent in a loop is warned and stopped as soon as if it had not been interrupted", async () => {
  const { runId } = await abortAt(
    fanOut(["loop"]),
    ({ turn }) => turn === 20,
    () => read(".gitignore"),
  );
  const { failures } = await pi.finish(`/workflow resume ${runId}`);
  assert.match(failures[0].message, /28 times in a row, in spite of a warning/);
  assert.deepEqual(
    lab.agentRequests.map(({ turn }) => turn),
    [20, 21, 22, 23, 24, 25, 26, 27],
  );
});

test("a compaction is not paid for again", async () => {
  const steps = [read("long.txt"), read(".gitignore"), read(".gitignore"), read(".gitignore"), { say: "done" }];
  const respond = ({ tools }) => (tools.read ? steps.shift() : { say: "The summary." });
  const { runId, held } = await abortAt(fanOut(["read"], {}, { model: "narrow" }), () => steps.length === 1, respond);
  assert.match(JSON.stringify(held.body), /The summary/);
  assert.deepEqual((await pi.finish(`/workflow resume ${runId}`)).result, ["done"]);
  assert.deepEqual(
    lab.agentRequests.map(({ body }) => JSON.stringify(body)),
    [JSON.stringify(held.body)],
  );
});

test("a rerun checks what an agent read before it was interrupted", async () => {
  lab.write("early.txt", "old");
  const { runId } = await abortAt(
    script(`return ${acting([read("early.txt"), read("README.md")])}`),
    (r) => r.turn > 0,
  );
  const resumed = await pi.finish(`/workflow resume ${runId}`);
  assert.deepEqual((await pi.finish(`/workflow rerun ${resumed.runId}`)).live, []);
  lab.write("early.txt", "new");
  assert.equal((await pi.finish(`/workflow rerun ${resumed.runId}`)).live[0].reason, "early.txt changed");
  rmSync(join(lab.project, "early.txt"));
});

test("an answer whose gate was interrupted costs no request", async () => {
  const gate = hangsOnce("gate");
  const options = { tools: ["write"], gate: gate.step.args.command, schema: { type: "object" } };
  const prompt = plan(write("a.txt", "new"), { tool: "StructuredOutput", args: { done: true } });
  const runId = await pi.start(
    pi.lineFor(writing(`return agent(${JSON.stringify(prompt)}, ${JSON.stringify(options)})`)),
  );
  await gate.reached();
  await pi.command(`/workflow abort ${runId}`);
  lab.model.reset();
  const outcome = await pi.finish(`/workflow resume ${runId}`);
  assert.deepEqual(outcome.result, { done: true });
  assert.equal(lab.agentRequests.length, 0);
  assert.match(patchOf(outcome), /^\+new$/m);
});

test("a writer whose host is lost repeats no command, and is told of the one that was cut off", async () => {
  const pi = await lab.rpc();
  const hanging = hangsOnce("command");
  const count = join(lab.home, "count");
  const steps = [
    node(`fs.appendFileSync("${count}", "x"); fs.writeFileSync("kept.txt", "kept"); fs.writeFileSync("build.log", "")`),
    bash("git init -q inner"),
    write("inner/file.txt", "inside"),
    hanging.step,
    read("inner/file.txt"),
  ];
  const runId = await pi.start(pi.lineFor(writing(`return ${acting(steps)}`, { retry: { baseDelayMs: 1 } })));
  const [host, command] = await hanging.reached();
  assert.ok(descendantsOf(pi.child.pid).includes(host), "the command's parent is not an agent host");
  process.kill(host, "SIGKILL");
  const outcome = await pi.outcome(runId);
  assert.equal(outcome.result, "inside");
  assert.equal(lab.read(count), "x");
  assert.match(toolResults(lab)[3], /was interrupted.*in full, in part or not at all/);
  assert.match(JSON.stringify(lab.agentRequests.at(-1).messages), /ignored files of yours are gone: build.log/);
  assert.deepEqual(
    lab.agentRequests.map(({ turn }) => turn),
    [0, 1, 2, 3, 4, 5],
  );
  assert.deepEqual(outcome.changes[0].files, ["inner/file.txt", "kept.txt"]);
  assert.equal(outcome.changes[0].state, "merged");
  await until(() => stillAlive([command]).length === 0, "the command that was cut off to end");
});

test("of the calls of one reply, the finished are not repeated, and those that had not begun are made", async () => {
  const hanging = hangsOnce("one of five");
  const count = join(lab.home, "count of five");
  const counting = (mark: string) => node(`fs.appendFileSync("${count}", "${mark}"); console.log("${mark}")`);
  const step = { ...counting("first"), also: [write("a.txt", "a"), hanging.step, counting("last"), read("a.txt")] };
  const runId = await pi.start(pi.lineFor(writing(`return ${acting([step], { tools: ["bash", "write", "read"] })}`)));
  await hanging.reached();
  await pi.command(`/workflow abort ${runId}`);
  await pi.finish(`/workflow resume ${runId}`);
  assert.match(toolResults(lab).join("|"), /^first\n\|Success[^|]*\|This call was interrupted[^|]*\|last\n\|a$/);
  assert.equal(lab.read(count), "firstlast");
});

test("results that came in any order go back in the order of their calls", async () => {
  const grep = { tool: "grep", args: { pattern: "many", limit: 1 } };
  const step = { ...grep, also: [write("a.txt", "a"), write("b.txt", "b"), read("missing.txt")] };
  const source = writing(`return ${acting([step], { tools: ["grep", "write", "read"] })}`);
  const { runId, held } = await abortAt(source, ({ turn }) => turn === 1);
  const { changes } = await pi.finish(`/workflow resume ${runId}`);
  assert.equal(JSON.stringify(lab.agentRequests[0].body), JSON.stringify(held.body));
  assert.deepEqual(changes[0].files, ["a.txt", "b.txt"]);
});

test("a writer that goes on in another worktree may still use the path that it knows", async () => {
  const respond = (request) => {
    const known = request.messages.find(({ role }) => role === "tool")?.text.trim();
    const where = node("console.log(process.cwd())");
    const steps = [where, write(`${known}/a.txt`, "by path"), where, { echoTool: true }];
    return request.turn === 3 ? { say: `${request.lastToolResult.trim() === known} ${known}` } : steps[request.turn];
  };
  const source = writing(`return agent("go", { tools: ["bash", "write"] })`);
  const { runId } = await abortAt(source, ({ turn }) => turn === 1, respond);
  const outcome = await pi.finish(`/workflow resume ${runId}`);
  assert.equal(outcome.result, `true ${lab.project}`);
  assert.match(patchOf(outcome), /^\+by path$/m);
});

test("forks read their source from the cache, and have their own schema, model and tools", async () => {
  const study = plan({ ...read("README.md"), think: 40 }, { say: "studied" });
  const schema = { type: "object", properties: { count: { const: 7 } }, required: ["count"] };
  const { result, runDir } = await pi.run(
    script(`
      const like = { model: "claude/thinker", thinking: "low" }
      agent(${JSON.stringify(study)}, { ...like, as: "s" })
      return Promise.all([
        agent(${JSON.stringify(plan({ say: "same" }))}, { ...like, from: "s" }),
        agent(${JSON.stringify(plan({ tool: "StructuredOutput", args: { count: 7 } }))}, { ...like, from: "s", schema: ${JSON.stringify(schema)} }),
        agent(${JSON.stringify(plan(read("README.md"), { echoTool: true }))}, { from: "s", model: "gpt/main", tools: ["ls"] }),
      ])`),
  );
  assert.deepEqual(result, ["same", { count: 7 }, "Tool read not found"]);
  const forks = lab.agentRequests.filter(({ turn }) => turn === 2);
  assert.deepEqual(
    forks.map(({ invalid, messages }) => invalid ?? messages.some(({ text }) => text === "studied")),
    [true, true, true],
  );
  const same = forks.find(({ api, tools }) => api === "anthropic-messages" && !tools.StructuredOutput);
  assert.ok(same.billed.cacheRead > 0.9 * same.inputTokens, `it read ${same.billed.cacheRead} of ${same.inputTokens}`);
  const other = forks.find(({ api }) => api === "openai-responses");
  assert.deepEqual(Object.keys(other.tools), ["ls"]);
  assert.doesNotMatch(JSON.stringify(other.body), /signature/);
  const copies = readdirSync(join(runDir, "agents")).filter((name) =>
    lab.read(join(runDir, "agents", name)).includes("A line of text."),
  );
  assert.deepEqual(copies, ["c1-1.jsonl"]);
});

test("a fork of a writer finds that writer's files, even if they are kept apart", async () => {
  const { result, changes } = await pi.run(
    writing(`
      await ${acting([write("draft.txt", "a draft")], { as: "w", isolation: "worktree" })}
      return Promise.all([${acting([read("draft.txt")], { from: "w" })}, ${acting([read("draft.txt")])}])`),
  );
  assert.equal(result[0], "a draft");
  assert.match(result[1], /ENOENT/);
  assert.deepEqual(
    changes.map(({ state }) => state),
    ["apart"],
  );
});
