import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { script } from "../../dev/lab/lab.ts";
import { findCommand } from "../../runtime/pi/commands/dispatch.ts";
import { COMMANDS } from "../../runtime/pi/commands/table.ts";
import { TestEngine } from "../support/engine.ts";

test("a saved workflow with the name of a later subcommand runs, unless the next word names a run", async (t) => {
  const engine = new TestEngine(t);
  const later = ["ponder", "mull over", "unsaved", "broken"].map((name) => ({ ...COMMANDS[0], name }));
  const meaningOf = (line: string) =>
    findCommand(line, engine.host.places, [...COMMANDS, ...later])[0]?.name ?? "the workflow";
  const folder = join(engine.agentDir, "workflows");
  mkdirSync(folder);
  for (const name of ["ponder", "mull", "status"]) writeFileSync(join(folder, `${name}.js`), script("", { name }));
  writeFileSync(join(folder, "broken.js"), "export const meta = {");

  assert.equal(meaningOf("ponder last"), "the workflow", "before any run");
  const { runId } = await engine.run("return 1");
  const expected = {
    ponder: "the workflow",
    "Ponder the question": "the workflow",
    'ponder --json {"a": 1}': "the workflow",
    'ponder ""': "the workflow",
    "mull over it": "the workflow",
    "broken oar": "the workflow",
    "ponder last": "ponder",
    [`PONDER ${runId} c1`]: "ponder",
    [`ponder ${runId.slice(0, 4)}`]: "ponder",
    "unsaved anything": "unsaved",
    "status anything": "status",
  };
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((line) => [line, meaningOf(line)])), expected);
});
