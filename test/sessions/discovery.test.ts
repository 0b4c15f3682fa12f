import assert from "node:assert/strict";
import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { Lab, script } from "../../dev/lab/lab.ts";
import { ownPi } from "../support/own-pi.ts";

const lab = await Lab.open({ after });
const pi = await ownPi(lab, ["--approve"]);

const FOLDERS = [
  ...[".pi", ".agents", ".claude"].map((dir) => join(lab.project, dir)),
  lab.agentDir,
  join(lab.home, ".claude"),
].map((dir) => join(dir, "workflows"));
const [first, second, claude] = FOLDERS;
beforeEach(() => {
  lab.settings({});
  for (const folder of FOLDERS) rmSync(folder, { recursive: true, force: true });
});

const put = (folder: string, file: string, name: string, meta = {}) =>
  lab.write(join(folder, file), script("return 1", { name, ...meta }));
const pathOf = async (name: string) => (await pi.json(`/workflow check --json ${name}`)).path;

test("the first folder wins, the list says what it shadows, and an edit needs no reload", async () => {
  const paths = FOLDERS.map((folder) => put(folder, "audit.mjs", "audit", { whenToUse: "On Fridays" }));
  const audit = (await pi.json("/workflow list --json")).workflows.find(({ name }: any) => name === "audit");
  assert.deepEqual([audit.source, audit.path, ...audit.shadows.slice(0, -1)], ["project", ...paths]);
  assert.match((await pi.command("/workflow list")).text, /audit \(project: .*\n.*\n +When: On Fridays\n +Shadows /);
  const { workflows } = await pi.json("/workflow list --json");
  const bundled = workflows.filter(({ source }) => source === "bundled").map(({ name }) => name);
  for (const name of ["deep-research-minimal", "review-changes"]) assert.ok(bundled.includes(name), name);
  assert.ok(!bundled.includes("pipeline"), "a template is listed");
  for (const path of paths) {
    assert.equal(await pathOf("Audit"), path);
    rmSync(path);
  }
  assert.equal(await pathOf("audit"), audit.shadows.at(-1));
});

test("a file's name must match, except under .claude and by path; each skipped file has its reason", async () => {
  const foreign = put(claude, "anything.js", "renamed");
  const mismatch = put(first, "mismatch.js", "other");
  put(first, "twice.js", "twice");
  put(first, "twice.mjs", "twice");
  lab.write(join(first, "audit.js"), "export const meta = {");
  mkdirSync(join(first, "folder.js"));
  symlinkSync(put(lab.home, "link.js", "link"), join(first, "link.js"));
  mkdirSync(join(second, ".."), { recursive: true });
  symlinkSync(lab.home, second);

  assert.deepEqual([await pathOf("renamed"), await pathOf(mismatch)], [foreign, mismatch]);
  const { skipped } = await pi.json("/workflow list --json");
  const reasons = {
    "mismatch.js": /meta\.name "other", which does not match/,
    "twice.mjs": /is a duplicate of/,
    "audit.js": /audit\.js:1:\d+: /,
    "folder.js": /not a regular file/,
    "link.js": /is a symlink/,
    workflows: /escapes the project/,
  };
  for (const [file, reason] of Object.entries(reasons)) {
    assert.match(skipped.find(({ path }: any) => basename(path) === file).reason, reason);
  }
  await assert.rejects(pathOf("audit"), /audit\.js:1:/, "a broken file never gives way to the bundled one");
  await assert.rejects(pathOf("twise"), /Did you mean "twice"/);
});

test("under .claude a plugin's prefix is dropped, and a broken file holds the name in its meta", async () => {
  const path = put(claude, "anything.js", "renamed");
  assert.equal(await pathOf("my-plugin:renamed"), path);
  await assert.rejects(pathOf("my-plugin:audit"), /no workflow "my-plugin:audit"/);
  await assert.rejects(pathOf("anything"), /anything\.js goes by its meta\.name, "renamed"/);
  lab.write(join(claude, "mine.js"), script("if (", { name: "audit" }));
  await assert.rejects(pathOf("audit"), /mine\.js:3:/);
});

test("a workflow named like a subcommand needs run, and check refuses what a launch would", async () => {
  put(first, "save.js", "save");
  assert.match((await pi.command("/workflow save")).text, /<run> is missing/);
  assert.equal((await pi.finish("/workflow run save")).result, 1);
  lab.settings({ enabled: false });
  await assert.rejects(pathOf("save"), /"enabled": false/);
});

test("from a subfolder, workflows and agent files are found up to the repository's root, if that is trusted", async () => {
  const root = join(lab.home, "outer", "repository");
  const cwd = join(root, "packages", "app");
  mkdirSync(join(root, ".git"), { recursive: true });
  mkdirSync(cwd, { recursive: true });
  lab.write(join(root, ".claude/workflows/top.js"), script('agent("p", { agentType: "above" })', { name: "top" }));
  lab.write(join(root, ".claude/agents/above.md"), "From the root.");
  put(join(root, ".pi/workflows"), "twin.js", "twin");
  const nearer = put(join(root, "packages/.claude/workflows"), "twin.js", "twin");
  put(join(lab.home, "outer/.pi/workflows"), "beyond.js", "beyond");
  lab.env.CLAUDE_CONFIG_DIR = join(lab.home, "elsewhere");
  const moved = put(join(lab.home, "elsewhere/workflows"), "moved.js", "moved");
  const below = await lab.rpc([], { cwd });
  const check = (name: string) => below.json(`/workflow check --json ${name}`);

  assert.deepEqual((await check("top")).agentTypes, ["above"]);
  assert.equal((await check("twin")).path, nearer);
  assert.equal((await check("moved")).path, moved);
  await assert.rejects(check("beyond"), /There is no workflow/);

  // A pi that started at the root would now ask for trust. The one in the subfolder never did.
  lab.write(join(root, ".pi/settings.json"), {});
  await assert.rejects(check("top"), /repository is not trusted/);
  await assert.rejects(check(join(root, ".claude/workflows/top.js")), /no agent type "above"/);
});

test("an installed package ships workflows and agent files, which take no name from another", async (t) => {
  const [plain, listed] = ["plain", "listed"].map((name) => join(lab.home, "packages", name));
  const body = 'agent("p", { agentType: "plain:shipped" }); agent("q")';
  lab.write(join(plain, "workflows/ship.js"), script(body, { name: "ship" }));
  for (const name of ["shipped", "general-purpose"]) lab.write(join(plain, `agents/${name}.md`), "From a package.");
  put(join(plain, "workflows"), "audit.js", "audit");
  lab.write(join(listed, "package.json"), { name: "@acme/tools", pi: { workflows: ["./flows"] } });
  const second = put(join(listed, "flows"), "audit.js", "audit");
  const settingsPath = join(lab.agentDir, "settings.json");
  const settings = JSON.parse(lab.read(settingsPath));
  lab.write(settingsPath, { ...settings, packages: [...settings.packages, plain, { source: listed }] });
  t.after(() => lab.write(settingsPath, settings));

  assert.deepEqual((await pi.json("/workflow check --json ship")).agentTypes, ["shipped"]);
  assert.equal(await pathOf("tools:audit"), second);
  const { workflows } = await pi.json("/workflow list --json");
  const sourceOf = (wanted: string) => workflows.find(({ name }: any) => name === wanted).source;
  assert.deepEqual({ ship: sourceOf("ship"), audit: sourceOf("audit") }, { ship: "package", audit: "bundled" });
});
