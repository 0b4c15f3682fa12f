// What passes in the checkout passes in a worktree, whoever was there before.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import { test } from "node:test";
import { openWorkFolder, removeWorkFolder } from "../../runtime/workspace/work-folder.ts";
import { Checkout, put } from "../support/checkout.ts";
import { TestEngine, until } from "../support/engine.ts";

/** A home and a temp folder of the test's own, with the agent directory where pi has it. */
function ownFolders(t) {
  const base = dirname(new TestEngine(t).project);
  const [home, temp] = [join(base, "home"), join(base, "temp")];
  for (const [name, folder] of Object.entries({ HOME: home, TMPDIR: temp })) {
    const former = process.env[name];
    fs.mkdirSync(folder);
    process.env[name] = folder;
    t.after(() => (former === undefined ? delete process.env[name] : Object.assign(process.env, { [name]: former })));
  }
  return { home, temp, agentDir: join(home, ".pi/agent") };
}

test("a worktree has the checkout's name, lies in a private folder with no dot folder above it, and goes with the run", async (t) => {
  const { project } = new TestEngine(t);
  const { home, agentDir } = ownFolders(t);
  const checkout = new Checkout(t, { "a.txt": "a" }, { places: { project, agentDir } }).commit();
  let [top, mode] = ["", 0];
  await checkout.run([(folder) => ([top, mode] = [folder, fs.statSync(join(folder, "../../..")).mode & 0o777])]);
  assert.deepEqual([top.startsWith(home), top.includes("/."), basename(top), mode], [true, false, "project", 0o700]);
  assert.deepEqual(fs.readdirSync(home), [".pi"]);
});

test("worktrees keep out of the checkout, and out of a folder that others can write", async (t) => {
  const { home, temp, agentDir } = ownFolders(t);
  const inTemp = openWorkFolder(agentDir, home);
  assert.ok(inTemp.startsWith(temp));
  fs.chmodSync(dirname(inTemp), 0o777);
  assert.ok(openWorkFolder(agentDir, home).startsWith(agentDir));
});

test("what a killed process left is removed, unless a run still leads to it", async (t) => {
  const { home, agentDir } = ownFolders(t);
  const link = join(home, "work");
  const [live, ofRun, dead, elsewhere] = [undefined, link, undefined, undefined].map((to) =>
    openWorkFolder(agentDir, undefined, to),
  );
  const died = { host: hostname(), pid: process.pid, since: 0 };
  put("/", `${ofRun}.json`, JSON.stringify({ ...died, link }));
  put("/", `${dead}.json`, JSON.stringify(died));
  put("/", `${elsewhere}.json`, JSON.stringify({ ...died, host: "another" }));
  await removeWorkFolder(openWorkFolder(agentDir));
  await until(() => !fs.existsSync(`${dead}.json`));
  assert.deepEqual([live, ofRun, dead, elsewhere].map(fs.existsSync), [true, true, false, true]);
  assert.equal(openWorkFolder(agentDir, undefined, link), ofRun);
});
