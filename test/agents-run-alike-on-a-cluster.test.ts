// Real pi, a real valkey-server and real workers. Only the model is scripted.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "bullmq";
import { PASSWORD, startServer, startWorker } from "../dev/lab/cluster.ts";
import { Lab, plan, script, until } from "../dev/lab/lab.ts";
import { acting, bash, commitFiles, node, read, setPolicy, write, writing } from "../dev/lab/repository.ts";
import { dirOf, eventsIn, fanOut, holdReplies, journaled, numbered, promptsOf } from "../dev/lab/runs.ts";
import { PACKAGE_ROOT } from "../dev/paths.ts";
import { PRICES } from "../dev/scripted-model/server.ts";
import { NO_USAGE } from "../runtime/agents/usage.ts";
import { KEY_PREFIX, Mailbox } from "../runtime/cluster/mailbox.ts";
import { packOf } from "../runtime/cluster/packs.ts";
import { ownerOf } from "../runtime/cluster/protocol.ts";
import { git } from "../runtime/workspace/git.ts";
import { createTreesRepository } from "../runtime/workspace/repositories.ts";
import { Trees } from "../runtime/workspace/trees.ts";
import { LONG_MS } from "./fixtures/time-up.ts";
import { executorContract, throughPi } from "./support/executor-contract.ts";
import { CONTROLS } from "./support/shared-pi.ts";

const lab = await Lab.open({ after });
commitFiles(lab, { "a.txt": "one\n", "src/b.txt": "two\n", "AGENTS.md": "Speak plainly.\n" });
lab.write("a.txt", "one, edited\n");
setPolicy(lab);
const server = await startServer(lab);
const CLUSTER = { url: server.urlWithPassword, waitSeconds: 10 };
const SPY = lab.write(
  join(lab.home, "spy.js"),
  `const { cache } = process.getBuiltinModule("node:module").createRequire(process.execPath);
  const loaded = () => Object.keys(cache).some((path) => /node_modules.(bullmq|ioredis)/.test(path));
  export default (pi) => pi.registerCommand("loaded", { handler: (_, ctx) => ctx.ui.notify(String(loaded())) });`,
);
const EXTENSIONS = [CONTROLS, SPY, join(import.meta.dirname, "fixtures", "time-up.ts")].flatMap((path) => ["-e", path]);
const [pi, worker] = await Promise.all([lab.rpc(EXTENSIONS), startWorker(lab, { url: server.url })]);

// Its agent host has not started yet, so this is the list that it reads.
const models = [...lab.model.providerConfig().models.filter(({ id }) => id === "main"), { id: "small" }];
worker.lab.write(join(worker.lab.agentDir, "models.json"), {
  providers: { scripted: { ...lab.model.providerConfig(), apiKey: "worker-key", models } },
});

const useCluster = (changes = {}, settings = {}) => lab.settings({ cluster: { ...CLUSTER, ...changes }, ...settings });
const QUICK_RETRY = { retry: { baseDelayMs: 1, maxDelayMs: 1 } };
const failuresOf = (outcome) =>
  eventsIn(dirOf(lab, outcome.runId), "call_ended").flatMap(({ failure }) => failure ?? []);
const keysOnServer = async () =>
  (await server.redis.keys("*")).filter((key) => !/:(meta|id|events|marker|stalled-check|stalled|mail)$/.test(key));

beforeEach(() => {
  lab.model.reset();
  pi.resetDialogs();
  setPolicy(worker.lab);
  useCluster();
});

const patches: string[] = [];

for (const [place, key, settle] of [
  ["on this machine", "none", () => lab.settings({})],
  ["on a cluster", "worker-key", () => useCluster()],
] as const) {
  executorContract(place, [], () => {
    settle();
    return throughPi(lab, pi);
  });

  describe(`agents work alike ${place}`, () => {
    beforeEach(settle);

    test("an agent sees the uncommitted files, HEAD and the context, and its usage and transcript are kept", async () => {
      const diff = { tool: "git", args: { command: "diff", revision: "HEAD" } };
      const calls = [
        acting([read(join(lab.project, "a.txt"))]),
        acting([diff]),
        acting([read("b.txt")], { cwd: "src" }),
      ];
      const schema = { type: "object", properties: { n: { const: 7 } }, required: ["n"] };
      const outcome = await pi.run(script(`return Promise.all([${calls}, agent("n", ${JSON.stringify({ schema })})])`));
      assert.deepEqual(failuresOf(outcome), []);
      const [file, changes, inner, structured] = outcome.result;
      assert.deepEqual([file.trim(), inner.trim(), structured], ["one, edited", "two", { n: 7 }]);
      assert.match(changes, /^-one\n\+one, edited$/m);
      assert.ok(lab.agentRequests.every(({ system }) => system.includes("Speak plainly.")));
      assert.deepEqual([...new Set(lab.agentRequests.map(({ authorization }) => authorization))], [`Bearer ${key}`]);
      assert.deepEqual([outcome.usage.input, outcome.usage.output], [lab.model.inputTokens, lab.model.outputTokens]);
      const dir = dirOf(lab, outcome.runId);
      assert.match(lab.read(join(dir, "agents/c1-1.jsonl")), /one, edited/);
      assert.ok(eventsIn(dir, "call_activity").some(({ text }) => text === "read b.txt"));
      assert.deepEqual([eventsIn(dir, "workspace_opened"), existsSync(join(dir, "work"))], [[], false]);
    });

    test("the guard holds, and a failed request is repeated", async () => {
      const flaky = `agent(${JSON.stringify(plan({ status: 500, times: 1, say: "at last" }))})`;
      const outside = acting([read(join(worker.lab.agentDir, "models.json"))]);
      const { result } = await pi.run(script(`return Promise.all([${outside}, ${flaky}])`, { pi: QUICK_RETRY }));
      assert.match(result[0], /is outside the project/);
      assert.equal(result[1], "at last");
    });

    test("a script lists and reads its scope's files, and its command's change is kept", async () => {
      const reading = await pi.run(
        script(`return pipeline(await agent.files("**/*.txt", { changedSince: "HEAD" }), agent.read)`),
      );
      assert.deepEqual(reading.result, ["one, edited\n"]);
      assert.equal(existsSync(join(reading.runDir, "work")), false, "its copy of the files was left");
      const code = "fs.writeFileSync('made.txt', process.env.HOME); console.error('said'); process.exitCode = 2";
      const ran = await pi.run(
        writing(`return [await agent.exec(["node", "-e", "${code}"]), await agent.read("made.txt")]`),
      );
      assert.deepEqual(ran.result, [
        { exitCode: 2, stdout: "", stderr: "said\n" },
        key === "none" ? lab.home : worker.lab.home,
      ]);
      assert.deepEqual(ran.changes[0].files, ["made.txt"]);
      if (key === "none") return;
      setPolicy(worker.lab, { shellAllowlist: ["git"] });
      const refused = await pi.run(writing(`return agent.exec(["node", "-v"])`));
      assert.match(refused.error.message, /On the worker .*node is not an allowed program/);
    });

    test("a clamp holds", async () => {
      const call = acting([bash("git log")], { bashCommandClamp: ["Bash(git diff:*)"] });
      assert.match((await pi.run(writing(`return ${call}`))).result, /no rule allows "git log"/);
    });

    test("a budget is never passed", async () => {
      lab.model.respond = () => ({ words: 400 });
      const outcome = await pi.run(fanOut(numbered(6)), "--budget 1000");
      assert.equal(outcome.status, "budget_exhausted");
      assert.ok(lab.model.outputTokens > 0 && lab.model.outputTokens <= 1000, String(lab.model.outputTokens));
      assert.equal(outcome.usage.output, lab.model.outputTokens);
    });

    test("an agent in a loop is stopped, and its rejected tries are counted", async () => {
      lab.model.respond = ({ turn }) => (turn === 0 ? { say: "prose" } : read("a.txt"));
      const { failures, rejectedTries } = await pi.run(fanOut(["loop"], {}, { schema: { type: "integer" } }));
      assert.deepEqual({ kind: failures[0]?.kind, rejectedTries }, { kind: "agent_limit", rejectedTries: 1 });
    });

    test("steering reaches an agent, and so does abort", async () => {
      const held = holdReplies(lab);
      const runId = await pi.start(pi.lineFor(fanOut(["steered", "other"])));
      await held.reach(2);
      await pi.command(`/steer c1 Look at the tests`);
      // Whichever of the message and this reply arrives first, the agent has the message two turns later.
      for (let turn = 0; turn < 2; turn++) {
        await held.release("steered", read("a.txt"));
        await held.reach(2);
      }
      assert.ok(lab.agentRequests.at(-1)?.messages.some(({ text }) => text === "Look at the tests"));
      held.open();
      await journaled(lab, runId, "run_ended");
      const stuck = holdReplies(lab);
      const aborted = await pi.start(pi.lineFor(fanOut(numbered(2))));
      await stuck.reach(2);
      await pi.command(`/workflow abort ${aborted}`);
      const outcome = await pi.outcome(aborted);
      assert.deepEqual([outcome.status, ...failuresOf(outcome).map(({ kind }) => kind)], Array(3).fill("cancelled"));
      await until(() => lab.model.open === 0);
    });

    test("implement, review, fix: each sees the work before it, and the patch is the same", async () => {
      lab.model.respond = ({ prompt, turn, lastToolResult }) => {
        const path = JSON.parse(/"[^"]+"/.exec(prompt)?.[0] ?? '""');
        const problems = [`saw ${/^\+(drafted.*)$/m.exec(lastToolResult ?? "")?.[1]}`];
        const steps = prompt.startsWith("Implement")
          ? [write(path, `drafted ${path}\n`)]
          : prompt.startsWith("Review")
            ? [
                { tool: "git", args: { command: "diff", path } },
                { tool: "StructuredOutput", args: { problems } },
              ]
            : [write(path, `fixed: ${/^- (.*)$/m.exec(prompt)?.[1]}\n`)];
        return steps[turn] ?? {};
      };
      const args = JSON.stringify({ task: "Tidy", files: ["a.txt", "src/b.txt"], gate: "git status" });
      const outcome = await pi.finish(
        `/workflow run "${PACKAGE_ROOT}/workflows/examples/implement-review-fix.js" ${args}`,
      );
      assert.deepEqual([outcome.status, failuresOf(outcome)], ["completed", []]);
      const dir = dirOf(lab, outcome.runId);
      const [base, result] = ["workspace_opened", "changes_merged"].map((type) => eventsIn(dir, type).at(-1).tree);
      patches.push(String(await new Trees(join(dir, "changes")).patch(base, result)));
      assert.match(patches.at(-1) ?? "", /^-one, edited\n\+fixed: saw drafted a.txt$[\s\S]*^\+fixed: saw drafted src/m);
      assert.equal(patches.at(-1), patches[0]);
      assert.equal(lab.read("a.txt"), "one, edited\n");
    });

    test("BullMQ has been loaded only if the setting was there", async () => {
      assert.equal((await pi.command("/loaded")).text, String(place === "on a cluster"));
    });
  });
}

test("the approval names the cluster, no password is written anywhere, and nothing stays on the server", async () => {
  const held = holdReplies(lab);
  const runId = await pi.start(pi.lineFor(fanOut(["one"])));
  await held.reach(1);
  const [jobKey] = (await keysOnServer()).filter((key) => /-\d+$/.test(key));
  const job = JSON.stringify(await server.redis.hgetall(jobKey));
  held.open();
  await pi.outcome(runId);
  assert.match(
    pi.dialogs[0].title.replace(/\s+/g, " "),
    new RegExp(`code and the prompts go to the cluster at ${server.url} `),
  );
  const files = ["journal.jsonl", "run.json", "policy.json"].map((name) => lab.read(join(dirOf(lab, runId), name)));
  assert.match(job, /snapshot/);
  assert.doesNotMatch([job, JSON.stringify(pi.events), worker.log, ...files].join(), /s3cret|worker-key/);
  await until(async () => (await keysOnServer()).length === 0, "an empty server");
});

test("a snapshot is fetched once, and a run goes on from either executor on the other", async () => {
  await server.redis.config("RESETSTAT");
  const remote = await pi.run(fanOut(numbered(3)));
  assert.doesNotMatch(await server.redis.info("commandstats"), /getrange/);
  lab.settings({});
  const local = await pi.finish(`/workflow resume ${remote.runId}`);
  useCluster();
  const again = await pi.finish(`/workflow resume ${local.runId}`);
  assert.deepEqual([local.result, again.result, lab.agentRequests.length], [remote.result, remote.result, 3]);
});

test("a worker's own ceiling refuses a writer with the reason, narrows the shell, and provides its worktrees", async () => {
  setPolicy(worker.lab, { permissions: { write: false } });
  const [refusal] = failuresOf(await pi.run(writing(`return ${acting([write("c.txt", "c")])}`)));
  assert.equal(refusal.kind, "policy_denied");
  assert.match(
    refusal.message,
    new RegExp(`^On the worker ${worker.name}: .*workflow-policy.json does not allow write`),
  );
  assert.equal(lab.agentRequests.length, 0);

  lab.write("node_modules/whose", "the user's");
  worker.lab.write("node_modules/whose", "the worker's");
  const setup = [["node", "-e", "fs.writeFileSync('set.log', ', set up')"]];
  setPolicy(worker.lab, { shellAllowlist: ["node", "ls"], worktree: { setup } });
  const look = node("console.log(fs.readFileSync('node_modules/whose') + fs.readFileSync('set.log'), process.env)");
  const spoil = node("for (const path of ['node_modules/whose', 'set.log']) fs.writeFileSync(path, 'spoilt')");
  const { result } = await pi.run(
    writing(`return [await ${acting([look, spoil, bash("git log")])}, await ${acting([look, bash("ls")])}]`),
  );
  assert.match(result[0], /git is not an allowed program/);
  assert.match(result[1], /ls is not an allowed program/);
  const seen = lab.agentRequests[1].lastToolResult ?? "";
  assert.match(seen, /^the worker's, set up/);
  assert.ok(!seen.includes(PASSWORD));
  assert.match(lab.agentRequests[5].lastToolResult ?? "", /^the worker's, set up/, "the second agent");
});

test("a dollar cap holds though the worker's entry for the model has no price", async () => {
  lab.model.respond = () => ({ words: 1000 });
  const { status, usage } = await pi.run(fanOut(numbered(8)), "--model small --max-cost 0.05");
  const dollars = (lab.model.inputTokens * PRICES.input + lab.model.outputTokens * PRICES.output) / 1e6;
  assert.deepEqual([status, usage.costUsd.toFixed(6)], ["budget_exhausted", dollars.toFixed(6)]);
  assert.ok(dollars > 0.04 && dollars <= 0.05, String(dollars));
});

test("a prompt that a gateway blocks fails alone, and the worker's probe is billed", async () => {
  lab.model.respond = ({ prompt }) => (prompt === "job 2" ? { status: 403, error: "Request blocked" } : undefined);
  const { calls, failures, usage } = await pi.run(fanOut(numbered(4), QUICK_RETRY), "--max-cost 1");
  const probes = lab.agentRequests.filter(({ prompt }) => prompt === "Say OK.").map(({ cap }) => cap);
  assert.deepEqual(
    [calls.completed, failures.map(({ kind }) => kind), probes, usage.input],
    [3, ["provider"], [16], lab.model.inputTokens],
  );
});

test("a worker runs a failing gate on the unchanged files, and the outcome says what it found", async () => {
  const outcome = await pi.run(writing(`return agent("Fix", { gate: "git show nothing" })`));
  assert.match(outcome.failures[0].message, /It fails in the same way on the unchanged files/);
  assert.match(outcome.warnings.join("\n"), /"git show nothing" fails in the same way/);
});

test("an aborted writer's work so far comes back", async () => {
  const held = holdReplies(lab);
  const runId = await pi.start(pi.lineFor(writing(`return agent("draft", { tools: ["write"] })`)));
  await held.release("draft", write("draft.txt", "so far"));
  await held.reach(1);
  await pi.command(`/workflow abort ${runId}`);
  const [{ files, state }] = (await pi.outcome(runId)).changes;
  assert.deepEqual([files, state], [["draft.txt"], "apart"]);
});

test("a worker's sandbox holds whatever the job says, and git works in it", async () => {
  setPolicy(worker.lab, { shellMode: "sandboxed" });
  const prying = node(`fs.readFileSync(${JSON.stringify(join(worker.lab.agentDir, "models.json"))})`);
  const { result } = await pi.run(writing(`return ${acting([prying, bash("git log --format=%s")])}`));
  assert.match(lab.agentRequests[1].lastToolResult ?? "", /ENOENT|EPERM/);
  assert.equal(result.trim(), "start");
});

test("waiting in the queue is neither a stall nor a call's time", async () => {
  const held = holdReplies(lab, ({ prompt }) => prompt !== "patient");
  const busy = await pi.start(pi.lineFor(fanOut(numbered(4))));
  await held.reach(4);
  useCluster({ waitSeconds: 1 }, { stallMinutes: 1 });
  const runId = await pi.start(pi.lineFor(fanOut(["patient"], {}, { timeoutMs: LONG_MS })));
  await journaled(lab, runId, "call_waiting");
  await pi.command("/time-up");
  // Longer than the run would wait if no worker were there.
  await sleep(2000);
  for (const type of ["call_ended", "call_retrying"]) assert.deepEqual(eventsIn(dirOf(lab, runId), type), []);
  assert.equal(eventsIn(dirOf(lab, runId), "call_waiting")[0].reason, "worker");
  held.open();
  assert.deepEqual([(await pi.outcome(runId)).result, (await pi.outcome(busy)).status], [["re patient"], "completed"]);
});

test("what cannot work on a cluster is refused, and a failure says whose it is", async () => {
  setPolicy(lab, { allowInPlace: true });
  await assert.rejects(pi.run(writing("return 1"), "--in-place"), /--in-place cannot work on a cluster/);
  assert.match((await pi.command("/workflow worker")).text, /needs a process of its own/);
  lab.model.respond = () => ({ status: 401 });
  const { error } = await pi.run(fanOut(["one"]));
  assert.deepEqual([error.kind, error.message.split(": ")[0]], ["auth", `On the worker ${worker.name}`]);
  useCluster({ url: server.url.replace("//", "//:wr0ng@") });
  const refused = await pi.run(fanOut(["one"]));
  assert.equal(refused.error.kind, "cluster");
  assert.match(refused.error.message, /refused this pi \(WRONGPASS/);
  assert.doesNotMatch(JSON.stringify(refused), /wr0ng/);
});

test("what a worker sends back is checked like any other input", async (t) => {
  const scratch = new Trees(lab.home);
  createTreesRepository(lab.home, "sha1", "");
  const make = (args, input) => git(args, { ...scratch.options(), input });
  const blob = await make(["hash-object", "-w", "--stdin"], "x");
  const changeWith = async (name) => {
    const tree = await make(["mktree"], `100644 blob ${blob}\t${name}\n`);
    return { type: "change", tree, pack: (await packOf(scratch, [tree, blob])).toString("base64") };
  };
  const answer = (value) => ({ type: "ended", answer: { value } });
  const replies = {
    reader: [await changeWith("fine"), answer("ok")],
    dotGit: [await changeWith(".GIT"), answer("ok")],
    usage: [{ type: "reply", wasCut: false, usage: { ...NO_USAGE, input: -5 } }],
    shape: [answer({ n: "seven" })],
    unasked: [{ type: "reply", wasCut: false, usage: { ...NO_USAGE, input: 5 } }],
  };
  const idle = { receive() {}, repeat() {}, awaited: () => [], lose() {}, onServerFailure() {} };
  const mailbox = new Mailbox({ url: CLUSTER.url, address: "", queue: "mock", waitSeconds: 30 }, idle);
  const reply = async ({ id: jobId = "", data }) => {
    for (const [at, body] of [{ type: "taken", worker: "mock" }, ...replies[data.prompt]].entries())
      mailbox.post(ownerOf(jobId) as string, { type: "message", jobId, serial: at + 1, heard: 0, body });
  };
  const mock = new Worker("mock", reply, { connection: mailbox.redis, prefix: KEY_PREFIX });
  t.after(() => mock.close().then(() => mailbox.close()));
  useCluster({ queue: "mock" });
  const body = `await agent("reader"); await agent("dotGit", { tools: ["write"] }); await agent("usage");
    await agent("shape", { schema: { type: "object", properties: { n: { type: "number" } } } }); await agent("unasked")`;
  const outcome = await pi.run(writing(body, { retry: { maxAttempts: 1 } }));
  const expected = [
    /a change, from a call that only reads/,
    /refused.*hasDotgit/,
    /usage.input must be >= 0/,
    /n must be number/,
    /a reply to a request that had no permit/,
  ];
  for (const [at, pattern] of expected.entries()) assert.match(failuresOf(outcome)[at].message, pattern);
  assert.deepEqual([eventsIn(dirOf(lab, outcome.runId), "change_stored"), outcome.usage.input], [[], 0]);
});

test("with no worker the run says so, and can be resumed", async () => {
  useCluster({ queue: "unserved", waitSeconds: 1 });
  const outcome = await pi.run(fanOut(numbered(2)));
  assert.deepEqual([outcome.status, outcome.error.kind], ["failed", "cluster"]);
  assert.match(outcome.error.message, /No worker has served the queue "unserved"/);
  await until(async () => (await keysOnServer()).length === 0, "an empty server");
  useCluster();
  assert.deepEqual((await pi.finish(`/workflow resume ${outcome.runId}`)).result, ["ok", "ok"]);
});

test("a server that restarts empty costs nothing: agents go on, and queued jobs are queued again", async () => {
  const held = holdReplies(lab);
  const runId = await pi.start(pi.lineFor(fanOut(numbered(7)), "--budget 200000"));
  await held.reach(4);
  await held.release(held.prompts[0]);
  await held.reach(4);
  await server.stop();
  held.open();
  await server.start();
  const outcome = await pi.outcome(runId);
  assert.deepEqual(outcome.result, numbered(7, "re job"));
  assert.deepEqual(promptsOf(lab).sort(), numbered(7));
  assert.deepEqual([outcome.usage.input, outcome.usage.output], [lab.model.inputTokens, lab.model.outputTokens]);
});

let successor: typeof worker;

test("a killed worker's reader and writer go on elsewhere, and their reservations are given back", async () => {
  const held = holdReplies(
    lab,
    ({ prompt, authorization }) => prompt !== "first" && authorization === "Bearer worker-key",
  );
  useCluster({ waitSeconds: 1 });
  const body = `await agent("first"); return Promise.all([agent("reader"), agent("writer", { tools: ["write"] })])`;
  const runId = await pi.start(pi.lineFor(writing(body, QUICK_RETRY), "--budget 30000"));
  await held.reach(2);
  successor = await startWorker(lab, { url: server.url, waitSeconds: 1 }, { key: "heir" });
  worker.process.kill("SIGKILL");
  const outcome = await pi.outcome(runId);
  assert.deepEqual(outcome.result, ["re reader", "re writer"]);
  assert.deepEqual(failuresOf(outcome), []);
  assert.equal(eventsIn(outcome.runDir, "call_retrying")[0].message, `The worker ${worker.name} is gone.`);
  assert.deepEqual(promptsOf(lab).sort(), ["first", "reader", "reader", "writer", "writer"]);
  const cap = lab.agentRequests.at(-1)?.cap ?? 0;
  assert.ok(cap >= 8192, `the repeated request had room for only ${cap} tokens`);
});

test("the jobs of a pi that has died stop spending, and leave the queue", async () => {
  const held = holdReplies(lab);
  // The killed worker's jobs stay until their locks lapse, and then pass through the queue.
  const older = await keysOnServer();
  const dying = lab.pi(["-p", pi.lineFor(fanOut(numbered(6)))]);
  await held.reach(4);
  const isNew = (jobId: string) => !older.includes(`pi-workflow:agents:${jobId}`);
  await until(async () => (await server.redis.lrange("pi-workflow:agents:wait", 0, -1)).filter(isNew).length === 2);
  dying.kill("SIGKILL");
  await held.release(held.prompts[0], read("a.txt"));
  await until(
    async () =>
      lab.model.open === 0 && !(await keysOnServer()).some((key) => /-\d+$/.test(key) && !older.includes(key)),
  );
  assert.equal(lab.agentRequests.length, 4);
});

test("SIGTERM drains a worker: the job at hand is finished, and no other is taken", async () => {
  useCluster({ waitSeconds: 1 });
  const last = holdReplies(lab);
  const draining = await pi.start(pi.lineFor(script(`return [await agent("at hand"), await agent("too late")]`)));
  await last.reach(1);
  // execa's own kill would follow it with SIGKILL.
  process.kill(successor.process.pid as number, "SIGTERM");
  await until(() => successor.log.includes("Draining"));
  last.open();
  assert.equal((await successor.process).exitCode, 0);
  assert.deepEqual(readdirSync(join(successor.lab.home, ".cache/pi-workflow-workers")), []);
  const { calls, error } = await pi.outcome(draining);
  assert.deepEqual([calls.completed, error.kind, promptsOf(lab).at(-1)], [1, "cluster", "at hand"]);
});

test("with no server the run says so", async () => {
  await server.stop();
  useCluster({ waitSeconds: 1 });
  const { error } = await pi.run(fanOut(["one"]));
  assert.equal(error.kind, "cluster");
  assert.match(error.message, new RegExp(`server at ${server.url} could not be used for 1s: .*ECONNREFUSED`));
});
