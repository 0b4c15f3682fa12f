import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { never, TestEngine, until } from "../support/engine.ts";

const SHELL = { pi: { permissions: { shell: true } } };
const ceiling = { permissions: { shell: true, write: true }, shellAllowlist: ["sh", "printf", "no-such-program"] };
/** For commands that keep their counts and pids outside their worktrees. */
const unconfined = { ...ceiling, shellMode: "unsandboxed" };
const TRY = "const tried = (call) => call.catch(({ kind, message }) => kind + ': ' + message);";

function write(folder: string, files: Record<string, string | Buffer>) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
}
const git = (cwd: string, ...words: string[]) =>
  execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@localhost", ...words], { cwd, stdio: "pipe" });
function commit(folder: string, files: Record<string, string>) {
  write(folder, files);
  if (!existsSync(join(folder, ".git"))) git(folder, "init", "-b", "main");
  git(folder, "add", "--all");
  git(folder, "commit", "-m", "commit");
}

const TREE = {
  ".gitignore": "dist\n",
  "dist/out.ts": "",
  "b.ts": "",
  "src/a.ts": "",
  "src/.hidden.ts": "",
  "src/a.test.ts": "",
  "src/[id]/é page.tsx": "",
  "@scope/x.md": "",
};
const PATTERNS: [string | string[], string[]][] = [
  ["*.ts", ["b.ts"]],
  [
    ["**/*.{ts,md}", "!**/*.test.ts"],
    ["@scope/x.md", "b.ts", "src/.hidden.ts", "src/a.ts"],
  ],
  ["./src/[id]/", ["src/[id]/é page.tsx"]],
  ["!src", [".gitignore", "@scope/x.md", "b.ts"]],
  [["dist/**", "missing.ts", "link.ts"], []],
  [[], []],
];

for (const where of ["a plain folder", "a checkout", "a snapshot"]) {
  test(`agent.files gives sorted paths without ignored files, in ${where}`, async (t) => {
    const engine = new TestEngine(t, { ceiling });
    symlinkSync("b.ts", join(engine.project, "link.ts"));
    (where === "a plain folder" ? write : commit)(engine.project, TREE);
    const { result } = await engine.run("return Promise.all(args.map(agent.files))", {
      args: PATTERNS.map(([patterns]) => patterns),
      meta: where === "a snapshot" ? SHELL : {},
    });
    assert.deepEqual(
      result,
      PATTERNS.map(([, paths]) => paths),
    );
  });
}

for (const where of ["a checkout", "a snapshot"]) {
  test(`changedSince has a branch's commits and its uncommitted work, in a subfolder of ${where}`, async (t) => {
    const top = new TestEngine(t);
    commit(top.project, {
      "app/same": "1",
      "app/committed": "1",
      "app/edited": "1",
      "app/gone": "1",
      "app/theirs": "1",
    });
    git(top.project, "branch", "work");
    commit(top.project, { "app/theirs": "2" });
    git(top.project, "checkout", "work");
    commit(top.project, { "app/committed": "2", elsewhere: "1" });
    write(top.project, { "app/edited": "2", "app/new/file": "1", "app/same": "1" });
    rmSync(join(top.project, "app/gone"));
    const index = readFileSync(join(top.project, ".git/index"));
    const engine = new TestEngine(t, {
      ceiling,
      places: { project: join(top.project, "app"), agentDir: top.agentDir },
    });
    const { result } = await engine.run(
      `${TRY} return Promise.all(["main", "HEAD", "mian", "--all"].map((changedSince) => tried(agent.files("**", { changedSince }))))`,
      { meta: where === "a snapshot" ? SHELL : {} },
    );
    assert.deepEqual(result, [
      ["committed", "edited", "new/file"],
      ["edited", "new/file"],
      'not_found: changedSince: there is no commit, branch or tag "mian".',
      'not_found: changedSince: there is no commit, branch or tag "--all".',
    ]);
    assert.deepEqual(readFileSync(join(top.project, ".git/index")), index, "the user's index was written");
  });
}

test("a call that cannot work rejects with its cause, and is among the failures", async (t) => {
  const engine = new TestEngine(t);
  write(engine.project, { "sub/big": Buffer.alloc(4 * 1024 * 1024 + 1), png: Buffer.from([0x89, 0xff]) });
  const cases: [string, RegExp][] = [
    ['read("nope")', /^not_found: There is no file nope/],
    ['read("sub")', /^invalid_file: .*not a regular file/],
    ['read("sub/big")', /^invalid_file: .*limit is 4 MiB/],
    ['read("png")', /^invalid_file: .*not UTF-8/],
    ['read("sub", { nullIfNotText: true })', /^invalid_file: .*not a regular file/],
    ["read()", /^invalid_call: agent.read\(\): path is missing/],
    ['read(Promise.resolve("png"))', /^invalid_call: .*await it/],
    ['files("*", { changedSinse: "main" })', /^invalid_call: .*changedSince/],
    ['files("*", { changedSince: "main" })', /^not_found: .*not in a git repository/],
    ['files("../*")', /^policy_denied: .*outside the project/],
    ['exec("npm test")', /^invalid_call: .*takes an array/],
    ['exec(["ls"])', /^policy_denied: .*needs the shell permission/],
    ['askUser(" ")', /^invalid_call: .*empty/],
    ['askUser("?", { schema: { type: "boolean" }, default: "yes" })', /^invalid_call: .*default must be/],
  ];
  // Through an alias, so that no check before approval sees them.
  const calls = cases.map(([call]) => `tried(alias.${call})`);
  const { result, failures } = await engine.run(`${TRY} const alias = agent; return Promise.all([${calls}])`);
  for (const [index, [call, expected]] of cases.entries()) assert.match((result as string[])[index], expected, call);
  assert.equal(failures.length, cases.length);
});

test("these calls start no agent, and do not count toward maxAgents", async (t) => {
  const engine = new TestEngine(t, { settings: { maxAgents: 1 } });
  write(engine.project, Object.fromEntries(Array.from({ length: 50 }, (_, index) => [`f${index}`, "\uFEFFa\r\n"])));
  const outcome = await engine.run(`return agent((await pipeline(await agent.files("*"), agent.read)).join(""))`);
  assert.equal(outcome.result, "a\r\n".repeat(50));
  assert.equal(engine.executor.attempts.length, 1);
});

test("a resume replays them; a rerun repeats them, and pays only for the prompts that change", async (t) => {
  const engine = new TestEngine(t);
  write(engine.project, { a: "one", b: "two" });
  const first = await engine.run(`return pipeline(await agent.files("*"), agent.read, (text) => agent(text))`);
  write(engine.project, { b: "changed", c: "new" });
  const resumed = await (await engine.resume(first.runId)).done;
  assert.deepEqual(resumed.result, ["one", "two"]);
  assert.equal(resumed.calls.replayed, 5);
  const rerun = await (await engine.resume(resumed.runId, {}, { kind: "rerun" })).done;
  assert.deepEqual(rerun.result, ["one", "changed", "new"]);
  assert.deepEqual(rerun.live?.map(({ label }) => label.replace(/.*: /, "")).sort(), ["changed", "new"]);
  assert.equal(engine.requests.length, 4, "two requests, and two in the rerun");
});

test("a read that gave null for a file that is no text gives null in a resume too", async (t) => {
  const engine = new TestEngine(t);
  write(engine.project, { latin: Buffer.from([0xe9]) });
  const first = await engine.run(`return [await agent.read("latin", { nullIfNotText: true })]`);
  write(engine.project, { latin: "now text" });
  const { result, failures } = await (await engine.resume(first.runId)).done;
  assert.deepEqual({ result, failures }, { result: [null], failures: [] });
});

test("a command's words stay text, its exit code is a result, and the shell rule holds", async (t) => {
  const engine = new TestEngine(t, { ceiling });
  commit(engine.project, { "sub/file": "" });
  const words = "$(echo no); `x` * 'a\" \n~";
  const { result } = await engine.run(
    `${TRY} const exec = agent.exec; return Promise.all([
       exec(["printf", "%s|%s", args, 7]),
       exec(["sh", "-c", "pwd; echo bad >&2; exit 3"], { cwd: "sub" }),
       exec(["no-such-program"]),
       exec(["/bin/sh"]),
       exec(["sh", "-c", "sleep 60"], { timeoutMs: 50 }),
       exec(["sh", "-c", "yes"]),
     ].map(tried))`,
    { args: words, meta: SHELL },
  );
  const [text, failing, missing, barred, slow, loud] = result as any[];
  assert.deepEqual(text, { exitCode: 0, stdout: `${words}|7`, stderr: "" });
  assert.deepEqual(failing, { exitCode: 3, stdout: `${engine.project}/sub\n`, stderr: "bad\n" });
  assert.equal(missing.exitCode, 127);
  assert.match(barred, /^policy_denied: .*\/bin\/sh is not an allowed program/);
  assert.match(slow, /^timeout: /);
  assert.match(loud, /^output_limit: .*4 MiB/);
});

test("a command that the grant rules out refuses the launch, before an agent is paid", async (t) => {
  const engine = new TestEngine(t, { ceiling });
  commit(engine.project, { base: "" });
  const body = `await agent("first");\nawait agent.exec(["npm", args])`;
  await assert.rejects(engine.start(body), /test.js:\d+.*needs the shell permission/);
  await assert.rejects(engine.start(body, { meta: SHELL }), /npm is not an allowed program/);
});

test("what a command changes is a writer's change: its scope sees it, and a resume keeps it", async (t) => {
  const engine = new TestEngine(t, { ceiling: unconfined, provider: never });
  commit(engine.project, { base: "" });
  const counter = join(engine.agentDir, "counter");
  const first = await engine.start(
    `const seen = await pipeline(["x", "y"],
       (name) => agent.exec(["sh", "-c", 'printf $0 > $0; printf . >> "$1"', name, args]),
       () => agent.files("*"));
     await agent("wait");
     return { seen, joined: await agent.files("*", { changedSince: "HEAD" }), text: await agent.read("y") };`,
    { args: counter, meta: SHELL },
  );
  await until(() => engine.requests.length === 1);
  await first.send({ type: "abort" });
  engine.provider = () => "done";
  const outcome = await (await engine.resume(first.record.runId)).done;
  const seen = [
    ["base", "x"],
    ["base", "y"],
  ];
  assert.deepEqual(outcome.result, { seen, joined: ["x", "y"], text: "y" });
  assert.deepEqual(
    outcome.changes.map(({ files }) => files),
    [["x"], ["y"]],
  );
  assert.equal(readFileSync(counter, "utf8"), "..", "each command ran once");
  assert.ok(!existsSync(join(engine.project, "x")), "the checkout was changed");
});

test("an abort ends a command, and a paused run starts none", async (t) => {
  const engine = new TestEngine(t, { ceiling: unconfined, isAttended: true });
  commit(engine.project, { base: "" });
  const pidFile = join(engine.agentDir, "pid");
  const run = await engine.start(
    `await agent.askUser("Go?"); return agent.exec(["sh", "-c", 'echo $$ > "$0.new"; mv "$0.new" "$0"; sleep 60', args])`,
    { args: pidFile, meta: SHELL },
  );
  await until(() => run.state.questions.size === 1);
  await run.send({ type: "pause" });
  await run.send({ type: "answer", callId: "c1", value: "go" });
  await until(() => run.state.calls.has("c2"));
  await new Promise(setImmediate);
  assert.equal(run.state.calls.get("c2")?.status, "queued");
  await run.send({ type: "unpause" });
  await until(() => existsSync(pidFile));
  await run.send({ type: "abort" });
  assert.equal(run.state.calls.get("c2")?.status, "cancelled");
  assert.throws(() => process.kill(Number(readFileSync(pidFile, "utf8")), 0), /ESRCH/);
});

test("in place, a resume repeats those that follow a writer which ran again, and no others", async (t) => {
  const engine = new TestEngine(t, { ceiling: { ...ceiling, allowInPlace: true } });
  write(engine.project, { state: "broken" });
  engine.provider = () => ({ fault: { cause: "permanent" } });
  const body = `await agent.exec(["sh", "-c", "printf x >> prepared"])
    await agent("fix", { tools: ["write"] })
    return [await agent.read("state"), (await agent.exec(["sh", "-c", "cat state"])).stdout]`;
  const first = await engine.run(body, { meta: { pi: { permissions: ceiling.permissions } }, inPlace: true });
  assert.deepEqual(first.result, ["broken", "broken"]);
  engine.provider = () => void write(engine.project, { state: "fixed" });
  const second = await (await engine.resume(first.runId)).done;
  assert.deepEqual(second.result, ["fixed", "fixed"]);
  const third = await (await engine.resume(second.runId)).done;
  assert.deepEqual({ result: third.result, live: third.live }, { result: second.result, live: [] });
  assert.equal(readFileSync(join(engine.project, "prepared"), "utf8"), "x");
});
