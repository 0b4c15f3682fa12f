import assert from "node:assert/strict";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { Lab, plan, script, until } from "../dev/lab/lab.ts";
import { TerminalPi } from "../dev/lab/terminal-pi.ts";
import { BIN } from "../dev/paths.ts";

// This pi has not installed the package. The install tests have the other case.
const lab = await Lab.open({ after }, { piSettings: { packages: [] } });
beforeEach(() => lab.model.reset());

test("the script gets its args untouched, a flag after them holds, and stdout has only the outcome", async () => {
  const path = lab.write('it\'s a "script".js', script('await agent("hello"); return args'));
  const text = `'{"a": 1}' $HOME “curly”\n  \\ end `;
  const { stdout, stderr, exitCode } = await lab.bin(["--json", "run", path, text, "--model", "small"]);
  assert.equal(exitCode, 0, String(stderr));
  assert.equal(JSON.parse(String(stdout)).result, text);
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
  assert.match(String((await bare.bin(["--help"])).stdout), /^Usage: pi-workflow/);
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
  assert.match(String(stderr), /is not available here\. Use \/login/);
  assert.equal(exitCode, 2);
  const named = await bare.bin(["run", "audit", "--model", "anthropic/sonnet", "src"]);
  assert.match(
    String(named.stderr),
    /key for the model "anthropic\/sonnet" is missing.*credentials for anthropic\..*API key/,
  );
});
