import assert from "node:assert/strict";
import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { authorityOf } from "../../runtime/agents/authority.ts";
import type { AttemptSpec } from "../../runtime/agents/executor.ts";
import { Checkout, git, initRepository, put, sh } from "../support/checkout.ts";
import { useTool } from "../support/guarded.ts";

const WRITES = { meta: { pi: { permissions: { write: true } } } };

const toolsIn = (root: string, authority: object = {}) => {
  const tools = ["git", "read", "edit", "write", "apply_patch"];
  return async (tool: string, args: object) =>
    (await useTool({ root, cwd: root, tools, secrets: [], ...authority }, tool, args)).text;
};

/** The submodule `lib` has three files. The branch `topic` has moved it on by a change to a.js, and b.js is edited. */
function withSubmodule(t) {
  const checkout = new Checkout(t, { "top.js": "top\n" });
  const origin = `${checkout.top}-lib`;
  for (const name of ["a.js", "b.js", "c.js"]) put(origin, name, `${name}\n`);
  initRepository(origin);
  sh("git add .; git commit -qm three")(origin);
  checkout.git("submodule", "add", "-q", origin, "lib");
  checkout.commit().git("checkout", "-qb", "topic");
  const lib = join(checkout.top, "lib");
  put(lib, "a.js", "a.js\ncommitted\n");
  git(lib, "-c", "user.name=Ada", "-c", "user.email=ada@example.com", "commit", "-qam", "inner");
  checkout.commit();
  put(lib, "b.js", "b.js\nedited\n");
  return checkout;
}

test("changedSince gives the files that changed in a submodule, in the checkout and in a snapshot", async (t) => {
  const { engine } = withSubmodule(t);
  const body = `return Promise.all(["HEAD", "main"].map((changedSince) => agent.files(".", { changedSince })))`;
  for (const options of [{}, WRITES])
    assert.deepEqual((await engine.run(body, options)).result, [["lib/b.js"], ["lib/a.js", "lib/b.js"]]);
});

test("the git tool looks into a submodule, in the checkout and in a worktree", async (t) => {
  const checkout = withSubmodule(t);
  async function look(use: ReturnType<typeof toolsIn>) {
    const rows: [object, RegExp][] = [
      [{ command: "status" }, /^## topic\n M lib\/b\.js$/],
      [{ command: "diff" }, /^diff --git a\/lib\/b\.js b\/lib\/b\.js\n.*\+edited$/s],
      [{ command: "diff", staged: true }, /^\(nothing\)$/],
      [{ command: "diff", revision: "main", summary: true }, /\n1\t0\tlib\/a\.js\n1\t0\tlib\/b\.js$/],
      [{ command: "diff", revision: "main...topic", path: "lib", summary: true }, /^1\t0\tlib\/a\.js$/],
      [{ command: "diff", revision: "main", path: "lib/a.js" }, /^diff --git a\/lib\/a\.js .*\+committed$/s],
      [{ command: "diff", path: "lib/c.js" }, /^\(nothing\)$/],
      [{ command: "show", revision: "main", path: "lib/a.js" }, /^a\.js$/],
      [{ command: "log", path: "lib/a.js" }, /inner\n.*three$/],
      [{ command: "blame", path: "lib/a.js", startLine: 2 }, /^\w+ \(Ada .*\) committed$/],
    ];
    for (const [args, expected] of rows) assert.match(await use("git", args), expected, JSON.stringify(args));
    const [inner] = (await use("git", { command: "log", path: "lib" })).split(" ");
    assert.match(await use("git", { command: "show", revision: inner, path: "lib" }), /inner.*\+committed/s);
  }
  await look(toolsIn(checkout.top));

  let looked: Promise<void> | undefined;
  const marker = join(checkout.top, "..", "filter-ran");
  checkout.engine.provider = async ({ spec }) => {
    git(join(checkout.top, "lib"), "config", "filter.ours.clean", `touch ${marker}; cat`);
    git(join(checkout.top, "lib"), "config", "filter.ours.required", "true");
    put(checkout.top, ".git/modules/lib/info/attributes", "* filter=ours\n");
    looked = look(toolsIn(spec.root, authorityOf(spec, checkout.engine.agentDir)));
    await looked.catch(() => {});
    return "done";
  };
  await checkout.engine.run(`await agent("look", { tools: ["git"] })`, WRITES);
  assert.ok(looked);
  await looked;
  assert.equal(existsSync(marker), false);
});

test("every line of a long diff can be reached, and every part of a long line", async (t) => {
  const checkout = new Checkout(t, { "long.txt": "", "wide.txt": "" }).commit();
  put(checkout.top, "long.txt", Array.from({ length: 2200 }, (_, nth) => `line ${nth}\n`).join(""));
  put(checkout.top, "wide.txt", `${"é😀".repeat(30_000)}END\n`);
  const use = toolsIn(checkout.top);
  for (const path of ["long.txt", "wide.txt"]) {
    const pages: string[] = [];
    for (let offset = 1; offset; ) {
      const [page, next] = (await use("git", { command: "diff", path, offset })).split(/\n\n\[.*offset=(\d+).*\]$/);
      pages.push(page);
      offset = Number(next);
    }
    assert.ok(pages.length > 1);
    assert.equal(pages.join("").replaceAll("\n", ""), checkout.git("diff", path).replaceAll("\n", ""));
  }
  assert.match(await use("git", { command: "diff", offset: 9000 }), /beyond the end/);
});

test("every part of a file's long line can be read", async (t) => {
  const line = `${"é\r.".repeat(20_000)}END`;
  const use = toolsIn(new Checkout(t, { "min.js": `first\n${line}\nlast` }).top);
  const parts: string[] = [];
  for (let column = 1; column; ) {
    const [part, note] = (await use("read", { path: "min.js", offset: 2, column })).split("\n\n");
    parts.push(part);
    column = Number(/column=(\d+)/.exec(note)?.[1]);
  }
  assert.equal(parts.join(""), line);
});

test("a change to a file that is not UTF-8 keeps its bytes, or is refused", async (t) => {
  const { top } = new Checkout(t);
  const use = toolsIn(top);
  const bytesOf = (amount: string) => Buffer.from(`// caf\xe9 \xb5m\xa0\r\nsize = ${amount} // \xc3\xa9\r\n`, "latin1");
  const edit = (oldText: string, newText: string) => use("edit", { path: "old.c", edits: [{ oldText, newText }] });
  put(top, "old.c", bytesOf("1"));
  assert.match(await edit("size = 1", "size = 2"), /^Successfully/);
  assert.match(await edit("size = 2", "größe = 2"), /old\.c is not UTF-8/);
  assert.match(await use("write", { path: "old.c", content: "// caf\ufffd" }), /old\.c is not UTF-8/);
  const patch = "--- old.c\n+++ old.c\n@@ -2,0 +3 @@\n+größe\n";
  assert.match(await use("apply_patch", { patch }), /old\.c is not UTF-8/);
  assert.deepEqual(readFileSync(join(top, "old.c")), bytesOf("2"));
  assert.match(await use("write", { path: "new/é.c", content: "é" }), /^Successfully/);
});

test("UTF-16 is refused by name, with or without its mark, and a stray NUL is not", async (t) => {
  const checkout = new Checkout(t, { "stray.js": "a = '\0'\n" });
  put(checkout.top, "marked.cs", Buffer.from("\ufeffclass A {}\n", "utf16le"));
  put(checkout.top, "bare.cs", Buffer.from("class A {}\n", "utf16le").swap16());
  const use = toolsIn(checkout.commit().top);
  for (const path of ["marked.cs", "bare.cs"]) {
    const named = new RegExp(`${path}.* is binary or UTF-16`);
    assert.match(await use("read", { path }), named);
    assert.match(await use("edit", { path, edits: [{ oldText: "A", newText: "B" }] }), named);
    assert.match(await use("git", { command: "show", path }), named);
    const { result } = await checkout.engine.run(`return agent.read("${path}", { nullIfNotText: true })`);
    assert.equal(result, null);
  }
  assert.equal(await use("read", { path: "stray.js" }), "a = '\0'\n");
});

function withSpecs(t, files: Record<string, string>) {
  const checkout = new Checkout(t, files);
  const specs: AttemptSpec[] = [];
  checkout.engine.provider = async ({ spec }) => String(specs.push(spec));
  return { checkout, specs };
}

test("a call gets the context files of its folder and of those above it", async (t) => {
  const { checkout, specs } = withSpecs(t, {
    "packages/CLAUDE.md": "all packages",
    "packages/api/AGENTS.md": "the api",
    "packages/web/AGENTS.md": "the web",
  });
  await checkout.engine.run(`for (const cwd of [".", "packages/api"]) await agent("look", { cwd })`);
  const contents = specs.map(({ contextFiles }) => contextFiles.map(({ content }) => content));
  assert.deepEqual(contents, [[], ["all packages", "the api"]]);
});

test("a context file that is UTF-16, or leads out of the project, refuses the launch by name", async (t) => {
  const { checkout, specs } = withSpecs(t, { "out/a.js": "" });
  put(checkout.top, "wide/AGENTS.md", Buffer.from("\ufeffNever touch billing/.", "utf16le"));
  put(`${checkout.top}-private`, "key", "secret");
  symlinkSync(`${checkout.top}-private/key`, join(checkout.top, "out/AGENTS.md"));
  await assert.rejects(checkout.engine.run(`await agent("a", { cwd: "wide" })`), /wide\/AGENTS\.md: it is not UTF-8/);
  await assert.rejects(checkout.engine.run(`await agent("a", { cwd: "out" })`), /out\/AGENTS\.md.*symlink/);
  assert.equal(specs.length, 0);
});

test("agents are told the day on which their run began, and a later day costs no replay", async (t) => {
  const { checkout, specs } = withSpecs(t, {});
  const { engine } = checkout;
  t.mock.timers.enable({ apis: ["Date"], now: new Date(2031, 2, 9, 23, 59) });
  const { runId } = await engine.run(`await agent("one"); await agent("two")`);
  t.mock.timers.setTime(new Date(2031, 2, 10, 8).getTime());
  await (await engine.resume(runId, {}, { retry: "c2" })).done;
  const rerun = await (await engine.resume(runId, {}, { kind: "rerun", retry: "c2" })).done;
  const days = specs.map(({ prompt, systemPrompt }) => `${prompt} ${/Today is (.*)\./.exec(systemPrompt)?.[1]}`);
  assert.equal(rerun.status, "completed");
  assert.deepEqual(days, ["one 2031-03-09", "two 2031-03-09", "two 2031-03-09", "two 2031-03-10"]);
});

test("a grep or find that is cut at its limit gives the first paths, each time", async (t) => {
  const paths = Array.from({ length: 400 }, (_, nth) => `d${nth % 20}/f${String(nth).padStart(3, "0")}.js`);
  const { top } = new Checkout(t, Object.fromEntries(paths.map((path) => [path, "needle\n"])));
  const use = toolsIn(top, { tools: ["grep", "find"] });
  const first = paths.toSorted().slice(0, 30);
  const namesIn = (text: string) => text.match(/^d\d+\/f\d+\.js/gm);
  for (let round = 0; round < 3; round++) {
    assert.deepEqual(namesIn(await use("find", { pattern: "*.js", limit: 30 })), first);
    assert.deepEqual(namesIn(await use("grep", { pattern: "needle", limit: 30 })), first);
  }
  assert.equal(await use("find", { pattern: "./d1/f001.*" }), "d1/f001.js");
  assert.equal(await use("find", { pattern: "f001.js/*" }), "No files found matching pattern");
  assert.equal(await use("find", { pattern: "d19" }), "d19/");
  assert.equal(await use("find", { pattern: "HEAD" }), "No files found matching pattern");
  assert.match(await use("find", { pattern: "[" }), /error parsing glob/);
});
