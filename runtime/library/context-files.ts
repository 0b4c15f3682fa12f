// AGENTS.md and its like, as pi would give them to a user who started it in an agent's folder.
import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { checkPath, isInside, secretsOf } from "../../policy/paths.ts";

export type ContextFile = { path: string; content: string };

/** A folder has one: the first of these. */
const NAMES = ["AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD"];

const isFile = (path: string) => existsSync(path) && statSync(path).isFile();

/** Gives those of a folder of the project, and of the folders between the two. Each folder is read once. */
export function contextFilesBelow(project: string, agentDir: string): (cwd: string) => ContextFile[] {
  const known = new Map<string, ContextFile[]>([[resolve(project), []]]);
  function ownOf(folder: string): ContextFile[] {
    const path = folder === agentDir ? undefined : NAMES.map((name) => join(folder, name)).find(isFile);
    if (!path) return [];
    // The user has never started pi there, so has not seen where such a file leads.
    checkPath(path, "read", { root: project, secrets: secretsOf(agentDir) });
    return [{ path, content: new TextDecoder().decode(readFileSync(path)) }];
  }
  function downTo(folder: string): ContextFile[] {
    if (!isInside(project, folder)) return [];
    const files = known.get(folder) ?? [...downTo(dirname(folder)), ...ownOf(folder)];
    known.set(folder, files);
    return files;
  }
  return (cwd) => downTo(resolve(project, cwd));
}
