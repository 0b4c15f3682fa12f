import assert from "node:assert/strict";
import { existsSync, readFileSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { Lab, plan, script } from "../../dev/lab/lab.ts";
import { ownPi } from "../support/own-pi.ts";

const lab = await Lab.open({ after });
const pi = await ownPi(lab);

/** Gives each tool call to an agent of its own, and checks what that agent was told. */
async function expectAnswers(tools: string[] | undefined, rows: [tool: string, args: object, expected: RegExp][]) {
  const prompts = rows.map(([tool, args]) => plan({ tool, args }, { echoTool: true }));
  const body = `return pipeline(${JSON.stringify(prompts)}, (prompt) => agent(prompt, ${JSON.stringify({ tools })}))`;
  const { result } = await pi.run(script(body));
  for (const [index, [, args, expected]] of rows.entries()) assert.match(result[index], expected, JSON.stringify(args));
}

test("the git tool reads a real repository, and neither writes its index nor starts its programs", async () => {
  lab.git("init");
  lab.write(".gitignore", "scripts\n");
  lab.write("a.txt", "first\n");
  lab.write("touched é.txt", "same\n");
  lab.git("add", ".");
  lab.git("commit", "-m", "One");
  lab.git("checkout", "-b", "topic/x");
  lab.write("a.txt", "first\nsecond\n");
  lab.git("commit", "-am", "Two");
  lab.write("staged.txt", "staged\n");
  lab.git("add", "staged.txt");
  lab.write("a.txt", "first\nsecond\nunstaged\n");
  lab.write("new/file.txt", "new\n");
  // git would refresh the index for a file whose time alone has changed.
  utimesSync(join(lab.project, "touched é.txt"), 1, 1);
  lab.write(".git/info/attributes", "* diff=ours\n");
  const marker = join(lab.home, "ran");
  for (const key of ["diff.external", "diff.ours.textconv", "core.fsmonitor", "core.pager"]) {
    lab.git("config", key, `touch ${marker}`);
  }
  const index = readFileSync(join(lab.project, ".git/index"));

  await expectAnswers(
    ["git"],
    [
      ["git", { command: "status" }, /^## topic\/x\n M a\.txt\nA {2}staged\.txt\n\?\? new\/file\.txt$/],
      ["git", { command: "diff" }, /^diff --git a\/a\.txt.*\+unstaged$/s],
      ["git", { command: "diff", staged: true, summary: true }, /^1\t0\tstaged\.txt$/],
      ["git", { command: "diff", revision: "HEAD", summary: true }, /^1\t0\ta\.txt\n1\t0\tstaged\.txt$/],
      ["git", { command: "diff", revision: "main...topic/x", path: "a.txt" }, /\+second$/],
      ["git", { command: "log", limit: 1 }, /^\w+ [\d-]+ Test: Two$/],
      ["git", { command: "log", path: "touched é.txt" }, /^\w+ [\d-]+ Test: One$/],
      ["git", { command: "show", revision: "HEAD" }, /Two.*\+second/s],
      ["git", { command: "show", revision: "HEAD~1", path: "a.txt" }, /^first$/],
      ["git", { command: "blame", path: "a.txt", startLine: 2, endLine: 2 }, /^\w+ \(Test [\d-]+ 2\) second$/],
      ["git", { command: "diff", revision: `--output=${marker}` }, /is not a revision/],
      ["git", { command: "diff", revision: "gone" }, /bad revision|unknown revision/],
      ["git", { command: "log", path: ".." }, /outside the project/],
      ["git", { command: "commit" }, /Validation failed/],
    ],
  );
  assert.deepEqual(readFileSync(join(lab.project, ".git/index")), index);
  assert.equal(existsSync(marker), false);
});

test("a file that an agent could not read is named in the outcome", async () => {
  writeFileSync(join(lab.project, "wide.cs"), "\ufeffclass A {}", "utf16le");
  const prompt = plan({ tool: "read", args: { path: "wide.cs" } }, { echoTool: true });
  const { warnings } = await pi.run(script(`await agent(${JSON.stringify(prompt)})`));
  assert.deepEqual(warnings, ["Agents could not read wide.cs: it is binary or UTF-16 text."]);
});

test("by default an agent reads inside the project, and can do nothing else", async () => {
  lab.write("src/inside.txt", "the needle");
  symlinkSync(lab.write(join(lab.home, "outside.txt"), "private"), join(lab.project, "link.txt"));
  await expectAnswers(undefined, [
    ["read", { path: "@src/inside.txt" }, /^the needle$/],
    ["grep", { pattern: "needle", path: "src" }, /inside\.txt:1/],
    ["find", { pattern: "inside.*" }, /^src\/inside\.txt$/],
    ["ls", { path: "src" }, /^inside\.txt$/],
    ["read", { path: "../outside.txt" }, /outside the project/],
    ["read", { path: "link.txt" }, /through a symlink/],
    ["grep", { pattern: "private", path: "~" }, /outside the project/],
    ["write", { path: "made.txt", content: "x" }, /not found|may not use/],
    ["bash", { command: "touch made.txt" }, /not found|may not use/],
    ["git", { command: "status" }, /not found|may not use/],
  ]);
  assert.equal(existsSync(join(lab.project, "made.txt")), false);
});
