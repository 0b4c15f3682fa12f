// pi's find, in the order of the paths. Its own stops at the first that fd's threads come upon, so no two cuts are alike.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { promisify } from "node:util";
import { createFindToolDefinition, getAgentDir, type ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { Authority } from "../../../policy/guard.ts";
import { MIB } from "../../common/files.ts";
import { entriesOf } from "../../workspace/git.ts";
import { repositoryOf } from "../../workspace/tracked.ts";
import { isNotInstalled, programOf } from "./programs.ts";

/** As in pi: a pattern with a folder in it starts at `folder`, and one in lower case ignores case. */
function flagsFor(given: string, folder: string): string[] {
  const pattern = given.replace(/^(\.\/)+/, "");
  const flags = ["--hidden", "--exclude=.git", "--print0", "--glob"];
  // Inside a repository, the rules of its .gitignore stop at a nested one.
  if (!repositoryOf(folder)) flags.push("--no-require-git");
  flags.push(pattern === pattern.toLowerCase() ? "--ignore-case" : "--case-sensitive");
  if (!pattern.includes("/")) return [...flags, "--", pattern, folder];
  const start = isAbsolute(pattern) ? "" : `${folder.replace(/\/+$/, "").replace(/[\\*?[\]{}]/g, "\\$&")}/`;
  return [...flags, "--full-path", "--", start + pattern, folder];
}

async function list(pattern: string, folder: string, signal: AbortSignal | undefined): Promise<string[]> {
  const options = { signal, maxBuffer: 256 * MIB };
  const run = (program: string) => promisify(execFile)(program, flagsFor(pattern, folder), options);
  const { stdout } = await run(programOf("fd", getAgentDir()))
    // Debian's name for it.
    .catch((error) => (isNotInstalled(error) ? run("fdfind") : Promise.reject(error)))
    .catch((error) => Promise.reject(error.stderr ? new Error(error.stderr.trim(), { cause: error }) : error));
  return entriesOf(stdout).sort();
}

export function createFindTool({ cwd }: Authority): ToolDefinition {
  const pis = createFindToolDefinition(cwd) as unknown as ToolDefinition;
  // There pi does much of the matching itself, as fd's own depends on its version.
  if (process.platform === "win32") return pis;
  return {
    ...pis,
    async execute(id, input, signal, ...rest) {
      const glob = async (pattern: string, folder: string, { limit }: { limit: number }) =>
        (await list(pattern, folder, signal)).slice(0, limit);
      const sorted = createFindToolDefinition(cwd, { operations: { exists: existsSync, glob } });
      const find = () => (sorted as unknown as ToolDefinition).execute(id, input, signal, ...rest);
      return find().catch(async (error) => {
        if (!isNotInstalled(error)) throw error;
        // pi's tool downloads fd, or says why it cannot.
        await pis.execute(id, input, signal, ...rest);
        return find();
      });
    },
  };
}
