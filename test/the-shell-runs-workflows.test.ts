import assert from "node:assert/strict";
import { chmodSync, existsSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { after, beforeEach, test } from "node:test";
import { Lab, plan, script, until } from "../dev/lab/lab.ts";
import { descendantsOf, stillAlive } from "../dev/lab/processes.ts";
import { acting, commitFiles, write, writing } from "../dev/lab/repository.ts";
import { holdReplies, promptsOf } from "../dev/lab/runs.ts";
import { TerminalPi } from "../dev/lab/terminal-pi.ts";
import { BIN } from "../dev/paths.ts";

// This pi has not installed the package. The install tests have the other case.
const lab = await Lab.open({ after }, { piSettings: { packages: [] } });
beforeEach(() => lab.model.reset());

test("the script gets its args untouched, a flag after them holds, and stdout has only the outcome", async () => {
  const path = lab.write('it\'s a "script".js', script('await agent("hello"); return args'));
  const args = `'{"a": 1}' $HOME “curly”\n  \\ end `;
  const { stdout, stderr, exitCode } = await lab.bin(["--json", "run", path, args, "--model", "small"]);
  assert.equal(exitCode, 0, String(stderr));
  assert.equal(JSON.parse(String(stdout)).result, args);
  assert.equal(lab.agentRequests[0].model, "small");
  assert.match(String(stderr), /The workflow test completed/);
});

test("SIGINT cancels the run, and the outcome is still printed", async () => {
  lab.model.respond = () => new Promise(() => {});
  const running = lab.bin(["run", lab.write("slow.js", script('return agent("slow")')), "--json"]);
  await until(() => lab.agentRequests.length > 0);
  running.kill("SIGINT");
  const { stdout, exitCode } = await running;
  assert.equal(exitCode, 130);
  assert.equal(JSON.parse(String(stdout)).status, "cancelled");
});

test("a launch starts one pi, SIGTERM leaves none, and the run is resumed from another folder", async (t) => {
  const own = await Lab.open(t);
  own.git("init");
  const below = dirname(own.write("src/deep/a.ts", ""));
  const held = holdReplies(own, ({ prompt }) => prompt === "second");
  const running = own.bin(["run", own.write("two.js", script('await agent("first"); return agent("second")'))]);
  await until(() => own.agentRequests.length === 2);
  const started = descendantsOf(running.pid);
  assert.equal(started.length, 1);
  running.kill("SIGTERM");
  const { exitCode, stderr } = await running;
  assert.deepEqual([exitCode, stillAlive(started)], [143, []]);
  assert.match(String(stderr), /interrupted.*pi-workflow resume \w+/s);
  held.open();
  const resumed = await own.bin(["resume", "last"], { cwd: below });
  assert.equal(resumed.exitCode, 0, String(resumed.stderr));
  assert.deepEqual(promptsOf(own), ["first", "second", "second"]);
});

test("a detached run is read and steered from any folder with no pi, and advice names pi-workflow", async (t) => {
  const own = await Lab.open(t);
  own.git("init");
  const cwd = dirname(own.write("src/deep/a.ts", ""));
  const body = 'await agent.askUser("Go on?"); return args.text.length + " /workflow status last"';
  const launching = own.bin(["run", own.write("asks.js", script(body)), "--detach", "--args-file", "-"], {
    stdin: "pipe",
  });
  launching.stdin.end(JSON.stringify({ text: "x".repeat(300_000) }));
  assert.match(await text(launching.stdout), /To follow it: pi-workflow wait \w+/);

  const tripwire = own.write(join(own.home, "bin", "pi"), `#!/bin/sh\ntouch ${own.home}/started`);
  chmodSync(tripwire, 0o755);
  own.env.PATH = `${dirname(tripwire)}:${own.env.PATH}`;
  const say = async (...words: string[]) => {
    const { stdout, stderr, exitCode } = await own.bin(words, { cwd });
    assert.equal(exitCode, 0, String(stderr));
    return String(stdout);
  };
  const asking = await until(async () => /To answer: .*/.exec(await say("status"))?.[0]);
  assert.match(asking, /pi-workflow answer \w+ c1/);
  assert.equal(JSON.parse(await say("pause", "last", "--json")).status, "paused");
  await say("resume", "last");
  await say("answer", "last", "c1", "yes");
  assert.equal(await say("wait", "last"), "300000 /workflow status last");
  assert.match(await say("status"), /Result:\n300000 \/workflow status last$/);
  assert.deepEqual(
    JSON.parse(await say("list", "--json")).runs.map(({ status }) => status),
    ["completed"],
  );
  for (const words of ["report last", "worktrees", "save last --user", "format test", "schedule list", "cleanup last"])
    await say(...words.split(" "));
  assert.equal(existsSync(join(own.home, "started")), false);
});

test("agents reach an extension's provider and hooks, also after the pi that has them is killed", async (t) => {
  const own = await Lab.open(t);
  const config = { ...own.model.providerConfig([{ id: "theirs" }]), apiKey: "its-key" };
  own.write(
    join(own.agentDir, "extensions", "provider.js"),
    `export default (pi) => { console.log("noise"); pi.registerProvider("added", ${JSON.stringify(config)}) }`,
  );
  const held = holdReplies(own);
  const source = script('return agent("hello")', { pi: { retry: { baseDelayMs: 1 } } });
  const running = own.bin(["run", own.write("one.js", source), "--model", "added/theirs"]);
  await until(() => own.agentRequests.length === 1);
  process.kill(descendantsOf(running.pid)[0], "SIGKILL");
  await until(() => own.agentRequests.length === 2);
  const started = descendantsOf(running.pid);
  held.open();
  const { stdout, stderr, exitCode } = await running;
  assert.deepEqual([exitCode, stdout], [0, "re hello"], String(stderr));
  assert.equal(own.agentRequests[1].authorization, "Bearer its-key");
  await until(() => stillAlive(started).length === 0);
});

test("the pi-subagents host takes the agents of a launch from a shell", async (t) => {
  const own = await Lab.open(t, {
    piSettings: { extensions: [join(import.meta.dirname, "fixtures/subagents-host.ts")] },
  });
  own.settings({ executor: "pi-subagents" });
  const held = holdReplies(own);
  const running = own.bin(["run", own.write("one.js", script('return agent("hello")'))]);
  await until(() => own.agentRequests.length === 1);
  assert.equal(descendantsOf(running.pid).length, 1);
  held.open();
  const { stdout, stderr } = await running;
  assert.equal(stdout, "re hello", String(stderr));
});

test("a terminal is asked for approval and for the script's questions, and one Ctrl+C cancels in good order", async () => {
  const body = `const n = await agent.askUser("How many?", { schema: { type: "integer" } });
    log("It is " + n); await agent.askUser("And then?")`;
  const terminal = await TerminalPi.launch(lab, {
    rows: 70,
    program: ["sh", "-c", 'trap : INT; "$@"; echo "exit $?"; read line', "sh", BIN],
    args: ["run", lab.write("asks.js", script(body))],
  });
  const enter = (line: string) => terminal.type(`${line}\n`);
  await terminal.sees(/Run the workflow test\?/, /1\. Run once/);
  await enter("1");
  await terminal.sees(/The answer is/);
  await enter("many");
  await terminal.sees(/> many\n.*test asks/s);
  await enter("7");
  await terminal.sees(/It is 7/, /test asks.*\n\nAnd then\?\n>/);
  await terminal.keys("C-c");
  await terminal.sees(/The workflow test .*cancelled/, /exit 130/);
});

test("at a terminal, a person sets the policy, and then reviews, verifies and applies a run's change", async (t) => {
  const own = await Lab.open(t);
  commitFiles(own, { "a.txt": "one\n" });
  const path = own.write(
    join(own.home, "edit.js"),
    writing(`await ${acting([write("a.txt", "two\n")], { tools: ["write"] })}`),
  );
  const steps = `"$0" setup && "$0" run ${path} --yes && "$0" apply last; echo "exit $?"; read line`;
  const terminal = await TerminalPi.launch(own, {
    rows: 200,
    columns: 200,
    program: ["sh", "-c", steps, BIN],
    args: [],
  });
  for (const [question, typed] of [
    [/write files\?/, "yes"],
    [/run commands\?/, "yes"],
    [/Which commands\?/, "simple"],
    [/Allowed programs/, "git\ngrep\n"],
    [/use the network\?/, "no"],
    [/Extension and MCP tools/, ""],
    [/in every project, one a line/, "grep two a.txt\n"],
    [/in this project only/, ""],
    [/Allow --in-place/, "no"],
    [/Write .*workflow-policy.json\?.*"git", ?\s*"grep"/s, "yes"],
    [/\+two.*1\. Yes/s, "yes"],
  ] as const) {
    await terminal.sees(question);
    await terminal.type(`${typed}\n`);
  }
  await terminal.sees(/Verifying: grep two a.txt/, /pi-workflow apply \w+ --undo/, /exit 0/);
  assert.equal(own.read("a.txt"), "two\n");
});

test("--yes does not raise the ceiling, even at a terminal", async () => {
  const path = lab.write("online.js", script("return 1", { pi: { permissions: { network: true } } }));
  const terminal = await TerminalPi.launch(lab, {
    columns: 200,
    program: ["sh", "-c", '"$@"; echo "exit $?"; read line', "sh", BIN],
    args: ["run", path, "--yes"],
  });
  assert.doesNotMatch(await terminal.sees(/needs the network permission/, /exit 2/), /Allow in/);
});

test("with no pi, --help and --version work, and a command says what to install", async (t) => {
  const bare = await Lab.open(t);
  bare.env.PATH = join(bare.home, "bin");
  mkdirSync(bare.env.PATH);
  symlinkSync(process.execPath, join(bare.env.PATH, "node"));
  assert.match(String((await bare.bin(["--help"])).stdout), /^Usage: pi-workflow.*^ {2}schedule run-due .*^ {2}mcp /ms);
  assert.match(String((await bare.bin(["--version"])).stdout), /^\d+\.\d+\.\d+/);
  const { stderr, exitCode } = await bare.bin(["run", "audit"]);
  assert.match(String(stderr), /no `pi` on the PATH.*npm install -g/);
  assert.equal(exitCode, 2);
});

test("with no rg and no fd, the outcome says that agents could not search", async (t) => {
  const bare = await Lab.open(t);
  bare.env.PATH = join(bare.home, "bin");
  const prompt = plan({ tool: "grep", args: { pattern: "a" } }, { tool: "find", args: { pattern: "*" } }, {});
  const path = bare.write("search.js", script(`return agent(${JSON.stringify(prompt)})`));
  assert.deepEqual((await bare.json(`/workflow run --json ${path}`)).warnings, [
    "Agents could not use grep: ripgrep (rg) is not installed.",
    "Agents could not use find: fd is not installed.",
  ]);
});

test("with no model, a launch says how to get one", async (t) => {
  const bare = await Lab.open(t);
  bare.env.PI_CODING_AGENT_DIR = join(bare.home, "empty");
  const { stderr, exitCode } = await bare.bin(["run", "audit", "src"]);
  assert.match(String(stderr), /pi has no model\. Use \/login/);
  assert.equal(exitCode, 2);
  const named = await bare.bin(["run", "audit", "--model", "anthropic/sonnet", "src"]);
  assert.match(
    String(named.stderr),
    /key for the model "anthropic\/sonnet" is missing.*credentials for anthropic\..*API key/,
  );
});
