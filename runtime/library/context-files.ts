// AGENTS.md and its like, as pi would give them to a user who started it in an agent's folder.
import { dirname, resolve } from "node:path";
import { loadProjectContextFiles } from "@earendil-works/pi-coding-agent";
import { checkPath, isInside, secretsOf } from "../../policy/paths.ts";

export type ContextFile = { path: string; content: string };

/** Gives those of a folder of the project, and of the folders between the two. Each folder is read once. */
export function contextFilesBelow(project: string, agentDir: string): (cwd: string) => ContextFile[] {
  const known = new Map<string, ContextFile[]>([[".", []]]);
  const isBelow = ({ path }: ContextFile) =>
    isInside(project, path) && ![resolve(project), agentDir].includes(dirname(path));
  return (cwd) => {
    const files = known.get(cwd) ?? loadProjectContextFiles({ cwd: resolve(project, cwd), agentDir }).filter(isBelow);
    // The user has never started pi there, so has not seen where such a file leads.
    for (const { path } of files) checkPath(path, "read", { root: project, secrets: secretsOf(agentDir) });
    known.set(cwd, files);
    return files;
  };
}
