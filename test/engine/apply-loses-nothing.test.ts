// One example of each way in which an apply or an undo could differ from doing the same by hand.
import assert from "node:assert/strict";
import { chmodSync, existsSync, linkSync, mkdirSync, readlinkSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { redirected } from "../../runtime/agents/shell/redirect.ts";
import { createGitTool } from "../../runtime/agents/tools/git.ts";
import { copyIgnored } from "../../runtime/workspace/copies.ts";
import { addFilter, at, Checkout, git, initRepository, put, sh, stateOf } from "../support/checkout.ts";

const modeOf = ({ top }: Checkout, path: string) => stateOf(top)[path]?.split(" ")[0];

test("a file that is moved to an ignored name lands, however it got there, and a build's output does not", async (t) => {
  const files = { "test/a.log": "a\n", "docs/b.log": "b\n", "c.txt": "c\n", "d.log": "d\n", "src/e.js": "e\n" };
  const checkout = new Checkout(t, { ...files, ".gitignore": "*.log\ndist/\n" }).commit();
  const anew = (path: string) => `cat ${path} ${path} > new; mv new ${path}`;
  const moves = `git mv test spec; mv docs manual; ${anew("manual/b.log")}; cp c.txt c.log; rm c.txt; git mv d.log f.log; ${anew("f.log")}`;
  await checkout.run([sh(`${moves}; rm src/e.js; mkdir dist; echo built > dist/e.js`)]);
  await checkout.apply();
  const landed = ["spec/a.log", "manual/b.log", "c.log", "f.log"].map((path) => checkout.read(path));
  assert.deepEqual(landed, ["a\n", "b\nb\n", "c\n", "d\nd\n"]);
  assert.ok(!existsSync(join(checkout.top, "dist")));
  assert.match(checkout.said, /which are left out: dist\/$/m);
});

test("an agent's git never puts a filter's stored bytes in the user's files", async (t) => {
  const files = { ".gitattributes": "*.env filter=shift\n", "clean.env": "clean\n", "edited.env": "committed\n" };
  const checkout = new Checkout(t, files);
  addFilter(checkout.top);
  put(checkout.commit().top, "edited.env", "mine\n");
  const outcome = await checkout.run([
    sh("git status --short; git checkout -- .; git reset -q --hard; echo more >> clean.env"),
  ]);
  assert.deepEqual(outcome.result, [" M edited.env\n"]);
  await checkout.apply();
  assert.deepEqual([checkout.read("clean.env"), checkout.read("edited.env")], ["clean\nmore\n", "committed\n"]);
  assert.match(checkout.said, /takes your uncommitted work out of: edited.env$/m);
  assert.match(checkout.reviews[0].diff, /^\+committed$/m);
});

test("a key stays private when it is moved, copied or reset, and undo gives back modes, odd names and folders", async (t) => {
  const checkout = new Checkout(t, {
    key: "secret",
    "keys/old": "old",
    "caf\xe9": "x",
    "d\xff/only": "y",
    "dos.txt": "a\r\n",
  });
  const { top } = checkout;
  put(top, ".gitattributes", "*.txt text\n");
  for (const [path, mode] of Object.entries({ key: 0o600, keys: 0o700, "keys/old": 0o600 }))
    chmodSync(at(top, path), mode);
  mkdirSync(join(checkout.commit().top, "empty"));
  const start = stateOf(top);
  await checkout.run([
    sh("git reset -q --hard; mv key moved; mv keys vault; rm -r d?/; mv caf? $(printf 'th\\351')"),
    sh("cp moved copy; echo more >> copy; mkdir empty fresh; echo z > empty/file"),
  ]);
  await checkout.apply();
  const modes = Object.fromEntries(
    ["moved", "copy", "vault", "vault/old"].map((path) => [path, modeOf(checkout, path)]),
  );
  assert.deepEqual(modes, { moved: "600", copy: "600", vault: "700", "vault/old": "600" });
  assert.deepEqual([checkout.read("th\xe9"), checkout.read("dos.txt")], ["x", "a\r\n"]);
  assert.match(checkout.said, /th\\xe9.*^Permissions: .*moved 600.*^New empty folders: fresh$/ms);
  await checkout.apply({ undo: true });
  assert.deepEqual(stateOf(top), start);
});

test("a key that an agent with no commands renames keeps its mode", async (t) => {
  const checkout = new Checkout(t, { key: "secret" }).commit();
  chmodSync(join(checkout.top, "key"), 0o600);
  await checkout.run([(folder) => renameSync(join(folder, "key"), join(folder, "moved"))], ["apply_patch"]);
  await checkout.apply();
  assert.equal(modeOf(checkout, "moved"), "600");
});

test("apply names what stays behind, a hard link that it parts, and a worktree's path in a file", async (t) => {
  const checkout = new Checkout(t, { ".gitignore": "*.log\n", "test/a.js": "a", "b.js": "b" }).commit();
  put(checkout.top, "test/mine.log", "mine");
  linkSync(join(checkout.top, "b.js"), join(checkout.top, "twin.log"));
  const outcome = await checkout.run([sh("mv test spec; pwd >> b.js"), sh("chmod 600 .gitignore")]);
  assert.match(outcome.warnings.join(), /in no change, as git does not see it: .gitignore/);
  await checkout.apply();
  assert.match(checkout.said, /^an agent wrote the path of its own worktree in: b.js$/m);
  assert.match(checkout.said, /^These stay.*: test\/mine.log$/m);
  assert.match(checkout.said, /^These have hard links.*: b.js$/m);
  assert.match(checkout.said, /which are left out: .gitignore$/m);
});

test("a submodule that is not initialised does not look deleted", async (t) => {
  const checkout = new Checkout(t, { "a.txt": "a" }).commit();
  mkdirSync(join(checkout.top, "vendor"));
  checkout.git("update-index", "--add", "--cacheinfo", `160000,${checkout.git("rev-parse", "HEAD")},vendor`);
  checkout.git("commit", "-qm", "vendor");
  const outcome = await checkout.run([sh("git status --short"), sh("git status --short; ls")]);
  assert.deepEqual(outcome.result, ["", "a.txt\nvendor\n"]);
  assert.deepEqual(outcome.warnings, []);
});

test("in a partial clone the git tool shows history by names, says why, and fetches nothing", async (t) => {
  const checkout = new Checkout(t);
  const origin = `${checkout.top}-origin`;
  put(origin, "a.txt", "one\n");
  initRepository(origin);
  sh(
    "git add .; git commit -qm first; echo two >> a.txt; git commit -qam second; git config uploadpack.allowFilter true",
  )(origin);
  sh(`rm -r .git; git clone -q --filter=blob:none file://${origin} .`)(checkout.top);
  const objects = checkout.git("count-objects", "-v");
  async function look(root: string, gitEnv?: object) {
    const tool = createGitTool({ cwd: root, root, secrets: [], gitEnv });
    const ask = (input: object) => tool.execute("", input).then(({ content }) => content[0].text, String);
    assert.match(await ask({ command: "log", summary: true }), /second\s+M\ta.txt.*first\s+A\ta.txt.*partial clone/s);
    assert.match(await ask({ command: "show" }), /second\s+M\ta.txt.*partial clone/s);
    assert.match(await ask({ command: "blame", path: "a.txt" }), /^Error: .*partial clone/);
    assert.match(await ask({ command: "show", revision: "HEAD~1", path: "a.txt" }), /^Error: .*partial clone/);
    assert.match(await ask({ command: "show", path: "absent" }), /does not exist/);
  }
  await look(checkout.top);
  let placed: any;
  checkout.engine.provider = async ({ spec }) => {
    placed = look(spec.root, { GIT_DIR: spec.worktree?.gitDir, GIT_WORK_TREE: spec.root });
    return placed.catch(() => {});
  };
  await checkout.engine.run(`await agent("look", { tools: ["git"] })`, {
    meta: { pi: { permissions: { write: true } } },
  });
  assert.ok(placed);
  await placed;
  assert.equal(git(checkout.top, "count-objects", "-v"), objects);
});

test("a copied link that reaches the checkout by way of another, as npm link makes, leads to the worktree", async (t) => {
  const { top } = new Checkout(t, { "lib/index.js": "", "node_modules/.keep": "" });
  symlinkSync(join(top, "lib"), `${top}-global`);
  symlinkSync(`${top}-global`, join(top, "node_modules/absolute"));
  symlinkSync("../../project-global", join(top, "node_modules/relative"));
  await copyIgnored("node_modules", top, `${top}-worktree`);
  for (const name of ["absolute", "relative"])
    assert.equal(readlinkSync(`${top}-worktree/node_modules/${name}`), `${top}-worktree/lib`, name);
});

test("search paths lead to the worktree where it has the folder, and PATH never does", (t) => {
  const { top } = new Checkout(t, { "src/a": "", "installed/b": "" });
  put(`${top}-worktree`, "src/a", "");
  const given = `${top}/src:${top}/installed:/usr`;
  const env = redirected(
    { NODE_PATH: given, PERL5LIB: given, GITHUB_WORKSPACE: top, PATH: given, LD_LIBRARY_PATH: given },
    top,
    `${top}-worktree`,
  );
  for (const name of ["NODE_PATH", "PERL5LIB"])
    assert.equal(env[name], `${top}-worktree/src:${top}/installed:/usr`, name);
  assert.equal(env.GITHUB_WORKSPACE, `${top}-worktree`);
  for (const name of ["PATH", "LD_LIBRARY_PATH"]) assert.equal(env[name], given, name);
});

test("a verification that may reach the checkout is not called verified", async (t) => {
  const checkout = new Checkout(t, { "lib.sh": "true" });
  put(checkout.top, "test.sh", `. ${checkout.top}/lib.sh`);
  put(checkout.top, "notes.md", `${checkout.top}-other`);
  checkout.commit().setPolicy({ shellMode: "unsandboxed", verificationCommands: [["sh", "test.sh"]] });
  await checkout.run([sh("echo false > lib.sh")]);
  assert.match(await checkout.apply({ noVerify: false }), /^Applied 1 change.*not the changed code: test.sh\. To take/);
  assert.match(checkout.reviews[0].warnings.join(), /not the changed code: test.sh$/);
});

test("a resumed run does not offer what was applied before, and does again once that is undone", async (t) => {
  const checkout = new Checkout(t, { "a.txt": "old\n", "b.txt": "old\n" }).commit();
  let isBroken = true;
  const first = await checkout.run([sh("echo new > a.txt"), (folder) => isBroken || sh("echo new > b.txt")(folder)]);
  await checkout.apply();
  const early = await (await checkout.engine.resume(first.runId)).done;
  assert.equal(early.changes[0].state, "applied");
  await assert.rejects(checkout.apply({ reference: early.runId }), /no merged changes left/);
  await checkout.apply({ reference: first.runId, undo: true });
  await checkout.apply({ reference: early.runId });

  put(checkout.top, "a.txt", "fixed by hand\n");
  checkout.commit();
  isBroken = false;
  const last = await (await checkout.engine.resume(early.runId, {}, { kind: "resume", retry: "c2" })).done;
  assert.deepEqual(
    last.changes.map(({ files, state }) => `${files} ${state}`),
    ["a.txt applied", "b.txt merged"],
  );
  assert.match(await checkout.apply({ reference: last.runId }), /1 change: 1 file written/);
  assert.deepEqual([checkout.read("a.txt"), checkout.read("b.txt")], ["fixed by hand\n", "new\n"]);
  const { message } = await checkout.apply({ reference: last.runId, named: ["d1"] }).catch((error) => error);
  assert.match(message, /conflict in a.txt/);
  assert.doesNotMatch(message, /--undo/, "it advises undoing committed work");
});
