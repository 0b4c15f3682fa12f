import assert from "node:assert/strict";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { createReadToolDefinition } from "@earendil-works/pi-coding-agent";
import { createTools } from "../../runtime/agents/tools/toolset.ts";

const FILES = {
  empty: "",
  "BOM and CRLF": "\uFEFFone\r\ntwo é審🚀\r\nthree",
  "Latin-1": Buffer.from("caf\xe9\ntwo\n", "latin1"),
  "NUL bytes": "one\0\ntwo",
  "just small": "é line\n".repeat(32_768),
  large: "é line\n".repeat(32_769),
  "an image with no suffix": Buffer.from("R0lGODlhAQABAAAAACwAAAAAAQABAAACAkwBADs=", "base64"),
};

test("an agent's read gives what pi's own does, for text and images of any size", async (t) => {
  const cwd = realpathSync(mkdtempSync(join(tmpdir(), "workflow-test-")));
  t.after(() => rmSync(cwd, { recursive: true }));
  const [ours] = await createTools({ root: cwd, cwd, tools: ["read"], secrets: [] });
  for (const [path, content] of Object.entries(FILES)) {
    writeFileSync(join(cwd, path), content);
    for (const range of [{}, { offset: 2, limit: 1 }]) {
      const readWith = (tool) => tool.execute("test", { path, ...range }, undefined, undefined, { cwd }).catch(String);
      assert.deepEqual(await readWith(ours), await readWith(createReadToolDefinition(cwd)), path);
    }
  }
});
