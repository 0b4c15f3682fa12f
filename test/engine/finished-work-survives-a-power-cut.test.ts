// A power cut keeps of each file what it held when its last finished sync began, and of each folder the same.
import assert from "node:assert/strict";
import fs, { readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { basename, dirname, join } from "node:path";
import { test } from "node:test";
import { TestEngine } from "../support/engine.ts";

const onLinux = { skip: process.platform !== "linux" };

/** Syncs are slow here, so that whatever does not wait for one overtakes it. */
function watchDisk(t, top: string) {
  const kept = new Map<number, string | string[]>();
  const { mock } = t.mock.method(fs, "fsync", (descriptor: number, done: () => void) => {
    const path = readlinkSync(`/proc/self/fd/${descriptor}`);
    const stats = statSync(path);
    const content = stats.isDirectory() ? readdirSync(path) : readFileSync(path, "utf8");
    setTimeout(() => {
      kept.set(stats.ino, content);
      done();
    }, 5);
  });
  syncBuiltinESMExports();
  t.after(() => {
    mock.restore();
    syncBuiltinESMExports();
  });
  const isFound = (path: string) =>
    path === top || (kept.get(statSync(dirname(path)).ino)?.includes(basename(path)) && isFound(dirname(path)));
  return {
    syncs: () => mock.callCount(),
    /** Empty if the file would be gone. */
    afterCut: (path: string) => String((isFound(path) && kept.get(statSync(path).ino)) || ""),
  };
}

test(
  "a reply is on disk before a tool changes anything, and an answer before the script has it",
  onLinux,
  async (t) => {
    const engine = new TestEngine(t);
    const disk = watchDisk(t, engine.agentDir);
    const large = "x".repeat(300_000);
    const seen: Record<string, unknown> = {};
    engine.provider = ({ prompt, turn }) => {
      const lines = (name: string, text: string) => disk.afterCut(join(run.folder.dir, name)).split(text).length - 1;
      if (prompt === "first" && turn === 1) seen.records = lines("run.json", '"runId"');
      if (prompt === "first" && turn === 2) seen.attempts = lines("journal.jsonl", '"attempt_started"');
      if (prompt === "second") seen.answers = lines("journal.jsonl", '"call_ended"');
      return prompt === "second" ? undefined : turn === 1 ? { tool: true } : large;
    };
    const run = await engine.start(`await agent("first"); return agent("second")`);
    const replies = () => disk.afterCut(run.folder.conversationPath("c1-1")).split('"assistant"').length - 1;
    for await (const event of run.events() as AsyncIterable<any>) {
      if (event.type === "call_activity") seen.repliesBeforeTool = replies();
      if (event.type !== "call_ended" || event.callId !== "c1") continue;
      seen.repliesBeforeEnd = replies();
      seen.hasValue = disk.afterCut(join(run.folder.dir, "values", event.value.hash)).includes(large);
    }
    await run.done;
    assert.deepEqual(seen, {
      records: 1,
      attempts: 1,
      answers: 1,
      repliesBeforeTool: 1,
      repliesBeforeEnd: 2,
      hasValue: true,
    });
    for (const name of ["workflow.js", "policy.json", "run.json", "journal.jsonl", "result.json"] as const)
      assert.equal(disk.afterCut(run.folder.path(name)), readFileSync(run.folder.path(name), "utf8"), name);
  },
);

test(
  "replies that only read are in the file at once, and on disk once five seconds' worth have come",
  onLinux,
  async (t) => {
    const engine = new TestEngine(t);
    const disk = watchDisk(t, engine.agentDir);
    let now = 0;
    t.mock.method(performance, "now", () => now);
    const count = (text: string) => text.split('"assistant"').length - 1;
    const seen: object[] = [];
    engine.provider = ({ turn }) => {
      const path = run.folder.conversationPath("c1-1");
      if (turn > 1) seen.push({ written: count(readFileSync(path, "utf8")), synced: count(disk.afterCut(path)) });
      now += 3000;
      return turn < 4 ? { tool: true, isRead: true } : "done";
    };
    const run = await engine.start(`return agent("read on")`);
    await run.done;
    assert.deepEqual(seen, [
      { written: 1, synced: 0 },
      { written: 2, synced: 2 },
      { written: 3, synced: 2 },
    ]);
  },
);

test("calls that end together share the syncs of the journal and the folder", onLinux, async (t) => {
  const engine = new TestEngine(t, { settings: { maxConcurrent: 16 } });
  const disk = watchDisk(t, engine.agentDir);
  const held: (() => void)[] = [];
  engine.provider = () =>
    new Promise((reply) => {
      if (held.push(() => reply("done")) === 16) for (const send of held.splice(0)) send();
    });
  await engine.run(`return parallel(Array.from({ length: 96 }, (_, n) => () => agent("job " + n)))`);
  assert.ok(disk.syncs() < 96 * 2, `${disk.syncs()} syncs, where one each for transcript, folder and journal is 288`);
});
