import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { authorityOf } from "../../runtime/agents/authority.ts";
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
