import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { Lab, script, until } from "../dev/lab/lab.ts";
import { descendantsOf, stillAlive } from "../dev/lab/processes.ts";
import { dirOf, echo, fanOut, holdReplies, journaled, numbered, promptsOf } from "../dev/lab/runs.ts";
import { TerminalPi } from "../dev/lab/terminal-pi.ts";
import { usageLimit } from "../dev/scripted-model/faults.ts";
import { indexRuns } from "../runtime/store/run-index.ts";

const recordOf = (lab: Lab, runId: string) => JSON.parse(lab.read(join(dirOf(lab, runId), "run.json")));

function processesOf(lab: Lab, runId: string) {
  const { pid } = recordOf(lab, runId).owner;
  return [pid, ...descendantsOf(pid)];
}

async function openLab(t: any) {
  const lab = await Lab.open(t);
  // A test that fails must leave no run behind.
  lab.onClose(() => {
    const owners = indexRuns(lab.agentDir).filter(({ rawRecord }) => rawRecord.isDetached && !rawRecord.endedAt);
    for (const pid of stillAlive(owners.map(({ rawRecord }) => rawRecord.owner?.pid as number))) process.kill(pid);
  });
  return lab;
}

test("a detached run goes on through the terminal's death and a usage limit, and another pi controls and answers it", async (t) => {
  const lab = await openLab(t);
  const notified = join(lab.home, "notified.jsonl");
  lab.settings({ notify: "cat >> notified.jsonl" });
  lab.write(".pi/workflows.json", { notify: "touch from-the-project" });
  const jobs = numbered(50);
  const replies = holdReplies(lab, ({ prompt }) => ["job 10", "job 11"].includes(prompt));
  const terminal = await TerminalPi.open(lab, { columns: 120 });
  const source = script(`const answers = await parallel(${JSON.stringify(jobs)}.map((job) => () => agent(job)))
    return (await agent.askUser("Ship $(it)?", { schema: { type: "boolean" }, default: false })) && answers`);
  await terminal.enter(`/workflow run ${lab.write("job.js", source)} --detach --concurrency 2`);
  await terminal.sees(/Run once/);
  lab.write("job.js", fanOut(["not what was approved"]));
  await terminal.keys("Enter");
  await terminal.sees(/detached as process/);
  await replies.reach(2);
  const [{ runId, dir }] = indexRuns(lab.agentDir);
  const processes = processesOf(lab, runId);
  assert.ok(processes.length > 1, "it has no agent host");
  await terminal.enter(`/workflows ${runId}`);
  await terminal.sees(/It is detached/, /p pause/);
  await terminal.keys("p");
  await terminal.sees(/p resume/);
  await terminal.hangUp();

  const other = await lab.rpc();
  assert.match((await other.tool("workflow_status", { runId, action: "pause" })).text, /is paused/);
  replies.open();
  await journaled(lab, runId, "call_ended", 11);
  lab.model.faults.add(usageLimit({ resetsInMs: 2500 }));
  assert.match((await other.command(`/workflow resume ${runId}`)).text, /goes on/);
  await journaled(lab, runId, "wait_started");
  await until(() => existsSync(notified) && lab.read(notified).endsWith("\n"), "the news of its question");
  const { event, callId, question } = JSON.parse(lab.read(notified));
  assert.deepEqual({ event, callId, question }, { event: "question", callId: "c51", question: "Ship $(it)?" });
  const answered = await lab.print(`/workflow answer ${runId} c51 yes`);
  assert.equal(answered.exitCode, 0, answered.stderr);
  assert.match(answered.stderr, /The detached workflow test asks "Ship \$\(it\)\?"/);
  await until(() => stillAlive(processes).length === 0, "the run's process and hosts to end");

  const news = JSON.parse(lab.read(notified).split("\n")[1]);
  assert.equal(news.event, "ended");
  assert.deepEqual(
    news.result,
    jobs.map((job) => `re ${job}`),
  );
  assert.equal(existsSync(join(lab.home, "from-the-project")), false, "a project's notify command ran");
  assert.match(lab.read(join(dir, "detached.log")), /Waiting until .*51 calls completed/s);
  const waited = await lab.json(`/workflow wait ${runId} --json`);
  assert.equal(waited.exitCode, 0);
  assert.match(waited.stderr, /The detached workflow test has ended: completed/);
});

test("quitting offers to detach, and pays for no turn twice; killed, the run is interrupted and resumes", async (t) => {
  const lab = await openLab(t);
  lab.write("a.txt", "text");
  const replies = holdReplies(lab);
  const terminal = await TerminalPi.open(lab, { columns: 120 });
  await terminal.enter(`/workflow run ${lab.write("job.js", fanOut(["a"]))}`);
  await terminal.sees(/Run once/);
  await terminal.keys("Enter");
  await replies.reach(1);
  const [{ runId: firstId }] = indexRuns(lab.agentDir);
  await terminal.enter("/quit");
  await terminal.sees(/Still going: test\. Detach/);
  await terminal.type("y\r");
  await terminal.sees(/Waiting for the replies/);
  await replies.release("a", { tool: "read", args: { path: "a.txt" } });
  await replies.reach(1);
  // The run goes on here until the new pi is ready.
  const answerUntilDetached = async () => {
    if (recordOf(lab, firstId).isDetached) return true;
    const isMoving = recordOf(lab, firstId).owner.lockId !== undefined;
    if (!isMoving && replies.prompts.length > 0)
      await replies.release("a", { tool: "ls", args: { limit: lab.agentRequests.length }, ms: 700 });
  };
  await until(answerUntilDetached, "the run to move");
  await terminal.sees(/test goes on\./);
  await replies.reach(1);
  const turns = lab.agentRequests.map(({ body }: any) => body.messages.length);
  assert.deepEqual(turns, [...new Set(turns)], "a turn was asked for twice");

  const runId = firstId;
  const processes = processesOf(lab, runId);
  const { address } = JSON.parse(lab.read(join(dirOf(lab, runId), "control.json")));
  process.kill(processes[0], "SIGKILL");
  await until(() => stillAlive(processes).length === 0, "its hosts to end");
  assert.equal((await lab.json(`/workflow wait ${firstId} --json`)).status, "interrupted");
  assert.equal(existsSync(dirname(address)), false, "the socket was left behind");

  const started = await lab.json(`/workflow resume ${runId} --detach --json`);
  assert.equal(started.status, "running");
  assert.equal(started.exitCode, 0);
  const waiting = lab.json(`/workflow wait ${started.runId} --json`);
  replies.open();
  assert.deepEqual((await waiting).result, ["re a"]);
});

test("the run's own pi has the launching one's extensions and key, no others, and says why if it cannot start", async (t) => {
  const lab = await openLab(t);
  lab.model.respond = echo;
  lab.settings({ notify: `TOKEN=hook-token; ps -o args= -p $$ >> ${join(lab.project, "command-lines")}; :` });
  const extension = lab.write(
    "header.ts",
    `import { appendFileSync, existsSync } from "node:fs";
    export default (pi) => {
      // Node's report has the arguments that the process was started with, which pi's title hides from ps a moment later.
      if (process.send) appendFileSync("command-lines", process.report.getReport().header.commandLine.join(" "));
      if (process.send && existsSync("broken")) throw new Error("No second pi, please.");
      pi.registerFlag("team", { type: "string" });
      pi.on("before_provider_headers", ({ headers }) => void (headers["x-team"] = pi.getFlag("team")));
    }`,
  );
  const pi = await lab.rpc([
    "-e",
    "./header.ts",
    "--team",
    "blue",
    "--model",
    "scripted/small",
    "--api-key",
    "typed-key",
  ]);
  const broken = lab.write(join(dirname(extension), "broken"), "");
  const line = pi.lineFor(fanOut(["a"]), "--detach");
  await assert.rejects(pi.start(line), /did not start.*No second pi, please/s);
  assert.deepEqual(indexRuns(lab.agentDir), []);
  rmSync(broken);
  lab.write(".pi/extensions/late.ts", `throw new Error("Nobody has trusted this.")`);
  const runId = await pi.start(line);
  const processes = processesOf(lab, runId);
  assert.equal((await pi.resultMessage(runId)).details.status, "completed");
  assert.deepEqual(promptsOf(lab), ["a"]);
  assert.equal(lab.agentRequests[0].headers["x-team"], "blue");
  assert.equal(lab.agentRequests[0].headers.authorization, "Bearer typed-key");
  await until(() => stillAlive(processes).length === 0, "its process to end");
  assert.match(lab.read("command-lines"), /start-pi\.mjs.*NOTIFY/s);
  assert.doesNotMatch(lab.read("command-lines"), /typed-key|blue|hook-token/);
});
