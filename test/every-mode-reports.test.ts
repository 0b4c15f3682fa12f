import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { Lab, plan, script } from "../dev/lab/lab.ts";

const lab = await Lab.open({ after });
beforeEach(() => lab.model.reset());
const lineFor = (body, flags = "") => `/workflow run ${flags} ${lab.write("test.js", script(body))}`;

test("print: the result on stdout, progress on stderr, exit 0, no model turn and no session for an agent", async () => {
  for (const file of ["src/a.ts", "src/b.ts"]) lab.write(file, "one line\n");
  const { stdout, stderr, exitCode } = await lab.print("/workflow run audit src");
  assert.match(stdout, /^# Audit of src\n.*Audited 2 of 2 files/s);
  assert.match(stderr, /▶ Audit.*Auditing 2 .*The workflow audit completed/s);
  assert.deepEqual([exitCode, lab.model.requests.length, lab.agentRequests.length], [0, 4, 4]);
  const files = readdirSync(lab.agentDir, { recursive: true, encoding: "utf8" });
  const sessions = files.filter((path) => path.startsWith("sessions") && path.endsWith(".jsonl"));
  assert.deepEqual(
    sessions.filter((path) => lab.read(join(lab.agentDir, path)).includes("Audit the file")),
    [],
  );
});

test("print: a script that throws exits 1, and names its line", async () => {
  const { stdout, stderr, exitCode } = await lab.print(lineFor('\nthrow new Error("no luck")'));
  assert.deepEqual([stdout, exitCode], ["", 1]);
  assert.match(stderr, /test\.js:3: no luck/);
});

test("print: a refused script exits 2, and --json still gives an outcome", async () => {
  const { status, error, exitCode, stderr } = await lab.json(lineFor('import "./util.js"', "--json"));
  assert.deepEqual([status, error.kind, error.line, exitCode], ["refused", "invalid_script", 2, 2]);
  assert.match(stderr, /cannot import/);
});

test("print: a failed agent exits 3 with the reason, and a large result is whole", async () => {
  const failing = JSON.stringify(plan({ status: 400, error: "bad request" }));
  const { stdout, stderr, exitCode } = await lab.print(
    lineFor(`return [await agent(${failing}, { label: "it" }), "x".repeat(2e6)]`),
  );
  const [answer, large] = JSON.parse(stdout);
  assert.deepEqual([answer, large.length, exitCode], [null, 2e6, 3]);
  assert.match(stderr, /Failed: .*400.*bad request.*\(it\)/);
});

test("JSON: stdout stays JSONL, with the outcome as a message or, under --approve-workflows, a tool's result", async () => {
  const toolCall = plan({ tool: "workflow_run", args: { script: script('return "by tool"'), confirmRun: true } }, {});
  const flags = ["--approve-workflows", "--mode", "json"];
  const { stdout, exitCode } = await lab.pi([...flags, lineFor('log("noise"); return "typed"'), toolCall]);
  const events = String(stdout)
    .split("\n")
    .map((line) => JSON.parse(line));
  const messages = events.filter(
    ({ type, message }) => type === "message_end" && message.customType === "workflow-result",
  );
  const tools = events.filter(({ type }) => type === "tool_execution_end");
  assert.deepEqual(
    messages.map(({ message }) => message.details.result),
    ["typed"],
  );
  assert.deepEqual([tools.map(({ result }) => result.details.result), exitCode], [["by tool"], 0]);
});

test("a prompt that pi takes for the value of --approve-workflows is not lost in silence", async () => {
  const { stderr, exitCode } = await lab.pi(["-p", "--approve-workflows", "audit this"]);
  assert.match(String(stderr), /Put the flag before/);
  assert.equal(exitCode, 2);
});
