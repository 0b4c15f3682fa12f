// Writing agents, real git, and real pi in tmux: here in pi's regular mode, where a line that is too wide ends pi.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Lab, plan, script } from "../dev/lab/lab.ts";
import { setPolicy } from "../dev/lab/repository.ts";
import { TerminalPi } from "../dev/lab/terminal-pi.ts";
import { indexRuns } from "../runtime/store/run-index.ts";
import { viewsIn } from "./support/page.ts";

test("a change is read as a diff, reported, and applied or discarded from the inspector", async (t) => {
  const lab = await Lab.open(t, { piSettings: { tuiMode: "regular", quietStartup: true } });
  setPolicy(lab, { verificationCommands: [["node", "-e", "setTimeout(() => {}, 120000)"]] });
  const writer = (path: string, content: string) =>
    `() => agent(${JSON.stringify(plan({ tool: "write", args: { path, content } }, { say: "Written" }))}, { label: "${path}", tools: ["write"] })`;
  const body = `await parallel([${writer("one.txt", "<script>審査\x1b[2J\n")}, ${writer("two.txt", "second\n")}])`;
  lab.write("write.js", script(body, { name: "writer", pi: { permissions: { write: true } } }));
  lab.write("one.txt", "old\n");
  lab.git("init");
  lab.git("add", ".");
  lab.git("commit", "-m", "Start");

  const pi = await TerminalPi.open(lab, { rows: 40 });
  await pi.enter("/workflow run write.js --concurrency 1");
  await pi.sees(/Authority +write/, /private worktrees/, /› Run once/);
  await pi.keys("Enter");
  await pi.sees(/Not in the checkout yet: 2 changes to 2 files/);

  await pi.enter("/workflow apply last");
  await pi.sees(/╭ Apply 2 changes/, /c change by change/);
  await pi.keys("c");
  await pi.sees(/╭ 1 of 2: d1 one\.txt/, /^│ -old +│$/m, /y take {2}n leave/);
  await pi.keys("n");
  await pi.sees(/╭ 2 of 2: d2 two\.txt/, /Left so far: d1/, /^│ \+second +│$/m, /b back/);
  await pi.keys("y");
  await pi.sees(/╭ Apply 1 change/, /Changes that are not taken: d1/, /^│ \+second +│$/m);
  await pi.keys("n");
  await pi.sees(/Nothing was changed/);

  await pi.enter("/workflows");
  await pi.sees(/› ✓ one\.txt/, /d diff/);
  await pi.keys("e");
  await pi.sees(/Phases/, /Wrote the report/);
  await pi.keys("d");
  await pi.resize(40, 40);
  await pi.sees(/^│ -old +│$/m, /^│ \+<script>審査\\x1b\[2J +│$/m, /^╰─{38}╯$/m);
  await pi.resize(80, 40);
  const [{ dir }] = indexRuns(lab.agentDir);
  assert.match(viewsIn(lab.read(join(dir, "report.html")))["patch/d1"].patch, /^\+<script>審査/m);

  await pi.keys("3");
  await pi.sees(/› \+ d1 one\.txt.*merged/, /A apply one/);
  await pi.keys("A");
  await pi.sees(/╭ Apply 1 change/, /^│ -old +│$/m, /^│ \+<script>審査\\x1b\[2J +│$/m);
  await pi.keys("y");
  await pi.sees(/Verifying: node -e/);
  await pi.escape();
  await pi.sees(/The verification was stopped/, /› \+ d1 one\.txt.*merged/);
  assert.equal(lab.read("one.txt"), "old\n");

  setPolicy(lab);
  await pi.keys("A");
  await pi.sees(/╭ Apply 1 change/, /no verification command/);
  await pi.keys("y");
  await pi.sees(/Apply it unverified\?/);
  await pi.keys("Enter");
  await pi.sees(/✓ d1 one\.txt.*applied/, /\+ d2 two\.txt.*merged/);
  assert.equal(lab.read("one.txt"), "<script>審査\x1b[2J\n");

  await pi.keys("c");
  await pi.sees(/This deletes unapplied changes \(d2\)/);
  await pi.keys("Enter");
  await pi.sees(/No run has changes/);
  assert.ok(!existsSync(join(lab.project, "two.txt")));
});
