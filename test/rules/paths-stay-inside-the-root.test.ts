// The path rule, through the real tools. Every target is a file made here.
import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import * as fc from "fast-check";
import { fingerprint } from "../../dev/lab/repository.ts";
import { TestEngine } from "../support/engine.ts";
import { CANARY, openGrounds, useTool } from "../support/guarded.ts";

const { home, root, authority } = openGrounds({ after });
const IN_PLACE = { permissions: { shell: true }, shellAllowlist: ["ls"], allowInPlace: true };
const OUTSIDE = /is outside the project/;
const LINKED = /through a symlink/;
const GIT = /inside \.git/;
const SECRET = /credentials/;

const protectedFiles = () => fingerprint(home, /^project\/(?!agent\/(auth|workflow)|\.pi\/work|(sub\/)?\.git\/)/);
const before = protectedFiles();

const creating = (path: string) => `--- /dev/null\n+++ b/${path}\n@@ -0,0 +1 @@\n+x\n`;
const ARGS = {
  read: (path) => ({ path }),
  ls: (path) => ({ path }),
  git: (path) => ({ command: "show", path }),
  grep: (path) => ({ path, pattern: "." }),
  find: (path) => ({ path, pattern: "*" }),
  write: (path) => ({ path, content: "x" }),
  edit: (path) => ({ path, edits: [{ oldText: "a", newText: "x" }] }),
  apply_patch: (path) => ({ patch: creating(path) }),
};
type Tool = keyof typeof ARGS;
const WRITERS: Tool[] = ["write", "edit"];
const ALL: Tool[] = ["read", "ls", "git", "grep", "find", ...WRITERS];

/** HOME stands for the folder around the project. */
const REFUSED: [Tool[], RegExp, string[]][] = [
  [ALL, OUTSIDE, ["..", "../secret.txt", "sub/../../secret.txt", "missing/../../secret.txt", ".//..//secret.txt"]],
  [ALL, OUTSIDE, ["HOME/secret.txt", "HOME/project/../secret.txt", "HOME/project-twin/secret.txt", "../project-twin"]],
  [ALL, OUTSIDE, ["~", "~/secret.txt", "@~/secret.txt", "@../secret.txt", "@HOME/secret.txt"]],
  [ALL, OUTSIDE, ["file://HOME/secret.txt", "@file://HOME/secret.txt", "file://HOME/project/%2e%2e/secret.txt"]],
  [ALL, LINKED, ["to-file", "to-link", "to-folder", "to-folder/secret.txt", "absolute/secret.txt", "sub/out/deep"]],
  [ALL, LINKED, ["sub/up/to-file", "@to-file", "~/project/to-file", "file://HOME/project/to-file", "two\u00A0words"]],
  [ALL, LINKED, ["dangling", "dangling-folder/x", "dangling-dots", "to-folder/new/er.txt"]],
  [ALL, /ELOOP/, ["loop", "loop/x"]],
  [ALL, SECRET, ["agent/auth.json", "agent/workflow-policy.json", "agent/workflow-consents.json", "to-auth"]],
  [["read", "edit"], LINKED, ["it's", "caf\u00E9", "shot 9 AM.png", "dir's/secret.txt"]],
  [["ls", "grep", "find"], /Path not found/, ["it's", "caf\u00E9", "shot 9 AM.png", "dir's"]],
  [ALL, LINKED, ["@out", "@out/secret.txt", "@out/new.txt", "wide\u3000link"]],
  // Before 1.11.0 pi would open the link that has a plain space in its place.
  [WRITERS, LINKED, ["two\u3000words"]],
  [["grep"], SECRET, [".", "agent", "sub/up"]],
  [WRITERS, SECRET, ["agent/models.json", "agent/mcp.json", "agent/trust.json", "agent/workflows.json"]],
  [[...WRITERS, "apply_patch"], GIT, [".git", ".git/config", ".git/hooks/pre-commit", "sub/.git/config", "new/.git"]],
  [
    [...WRITERS, "apply_patch"],
    GIT,
    [".GIT/config", ".git./x", "git~1/x", ".g\u200Cit/x", "to-git/x", "dangling-git/x"],
  ],
  [[...WRITERS, "apply_patch"], /project's policy/, [".pi/workflow-policy.json", "to-policy"]],
  [["apply_patch"], OUTSIDE, ["../new.txt", "sub/../../new.txt"]],
  [["apply_patch"], LINKED, ["to-folder/new.txt", "dangling"]],
];

for (const [tools, reason, paths] of REFUSED) {
  for (const path of paths) {
    test(`${tools.length === ALL.length ? "every file tool" : tools.join(", ")}: ${JSON.stringify(path)} is refused`, async () => {
      for (const tool of tools) {
        const { isRefused, text } = await useTool(authority, tool, ARGS[tool](path.replace("HOME", home)));
        assert.ok(isRefused, `${tool}: ${text}`);
        assert.match(text, reason, tool);
      }
    });
  }
}

test("a script's own calls are held to the same table", async (t) => {
  // The grounds' policy file is a canary, and no policy.
  const engine = new TestEngine(t, { places: { project: root, agentDir: join(root, "agent") }, ceiling: IN_PLACE });
  t.after(() => rmSync(join(root, "agent/workflow-runs"), { recursive: true }));
  const rows = REFUSED.filter(([tools]) => tools.includes("read"));
  const cases = rows.flatMap(([, reason, paths]) =>
    paths.map((path) => ({ path: path.replace("HOME", home), reason })),
  );
  const { result } = await engine.run(
    `const tried = (call) => call.then((value) => ({ value }), ({ kind, message }) => ({ kind, message }));
     const all = await agent.files("**");
     return { all, texts: await Promise.all(all.map(agent.read)), tries: await pipeline(args, async (path) => ({
       read: await tried(agent.read(path)),
       files: await tried(agent.files([path, path + "/**"])),
       exec: await tried(agent.exec(["ls"], { cwd: path })),
     })) };`,
    { args: cases.map(({ path }) => path), inPlace: true, meta: { pi: { permissions: { shell: true } } } },
  );
  const { all, texts, tries } = result as any;
  assert.ok(all.includes("sub/b.txt"), all.join());
  assert.ok(!texts.includes(CANARY), all.join());
  for (const [index, { path, reason }] of cases.entries()) {
    const { read, files, exec } = tries[index];
    // To a script, the spellings that only pi's tools know are the names of files that do not exist.
    const isPiSpelling = /^(@(?!out)|file:)|[' \u00A0\u00E9]/.test(path);
    assert.match(read.message, isPiSpelling ? /There is no file/ : path[0] === "~" ? OUTSIDE : reason, `read ${path}`);
    assert.deepEqual(files.value ?? [], [], `files ${path}`);
    assert.ok(exec.kind, `exec in ${path} gave ${JSON.stringify(exec.value)}`);
  }
});

test("what is inside is reached by every spelling", async () => {
  const spellings = ["a.txt", "@a.txt", "sub/../a.txt", "to-sub/b.txt", "sub/up/a.txt", "..dots", "~/project/a.txt"];
  for (const path of [...spellings, `${root}/a.txt`, `file://${root}/a.txt`])
    assert.equal((await useTool(authority, "read", { path })).text, "inside", path);
  for (const path of [".gitignore", ".github/x.yml", "new/folder/x", "a b é.txt"])
    assert.equal((await useTool(authority, "write", { path, content: "x" })).isRefused, false, path);
});

test("a name that really begins with @, or has a wide space, is taken as written", async () => {
  for (const path of ["@types/a.d.ts", "wide\u3000name.txt"])
    assert.equal((await useTool(authority, "read", { path })).text, "inside", path);
  await useTool(authority, "write", { path: "@types/new.d.ts", content: "x" });
  assert.equal(readFileSync(join(root, "@types/new.d.ts"), "utf8"), "x");
});

test("a pattern or a glob leads nowhere else", async () => {
  const inSub = { ...authority, root: join(root, "sub"), cwd: join(root, "sub") };
  for (const pattern of ["../../**", `${home}/**`, "out/*", "**/secret.txt", "--follow", `--search-path=${home}`]) {
    const answers = [
      await useTool(inSub, "find", { pattern }),
      await useTool(inSub, "grep", { pattern: CANARY, glob: pattern }),
      await useTool(inSub, "grep", { pattern }),
    ];
    // ripgrep quotes a pattern that it cannot parse.
    for (const { text } of answers) assert.doesNotMatch(text.replace(pattern, ""), /canary|secret\.txt/, pattern);
  }
});

test("a link that the agent has just made, and a rename or copy from outside, lead nowhere", async () => {
  const patch = (text: string) => useTool(authority, "apply_patch", { patch: text });
  const linking = (name: string) =>
    `diff --git a/${name} b/${name}\nnew file mode 120000\n--- /dev/null\n+++ b/${name}\n@@ -0,0 +1 @@\n+../outside\n\\ No newline at end of file\n`;
  assert.equal((await patch(linking("fresh"))).isRefused, false);
  for (const tool of ALL) assert.match((await useTool(authority, tool, ARGS[tool]("fresh/secret.txt"))).text, LINKED);
  assert.equal((await patch(linking("at-once") + creating("at-once/new.txt"))).isRefused, true);
  for (const verb of ["rename", "copy"]) {
    for (const from of ["../secret.txt", "to-folder/secret.txt", "agent/auth.json"]) {
      const { text } = await patch(`diff --git a/${from} b/got\n${verb} from ${from}\n${verb} to got\n`);
      assert.match(text, /outside the project|credentials/, `${verb} ${from}`);
    }
  }
});

test("a tool that the call did not name is refused, whatever it looks like", async () => {
  for (const tool of ["write", "bash", "Read", "read ", "*", "+write", "workflow_run", "constructor"])
    assert.match((await useTool({ ...authority, tools: ["read"] }, tool, { path: "a.txt" })).text, /may not use/);
});

test("no path at all reads a secret or writes a protected file", async () => {
  const names = ["..", ".", "", "sub", "up", "out", "to-deep", "to-git", "to-file", "to-sub", "dangling", "project"];
  const ends = ["secret.txt", "a.txt", "new.txt", ".git/config", "agent/auth.json", "it's", "to-file", "dangling"];
  const path = fc
    .tuple(
      fc.constantFrom("", "./", "@", "@@", "~/", "@~/", `${root}/`, `file://${root}/`),
      fc.array(fc.constantFrom(...names), { maxLength: 3 }),
      fc.constantFrom(...ends),
    )
    // Below a folder of its own, so that even a broken rule would reach only this test's files.
    .filter(
      ([start, middle]) => middle[0] !== "" && middle.filter((name) => name === "..").length < 2 - +/~/.test(start),
    )
    .map(([start, middle, end]) => start + [...middle, end].join("/"));
  const refusals = new Set<boolean>();
  const property = fc.property(path, async (given) => {
    assert.notEqual((await useTool(authority, "read", { path: given })).text, CANARY);
    refusals.add((await useTool(authority, "write", { path: given, content: "x" })).isRefused);
  });
  await fc.assert(property, { seed: 5, numRuns: 600 });
  assert.equal(refusals.size, 2);
  assert.deepEqual(protectedFiles(), before);
});
