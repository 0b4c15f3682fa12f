import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { execa } from "execa";
import { script, until } from "../dev/lab/lab.ts";
import { descendantsOf, stillAlive } from "../dev/lab/processes.ts";
import { dirOf, fanOut, holdReplies, journaled, promptsOf } from "../dev/lab/runs.ts";
import { indexRuns } from "../runtime/store/run-index.ts";
import { CONTROLS, sharedPi } from "./support/shared-pi.ts";

const { lab, pi } = await sharedPi(["-e", CONTROLS]);
const recordIn = (dir: string) => JSON.parse(lab.read(join(dir, "run.json")));

test("the page outlives /new and still launches, and its token reaches no file", async () => {
  const { runId } = await pi.run(script(`return agent("Hello")`));
  const addressOf = async () => new URL((await pi.json("/workflow ui --no-open --port 0 --json")).url);
  const { origin, hash, href } = await addressOf();
  const token = hash.slice("#token=".length);
  await pi.request({ type: "new_session" });
  assert.equal((await addressOf()).href, href);
  const ask = async (path: string, body?: object): Promise<any> => {
    const sent = body && { method: "POST", body: JSON.stringify(body) };
    return (
      await fetch(`${origin}/api/${path}`, { headers: { authorization: `Bearer ${token}`, origin }, ...sent })
    ).json();
  };
  lab.model.respond = () => ({ say: "Again" });
  const followed = ask(`runs/${runId}/actions`, { type: "followup", callId: "c1", text: "Once more" });
  const { id } = await until(async () => (await ask("notices"))[0]);
  await ask(`notices/${id}`, { choice: "Run once" });
  assert.equal((await followed).status, "done");
  await until(async () => (await ask(`runs/${runId}/result`)).value === "Again");
  assert.equal((await execa("grep", ["-rlF", "-e", token, lab.home], { reject: false })).stdout, "");
});

test("a run outlives /reload and /new, stays under control, and delivers its result once", async () => {
  const replies = holdReplies(lab);
  const runId = await pi.start(pi.lineFor(fanOut(["a", "b", "c"]), "--concurrency 1"));
  await replies.reach(1);
  await pi.command("/again");
  await replies.release("a");
  await pi.request({ type: "new_session" });
  await replies.release("b");
  assert.match((await pi.command(`/workflow pause ${runId}`)).text, /is paused/);
  assert.match((await pi.command(`/workflow resume ${runId}`)).text, /goes on/);
  replies.open();
  assert.deepEqual((await pi.outcome(runId)).result, ["re a", "re b", "re c"]);
  assert.deepEqual(promptsOf(lab), ["a", "b", "c"]);
  const { messages } = (await pi.request({ type: "get_messages" })).data;
  assert.equal(messages.filter(({ customType }: any) => customType === "workflow-result").length, 1);
});

test("another pi's run can be watched and paused, and Ctrl+C there cancels it with exit code 130", async () => {
  const replies = holdReplies(lab);
  const other = lab.pi(["-p", `/workflow run ${lab.write("theirs.js", fanOut(["a"]))} --json`]);
  await replies.reach(1);
  const [{ runId }] = indexRuns(lab.agentDir);
  assert.equal((await pi.json(`/workflow status ${runId} --json`)).status, "running");
  assert.match((await pi.command(`/workflow pause ${runId}`)).text, /is paused/);
  assert.equal((await pi.json(`/workflow status ${runId} --json`)).status, "paused");
  process.kill(other.pid as number, "SIGINT");
  const { exitCode, stdout } = await other;
  assert.deepEqual({ exitCode, printed: JSON.parse(String(stdout)).status }, { exitCode: 130, printed: "cancelled" });
  assert.equal((await pi.json(`/workflow status ${runId} --json`)).status, "cancelled");
});

test("quitting marks runs interrupted and leaves no process or lock; the next start in that project says so, once", async () => {
  const replies = holdReplies(lab, ({ prompt }) => prompt === "b");
  const runId = await pi.start(pi.lineFor(fanOut(["a", "b"])));
  await replies.reach(1);
  await journaled(lab, runId, "call_ended");
  const children = descendantsOf(pi.child.pid as number);
  // Not even a host that answers nothing may hold pi up.
  for (const pid of children) process.kill(pid, "SIGSTOP");
  pi.child.stdin?.end();
  await once(pi.child, "exit");
  const dir = dirOf(lab, runId);
  assert.deepEqual([children.length > 0, stillAlive(children), recordIn(dir).status], [true, [], "interrupted"]);
  assert.deepEqual(
    readdirSync(dir).filter((name) => /lock|tmp/.test(name)),
    [],
  );
  await until(() => lab.model.open === 0);

  // The same starts show retention: the two runs of the tests above are made old, and one of them unreadable.
  const [, old, damaged] = indexRuns(lab.agentDir).map((entry) => entry.dir);
  const age = (days: number) => {
    const endedAt = new Date(Date.now() - days * 86_400_000).toISOString();
    for (const aged of [old, damaged]) lab.write(join(aged, "run.json"), { ...recordIn(aged), endedAt });
  };
  age(100);
  lab.write(join(damaged, "journal.jsonl"), "not a journal\n");
  lab.write(join(lab.agentDir, "workflows.json"), '{ "retentionDays": 365, }');

  const startIn = async (cwd: string) => (await lab.pi(["-p", "hello"], { cwd })).stderr;
  assert.equal(await startIn(lab.home), "");
  const hint = `^The workflow test was interrupted with 1 of 2 calls done, for \\$0\\.\\d+ \\+ ~\\$0\\.\\d+\\. To go on: /workflow resume ${runId}$`;
  assert.match(await startIn(lab.project), new RegExp(hint));
  assert.ok(existsSync(old), "a slip in the settings must not bring back the default retention");

  age(3);
  lab.settings({ retentionDays: 2 });
  assert.equal(await startIn(lab.project), "");
  assert.deepEqual([dir, old, damaged].map(existsSync), [true, false, true]);
});
