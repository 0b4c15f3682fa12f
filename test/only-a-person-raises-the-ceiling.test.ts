import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { Lab } from "../dev/lab/lab.ts";
import { commitFiles, writing } from "../dev/lab/repository.ts";
import { TerminalPi } from "../dev/lab/terminal-pi.ts";

test("from default settings, one dialog and the approval lead to a command from the args", async (t) => {
  const lab = await Lab.open(t);
  commitFiles(lab, { "a.txt": "a" });
  lab.write("scripts/check.js", writing(`return (await agent.exec(args.gate.split(" "))).stdout`));
  const pi = await TerminalPi.open(lab);
  await pi.enter('/workflow run scripts/check.js {"gate": "node -p 41999+1"}');
  await pi.sees(/needs more than you allow/, /Write files/, /arguments: node/, /→ Cancel/);
  await pi.keys("Down", "Enter");
  await pi.sees(/Run the workflow test\?/, /Shell: only node/);
  await pi.keys("Enter");
  await pi.sees(/42000/);
  assert.deepEqual(JSON.parse(lab.read(join(lab.agentDir, "workflow-projects.json"))).projects, {
    [lab.project]: { permissions: { write: true, shell: true }, shellAllowlist: ["node"] },
  });
});
