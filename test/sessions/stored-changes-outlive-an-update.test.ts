// fixtures/runs-v<N>/writers.json was made by dev/make-sample.ts as it was then, with that format version's code.
// Version 1 is release 0.1.0. Never make a released one again to pass a test.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { plan } from "../../dev/lab/lab.ts";
import { setPolicy, write } from "../../dev/lab/repository.ts";
import { dirOf, promptsOf } from "../../dev/lab/runs.ts";
import { unpackSample } from "../../dev/lab/sample.ts";
import { FORMAT_VERSION } from "../../runtime/store/format-version.ts";
import { removeExpiredRuns } from "../../runtime/store/retention.ts";
import { indexRuns } from "../../runtime/store/run-index.ts";
import { sharedOwnPi } from "../support/own-pi.ts";

const { lab, pi } = await sharedOwnPi();

/** Puts the sample's project and runs in the place of the lab's, and gives the runs' ids. */
function install(version: number, name = "writers") {
  const sample = join(import.meta.dirname, "..", "fixtures", `runs-v${version}`, `${name}.json`);
  const { runs, files } = JSON.parse(readFileSync(sample, "utf8"));
  for (const name of readdirSync(lab.project)) rmSync(join(lab.project, name), { recursive: true });
  rmSync(join(lab.agentDir, "workflow-runs"), { recursive: true, force: true });
  lab.settings({ retentionDays: 100_000 });
  setPolicy(lab);
  unpackSample(lab, files);
  return runs;
}

async function succeeds(line: string) {
  const { text, isError } = await pi.command(line);
  assert.ok(!isError, `${line}: ${text}`);
  return text;
}

const stored = (runId: string, name: string) => JSON.parse(lab.read(join(dirOf(lab, runId), name)));
const contents = (...names: string[]) => Object.fromEntries(names.map((name) => [name, lab.read(name)]));
const changesOf = ({ changes }) => changes.map(({ files, state }) => `${files} ${state}`).sort();

/** Every field that was stored, with the value that it has now. A later version may add fields. */
function fieldsOf(then: any, now: any) {
  if (typeof then !== "object" || !then || !now) return now;
  if (Array.isArray(then)) return now.map((item, index) => fieldsOf(then[index], item));
  return Object.fromEntries(Object.keys(then).map((key) => [key, fieldsOf(then[key], now[key])]));
}

for (let version = 1; existsSync(join(import.meta.dirname, "..", "fixtures", `runs-v${version}`)); version++) {
  describe(`runs of format version ${version}`, () => {
    test("the status of an ended run is the outcome that was stored with it", async () => {
      const { interrupted: _hasNoOutcome, ...ended } = install(version);
      for (const runId of Object.values<string>(ended)) {
        assert.equal(stored(runId, "run.json").formatVersion, version);
        const outcome = stored(runId, "result.json");
        assert.deepEqual(fieldsOf(outcome, await pi.json(`/workflow status ${runId} --json`)), outcome);
      }
    });

    test("unapplied changes are shown, applied and taken back, and the run keeps its version", async () => {
      const { unapplied } = install(version);
      const listed = await pi.json(`/workflow worktrees ${unapplied} --json`);
      assert.deepEqual(changesOf(listed), ["a.txt merged", "b.txt merged"]);
      assert.match(listed.changes.map(({ patch }) => lab.read(patch)).join(), /^\+new é審🚀$/m);

      assert.match(await succeeds(`/workflow apply ${unapplied}`), /\+new é審🚀/, "the review has the diff");
      assert.deepEqual(contents("a.txt", "b.txt"), { "a.txt": "new é審🚀\n", "b.txt": "new\r\n" });
      await succeeds(`/workflow apply ${unapplied} --undo`);
      assert.deepEqual(contents("a.txt", "b.txt"), { "a.txt": "old\n", "b.txt": "old\r\n" });
      await succeeds(`/workflow cleanup ${unapplied} --force`);

      const added = lab.journal(dirOf(lab, unapplied)).slice(-3);
      assert.deepEqual(
        added.map(({ type }) => type),
        ["changes_applied", "apply_undone", "changes_discarded"],
      );
      assert.equal(stored(unapplied, "run.json").formatVersion, version);
      assert.deepEqual(promptsOf(lab), []);
    });

    test("an apply of that version is undone", async () => {
      const { applied } = install(version);
      assert.equal(lab.read("c.txt"), "applied\n");
      await succeeds(`/workflow apply ${applied} --undo`);
      assert.equal(lab.read("c.txt"), "old\n");
    });

    test("a finished run resumes with no request, and has the same result and changes", async () => {
      const { unapplied } = install(version);
      const { result } = stored(unapplied, "result.json");
      const resumed = await pi.finish(`/workflow resume ${unapplied}`);
      assert.deepEqual(promptsOf(lab), []);
      assert.deepEqual([resumed.runId, resumed.result], [unapplied, result]);
      assert.deepEqual(changesOf(resumed), ["a.txt merged", "b.txt merged"]);
      assert.equal(stored(resumed.runId, "run.json").formatVersion, FORMAT_VERSION);
      assert.equal(
        lab.journal(resumed.runDir).findLast(({ type }) => type === "run_continued").formatVersion,
        FORMAT_VERSION,
      );
    });

    test("an interrupted run keeps its half-made change, and a resume pays only for that call", async () => {
      const { interrupted } = install(version);
      assert.equal((await pi.json(`/workflow status ${interrupted} --json`)).status, "interrupted");
      const listed = await pi.json(`/workflow worktrees ${interrupted} --json`);
      assert.deepEqual(changesOf(listed), ["d.txt merged", "half.txt apart"]);
      assert.ok(!existsSync(join(dirOf(lab, interrupted), "work")));
      assert.equal(stored(interrupted, "run.json").formatVersion, version);

      const resumed = await pi.finish(`/workflow resume ${interrupted}`);
      assert.equal(resumed.result, "done");
      assert.deepEqual(
        resumed.live.map(({ label }) => label),
        ["half"],
      );
      assert.deepEqual(
        promptsOf(lab).filter((prompt) => !prompt.includes("half.txt")),
        [],
      );
      await succeeds(`/workflow apply ${resumed.runId}`);
      assert.deepEqual(contents("d.txt", "half.txt"), { "d.txt": "finished\n", "half.txt": "half\n" });
    });
  });
}

// Release 0.2.0 made a new run each time that it went on from one.
describe("chains of format version 2", () => {
  test("every run of a chain has the outcome that was stored with it", async () => {
    for (const runId of Object.values<string[]>(install(2, "chains")).flat()) {
      const outcome = stored(runId, "result.json");
      assert.deepEqual(fieldsOf(outcome, await pi.json(`/workflow status ${runId} --json`)), outcome);
    }
  });

  test("the last run of a chain is answered, followed up or resumed under its id, and applied", async () => {
    const { answered, followedUp, stoppedTwice } = install(2, "chains");
    const { runId, result, resumedFrom } = await pi.finish(`/workflow answer ${answered[1]} c4 3`);
    assert.deepEqual([resumedFrom, runId, result, promptsOf(lab)], [...answered, ["green", "ok", 3], []]);

    const again = plan(write("b.txt", "third\n"), { say: "again" });
    const followed = await pi.finish(`/workflow followup ${followedUp[1]} writer ${again}`);
    assert.deepEqual(followed.result, ["again", "ok", "third\n"]);
    assert.equal(lab.agentRequests[0].messages.filter(({ role }) => role === "user").length, 3);

    const { live } = await pi.finish(`/workflow resume ${stoppedTwice[1]}`);
    assert.deepEqual(
      live.map(({ label, fromTurn }) => [label, fromTurn]),
      [["half", 1]],
    );

    for (const chain of [answered, followedUp, stoppedTwice]) await succeeds(`/workflow apply ${chain[1]}`);
    assert.deepEqual(contents("a.txt", "b.txt", "half.txt"), {
      "a.txt": "asked\n",
      "b.txt": "third\n",
      "half.txt": "half\n",
    });
    assert.equal(indexRuns(lab.agentDir).length, 8);
  });

  test("a chain expires but for what is unapplied or waiting, and its cost is still counted", async () => {
    const { answered, followedUp, stoppedTwice } = install(2, "chains");
    const spent = await pi.json("/workflow spend --json");
    await removeExpiredRuns(indexRuns(lab.agentDir), -100_000);
    const left = indexRuns(lab.agentDir).map(({ runId }) => runId);
    assert.deepEqual(left.sort(), [answered[1], followedUp[1], stoppedTwice[1]].sort());
    assert.deepEqual([spent.costUsd, (await pi.json("/workflow spend --json")).costUsd], [0.024843, 0.024843]);
  });
});
