import assert from "node:assert/strict";
import { after, beforeEach, describe, test } from "node:test";
import { Lab, script, until } from "../dev/lab/lab.ts";
import { descendantsOf, megabytesOf, stillAlive } from "../dev/lab/processes.ts";
import { fanOut, holdReplies, journaled, promptsOf } from "../dev/lab/runs.ts";

const lab = await Lab.open({ after });
const pi = await lab.rpc();
const pid = pi.child.pid as number;
beforeEach(() => {
  lab.model.reset();
  lab.settings({});
});

describe("agent hosts", () => {
  const FOUR = script("return parallel([1, 2, 3, 4].map((n) => () => agent(`p${n}`)))");
  const OK = ["ok", "ok", "ok", "ok"];

  /** Starts a run, and waits until its four agents are all held by the model. */
  async function startHeld() {
    const { promise, resolve: release } = Promise.withResolvers<undefined>();
    lab.model.respond = () => promise;
    const runId = await pi.start(pi.lineFor(FOUR));
    await until(() => lab.model.open === 4);
    return { runId, release, hosts: descendantsOf(pid) };
  }

  test("agents share one process, and if it dies the unfinished ones start again in another", async () => {
    const replies = holdReplies(lab);
    const runId = await pi.start(pi.lineFor(fanOut(["a", "b", "c"], { retry: { baseDelayMs: 5 } })));
    await replies.release("a");
    await replies.reach(2);
    await journaled(lab, runId, "call_ended");
    const hosts = descendantsOf(pid);
    assert.equal(hosts.length, 1);
    process.kill(hosts[0], "SIGKILL");
    await journaled(lab, runId, "call_retrying", 2);
    replies.open();
    const { result, failures } = await pi.outcome(runId);
    assert.deepEqual([result, failures], [["re a", "re b", "re c"], []]);
    assert.deepEqual(promptsOf(lab).sort(), ["a", "b", "b", "c", "c"]);
  });

  test("agentsPerProcess spreads them out, and idle hosts exit", async () => {
    lab.settings({ agentsPerProcess: 2 });
    const { runId, release, hosts } = await startHeld();
    assert.equal(hosts.length, 2);
    release(undefined);
    assert.deepEqual((await pi.outcome(runId)).result, OK);
    await until(() => stillAlive(hosts).length === 0);
  });
});

describe("a runaway script fails its run, while pi keeps answering and stays under 1 GB", () => {
  for (const [name, body, message] of [
    [
      "endless allocation",
      // A plain array fills so slowly that a busy machine reaches the limit on time first.
      "const all = []; for (;;) try { all.push(new Uint8Array(8e6).fill(1)) } catch {}",
      /out of memory.*256 MiB/,
    ],
    ["deep recursion", "const f = () => f() + 1; f()", /:2: The script overflowed its stack/],
  ] as const) {
    test(name, async () => {
      let peak = megabytesOf(pid);
      const watch = setInterval(() => {
        peak = Math.max(peak, megabytesOf(pid));
      }, 100);
      const { status, error } = await pi.run(script(body)).finally(() => clearInterval(watch));
      assert.equal(status, "failed");
      assert.match(error.message, message);
      assert.ok(peak > 0 && peak < 1024, `${peak} MB`);
    });
  }

  test("status answers during an endless loop, abort ends it before its limit does, and the next run works", async () => {
    const runId = await pi.start(pi.lineFor(script("while (true) {}")));
    assert.equal((await pi.json(`/workflow status ${runId} --json`)).status, "running");
    await pi.command(`/workflow abort ${runId}`);
    assert.equal((await pi.outcome(runId)).status, "cancelled");
    assert.equal((await pi.run(script("return 1"))).result, 1);
  });
});
