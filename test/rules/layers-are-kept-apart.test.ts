import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { execa } from "execa";

const ROOT = join(import.meta.dirname, "..", "..");

const REFUSED = {
  "runtime/engine/to-pi.ts": "../pi/session.ts",
  "runtime/engine/call/to-ui.ts": "../../ui/widget.ts",
  "runtime/store/to-engine.ts": "../engine/start.ts",
  "runtime/commands/to-run.ts": "../engine/run.ts",
  "runtime/commands/to-pi.ts": "../pi/session.ts",
  "runtime/views/to-commands.ts": "../commands/table.ts",
  "runtime/ui/to-run.ts": "../engine/run.ts",
  "runtime/pi/to-cli.ts": "../cli/main.ts",
  "runtime/cli/to-mcp.ts": "../mcp/server.ts",
  "runtime/mcp/to-pi.ts": "../pi/tools.ts",
};
const ALLOWED = {
  "runtime/cli/to-commands.ts": "../commands/table.ts",
  "runtime/engine/to-store.ts": "../store/events.ts",
  "runtime/pi/to-start.ts": "../engine/start.ts",
};

test("the linter refuses an import from the engine to a front end, and from a front end past the handle", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "workflow-layers-"));
  t.after(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "biome.jsonc"), readFileSync(join(ROOT, "biome.jsonc")));
  for (const [path, target] of Object.entries({ ...REFUSED, ...ALLOWED })) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), `import type { Thing } from "${target}";\nexport type Other = Thing;\n`);
  }
  const flags = ["--vcs-enabled=false", "--only=style/noRestrictedImports", "--reporter=github"];
  const { stdout, stderr } = await execa(join(ROOT, "node_modules/.bin/biome"), ["lint", ...flags, "runtime"], {
    cwd: folder,
    reject: false,
  });
  const refused = [...stdout.matchAll(/noRestrictedImports,file=.*?(runtime\/[^,]+)/g)].map(([, path]) => path);
  assert.deepEqual(refused.sort(), Object.keys(REFUSED).sort(), stderr);
});
