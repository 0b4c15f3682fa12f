// What passes in the checkout passes in a worktree, whoever was there before.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import { test } from "node:test";
import { openWorkFolder, removeWorkFolder } from "../../runtime/workspace/work-folder.ts";
import { Checkout, pathsBelow, put, sh, stateOf } from "../support/checkout.ts";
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

const LEAVINGS = {
  "edits, additions and removals": `echo bad > node_modules/a/index.js; rm -r node_modules/b; mkdir node_modules/.cache; echo x > node_modules/a/new.js; rm app/node_modules/deep.js`,
  "an edit that keeps the size and the time": `cp -p node_modules/a/index.js ../was; echo BAD > node_modules/a/index.js; touch -r ../was node_modules/a/index.js`,
  "links, modes and swapped folders": `ln -sf /bin/false node_modules/.bin/a; chmod 700 node_modules/b; mv node_modules/a x; mv node_modules/b node_modules/a; mv x node_modules/b`,
  "more changes than are put back one by one": "for file in node_modules/many/*; do echo bad > $file; done",
  "a link in the place of the dependencies, and of a folder above them": `rm -r node_modules app; ln -s "$OUTSIDE" node_modules; ln -s "$OUTSIDE" app`,
  "ignored files, repositories and hard links": `echo x > app/x.log; git init -q app; git config alias.x y; git stash list; ln -f same.txt twin.txt`,
  "changes to what set-up made": "echo bad > made/tool; echo x > made/more; rm -f generated.txt",
};

for (const hasSetup of [false, true])
  test(`no agent meets what another left, ${hasSetup ? "and set-up runs once" : "with copied dependencies"}`, async (t) => {
    const files = { ".gitignore": "node_modules\nmade\n*.log\n", "app/a.js": "a", "same.txt": "s", "twin.txt": "s" };
    const checkout = new Checkout(t, files).commit();
    const outside = join(checkout.engine.agentDir, "outside");
    put(outside, "node_modules/precious", "");
    sh(`mkdir -p node_modules/a node_modules/b node_modules/.bin node_modules/many app/node_modules
      echo one > node_modules/a/index.js; echo two > node_modules/b/index.js; echo deep > app/node_modules/deep.js
      ln -s ../a/index.js node_modules/.bin/a; ln -s "$PWD/app" node_modules/app
      for n in $(seq 110); do echo $n > node_modules/many/$n; done`)(checkout.top);
    const setup = `echo ran >> ${outside}/setups; mkdir made; pwd > made/tool; echo made > generated.txt; echo patched >> node_modules/b/index.js`;
    if (hasSetup) checkout.setPolicy({ worktree: { setup: [["sh", "-c", setup]] } });
    const [users, commands] = [stateOf(checkout.top), ["true", ...Object.values(LEAVINGS), "true"]];
    const found: object[] = [];
    checkout.engine.provider = ({ prompt, spec: { root } }) => {
      const config = fs.readFileSync(join(root, ".git/config"), "utf8");
      found.push({ ...stateOf(root), root, config, links: fs.statSync(join(root, "same.txt")).nlink });
      if (hasSetup || !prompt.includes("made/")) sh(`OUTSIDE=${outside}; ${prompt}`)(root);
      return "done";
    };
    const { failures } = await checkout.engine.run(
      `for (const command of ${JSON.stringify(commands)}) await agent(command, { tools: ["bash"], isolation: "worktree" })`,
      { meta: { pi: { permissions: { write: true, shell: true } } } },
    );
    assert.deepEqual([failures, found.length], [[], commands.length]);
    for (const [nth, what] of Object.keys(LEAVINGS).entries()) assert.deepEqual(found[nth + 2], found[0], what);
    assert.deepEqual(stateOf(checkout.top), users);
    const { "node_modules/precious": precious, setups } = stateOf(outside);
    assert.deepEqual([precious, setups], ["644 ", hasSetup ? "644 ran\n" : undefined]);
  });

test("what test runners leave is in no change and no warning, even if the user's own run left it too", async (t) => {
  const checkout = new Checkout(t, { "a.py": "a", "kept/.coverage": "a fixture", ".gitignore": "target\n" }).commit();
  put(checkout.top, ".coverage", "the user's");
  const caches = `mkdir -p .pytest_cache/v __pycache__ target; echo '*' > .pytest_cache/.gitignore; touch __pycache__/a.pyc target/CACHEDIR.TAG`;
  const { warnings, changes } = await checkout.run([
    sh(`${caches}; echo 1 > .coverage; echo b > a.py; echo new > kept/.coverage; git add -A`),
  ]);
  assert.deepEqual([warnings.filter((text) => /agent/.test(text)), changes[0].files], [[], ["a.py", "kept/.coverage"]]);
  await checkout.apply();
  assert.deepEqual([checkout.reviews[0].warnings, checkout.read(".coverage")], [[], "the user's"]);
  assert.deepEqual(fs.readdirSync(checkout.top).sort(), [".coverage", ".git", ".gitignore", "a.py", "kept"]);
});

const hasAttributes = process.platform === "linux";
const python = (top: string, code: string) =>
  execFileSync("python3", ["-c", `import os\n${code}`], { cwd: top }).toString();
const attributesOf = (top: string, path: string) =>
  python(top, `print([(name, os.getxattr("${path}", name)) for name in sorted(os.listxattr("${path}"))])`);

test("a replaced or moved file keeps its ACL and attributes, also through an undo", {
  skip: !hasAttributes,
}, async (t) => {
  const checkout = new Checkout(t, { "edited.txt": "old", "moved.txt": "moves\n".repeat(20) }).commit();
  // user::rw-, user:1234:r--, group::---, mask::r--, other::---
  const acl = "02000000 01000600ffffffff 02000400d2040000 04000000ffffffff 10000400ffffffff 20000000ffffffff";
  python(
    checkout.top,
    `for path in ["edited.txt", "moved.txt"]:
      os.setxattr(path, "user.origin", b"kept")
      os.setxattr(path, "system.posix_acl_access", bytes.fromhex("${acl}"))`,
  );
  const given = attributesOf(checkout.top, "edited.txt");
  assert.match(given, /posix_acl_access.*user\.origin/);
  await checkout.run([sh("echo new > edited.txt; mv moved.txt there.txt")]);
  await checkout.apply();
  assert.equal(checkout.read("edited.txt"), "new\n");
  for (const path of ["edited.txt", "there.txt"]) assert.equal(attributesOf(checkout.top, path), given, path);
  await checkout.apply({ undo: true });
  for (const path of ["edited.txt", "moved.txt"]) assert.equal(attributesOf(checkout.top, path), given, path);
});

// It bites where TMPDIR ignores letter case, as on macOS.
test("a rename that changes only the letter case lands, and is undone", async (t) => {
  const files = {
    ".gitignore": "*.log",
    "readme.md": "r",
    "edited.js": "old",
    "lib/a.js": "a",
    "src/b.js": "b",
    "user.js": "u",
  };
  const checkout = new Checkout(t, files).commit();
  sh("git mv user.js User.js")(checkout.top);
  const names = () => pathsBelow(checkout.top).filter((path) => !path.startsWith("."));
  const before = names();
  await checkout.run([
    sh("mv readme.md x; mv x README.md; git mv edited.js Edited.js; echo new > Edited.js; mv lib x; mv x Lib"),
    sh("ls | grep -x README.md; ls | grep -x Lib; ls | grep -x User.js; mv src/b.js x; mv x src/B.js"),
  ]);
  await checkout.apply();
  assert.deepEqual(names(), ["Edited.js", "Lib", "Lib/a.js", "README.md", "User.js", "src", "src/B.js"]);
  assert.deepEqual([checkout.read("Edited.js"), checkout.reviews[0].warnings], ["new\n", []]);
  await checkout.apply({ undo: true });
  assert.deepEqual([names(), checkout.read("edited.js")], [before, "old"]);
});
