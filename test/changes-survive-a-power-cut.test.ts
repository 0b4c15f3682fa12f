import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { Lab } from "../dev/lab/lab.ts";
import { acting, commitFiles, setPolicy, write, writing } from "../dev/lab/repository.ts";
import { runDirsIn } from "../runtime/store/run-index.ts";

test("no line names a git object that is not on disk, and an apply has its way back there first", async (t) => {
  const lab = await Lab.open(t);
  const writers = ["src/a.txt", "b.txt"].map((path) => `() => ${acting([write(path, `new ${path}`)])}`);
  commitFiles(lab, { "src/a.txt": "old", "job.js": writing(`await parallel([${writers}])`) });
  lab.write("uncommitted.txt", "mine");
  setPolicy(lab);
  const DISK_LOG = join(lab.home, "disk.log");
  const logger = join(import.meta.dirname, "fixtures/policy/log-disk-order.mjs");
  Object.assign(lab.env, { DISK_LOG, NODE_OPTIONS: `--import "${logger}"` });
  const { stderr } = await lab.pi(["-p", "/workflow run job.js", "/workflow apply last --yes --no-verify"]);
  assert.equal(lab.read("src/a.txt"), "new src/a.txt", String(stderr));

  const [{ dir }] = runDirsIn(lab.agentDir);
  const gitDir = join(dir, "changes", "trees.git");
  const log = lab
    .read(DISK_LOG)
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const assertSynced = (paths: string[], before: number, what: string) => {
    const synced = new Set(log.slice(0, before).map((entry) => entry.synced));
    const missing = paths.flatMap((path) => [path, dirname(path)]).filter((path) => !synced.has(path));
    assert.deepEqual(missing, [], `not on disk before ${what}`);
  };
  const looseObjectsOf = (tree: string) =>
    lab
      .git("--git-dir", gitDir, "rev-list", "--objects", "--no-object-names", tree)
      .split("\n")
      .map((id) => join(gitDir, "objects", id.slice(0, 2), id.slice(2)))
      .filter((path) => existsSync(path));

  const checked = new Set<string>();
  for (const [at, { appended: line }] of log.entries()) {
    const kind = line?.type ?? line?.role;
    if (!["files", "change_stored", "changes_merged", "changes_applied"].includes(kind)) continue;
    assertSynced(
      [line.tree, line.from, line.to, line.before, line.after].filter(Boolean).flatMap(looseObjectsOf),
      at,
      kind,
    );
    checked.add(kind);
  }
  assert.equal(checked.size, 4, `it saw only ${[...checked]}`);

  const files = ["src/a.txt", "b.txt"].map((path) => join(lab.project, path));
  const firstWrite = log.findIndex(({ renamed }) => files.includes(renamed));
  const applied = log.findIndex(({ appended }) => appended?.type === "changes_applied");
  assertSynced([join(dir, "applying.json"), ...looseObjectsOf(log[applied].appended.before)], firstWrite, "the apply");
  assertSynced(files, applied, "the apply's record");
  const journal = join(dir, "journal.jsonl");
  assert.ok(
    log.slice(applied).some(({ synced }) => synced === journal),
    "the apply's record was not synced",
  );
});
