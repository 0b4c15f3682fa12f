// One story, mostly with no UI, in a project that is a subfolder of its repository: pi is killed in a write and in an
// apply, and nothing is lost. Each test goes on from the last, as every start of pi costs seconds.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { Lab, until } from "../dev/lab/lab.ts";
import { descendantsOf, stillAlive } from "../dev/lab/processes.ts";
import {
  acting,
  commitFiles,
  fingerprint,
  node,
  setPolicy,
  toolResults,
  write,
  writing,
} from "../dev/lab/repository.ts";
import { dirOf } from "../dev/lab/runs.ts";
import { removeExpiredRuns } from "../runtime/store/retention.ts";
import { indexRuns } from "../runtime/store/run-index.ts";

const lab = await Lab.open({ after });
const top = lab.project;
commitFiles(lab, { "app/a.txt": "old", "app/b.txt": "old", "app/c.txt": "old", "other.txt": "old" });
lab.project = join(top, "app");
setPolicy(lab);
const files = () => ["a.txt", "b.txt", "c.txt"].map((name) => lab.read(name));
const checkout = () => fingerprint(top, /^app\/(scripts|\.pi)\//);
const before = checkout();
let runId: string;

test("killed with its host in the middle of a write, the finished change and the half-made one are both kept, and no command lives on", async () => {
  const pi = await lab.rpc();
  const verifying = join(lab.home, "verifying");
  const hang = `fs.writeFileSync("${verifying}", process.cwd()); setTimeout(() => {}, 120000)`;
  setPolicy(lab, { shellMode: "unsandboxed", verificationCommands: [["node", "-e", hang]] });
  const earlier = await pi.run(writing(`await ${acting([write("a.txt", "earlier")])}`));
  pi.command(`/workflow apply ${earlier.runId}`).catch(() => {});
  const copy = await until(() => existsSync(verifying) && lab.read(verifying));
  setPolicy(lab, { shellMode: "unsandboxed" });

  const done = acting([write("../other.txt", "new"), ...["a", "b", "c"].map((name) => write(`${name}.txt`, "new"))]);
  const flag = join(lab.home, "writing");
  const half = node(
    `fs.writeFileSync("half.txt", "ha"); fs.writeFileSync("${flag}", String(process.ppid)); setTimeout(() => {}, 120000)`,
  );
  const gating = join(lab.home, "gating");
  const litter = `for (const path of ["report.xml", "${gating}"]) fs.writeFileSync(path, ""); setTimeout(() => {}, 120000)`;
  const gated = acting([write("gated.txt", "whole")], { gate: `node -e '${litter}'` });
  runId = await pi.start(pi.lineFor(writing(`await ${done}; await Promise.all([${acting([half])}, ${gated}])`)));
  await until(() => existsSync(gating));
  const host = Number(await until(() => existsSync(flag) && lab.read(flag)));
  const family = descendantsOf(pi.child.pid as number);
  assert.ok(family.includes(host));
  // Frozen first, so that neither cleans up after the other.
  for (const signal of ["SIGSTOP", "SIGKILL"])
    for (const pid of [pi.child.pid as number, host]) process.kill(pid, signal);
  await until(() => stillAlive(family).length === 0);
  assert.match(toolResults(lab, "other.txt")[0], /outside the project/);

  const { changes, exitCode } = await lab.json(`/workflow worktrees ${runId} --json`);
  assert.deepEqual(
    [exitCode, ...changes.map(({ files, state }) => `${files} ${state}`).sort()],
    [0, "app/a.txt,app/b.txt,app/c.txt merged", "app/gated.txt apart", "app/half.txt apart"],
  );
  assert.match(lab.read(changes.find(({ changeId }) => changeId === "d2").patch), /^\+ha$/m);
  assert.deepEqual([existsSync(join(dirOf(lab, runId), "work")), checkout()], [false, before]);
  assert.ok(existsSync(copy), "the killed verification's copy is left until the next one");
});

test("with no UI there is no set-up, and apply needs --yes, and a waiver if nothing verifies it", async () => {
  const { stdout, stderr, exitCode } = await lab.pi([
    "-p",
    "/workflow-setup",
    `/workflow apply ${runId}`,
    `/workflow apply ${runId} --yes`,
  ]);
  assert.match(String(stdout), /^\+new$.*There is no verification command/ms);
  assert.match(String(stderr), /needs a person.*add --yes.*add --no-verify/s);
  assert.deepEqual([exitCode, checkout()], [1, before]);
});

test("killed in the middle of an apply, the next pi puts the checkout back", async () => {
  const killer = join(import.meta.dirname, "fixtures/policy/die-at-rename.mjs");
  const { NODE_OPTIONS } = lab.env;
  Object.assign(lab.env, { NODE_OPTIONS: `--import "${killer}"`, DIE_AT: join(lab.project, "b.txt") });
  const { signal } = await lab.pi(["-p", `/workflow apply ${runId} --yes --no-verify`]);
  Object.assign(lab.env, { NODE_OPTIONS, DIE_AT: undefined });
  assert.deepEqual([signal, files()], ["SIGKILL", ["new", "old", "old"]]);

  const { stdout, stderr, exitCode } = await lab.print(`/workflow cleanup ${runId}`);
  assert.match(stderr, /was cut off. The checkout is back as it was/);
  assert.match(stdout, /keeps unapplied changes \(d1, d2, d3\)/);
  assert.deepEqual([exitCode, checkout()], [0, before]);
});

/** Retention, as it will be in a hundred days. */
async function expire(t) {
  t.mock.timers.enable({ apis: ["Date"], now: Date.now() + 100 * 86_400_000 });
  await removeExpiredRuns(indexRuns(lab.agentDir), 30);
  t.mock.timers.reset();
}

test("retention keeps unapplied work", async (t) => {
  await expire(t);
  assert.ok(readdirSync(join(dirOf(lab, runId), "changes")).includes("d2.patch"));
});

test("a project's verification commands add to the user's, and run only once they have been shown", async (t) => {
  const log = join(lab.home, "verified");
  const noting = (who: string) => ["node", "-e", `fs.appendFileSync("${log}", "${who} " + fs.readFileSync("a.txt"))`];
  setPolicy(lab, { shellMode: "unsandboxed", verificationCommands: [noting("user")] });
  lab.write(".pi/workflow-policy.json", { schemaVersion: 1, verificationCommands: [noting(", project")] });
  const line = `/workflow apply ${runId} d1 d2 d3 --yes --no-verify`;
  const unseen = await lab.print(line);
  assert.match(unseen.stderr, /commands that you have not seen.*from the project's policy/s);
  assert.deepEqual([unseen.exitCode, existsSync(log), checkout()], [1, false, before]);

  const { stdout, exitCode } = await lab.print(line);
  assert.match(stdout, /Verified and applied 3 changes: 5 files/);
  assert.deepEqual(
    [exitCode, lab.read(log), files(), lab.read("half.txt")],
    [0, "user new, project new", ["new", "new", "new"], "ha"],
  );
  assert.deepEqual(
    readdirSync(lab.agentDir).filter((name) => name.includes("worktrees")),
    [],
  );
  await expire(t);
  assert.equal(dirOf(lab, runId), undefined);
});
