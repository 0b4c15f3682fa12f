import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { forShell, viewForShell } from "../../runtime/commands/advice.ts";
import { withinLimit } from "../../runtime/mcp/input.ts";

test("outside pi, a command is named as it is typed there, and nothing else changes", () => {
  assert.equal(
    forShell("To go on: /workflow resume a1, or (/workflow bundle import). See /workflow-setup."),
    "To go on: pi-workflow resume a1, or (pi-workflow bundle import). See pi-workflow setup.",
  );
  for (const text of ["src/workflow run", "./workflow list", "/workflow docs", "\n\nResult:\n/workflow run a"])
    assert.equal(forShell(text), text);
  const [advice, reworded] = ["/workflow apply a1", "pi-workflow apply a1"];
  const viewWith = (ours: string) => ({
    error: { message: ours },
    warnings: [ours],
    result: { message: advice },
    logs: [{ message: advice }],
  });
  assert.deepEqual(viewForShell(viewWith(advice)), viewWith(reworded));
});

test("MCP's input passes whole messages however they are cut, and refuses a long one by its id", async () => {
  const params = { id: 99, text: "é".repeat(400) };
  const [short, last] = ['{"id":1,"text":"é"}\n', '{"id":4}\r\n'];
  const long = [{ jsonrpc: "2.0", id: 2, params }, { method: "m", params, jsonrpc: "2.0", id: "three" }, { params }];
  const bytes = Buffer.from([short, ...long.map((message) => `${JSON.stringify(message)}\n`), last].join(""));
  const holds = fc.asyncProperty(fc.integer({ min: 1, max: 3000 }), async (size) => {
    const refused = [];
    const input = withinLimit((id) => refused.push(id), 500);
    for (let at = 0; at < bytes.length; at += size) input.write(bytes.subarray(at, at + size));
    assert.equal(Buffer.concat(await input.end().toArray()).toString(), short + last);
    assert.deepEqual(refused, [2, "three", null]);
  });
  await fc.assert(holds, { seed: 1, numRuns: 40 });
});
