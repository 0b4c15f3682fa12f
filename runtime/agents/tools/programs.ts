// ripgrep and fd, as the search tools run them. The run asks ripgrep too, so this needs no pi.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { isMissing } from "../../common/files.ts";

/** pi keeps those that it has downloaded apart. */
export function programOf(name: "rg" | "fd", agentDir: string): string {
  const downloaded = join(agentDir, "bin", process.platform === "win32" ? `${name}.exe` : name);
  return existsSync(downloaded) ? downloaded : name;
}

export const isNotInstalled = (error: unknown): boolean =>
  isMissing(error) && String((error as NodeJS.ErrnoException).syscall).startsWith("spawn");

export interface Search {
  pattern: string;
  glob?: string | undefined;
  ignoreCase?: boolean | undefined;
  literal?: boolean | undefined;
}

/** Which files a grep looks at. */
export const scopeFlagsOf = ({ glob }: Pick<Search, "glob">): string[] => [
  ...["--no-config", "--hidden"],
  ...(glob ? [`--glob=${glob.replace(/^(!?)(\.\/)+/, "$1")}`] : []),
  "--glob=!.git",
  // It names many files, so each triage would change what agents find, and have them all paid for again.
  "--glob=!**/.pi/workflow-findings.json",
];

/** What it looks for in them. */
export const patternFlagsOf = ({ pattern, ignoreCase, literal }: Search): string[] => [
  ...(ignoreCase ? ["--ignore-case"] : []),
  ...(literal ? ["--fixed-strings"] : []),
  ...["--regexp", pattern],
];
