import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";

/** Installs an npm package in a new folder below `parent`, and gives that folder's node_modules. */
export async function installInto(parent: string, spec: string): Promise<string> {
  const cwd = mkdtempSync(join(parent, "npm-"));
  writeFileSync(join(cwd, "package.json"), "{}");
  await execa("npm", ["install", "--legacy-peer-deps", "--no-audit", "--no-fund", spec], { cwd });
  return join(cwd, "node_modules");
}
