import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, describe, test } from "node:test";
import { Lab } from "../../dev/lab/lab.ts";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { readScript } from "../../runtime/script/parse.ts";
import { ownPi } from "../support/own-pi.ts";

const lab = await Lab.open({ after });
lab.settings({ modelAliases: { sonnet: "scripted/small", haiku: "scripted/small", opus: "deep-thinker" } });
lab.write(".claude/agents/reviewer.md", "---\nname: code-reviewer\ntools: Read, Glob\n---\nYou review code.");
const pi = await ownPi(lab);
beforeEach(() => lab.model.reset());

describe("scripts in the style of Claude Code's make the calls that they mean", () => {
  async function run(name: string, args: string) {
    const path = join(PACKAGE_ROOT, "test/fixtures/claude-style", name);
    assert.equal((await pi.json(`/workflow check --json "${path}"`)).ok, true);
    const { result, error } = await pi.finish(`/workflow run "${path}" ${args}`);
    assert.equal(error, null);
    return { result, calls: lab.agentRequests.map(({ model, prompt }) => `${model}: ${prompt}`) };
  }

  test("a pipeline of reviews, with a panel of judges inside", async () => {
    const { result, calls } = await run("judge-panel.js", '{"root":"src"}');
    assert.deepEqual(result, { confirmed: ["bugs:3", "perf:3"] });
    assert.deepEqual(calls.sort(), [
      "deep-thinker: Review src for perf",
      ...[0, 1, 2].flatMap((judge) => ["bugs", "perf"].map((key) => `small: Judge ${judge}: ${key} sample0`)),
      "small: Review src for bugs",
    ]);
  });

  test("a loop that ends when nothing new turns up", async () => {
    const { result, calls } = await run("until-dry.js", "why is it slow?");
    assert.deepEqual(result, { rounds: 3, hosts: ["example.org"] });
    assert.equal(calls[2], "main: Round 3: why is it slow?\nSeen: example.org");
  });

  test("a graph of tasks, scheduled by hand with promises", async () => {
    lab.model.respond = ({ prompt }) => (prompt.startsWith("Do T9") ? { status: 400 } : undefined);
    const tasks = [{ id: "T10", needs: ["T9"] }, { id: "T9" }, { id: "T2", needs: ["T1"] }, { id: "T1" }, { id: "T3" }];
    const { result, calls } = await run("task-graph.js", JSON.stringify({ tasks }));
    const fs = ["T1 fulfilled", "T2 fulfilled", "T3 fulfilled", "T9 blocked", "T10 blocked"];
    assert.deepEqual(result, { fs, meta: { by: "main" } });
    const prompts = ["Do T1", "Do T2", "Do T3", "Do T9", "Do T9 (again)", `Report on \\d: ${fs.join(", ")}`];
    assert.deepEqual(
      calls.sort(),
      prompts.map((prompt) => `main: ${prompt}`),
    );
  });
});

describe("every read-only script under workflows/ runs to a result", () => {
  const folder = join(PACKAGE_ROOT, "workflows");
  const isReadOnly = (name) => !Object.values(readScript(join(folder, name)).meta.pi.permissions ?? {}).includes(true);
  const names = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((name) => /\.m?js$/.test(name));
  assert.ok(names.includes("audit.js"));
  // "src" is then both a folder and a revision.
  for (const command of ["init", "commit --allow-empty -m Start", "tag src"]) lab.git(...command.split(" "));
  for (const file of ["src/a.ts", "src/b.ts", "src/notes.md"]) lab.write(file, "one line\n");
  lab.write("rows.csv", "text\nOne\n");
  const table = { file: "rows.csv", task: "Sort it", columns: { kind: "Its kind" } };

  for (const name of names.filter(isReadOnly)) {
    test(name, async () => {
      const { status, result, error, failures, warnings } = await pi.finish(
        `/workflow run "${join(folder, name)}" ${name === "extract.js" ? JSON.stringify(table) : "src"}`,
      );
      assert.deepEqual([status, error, failures, warnings], ["completed", null, [], []]);
      assert.ok(result && lab.agentRequests.length > 0);
      const said = [JSON.stringify(result), ...lab.agentRequests.map(({ prompt }) => prompt)];
      for (const text of said) assert.doesNotMatch(text, /undefined|\[object Object\]|NaN/);
    });
  }

  test("an audit says which files it lost", async () => {
    lab.model.respond = ({ prompt }) => (prompt.startsWith('Audit the file "src/b.ts"') ? { status: 400 } : undefined);
    assert.match(
      (await pi.finish("/workflow audit --fresh src")).result,
      /Audited 1 of 2 files.*src\/b\.ts: its agent failed/s,
    );
  });
});
