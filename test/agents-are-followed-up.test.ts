import assert from "node:assert/strict";
import { test } from "node:test";
import { Lab, plan, script, until } from "../dev/lab/lab.ts";
import { commitFiles, read, setPolicy, write, writing } from "../dev/lab/repository.ts";
import { TerminalPi } from "../dev/lab/terminal-pi.ts";
import { runAndKill } from "./support/kills.ts";

const userTexts = ({ messages }) => messages.filter(({ role }) => role === "user").map(({ text }) => text);

test("a writer goes on with its files through a kill, passes its gate again, and leaves one change", async (t) => {
  const lab = await Lab.open(t);
  const writer = (path: string, options = {}) =>
    `() => agent(${JSON.stringify(plan(write(path, "first\n"), { say: "old" }))}, ${JSON.stringify({ tools: ["read", "write"], ...options })})`;
  const gate = `node -e "process.exit(fs.existsSync('red') && !fs.existsSync('green') ? 1 : 0)"`;
  const job = writing(`return parallel([${writer("a.txt", { gate })}, ${writer("b.txt")}])`);
  commitFiles(lab, { "job.js": job });
  setPolicy(lab);
  const first = await lab.json("/workflow run job.js --json");
  assert.deepEqual(first.result, ["old", "old"]);

  lab.model.reset();
  const text = plan(read("a.txt"), write("red", "\n"), { say: "early" }, write("green", "\n"), { say: "new" });
  lab.model.respond = () => (lab.agentRequests.length === 3 ? new Promise(() => {}) : undefined);
  const killed = await runAndKill(lab, `/workflow followup ${first.runId} c1 ${text}`, { requests: 3, delayMs: 0 });
  assert.match(lab.agentRequests[1].lastToolResult, /first/, "the agent did not find its file");
  const { result, changes, calls, runDir } = await lab.json(`/workflow resume ${killed} --json`);

  assert.deepEqual({ result, replayed: calls.replayed }, { result: ["new", "old"], replayed: 1 });
  const [, ...later] = userTexts(lab.agentRequests.at(-1));
  assert.deepEqual(
    later.map((said) => said.replace(/^(Your work must pass).*/s, "$1")),
    [text, "Your work must pass"],
  );
  assert.equal(lab.agentRequests.length, 6, "five turns, and the one that was in flight");
  assert.deepEqual(changes.map(({ changeId, files, state }) => `${changeId} ${state} ${files}`).sort(), [
    "d1 merged a.txt,green,red",
    "d2 merged b.txt",
  ]);
  assert.match(lab.read(`${runDir}/changes/d1.patch`), /^\+first$/m);
});

test("an agent with a schema answers anew, and gets the text as it was typed", async (t) => {
  const lab = await Lab.open(t, { wires: true });
  const pi = await lab.rpc();
  const schema = { type: "object", properties: { heard: { type: "string" } }, required: ["heard"] };
  lab.model.respond = (request) =>
    request.tools.StructuredOutput && { tool: "StructuredOutput", args: { heard: userTexts(request).at(-1) } };
  let { runId } = await pi.run(script(`return agent("a", ${JSON.stringify({ schema, model: "claude/main" })})`));
  const typed = {
    '"in quotes"': "in quotes",
    "\"Foo\" is not 'foo',\n  and `$x` neither": "\"Foo\" is not 'foo',\n  and `$x` neither",
    "-- --force is wrong": "--force is wrong",
    "{ braces } and --max-cost 2": "{ braces } and --max-cost 2",
  };
  for (const [line, heard] of Object.entries(typed)) {
    const outcome = await pi.finish(`/workflow followup ${runId} c1 ${line}`);
    assert.deepEqual(outcome.result, { heard });
    assert.equal(/--max-cost stands in the text/.test(outcome.warnings.join()), line.includes("--max-cost"), line);
    runId = outcome.runId;
  }
  assert.deepEqual(
    lab.agentRequests.flatMap(({ invalid }) => invalid ?? []),
    [],
  );
  await assert.rejects(pi.start(`/workflow followup ${runId} c1 ""`), /<text> is missing/);
});

test("a person follows up from the inspector, and from the review of a change", async (t) => {
  const lab = await Lab.open(t, { piSettings: { quietStartup: true } });
  commitFiles(lab, { "job.js": writing(`return agent("draft", { label: "author", tools: ["write"] })`) });
  setPolicy(lab);
  lab.model.respond = (request) =>
    request.messages.at(-1).role === "user"
      ? write("a.txt", `${userTexts(request).join(" > ")}\n`)
      : { say: "Written" };
  const { runId } = await lab.json("/workflow run job.js --json");
  const pi = await TerminalPi.open(lab, { rows: 40 });
  await pi.enter(`/workflows ${runId}`);
  await pi.sees(/› ✓ author/, /m follow up/);
  await pi.keys("m");
  await pi.sees(/Follow-up to author/);
  await pi.enter("--shorter");
  await pi.sees(/Follow-up +c1: --shorter/, /› Run once/);
  await pi.keys("Enter");
  await until(() => lab.agentRequests.length === 4);
  await pi.sees(/› ✓ author/, /a apply/);
  await pi.keys("q");

  await pi.sees(/Not in the checkout yet/);
  await pi.enter("/workflow apply last --each");
  await pi.sees(/\+draft > --shorter/, /m comment/);
  await pi.keys("m");
  await pi.sees(/What should author change/);
  await pi.enter("kinder");
  await pi.sees(/Send 1 comment to the agents/);
  await pi.keys("Enter");
  await pi.sees(/Follow-up +c1: kinder/, /› Run once/);
  await pi.keys("Enter");
  await pi.sees(/Nothing was applied/);
  await until(() => lab.agentRequests.length === 6);
  assert.deepEqual(userTexts(lab.agentRequests.at(-1)), ["draft", "--shorter", "kinder"]);
});
