import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { Lab, until } from "../dev/lab/lab.ts";
import { descendantsOf, stillAlive } from "../dev/lab/processes.ts";
import { fanOut, holdReplies } from "../dev/lab/runs.ts";

test("a detached launch returns at once, and wait gives the run's result and exit code", async (t) => {
  const lab = await Lab.open(t);
  const replies = holdReplies(lab);
  const started = await lab.json(`/workflow run ${lab.write("job.js", fanOut(["a"]))} --detach --json`);
  assert.equal(started.status, "running", started.stderr);
  assert.equal(started.exitCode, 0);
  await replies.reach(1);
  const { pid } = JSON.parse(lab.read(join(started.runDir, "run.json"))).owner;
  const processes = [pid, ...descendantsOf(pid)];
  assert.match((await lab.print(`/workflow pause ${started.runId}`)).stdout, /is paused/);
  assert.match((await lab.print(`/workflow resume ${started.runId}`)).stdout, /goes on/);
  const waited = lab.json(`/workflow wait ${started.runId} --json`);
  replies.open();
  assert.deepEqual((await waited).result, ["re a"]);
  await until(() => stillAlive(processes).length === 0, "its processes to end");
  assert.match(lab.read(join(started.runDir, "detached.log")), /The workflow test completed/);
});
