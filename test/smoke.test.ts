import assert from "node:assert/strict";
import { test } from "node:test";
import { Lab, plan, script } from "./support/lab.ts";

test("a script runs an agent that reads a file, in print mode and over RPC", async (t) => {
  const lab = await Lab.open(t);
  lab.write("note.txt", "the note");
  const prompt = plan({ tool: "read", args: { path: "note.txt" } }, { echoTool: true });
  const source = script(
    `return [await agent(${JSON.stringify(prompt)}), await agent("Count", { schema: { type: "integer" } })]`,
  );

  const printed = await lab.json(`/workflow run --json ${lab.write("test.js", source)}`);
  assert.deepEqual([printed.result, printed.exitCode], [["the note", 1], 0]);

  const pi = await lab.rpc();
  assert.deepEqual((await pi.run(source)).result, ["the note", 1]);
  const { details } = await pi.tool("workflow_run", { resumeFromRunId: printed.runId, confirmRun: true });
  assert.equal((await pi.outcome(details.runId)).calls.replayed, 2);
});
