// Whether pi trusts a folder without asking, from its own files. A launch takes the verdict on its project from pi itself.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { realLocation } from "../../policy/paths.ts";
import { configDir } from "../common/config-dir.ts";
import { readJson } from "../common/files.ts";

const NEEDING_TRUST = "settings.json mcp.json extensions skills prompts themes SYSTEM.md APPEND_SYSTEM.md".split(" ");

/** The folder itself comes first. */
const upFrom = (folder: string): string[] =>
  dirname(folder) === folder ? [folder] : [folder, ...upFrom(dirname(folder))];

/** pi starts with its defaults if it cannot read them, and says so itself. */
export function piSettingsIn(folder: string): Record<string, unknown> {
  try {
    return { ...(readJson(join(folder, "settings.json")) as object) };
  } catch {
    return {};
  }
}

/** What a person has told pi of this folder, or of the nearest above it. */
export function storedTrust(folder: string, agentDir: string): boolean | undefined {
  const decisions: Record<string, unknown> = { ...(readJson(join(agentDir, "trust.json")) as object) };
  return upFrom(realLocation(folder))
    .map((path) => decisions[path])
    .find((decision) => typeof decision === "boolean");
}

/** Whether it has anything that pi would load. */
export function needsTrust(folder: string): boolean {
  const [real, home] = [realLocation(folder), realLocation(homedir())];
  return (
    NEEDING_TRUST.some((name) => existsSync(join(real, configDir(), name))) ||
    upFrom(real).some((path) => path !== home && existsSync(join(path, ".agents", "skills")))
  );
}

export const trustsAlways = (agentDir: string): boolean => piSettingsIn(agentDir).defaultProjectTrust === "always";
