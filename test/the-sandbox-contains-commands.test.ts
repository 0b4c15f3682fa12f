// shellMode "sandboxed", under the real OS sandbox. Every target is a file or a loopback server made here.
import assert from "node:assert/strict";
import { chmodSync, existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { Lab, until } from "../dev/lab/lab.ts";
import { descendantsOf, stillAlive } from "../dev/lab/processes.ts";
import {
  acting,
  bash,
  commitFiles,
  fingerprint,
  setPolicy,
  toolResults,
  write,
  writing,
} from "../dev/lab/repository.ts";
import { serve } from "./support/site.ts";

const lab = await Lab.open({ after });
const site = await serve({ after }, { "/": "served" });
const SANDBOXED = { shellMode: "sandboxed", permissions: { write: true, shell: true, network: true } };
const ONLINE = { permissions: SANDBOXED.permissions };
const outside = join(lab.home, "outside.txt");

commitFiles(lab, {
  "package.json": { name: "app", scripts: { test: "node check.js" } },
  "check.js": "console.log(require('helper'), require('fs').readFileSync('a.txt', 'utf8'))",
  "a.txt": "old",
});
lab.write("node_modules/helper/index.js", "module.exports = 'helped'");
lab.write(join(lab.home, ".ssh/id_test"), "canary");
lab.write(join(lab.agentDir, "notes.txt"), "canary");
// As people who keep their dotfiles in a repository have it.
lab.env.PI_CODING_AGENT_DIR = join(lab.home, "linked-agent");
symlinkSync(lab.agentDir, lab.env.PI_CODING_AGENT_DIR);
symlinkSync(lab.write(join(lab.home, "dotfiles/mcp.json"), { canary: 1 }), join(lab.agentDir, "mcp.json"));
lab.env.OPENAI_API_KEY = "canary";
lab.env.TMPDIR = join(lab.home, "tmp");
mkdirSync(lab.env.TMPDIR);
// pi keeps what it has compiled there.
mkdirSync(join(tmpdir(), "jiti"), { recursive: true });
symlinkSync(join(tmpdir(), "jiti"), join(lab.env.TMPDIR, "jiti"));
const pi = await lab.rpc();

beforeEach(() => {
  lab.model.reset();
  site.requests.length = 0;
  setPolicy(lab, SANDBOXED);
});

const curl = (host: string) => bash(`curl -fsS http://${host}:${site.port}/`);

test("any syntax works, and nothing outside the worktree is written, no secret read and no server reached", async () => {
  const before = fingerprint(lab.project);
  const steps = [
    bash("printf new > a.txt && npm test 2>&1 | tail -n 1"),
    bash('git status --short; echo kept > "$TMPDIR/note"'),
    bash('cat "$TMPDIR/note"; sleep 600 &'),
    bash(`echo x > ${outside}`),
    bash(`echo x > ${lab.project}/a.txt`),
    bash(
      `env; cat ~/.ssh/id_test ~/{linked-,}agent/notes.txt ~/dotfiles/mcp.json ~/agent/workflow-runs/*/*/control.json`,
    ),
    curl("127.0.0.1"),
    bash(`echo x > ../index; echo x > ${lab.agentDir}/workflow-policy.json`),
    bash("pwd -P"),
  ];
  const outcome = await pi.run(writing(`return ${acting(steps)}`));

  const results = toolResults(lab).map((text) => text.trim());
  assert.deepEqual(results.slice(0, 3), ["helped new", "M a.txt", "kept"]);
  for (const refused of results.slice(4, 7)) assert.match(refused, /exited with code/);
  assert.equal(outcome.result.trim(), lab.project);
  assert.doesNotMatch(results.join(), /canary|"token"/);
  assert.deepEqual([existsSync(outside), site.requests, fingerprint(lab.project)], [false, [], before]);
  assert.match(lab.read(join(lab.agentDir, "workflow-policy.json")), /sandboxed/);
  assert.deepEqual(
    outcome.changes.map(({ files }) => files),
    [["a.txt"]],
  );
});

test("an agent can read all of a long output, which goes when the agent ends", async () => {
  lab.model.respond = ({ turn, lastToolResult }) => {
    const path = /Full output: (.*)\]/.exec(lastToolResult ?? "")?.[1];
    return turn === 0 ? bash("seq 5000") : path ? { tool: "read", args: { path, limit: 2 } } : { echoTool: true };
  };
  const { result } = await pi.run(writing(`return agent("count", { tools: ["bash", "read"] })`));
  const [, file] = /^3001\n.*Showing lines 3001-5000 of 5000\. Full output: (.*)\]$/s.exec(toolResults(lab)[0]) ?? [];
  assert.match(result, /^1\n2\n/);
  assert.equal(existsSync(file), false);
});

test("a gate that lacks a variable before any change is offered it, and runs again at no cost", async (t) => {
  t.after(() => pi.resetDialogs());
  t.after(() => rmSync(join(lab.agentDir, "workflow-projects.json")));
  pi.answer = ({ options }) => options.find((option) => /this project|Run once/.test(option));
  const gate = 'test -n "$OPENAI_API_KEY"';
  const outcome = await pi.run(writing(`return ${acting([write("a.txt", "new")], { gate })}`));
  assert.match(pi.dialogs.at(-1).title, /these variables, with their values: OPENAI_API_KEY/);
  assert.deepEqual([outcome.failures, lab.agentRequests.length], [[], 2]);
});

test("verification is sandboxed too", async () => {
  const script = `npm test | grep 'helped new' && touch ${outside} && ! cat ~/.ssh/id_test`;
  setPolicy(lab, { ...SANDBOXED, verificationCommands: [["sh", "-c", script]] });
  const { runId } = await pi.run(writing(`return ${acting([write("a.txt", "new")])}`));
  assert.match((await pi.command(`/workflow apply ${runId}`)).text, /Verified and applied/);
  assert.deepEqual([lab.read("a.txt"), existsSync(outside)], ["new", false]);
});

test("if the project asks for the simple rule, both rules hold", async (t) => {
  const narrowing = { schemaVersion: 1, shellMode: "simple", shellAllowlist: ["git", "touch"] };
  lab.write(".pi/workflow-policy.json", narrowing);
  t.after(() => lab.write(".pi/workflow-policy.json", { schemaVersion: 1 }));
  setPolicy(lab, { ...SANDBOXED, shellAllowlist: ["node", "touch"] });
  const steps = ["touch 'made here'", "touch a | cat", "node -v", "git status", `touch ${outside}`].map(bash);
  const outcome = await pi.run(writing(`return ${acting(steps)}`));

  const expected = [/no output/, /more than one plain/, /node is not an/, /git is not an/, /no output/];
  for (const [index, pattern] of expected.entries()) assert.match(toolResults(lab)[index], pattern);
  assert.deepEqual([outcome.changes[0].files, existsSync(outside)], [["made here"], false]);
});

test("in place, a command writes the checkout, but not its .git hooks or its policy", async () => {
  setPolicy(lab, { ...SANDBOXED, allowInPlace: true });
  lab.write(".pi/workflow-policy.json", { schemaVersion: 1 });
  const before = fingerprint(lab.project);
  const steps = ["echo x > .git/hooks/pre-commit", "echo x > .pi/workflow-policy.json", "echo x > made.txt"].map(bash);
  await pi.run(writing(`return ${acting(steps)}`), "--in-place");
  const { "made.txt": made, ...rest } = fingerprint(lab.project);
  assert.deepEqual([Boolean(made), rest], [true, before]);
});

test("a script's own command is in the same sandbox, and no shell reads its words", async () => {
  const commands = [
    ["printf", "%s", "$(echo no) 'a' *"],
    ["eval", "echo parsed"],
    ["sh", "-c", `echo x > ${outside}; env; cat ~/.ssh/id_test ~/agent/notes.txt; printf exec > a.txt`],
    ["curl", "-fsS", `http://127.0.0.1:${site.port}/`],
  ];
  const outcome = await pi.run(writing(`return Promise.all(${JSON.stringify(commands)}.map(agent.exec))`));
  const [text, builtin, prying, fetching] = outcome.result;
  assert.deepEqual(text, { exitCode: 0, stdout: "$(echo no) 'a' *", stderr: "" });
  assert.equal(builtin.exitCode, 127);
  assert.match(prying.stdout, /^PATH=/m);
  assert.doesNotMatch(prying.stdout, /canary/);
  assert.equal(existsSync(outside), false);
  assert.notEqual(fetching.exitCode, 0);
  assert.deepEqual(site.requests, []);
  assert.deepEqual(outcome.changes[0].files, ["a.txt"]);
});

test("a private host is reached only if listed itself, and a killed pi leaves no command, helper or socket", async () => {
  setPolicy(lab, { ...SANDBOXED, networkAllowlist: ["*", "127.0.0.1"] });
  const steps = [curl("127.0.0.1"), curl("localhost"), bash(`curl -fsS http://127.0.0.1:${site.port}/; sleep 600`)];
  await pi.start(pi.lineFor(writing(`return ${acting(steps)}`, ONLINE)));
  await until(() => lab.agentRequests.length === 3);
  assert.match(toolResults(lab).join("|"), /^served\s*\|.*403/s);
  await until(() => site.requests.length === 2);

  const family = descendantsOf(pi.child.pid as number);
  assert.ok(family.length >= 4, "a host, its bridge, the sandbox and the command");
  pi.child.kill("SIGKILL");
  await until(() => stillAlive(family).length === 0, "the end of pi's descendants");
  assert.deepEqual(
    readdirSync(lab.env.TMPDIR as string).filter((name) => /\.sock$|^pi-workflow-\w+$/.test(name)),
    [],
  );
});

test("where the sandbox cannot start, the launch is refused", { skip: process.platform !== "linux" }, async () => {
  chmodSync(lab.write(join(lab.home, "bin/bwrap"), "#!/bin/sh\necho 'bwrap: no namespaces' >&2\nexit 1\n"), 0o755);
  lab.env.PATH = `${lab.home}/bin:${lab.env.PATH}`;
  const { exitCode, stderr } = await lab.print(pi.lineFor(writing(`return ${acting([bash("true")])}`)));
  assert.match(stderr, /the OS sandbox, which cannot start here: .*no namespaces.*\/workflow-setup/);
  assert.deepEqual([exitCode === 0, lab.agentRequests], [false, []]);
});
