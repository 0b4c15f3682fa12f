import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Type } from "typebox";
import { plan } from "../../dev/lab/lab.ts";
import { commitFiles, setPolicy } from "../../dev/lab/repository.ts";
import { launchOptionsOf } from "../../runtime/commands/flags.ts";
import { Format } from "../../runtime/common/format.ts";
import { Cache } from "../../runtime/store/cache.ts";
import { describeOutcome } from "../../runtime/ui/summary.ts";
import { Checkout, pathsBelow, put } from "../support/checkout.ts";
import { TestEngine } from "../support/engine.ts";
import { realAgents } from "../support/real-agents.ts";

const REUSE = { reuse: true };
const using = (tool: string, args: object, options: object = {}) =>
  `agent(${JSON.stringify(plan({ tool, args }, { echoTool: true }))}, ${JSON.stringify(options)})`;
const all = (calls: string[]) => `return Promise.all([${calls}])`;
const reasonsOf = ({ live = [] }) => live.map(({ reason }) => reason);
const filesIn = (top: string) => pathsBelow(top).filter((path) => /[0-9a-f]{32}-[0-9a-f]{32}$/.test(path));

/** An engine whose every answer is new. */
function counting(t, options = {}) {
  const engine = new TestEngine(t, options);
  engine.provider = () => `answer ${engine.requests.length}`;
  return engine;
}

test("an answer is reused while all that its agent read is the same, also after a branch and back", async (t) => {
  const { lab, engine } = await realAgents(t);
  for (const name of ["a", "b"]) lab.write(`src/${name}.js`, `old ${name}\nsecond line`);
  const body = all([
    using("read", { path: "src/a.js" }),
    using("read", { path: "src/b.js", offset: 2 }),
    using("grep", { pattern: "old" }),
    using("ls", { path: "src" }),
  ]);
  const first = await engine.run(body);
  assert.deepEqual([first.reused, first.live], [undefined, undefined]);

  lab.model.reset();
  const second = await engine.run(body, REUSE);
  assert.deepEqual([second.result, second.live, lab.model.requests.length], [first.result, [], 0]);
  const { estimatedUsd: _, ...paid } = first.totalUsage;
  assert.deepEqual([second.reused, second.usage.costUsd], [{ calls: 4, saved: paid }, 0]);
  assert.match(describeOutcome(second).join("\n"), /Reused 4 answers of earlier runs, which saved .* tokens and \$/);

  for (const name of ["a", "b"]) lab.write(`src/${name}.js`, `new ${name}\nsecond line`);
  const edited = await engine.run(body, REUSE);
  assert.deepEqual(reasonsOf(edited), ["src/a.js changed", 'grep "old" in . gives another result']);
  assert.match(edited.result[0], /new a/);

  for (const name of ["a", "b"]) lab.write(`src/${name}.js`, `old ${name}\nsecond line`);
  assert.deepEqual((await engine.run(body, REUSE)).result, first.result);
  assert.equal(lab.model.requests.length, 4);
});

test("an edit of the folder's context file runs its agents again, in a rerun too", async (t) => {
  const engine = counting(t);
  put(engine.project, "api/AGENTS.md", "old rules");
  const body = all([`agent("a", { cwd: "api" })`, `agent("b")`]);
  const { runId } = await engine.run(body);
  put(engine.project, "api/AGENTS.md", "new rules");
  const rerun = await (await engine.resume(runId, {}, { kind: "rerun" })).done;
  put(engine.project, "api/AGENTS.md", "newer rules");
  for (const outcome of [rerun, await engine.run(body, REUSE)])
    assert.deepEqual(reasonsOf(outcome), ["the context files changed"]);
});

test("a script may reuse by default, and --fresh asks anew and stores what it gets", async (t) => {
  const engine = counting(t);
  const run = async (launch: object = {}) =>
    (await engine.run(`return agent("a")`, { meta: { pi: REUSE }, ...launch })).result;
  const flags = (...names: string[]) => launchOptionsOf(new Map(names.map((name) => [name, ""])));
  const results = [await run(), await run(), await run(flags("fresh")), await run(), await run({ meta: {} })];
  assert.deepEqual(results, ["answer 1", "answer 1", "answer 2", "answer 2", "answer 3"]);
  assert.throws(() => flags("fresh", "reuse"), /say the opposite/);
});

test("each of several like calls has its own answer, and another model, tool or limit has none", async (t) => {
  const engine = counting(t);
  const votes = (amount: number) =>
    `const all = []; while (all.length < ${amount}) all.push(await agent("vote")); return all`;
  await engine.run(votes(2));
  assert.deepEqual((await engine.run(votes(3), REUSE)).result, ["answer 1", "answer 2", "answer 3"]);
  for (const options of [`{ tools: ["read"] }`, "{ maxTurns: 3 }", `{ thinking: "high" }`, `{ as: "named" }`])
    assert.equal((await engine.run(`await agent("vote", ${options})`, REUSE)).reused, undefined, options);
  const meta = { pi: { budgets: { agent: { maxTurns: 2 } } } };
  assert.equal((await engine.run(votes(1), { meta, ...REUSE })).reused, undefined);
});

test("no failed, steered, unchecked or retried answer stands in for a call", async (t) => {
  const engine = counting(t);
  const body = all(["failed", "steered", "unchecked"].map((prompt) => `agent("${prompt}")`));
  const isSteered = Promise.withResolvers<void>();
  engine.provider = async ({ prompt }) => {
    await isSteered.promise;
    if (prompt === "failed") return { end: { failure: { kind: "schema", message: "No." } } };
    return prompt === "unchecked" ? { end: { answer: { value: "from the web" } } } : "yes";
  };
  const first = await engine.start(body, REUSE);
  for await (const { type, callId } of first.events(0)) if (type === "request_sent" && callId === "c2") break;
  await first.send({ type: "steer", callId: "c2", text: "Say yes." });
  isSteered.resolve();
  await first.done;

  engine.provider = () => `answer ${engine.requests.length}`;
  const second = await engine.run(body, REUSE);
  const unknown = "it is new or has changed";
  assert.deepEqual(reasonsOf(second), [unknown, unknown, "it used a tool that cannot be checked without running it"]);

  const third = await engine.run(body, REUSE);
  const retried = await (await engine.resume(third.runId, {}, { retry: "c1" })).done;
  assert.deepEqual([third.reused?.calls, retried.reused?.calls, reasonsOf(retried)], [3, 2, ["it was retried"]]);
  assert.notEqual(retried.result[0], third.result[0]);
  assert.deepEqual((await engine.run(body, REUSE)).result, retried.result);
});

test("reused answers cost a cap nothing, so each run under it gets further", async (t) => {
  const engine = counting(t);
  const body = `await pipeline([1, 2, 3, 4, 5, 6], (n) => agent("item " + n).catch(() => null))`;
  const launch = { ...REUSE, caps: { outputTokens: 30, concurrency: 1 } };
  const first = await engine.run(body, launch);
  const second = await engine.run(body, launch);
  assert.ok(first.calls.completed > 0 && first.calls.completed < 6);
  assert.deepEqual([second.reused?.calls, second.calls.completed], [first.calls.completed, 2 * first.calls.completed]);
});

test("a named cache is all that another checkout needs, hides from git, and has answers name today's files", async (t) => {
  const [here, there] = [new Checkout(t, { "a.js": "" }).commit(), new Checkout(t, { "a.js": "" }).commit()];
  here.engine.provider = ({ spec }) => `See ${spec.root}/a.js`;
  await here.engine.run(`return agent("a")`, { cache: "ci/cache" });
  assert.equal(here.git("status", "--porcelain"), "");
  fs.cpSync(join(here.top, "ci"), join(there.top, "ci"), { recursive: true });
  const options = launchOptionsOf(new Map([["cache", "ci/cache"]]));
  assert.equal((await there.engine.run(`return agent("a")`, options)).result, `See ${there.top}/a.js`);
  // Only because it was named.
  assert.equal((await there.engine.run(`return agent("a")`, REUSE)).result, "a");
  await assert.rejects(there.engine.run(`return agent("a")`, { cache: "a.js/cache" }), /a\.js is not a folder/);
});

test("the user's own cache serves each clone and worktree of a repository, and no other repository", async (t) => {
  const first = new Checkout(t, { "a.js": "" }).commit();
  const { agentDir } = first.engine;
  const reusedIn = async (project: string) =>
    (await new TestEngine(t, { places: { project, agentDir } }).run(`await agent("a")`, REUSE)).reused?.calls;
  const [clone, worktree] = [`${first.top}-clone`, `${first.top}-worktree`];
  first.git("clone", "-q", ".", clone);
  put(first.top, "b.js", "the clone lacks this commit");
  first.commit().git("worktree", "add", "-q", worktree);
  await first.engine.run(`await agent("a")`);
  const other = new Checkout(t, { "other.js": "" }).commit();
  assert.deepEqual([await reusedIn(other.top), await reusedIn(clone), await reusedIn(worktree)], [undefined, 1, 1]);
});

test("a damaged entry is only a miss, and a cache that cannot be written is one warning", async (t) => {
  const engine = counting(t);
  const launch = { ...REUSE, cache: join(engine.agentDir, "named") };
  const body = all([1, 2, 3, 4, 5].map((nth) => `agent("${nth}")`));
  await engine.run(body, launch);
  const [cut, altered, swapped, folder, whole] = filesIn(launch.cache).map((path) => join(launch.cache, path));
  fs.truncateSync(cut, 80);
  fs.writeFileSync(altered, fs.readFileSync(altered, "utf8").replace("answer ", "forged "));
  fs.copyFileSync(whole, swapped);
  fs.rmSync(folder);
  fs.mkdirSync(folder);
  const { reused, result, status, warnings } = await engine.run(body, launch);
  assert.deepEqual([status, reused?.calls, new Set(result).size], ["completed", 1, 5]);
  assert.match(warnings.join("\n"), /^Not all answers were stored for reuse\. Cannot write [^\n]*$/);
});

test("launches at the same time share a cache", async (t) => {
  const engine = counting(t);
  const body = all(Array.from({ length: 20 }, (_, nth) => `agent("${nth}")`));
  const outcomes = await Promise.all([1, 2, 3].map(() => engine.run(body, REUSE)));
  assert.deepEqual(
    outcomes.flatMap(({ warnings }) => warnings),
    [],
  );
  assert.equal((await engine.run(body, REUSE)).reused?.calls, 20);
});

test("a cache stays within its size, keeps what is used, and removes nothing else", async (t) => {
  const top = join(new TestEngine(t).agentDir, "named");
  const [cache, format] = [new Cache(top, 40 * 4096), new Format(Type.Object({ nth: Type.Number() }))];
  const has = (nth: number) => [...cache.entriesOf(`key ${nth}`, format)].length;
  put(top, "answers-1/00/mine.txt", "mine");
  for (let nth = 0; nth < 100; nth++) {
    cache.put(`key ${nth}`, "", { nth });
    for (const path of filesIn(top)) {
      const { mtimeMs } = fs.statSync(join(top, path));
      fs.utimesSync(join(top, path), new Date(), new Date(mtimeMs - 1000));
    }
    for (const { noteUse } of cache.entriesOf("key 0", format)) noteUse();
    await cache.prune(30);
    assert.ok(filesIn(top).length <= 40);
  }
  assert.deepEqual([0, 1, 99].map(has), [1, 0, 1]);
  await cache.prune(0);
  assert.deepEqual([filesIn(top), fs.readFileSync(join(top, "answers-1/00/mine.txt"), "utf8")], [[], "mine"]);
});

test("with many greps, only those are made again that a changed, new or removed file could alter", async (t) => {
  const { lab, engine } = await realAgents(t);
  const words = Array.from({ length: 10 }, (_, nth) => `word${nth}`);
  for (const word of words) lab.write(`src/${word}.js`, `${word}\n`);
  lab.write(".ignore", "ignored.js\n");
  lab.write("src/ignored.js", "word4\n");
  const body = all(words.map((pattern) => using("grep", { pattern })));
  await engine.run(body, REUSE);
  const repeated = async () => {
    engine.repeated.length = 0;
    const { live } = await engine.run(body, REUSE);
    return [engine.repeated.map(({ input }) => input.pattern).sort(), live?.map(({ callId }) => callId)];
  };
  assert.deepEqual(await repeated(), [[], []]);

  lab.write("src/word0.js", "word0\nmore\n");
  lab.write("src/-", "word1\n");
  fs.rmSync(join(lab.project, "src/word2.js"));
  lab.write("src/word3.js", "gone\n");
  lab.write(".ignore", "");
  assert.deepEqual(await repeated(), [words.slice(0, 5), ["c2", "c3", "c4", "c5"]]);
  assert.deepEqual(await repeated(), [[], []]);
});

test("a file that changes and changes back during a run proves nothing about its greps", async (t) => {
  const { lab, engine } = await realAgents(t);
  const words = Array.from({ length: 8 }, (_, nth) => `word${nth}`);
  const body = all(words.map((pattern) => using("grep", { pattern })));
  lab.write("a.js", "word0\n");
  lab.model.respond = ({ turn, lastToolResult, prompt }) => {
    if (prompt.includes("word0")) lab.write("a.js", turn === 0 ? "nothing\n" : "word0\n");
    return turn === 0 ? undefined : { say: lastToolResult };
  };
  assert.equal((await engine.run(body, REUSE)).result[0], "No matches found");
  lab.model.reset();
  assert.equal((await engine.run(body, REUSE)).result[0], "a.js:1: word0");
});

test("in a run with a snapshot an answer is checked on that, and a writer always runs", async (t) => {
  const { lab, engine } = await realAgents(t);
  commitFiles(lab, { "a.js": "old" });
  setPolicy(lab);
  const meta = { pi: { permissions: { write: true }, ...REUSE } };
  const reading = `return ${using("read", { path: "a.js" }, { tools: ["read"] })}`;
  const asking = `await agent.askUser("Go on?"); ${reading}`;
  const waiting = await engine.run(asking, { meta });
  lab.write("a.js", "new");
  assert.equal((await engine.run(reading, { meta })).result, "new");
  const answer = { callId: "c1", value: "yes" };
  assert.equal((await (await engine.resume(waiting.runId, {}, { answer })).done).result, "old");
  assert.equal((await engine.run(reading, { meta })).reused?.calls, 1);

  const writing = `await ${using("write", { path: "b.js", content: "b" }, { tools: ["write"] })}`;
  await engine.run(writing, { meta });
  assert.equal((await engine.run(writing, { meta })).changes.length, 1);
});
