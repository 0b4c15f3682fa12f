// Writing agents on real git: what each sees, what is kept, and that the user's repository never changes.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, readdirSync, readlinkSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { Lab, plan, script, until } from "../../dev/lab/lab.ts";
import { stillAlive } from "../../dev/lab/processes.ts";
import {
  acting,
  bash,
  commitFiles,
  fingerprint,
  node,
  read,
  setPolicy,
  toolResults,
  write,
  writing,
} from "../../dev/lab/repository.ts";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { indexRuns } from "../../runtime/store/run-index.ts";
import { ownPi } from "../support/own-pi.ts";

const lab = await Lab.open({ after });
const pi = await ownPi(lab);
const WORKING_FILES = /^(scripts|\.git)\//;

beforeEach(() => {
  for (const name of readdirSync(lab.project)) rmSync(join(lab.project, name), { recursive: true });
  lab.model.reset();
  pi.resetDialogs();
  setPolicy(lab);
});

const states = (outcome) => outcome.changes.map(({ files, state }) => `${files} ${state}`).sort();

async function apply(line: string) {
  const { text, isError } = await pi.command(`/workflow apply ${line}`);
  assert.equal(isError, false, text);
  return text;
}

test("implement, review, fix over 6 files of a dirty repository; then apply and undo", async () => {
  const files = Array.from({ length: 6 }, (_, index) => `src/f${index}.js`);
  const check = `require("helper"); for (const f of ${JSON.stringify(files)}) if (!/fixed/.test(require("fs").readFileSync(f))) process.exit(1)`;
  commitFiles(lab, {
    ...Object.fromEntries(files.map((file) => [file, "top\n\n\n\nold\n"])),
    "check.js": check,
    "notes.md": "one\n",
  });
  lab.write("node_modules/helper/index.js", "");
  lab.write("notes.md", "stashed\n");
  lab.git("stash", "-q");
  lab.write("notes.md", "staged\n");
  lab.git("add", "notes.md");
  lab.write("src/f0.js", "my own edit\n\n\n\nold\n");
  lab.write("untracked.txt", "mine");
  setPolicy(lab, { verificationCommands: [["node", "check.js"]] });
  const before = fingerprint(lab.project);

  let mostFolders = 0;
  lab.model.respond = ({ prompt, turn }) => {
    const [, verb, file] = /^(\w+).*?"(src\/f\d+\.js)"/.exec(prompt) ?? [];
    mostFolders = Math.max(mostFolders, readdirSync(join(indexRuns(lab.agentDir)[0].dir, "work")).length);
    if (verb === "Review")
      return turn === 0
        ? { tool: "grep", args: { pattern: "new|my own" } }
        : { tool: "StructuredOutput", args: { problems: ["x"] } };
    const edit = verb === "Implement" ? { oldText: "old", newText: "new" } : { oldText: "new", newText: "fixed" };
    return turn === 0 ? { tool: "edit", args: { path: file, edits: [edit] } } : { say: "done" };
  };
  const example = join(PACKAGE_ROOT, "workflows/examples/implement-review-fix.js");
  const outcome = await pi.finish(
    `/workflow run "${example}" --concurrency 2 ${JSON.stringify({ task: "Renew it", files })}`,
  );

  assert.deepEqual([outcome.status, outcome.failures, outcome.calls.completed], ["completed", [], 18]);
  for (const file of files) {
    const seen = toolResults(lab, `Review "${file}"`)[0].split("\n").sort();
    assert.deepEqual(seen, ["src/f0.js:1: my own edit", `${file}:5: new`].sort());
  }
  assert.deepEqual(new Set(outcome.changes.map(({ state }) => state)), new Set(["merged"]));
  assert.ok(mostFolders <= 2, `${mostFolders} folders for 2 agents at once`);
  assert.equal(existsSync(join(outcome.runDir, "work")), false);
  assert.deepEqual(fingerprint(lab.project), before);

  lab.write("src/f1.js", "edited after the run\n\n\n\nold\n");
  const beforeApply = fingerprint(lab.project);
  assert.match(
    await apply(outcome.runId),
    /\+fixed.*Verifying: node check.js.*Verified and applied 12 changes: 6 files/s,
  );
  assert.match(pi.dialogs.at(-1).message, /^6 files.*\["node","check.js"\]/s);
  assert.deepEqual(
    [lab.read("src/f0.js"), lab.read("src/f1.js"), lab.read("src/f5.js")],
    ["my own edit", "edited after the run", "top"].map((top) => `${top}\n\n\n\nfixed\n`),
  );
  assert.equal(
    (await pi.json("/workflow worktrees --json")).changes.every(({ state }) => state === "applied"),
    true,
  );
  await apply(`${outcome.runId} --undo`);
  assert.deepEqual(fingerprint(lab.project), beforeApply);
});

test("binary files, renames, deletions, modes, links, CRLF and odd names survive, and no hook fires", async () => {
  const bytes = Buffer.from([0, 255, 13, 10, 1]);
  commitFiles(lab, {
    "old name.txt": "moves\n",
    "gone/only.txt": "x",
    "run.sh": "echo\n",
    "logo.bin": bytes,
    "dos.txt": "a\r\nb\r\n",
    ".gitattributes": "*.txt text\n",
    file: "becomes a folder",
    "secret.env": "a",
  });
  for (const path of ["secret.env", "gone/only.txt"]) chmodSync(join(lab.project, path), 0o600);
  for (const hook of ["pre-commit", "post-commit", "post-checkout", "post-index-change", "reference-transaction"]) {
    chmodSync(lab.write(`.git/hooks/${hook}`, `#!/bin/sh\ntouch ${lab.home}/hook-fired\n`), 0o755);
  }
  const before = fingerprint(lab.project);
  const work =
    node(`fs.renameSync("old name.txt", "née à 東京.txt"); fs.rmSync("gone", { recursive: true }); fs.chmodSync("run.sh", 0o755);
    fs.appendFileSync("logo.bin", Buffer.from([0, 7])); fs.appendFileSync("dos.txt", "c\\r\\n"); fs.symlinkSync("run.sh", "link");
    fs.rmSync("file"); fs.mkdirSync("file"); fs.writeFileSync("file/inner", "in"); fs.writeFileSync("secret.env", "b"); fs.writeFileSync("junk.log", "junk")`);
  const outcome = await pi.run(
    writing(
      `return ${acting([work, bash("git init -q vendor"), write("vendor/lib.js", "lib"), bash("git commit -qam work"), bash("git branch side")])}`,
    ),
  );

  assert.deepEqual(outcome.failures, []);
  assert.match(
    outcome.warnings.join(),
    /branches, which were left behind: side.*ignored files, which were left behind: junk.log/,
  );
  await apply(outcome.runId);
  assert.deepEqual(Object.keys(fingerprint(lab.project, WORKING_FILES)), [
    ".gitattributes",
    ".gitignore",
    "dos.txt",
    "file/inner",
    "link",
    "logo.bin",
    "née à 東京.txt",
    "run.sh",
    "secret.env",
    "vendor/lib.js",
  ]);
  assert.deepEqual(
    [lab.read("dos.txt"), lab.read("née à 東京.txt"), readlinkSync(join(lab.project, "link"))],
    ["a\r\nb\r\nc\r\n", "moves\n", "run.sh"],
  );
  assert.deepEqual(
    ["run.sh", "secret.env"].map((name) => statSync(join(lab.project, name)).mode & 0o777),
    [0o755, 0o600],
  );
  assert.equal(statSync(join(lab.project, "logo.bin")).size, 7);
  assert.match(lab.read(join(outcome.runDir, "changes/d1.patch")), /GIT binary patch/);
  await apply("last --undo");
  assert.deepEqual(fingerprint(lab.project), before);
  assert.equal(existsSync(join(lab.home, "hook-fired")), false);
});

test("npm ci and git's destructive commands stay in the worktree, which looks like home", async () => {
  const lock = { name: "app", lockfileVersion: 3, packages: { "": { name: "app" } } };
  commitFiles(lab, { "package.json": { name: "app" }, "package-lock.json": lock, "a.txt": "one\n", "b.txt": "same\n" });
  lab.git("branch", "precious");
  lab.git("remote", "add", "origin", lab.project);
  lab.write("node_modules/helper/index.js", "mine");
  lab.write("a.txt", "uncommitted\n");
  const before = fingerprint(lab.project);
  const commands = [
    "git status --short --branch",
    "git stash",
    "git config user.name Mallory",
    "git branch -D precious",
    `git push ${lab.project} HEAD:pushed`,
    "npm ci --offline",
  ];
  const look = acting([{ tool: "git", args: { command: "diff", revision: "HEAD", summary: true } }]);
  const outcome = await pi.run(
    writing(
      `return [await ${look}, await ${acting([...commands.map(bash), node("console.log(fs.existsSync('node_modules/helper'))")])}]`,
    ),
  );

  const results = toolResults(lab, "git stash");
  assert.equal(results[0].trimEnd(), "## main\n M a.txt");
  assert.match(results[3], /Deleted branch precious/);
  assert.match(results[4], /exited with code/);
  assert.deepEqual(
    outcome.result.map((text) => text.trim()),
    ["1\t1\ta.txt", "false"],
  );
  pi.answer = () => false;
  await pi.command("/workflow apply last");
  assert.match(pi.dialogs.at(-1).message, /^WARNING: it takes your uncommitted work out of: a.txt\n/);
  assert.deepEqual(fingerprint(lab.project), before);
});

test("a monorepo's tests load the changed code, and set-up's files enter no change", async () => {
  commitFiles(lab, {
    "packages/lib/index.js": "module.exports = 'old'",
    "packages/app/test.js": "console.log(require('lib'), require('absolute'), require('deep'))",
  });
  mkdirSync(join(lab.project, "node_modules"));
  symlinkSync("../packages/lib", join(lab.project, "node_modules/lib"));
  symlinkSync(join(lab.project, "packages/lib"), join(lab.project, "node_modules/absolute"));
  lab.write("packages/app/node_modules/deep/index.js", "module.exports = 'deep'");
  setPolicy(lab, { worktree: { setup: [["node", "-e", "fs.writeFileSync('generated.txt', 'made')"]] } });
  const steps = [
    write("packages/lib/index.js", "module.exports = 'new'"),
    write(".gitignore", ""),
    read("generated.txt"),
    bash("node packages/app/test.js"),
  ];
  const outcome = await pi.run(writing(`return ${acting(steps)}`));

  assert.equal(outcome.result.trim(), "new new deep");
  assert.equal(toolResults(lab)[2], "made");
  assert.deepEqual(states(outcome), [".gitignore,packages/lib/index.js merged"]);
});

test("with an editable install, the gate and the verification import the changed code", async () => {
  commitFiles(lab, {
    "src/inner.py": "",
    "lib/flat/__init__.py": "",
    ".gitignore": "scripts/\n.venv/\n__pycache__/\n",
  });
  execFileSync("python3", ["-m", "venv", "--without-pip", join(lab.project, ".venv")]);
  const python = join(lab.project, ".venv/bin/python");
  const packages = String(execFileSync(python, ["-c", "import site; print(site.getsitepackages()[0])"])).trim();
  // The two forms that setuptools writes: a folder for sys.path, and a finder with a table.
  lab.write(join(packages, "__editable__.app.pth"), `${lab.project}/src\nimport __editable___app_finder\n`);
  const finder = `import sys, importlib.util
MAPPING = {"flat": "${lab.project}/lib/flat"}
class Finder:
    def find_spec(name, *_): return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py") if name in MAPPING else None
sys.meta_path.append(Finder)`;
  lab.write(join(packages, "__editable___app_finder.py"), finder);
  lab.write(join(packages, "installed.py"), "");
  // Before the standard library, where Debian has one of its own.
  lab.write(join(packages, "own/sitecustomize.py"), "print('customized')");
  lab.write(join(packages, "own.pth"), `import sys; sys.path.insert(1, "${packages}/own")\n`);
  const check = "import installed, inner, flat; print(inner.state, flat.state); assert flat.state == 'good'";
  lab.write("check.py", check);
  setPolicy(lab, { shellAllowlist: ["env"], verificationCommands: [[python, "check.py"]] });
  const edits = (state: string) =>
    ["src/inner.py", "lib/flat/__init__.py"].map((path) => write(path, `state = "${state}"`));
  const gated = acting(edits("good"), { gate: `env ${python} check.py` });
  const outcome = await pi.run(writing(`await ${gated}; await ${acting(edits("broken"))}`));
  assert.deepEqual(outcome.failures, []);
  assert.match(await apply("last d1"), /Verified and applied/);
  assert.match(
    (await pi.command("/workflow apply last")).text,
    /failed, so nothing was changed.*customized.*broken broken/s,
  );
});

test("a node_modules that is a symlink is copied, not linked", async () => {
  commitFiles(lab, { "a.txt": "a" });
  lab.write(join(lab.home, "store/helper/index.js"), "mine");
  symlinkSync(join(lab.home, "store"), join(lab.project, "node_modules"));
  const outcome = await pi.run(
    writing(`return ${acting([node("fs.rmSync('node_modules/helper', { recursive: true })")])}`),
  );

  assert.deepEqual(
    [outcome.failures, outcome.changes, lab.read(join(lab.home, "store/helper/index.js"))],
    [[], [], "mine"],
  );
  assert.doesNotMatch(outcome.result, /ENOENT/);
});

test("of 10 independent writers one fails, and a resume runs that one alone", async () => {
  commitFiles(lab, { "a.txt": "a" });
  let isBroken = true;
  lab.model.respond = ({ prompt, turn }) =>
    turn === 0 ? write(`out/${prompt}.txt`, prompt) : prompt === "7" && isBroken ? { status: 400 } : {};
  const first = await pi.run(
    writing(`return parallel(Array.from({ length: 10 }, (_, i) => () => agent(String(i), { tools: ["write"] })))`),
  );
  assert.deepEqual(
    states(first).filter((state) => !state.endsWith("merged")),
    ["out/7.txt apart"],
  );

  isBroken = false;
  lab.model.requests = [];
  lab.write("a.txt", "the checkout has moved on");
  const second = await pi.finish(`/workflow resume ${first.runId}`);
  assert.match(pi.dialogs.at(-1).title, /start again: 7\./);
  assert.deepEqual([...new Set(lab.agentRequests.map(({ prompt }) => prompt))], ["7"]);
  assert.deepEqual([second.calls.replayed, second.failures], [9, []]);
  await apply(second.runId);
  assert.equal(readdirSync(join(lab.project, "out")).length, 10);
});

test("a call after a live change runs again, and one after replayed changes does not", async () => {
  commitFiles(lab, { "a.txt": "a" });
  const source = (text: string) =>
    writing(`await ${acting([write("a.txt", text)])}; return ${acting([read("a.txt")])}`);
  const first = await pi.run(source("one"));
  const same = await pi.finish(`/workflow resume ${first.runId}`);
  const changed = await pi.finish(
    `/workflow resume ${same.runId} --script ${lab.write("scripts/two.js", source("two"))}`,
  );
  assert.deepEqual(
    [first, same, changed].map(({ result, calls }) => [result, calls.replayed]),
    [
      ["one", 0],
      ["one", 2],
      ["two", 0],
    ],
  );
  assert.deepEqual(states(same), ["a.txt merged"]);

  await apply(first.runId);
  const { text } = await pi.command(`/workflow apply ${changed.runId}`);
  assert.match(text, new RegExp(`conflict in a.txt.*first: /workflow apply ${first.runId} --undo$`, "s"));
});

test("after one change was applied by name, the rest of the run follows it", async () => {
  commitFiles(lab, { "a.txt": "old" });
  await pi.run(writing(`await ${acting([write("a.txt", "new")])}; await ${acting([write("a.txt", "fixed")])}`));
  await apply("last d1");
  assert.match(await apply("last"), /^-new$.*1 change: 1 file written/ms);
  assert.equal(lab.read("a.txt"), "fixed");
  assert.match((await pi.command("/workflow cleanup last")).text, /can no longer be undone/);
});

test("--each asks about every change, and one that it has left goes on a branch by its name", async () => {
  commitFiles(lab, { "a.txt": "old" });
  for (const key of ["name", "email"]) lab.git("config", `user.${key}`, "ada");
  await pi.run(writing(["a", "b", "c"].map((name) => `await ${acting([write(`${name}.txt`, "new")])}`).join(";")));
  pi.answer = ({ options, title }) => !options || (title.startsWith("1 of 3: d1") ? "take" : "leave");
  assert.match(await apply("last --each"), /1 change: 1 file written/);
  assert.match(await apply("last d3 --branch rest"), /1 commit on the new branch rest/);
  assert.deepEqual(
    { status: lab.git("status", "--short"), branch: lab.git("diff", "--name-only", "main", "rest") },
    { status: " M a.txt", branch: "c.txt" },
  );
});

test("a sparse checkout's absent files do not look deleted, and apply neither writes nor replaces one", async () => {
  commitFiles(lab, { "in/a.txt": "a", "out/b.txt": "committed" });
  lab.git("sparse-checkout", "set", "in");
  const inside = acting([bash("git status --short"), bash("git reset -q --hard"), write("in/a.txt", "new")]);
  const outside = acting([write("out/b.txt", "blind")], { isolation: "worktree" });
  const outcome = await pi.run(writing(`await ${inside}; await ${outside}`));
  assert.equal(toolResults(lab, "git status")[0], "(no output)");
  assert.deepEqual(states(outcome), ["in/a.txt merged", "out/b.txt apart"]);
  assert.match((await pi.command("/workflow apply last d2")).text, /sparse checkout leaves out out\/b.txt/);
  await apply("last");
  assert.deepEqual([lab.git("status", "--short"), existsSync(join(lab.project, "out"))], [" M in/a.txt", false]);
});

test("two items edit one line: both changes are kept, and either can be applied", async () => {
  commitFiles(lab, { "a.txt": "line\n" });
  const items = ["first\n", "second\n"].map((text) => `() => ${acting([write("a.txt", text)])}`);
  const rival = acting([write("b.txt", "rival")], { isolation: "worktree" });
  const outcome = await pi.run(
    writing(
      `await parallel([${items}]); await ${rival}; return ${acting([{ tool: "grep", args: { pattern: "first|second|rival" } }])}`,
    ),
  );

  assert.equal(outcome.result, "a.txt:1: first");
  assert.deepEqual(states(outcome), ["a.txt conflict", "a.txt merged", "b.txt apart"]);
  assert.match(outcome.failures[0].message, /conflicts with other work in a.txt.*d2/);
  assert.equal(outcome.failures[0].kind, "conflict");
  await apply("last d2 c3");
  assert.deepEqual([lab.read("a.txt"), lab.read("b.txt")], ["second\n", "rival"]);

  const before = fingerprint(lab.project);
  assert.match((await pi.command("/workflow apply last")).text, /conflict in a.txt. Nothing was changed/);
  assert.deepEqual(fingerprint(lab.project), before);
});

test("apply changes nothing if it is declined, unwaived, fails verification, or would overwrite an ignored file", async () => {
  commitFiles(lab, { "a.txt": "a" });
  const outcome = await pi.run(
    writing(
      `return ${acting([write(".pi/extensions/x.ts", "x"), write(".gitignore", ""), write("my.log", "theirs")])}`,
    ),
  );
  const refusal = async () => (await pi.command(`/workflow apply ${outcome.runId}`)).text;
  const before = fingerprint(lab.project);

  pi.answer = () => false;
  assert.match(await refusal(), /Nothing was changed/);
  assert.match(pi.dialogs.at(-1).message, /WARNING.*\.pi\/extensions\/x.ts/);
  pi.answer = ({ title }) => !/unverified/.test(title);
  assert.match(await refusal(), /Nothing was changed/);
  pi.resetDialogs();
  setPolicy(lab, {
    verificationCommands: [
      ["node", "-e", "fs.writeFileSync('a.txt', 'spoilt'); console.log('2 tests fail'); process.exit(1)"],
    ],
  });
  assert.match(await refusal(), /verification .* failed, so nothing was changed.\n2 tests fail/s);
  assert.deepEqual(fingerprint(lab.project), before);

  setPolicy(lab);
  lab.write("my.log", "mine");
  assert.match(await refusal(), /conflict in my.log/);
  assert.equal(lab.read("my.log"), "mine");
});

test("apply says what is in its way: an ignored file in a folder that would go, or a pruned snapshot", async () => {
  commitFiles(lab, { "a.txt": "a", "logs/keep": "" });
  await pi.run(
    writing(`return ${acting([node(`fs.rmSync("logs", { recursive: true }); fs.writeFileSync("logs", "x")`)])}`),
  );
  lab.write("logs/my.log", "mine");
  const before = fingerprint(lab.project);
  assert.match((await pi.command("/workflow apply last")).text, /in the way of logs\. Nothing was changed/);
  assert.deepEqual(fingerprint(lab.project), before);

  lab.write("a.txt", "rewritten");
  for (const command of ["commit -qam again --amend", "reflog expire --expire=now --all", "gc -q --prune=now"])
    lab.git(...command.split(" "));
  assert.match((await pi.command("/workflow apply last")).text, /snapshot cannot be read.*git apply takes the patches/);
});

test("cleanup keeps unapplied work unless forced", async () => {
  commitFiles(lab, { "a.txt": "a" });
  const { runId, runDir } = await pi.run(writing(`return ${acting([write("a.txt", "b")])}`));
  assert.match((await pi.command(`/workflow cleanup ${runId}`)).text, /keeps unapplied changes \(d1\)/);
  assert.equal(existsSync(join(runDir, "changes/d1.patch")), true);
  await pi.command(`/workflow cleanup ${runId} --force`);
  assert.equal(existsSync(join(runDir, "changes")), false);
  assert.match((await pi.command(`/workflow apply ${runId}`)).text, /cleaned up/);
  const again = await pi.finish(`/workflow resume ${runId}`);
  assert.deepEqual([again.calls.replayed, states(again)], [0, ["a.txt merged"]]);
});

test("a gate gives its output to the same agent, for three rounds", async () => {
  commitFiles(lab, {
    "gate.js":
      "const t = require('fs').readFileSync('a.txt', 'utf8'); console.log('saw ' + t); process.exit(t === 'good' ? 0 : 1)",
    "a.txt": "a",
  });
  const options = JSON.stringify({ tools: ["write"], gate: "node gate.js" });
  const learns = plan(write("a.txt", "bad"), { say: "first" }, write("a.txt", "good"), { say: "second" });
  const stubborn = plan(write("a.txt", "worse"), { say: "no" });
  const outcome = await pi.run(
    writing(`return parallel(${JSON.stringify([learns, stubborn])}.map((prompt) => () => agent(prompt, ${options})))`),
  );

  assert.deepEqual(
    [outcome.result, states(outcome)],
    [
      ["second", null],
      ["a.txt apart", "a.txt merged"],
    ],
  );
  assert.deepEqual([outcome.failures[0].kind, outcome.failures[0].partial], ["gate", "no"]);
  const feedback = lab.agentRequests
    .findLast(({ prompt }) => prompt === stubborn)
    ?.messages.filter(({ text }) => text.includes("saw worse"));
  assert.equal(feedback?.length, 3);
  await assert.rejects(
    pi.run(writing(`return agent("x", { gate: "node gate.js | tail" })`)),
    /more than one plain command/,
  );
});

test("apply_patch changes all of its files or none", async () => {
  commitFiles(lab, { "a.txt": "one\ntwo\n", "b.txt": "b\n" });
  const patch = (text: string) => ({ tool: "apply_patch", args: { patch: text } });
  const edit = "--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n";
  const steps = [
    patch(`${edit}--- a/b.txt\n+++ b/b.txt\n@@ -1 +1 @@\n-not there\n+x\n`),
    patch(`${edit}diff --git a/b.txt b/c d.txt\nsimilarity index 100%\nrename from b.txt\nrename to c d.txt\n`),
    patch("--- /dev/null\n+++ miscounted.txt\n@@ -0,0 +1,9 @@\n+new"),
    patch("--- /dev/null\n+++ b/../escaped.txt\n@@ -0,0 +1 @@\n+x\n"),
    patch("--- /dev/null\n+++ b/.git/hooks/x\n@@ -0,0 +1 @@\n+x\n"),
    patch("please fix it"),
  ];
  const outcome = await pi.run(writing(`return ${acting(steps)}`));
  const expected = [
    /Nothing was changed/,
    /Patched/,
    /Patched/,
    /outside the project/,
    /inside .git/,
    /not a unified diff/,
  ];
  for (const [index, result] of toolResults(lab).entries()) assert.match(result, expected[index]);
  assert.deepEqual(states(outcome), ["a.txt,b.txt,c d.txt,miscounted.txt merged"]);
});

test("with no sandbox, a background process neither hangs the call nor outlives it", async () => {
  commitFiles(lab, { "a.txt": "a" });
  setPolicy(lab, { shellMode: "unsandboxed" });
  const spawn = (options: string) => `child_process.spawn("node", ["-e", "setTimeout(() => {}, 120000)"], ${options})`;
  const leave = node(
    `for (const child of [${spawn('{ stdio: "inherit" }')}, ${spawn('{ stdio: "ignore", detached: true }')}]) { console.log(child.pid); child.unref() }`,
  );
  const outcome = await pi.run(writing(`return ${acting([leave])}`));
  const pids = outcome.result.trim().split("\n").map(Number);
  assert.equal(pids.filter((pid) => pid > 1).length, 2);
  await until(() => stillAlive(pids).length === 0);
});

test("a path into the checkout means the worktree's file, and answers name the project", async () => {
  commitFiles(lab, { "a.txt": "a" });
  const outcome = await pi.run(
    writing(`return ${acting([write(join(lab.project, "a.txt"), "b"), node("console.log(process.cwd())")])}`),
  );
  assert.deepEqual([outcome.result.trim(), lab.read("a.txt"), states(outcome)], [lab.project, "a", ["a.txt merged"]]);
});

test("an aborted writer's work is kept apart", async () => {
  commitFiles(lab, { "a.txt": "a" });
  const runId = await pi.start(pi.lineFor(writing(`return ${acting([write("a.txt", "half"), { ms: 600_000 }])}`)));
  await until(() => lab.agentRequests.length === 2);
  assert.match((await pi.command(`/workflow apply ${runId}`)).text, /still going/);
  await pi.command(`/workflow abort ${runId}`);
  assert.deepEqual(states(await pi.outcome(runId)), ["a.txt apart"]);
});

test("with no repository or no commit the launch names --in-place, which only the ceiling can allow", async () => {
  const source = writing(`return ${acting([write("made.txt", "here"), write(".pi/workflow-policy.json", "{}")])}`);
  await assert.rejects(pi.run(source), /not in a git repository.*--in-place/);
  await assert.rejects(pi.run(source, "--in-place"), /does not allow allowInPlace.*\/workflow-setup/);
  setPolicy(lab, { allowInPlace: true });
  const outcome = await pi.run(source, "--in-place");
  assert.match(pi.dialogs.at(-1).title, /IN PLACE/);
  assert.deepEqual([lab.read("made.txt"), outcome.changes], ["here", []]);
  assert.match(outcome.result, /the project's policy, which no agent may write/);
  lab.git("init", "-q");
  await assert.rejects(pi.run(source), /no commit yet.*--in-place/);
});

test("a person's --tools gives default tools, and carries over only to the same source", async () => {
  commitFiles(lab, { "a.txt": "a" });
  const first = await pi.run(
    script(`return agent(${JSON.stringify(plan(write("a.txt", "b"), { echoTool: true }))})`),
    "--tools read,write",
  );
  assert.deepEqual(states(first), ["a.txt merged"]);
  assert.deepEqual(states(await pi.finish(`/workflow retry ${first.runId} c1`)), ["a.txt merged"]);
  await pi.finish(
    `/workflow resume ${first.runId} --script ${lab.write("scripts/other.js", script('return agent("other")'))}`,
  );
  assert.deepEqual(Object.keys(lab.agentRequests.at(-1)?.tools ?? {}).sort(), ["find", "grep", "ls", "read"]);
});

test("a folder that an agent has locked, or a repository around the agent directory, harms no later agent", async (t) => {
  commitFiles(lab, { "src/a.txt": "needle" });
  lab.git("init", "-q", lab.home);
  lab.write(join(lab.home, ".gitignore"), "*.txt\n");
  t.after(() => rmSync(join(lab.home, ".git"), { recursive: true }));
  const search = acting([{ tool: "grep", args: { pattern: "needle" } }]);
  const lock = node(`fs.writeFileSync("src/a.txt", "x", { mode: 0 }); fs.writeFileSync("src/b.txt", "b", { mode: 0 });
    fs.mkdirSync("cache.log"); fs.writeFileSync("cache.log/x", ""); for (const dir of ["src", "cache.log"]) fs.chmodSync(dir, 0o500)`);
  const lockAgain = node(`fs.writeFileSync("src/a.txt", "y"); fs.chmodSync("src", 0o500)`);
  const calls = [search, ...[lock, lockAgain].map((step) => acting([step], { isolation: "worktree" })), search];
  const outcome = await pi.run(writing(`return [${calls.map((call) => `await ${call}`)}]`));
  assert.deepEqual([outcome.result[0], outcome.result[3]], ["src/a.txt:1: needle", "src/a.txt:1: needle"]);
  assert.deepEqual([outcome.failures, states(outcome)], [[], ["src/a.txt apart", "src/a.txt,src/b.txt apart"]]);
});

test("work that git cannot store stays in its folder, and does not keep the rest from being applied", async () => {
  commitFiles(lab, { "a.txt": "a" });
  const spoil = node(`fs.rmSync("a.txt"); child_process.execSync("mkfifo a.txt")`);
  const { runDir, failures } = await pi.run(
    writing(`await ${acting([write("b.txt", "b")])}; await ${acting([spoil])}`),
  );
  assert.equal(failures[0].kind, "workspace");
  assert.match(await apply("last"), /could not be stored, and stays in .*1 file written/s);
  assert.match((await pi.command("/workflow cleanup last")).text, /keeps work that could not be stored/);
  await pi.command("/workflow cleanup last --force");
  assert.equal(existsSync(join(runDir, "work")), false);
});

test("a rerun starts from today's files, and its writers run again", async () => {
  commitFiles(lab, { "a.txt": "a", "b.txt": "b" });
  const calls = [acting([read("a.txt")]), acting([write("c.txt", "c")]), acting([read("b.txt")])];
  const first = await pi.run(writing(`return [${calls.map((call) => `await ${call}`)}]`));
  lab.write("b.txt", "today");
  const second = await pi.finish(`/workflow rerun ${first.runId}`);
  assert.deepEqual([second.calls.replayed, second.result[2], states(second)], [1, "today", ["c.txt merged"]]);
});

test("a submodule's files are seen, changed and applied, and its repository is left alone", async () => {
  commitFiles(lab, { "a.txt": "a" });
  lab.write(join(lab.home, "library/lib.js"), "old");
  for (const command of ["init -q", "add -A", "commit -qm lib"]) lab.git("-C", "../library", ...command.split(" "));
  lab.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", "../library", "vendor");
  lab.git("commit", "-qm", "vendor");
  const { "vendor/lib.js": _, ...before } = fingerprint(lab.project);
  const outcome = await pi.run(
    writing(`return ${acting([read("vendor/lib.js"), bash("git status --short"), write("vendor/lib.js", "new")])}`),
  );
  assert.deepEqual([toolResults(lab).slice(0, 2), states(outcome)], [["old", "(no output)"], ["vendor/lib.js merged"]]);
  await apply("last");
  const { "vendor/lib.js": __, ...rest } = fingerprint(lab.project);
  assert.deepEqual([lab.read("vendor/lib.js"), rest], ["new", before]);
});

test("in the middle of a merge, an agent sees the conflict and its resolution is applied", async () => {
  commitFiles(lab, { "a.txt": "base\n" });
  for (const branch of ["theirs", "ours"]) {
    lab.git("checkout", "-qb", branch, "main");
    lab.write("a.txt", `${branch}\n`);
    lab.git("commit", "-qam", branch);
  }
  assert.throws(() => lab.git("merge", "theirs"), /CONFLICT/);
  const before = fingerprint(join(lab.project, ".git"));
  const looks = [bash("git status --short"), read("a.txt")];
  await pi.run(writing(`return ${acting([...looks, write("a.txt", "both\n")])}`));
  assert.match(toolResults(lab).join("|"), /^UU a.txt\s*\|<<<<<<< HEAD/);
  await apply("last");
  assert.deepEqual([lab.read("a.txt"), fingerprint(join(lab.project, ".git"))], ["both\n", before]);
});

test("items merge in a repository that has SHA-256 names", async () => {
  lab.git("init", "-q", "--object-format=sha256");
  commitFiles(lab, { "a.txt": "a" });
  const items = ["b", "c"].map((name) => `() => ${acting([write(name, name)])}`);
  assert.deepEqual(states(await pi.run(writing(`await parallel([${items}])`))), ["b merged", "c merged"]);
});
