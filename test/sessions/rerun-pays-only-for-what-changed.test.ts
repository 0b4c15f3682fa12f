import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { test } from "node:test";
import { plan, script } from "../../dev/lab/lab.ts";
import { commitFiles, setPolicy } from "../../dev/lab/repository.ts";
import { fanOut } from "../../dev/lab/runs.ts";
import { sharedOwnPi } from "../support/own-pi.ts";

const { lab, pi } = await sharedOwnPi();
const using = (tool: string, args: object) => plan({ tool, args }, { echoTool: true });
const agentsStarted = () => lab.agentRequests.filter(({ turn }) => turn === 0).length;

async function rerun(runId: string) {
  lab.model.reset();
  const outcome = await pi.finish(`/workflow rerun ${runId}`);
  return { ...outcome, reasons: outcome.live.map(({ reason }: any) => reason) };
}

test("when 3 of 20 audited files change, rerun starts 3 audits and names the files, and resume starts none", async () => {
  const files = Array.from({ length: 20 }, (_, index) => `src/${index}.ts`);
  for (const file of files) lab.write(file, `old ${file}`);
  const first = await pi.run(fanOut(files.map((path) => using("read", { path }))));
  const edited = ["src/7.ts", "src/10.ts", "src/17.ts"];
  for (const file of edited) lab.write(file, `new ${file}`);
  lab.write("src/8.ts", "old src/8.ts");

  lab.model.reset();
  const resumed = await pi.finish(`/workflow resume ${first.runId}`);
  assert.deepEqual([resumed.result, agentsStarted()], [first.result, 0]);

  const second = await rerun(resumed.runId);
  assert.deepEqual([agentsStarted(), second.reasons], [3, edited.map((file) => `${file} changed`)]);
  assert.deepEqual(second.result, files.map(lab.read, lab));
  assert.match((await pi.resultMessage(second.runId)).content, /Ran live: src\/10.ts changed/);
  assert.deepEqual([(await rerun(second.runId)).calls.replayed, agentsStarted()], [20, 0]);
});

test("a new file runs the agents whose find, grep or ls would show it, and what follows from their answers", async () => {
  lab.write("lib/a.js", "TODO one");
  const prompts = [
    using("find", { pattern: "*.js", path: "lib" }),
    using("grep", { pattern: "TODO", path: "lib" }),
    using("ls", { path: "lib" }),
    using("find", { pattern: "*.py", path: "lib" }),
  ];
  const { runId } = await pi.run(
    script(`const seen = await parallel(${JSON.stringify(prompts)}.map((p) => () => agent(p)))
      return [await agent("Sum up " + seen[0]), await agent("Sum up " + seen[3])]`),
  );
  assert.deepEqual((await rerun(runId)).reasons, []);
  lab.write("lib/b.js", "TODO two");
  assert.deepEqual((await rerun(runId)).reasons, [
    'find "*.js" in lib gives another result',
    'grep "TODO" in lib gives another result',
    "ls in lib gives another result",
    "it is new or has changed",
  ]);
  assert.equal(agentsStarted(), 4);
});

test("a file that has gone or come counts as changed, and is named from the project however the agent spelled it", async () => {
  const gone = lab.write("docs/gone.md", "here");
  const paths = [gone, "come.md", "never.md"];
  const prompts = paths.map((path) => using("read", { path }));
  const { runId } = await pi.run(fanOut(prompts, {}, { cwd: "docs" }));
  rmSync(gone);
  lab.write("docs/come.md", "here");
  assert.deepEqual((await rerun(runId)).reasons, ["docs/gone.md changed", "docs/come.md changed"]);
});

test("every call runs again when the context files have changed", async () => {
  const { runId } = await pi.run(fanOut(["a", "b"]));
  lab.write("AGENTS.md", "Be brief.");
  const second = await rerun(runId);
  assert.deepEqual([second.reasons, agentsStarted()], [Array(2).fill("the context files changed"), 2]);
  assert.deepEqual((await rerun(second.runId)).reasons, []);
});

test("what an agent saw in a worktree counts as unchanged, a missing file included", async () => {
  setPolicy(lab);
  commitFiles(lab, { "kept.md": "here" });
  const prompts = ["kept.md", "absent.md"].map((path) => using("read", { path }));
  const { runId } = await pi.run(fanOut(prompts, { permissions: { write: true } }));
  const second = await rerun(runId);
  assert.deepEqual([second.reasons, second.calls.replayed], [[], 2]);
});
