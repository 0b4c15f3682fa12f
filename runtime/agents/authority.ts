// What one attempt may do, be it an agent or a script's command.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { Authority } from "../../policy/guard.ts";
import { checkPath, isInside, realLocation, secretsOf } from "../../policy/paths.ts";
import { configDir } from "../common/config-dir.ts";
import { WorkflowError } from "../common/errors.ts";
import type { AttemptSpec } from "./executor.ts";

export function authorityOf(spec: AttemptSpec, agentDir: string): Authority {
  const { root, cwd, tools, hosts, files, worktree, skillFolders } = spec;
  return {
    root,
    tools,
    hosts,
    files,
    // A project may itself be a skill. Its agents see their own copy of it.
    skillFolders: skillFolders?.filter((folder) => !isInside(folder, realLocation(worktree?.standsFor ?? root))),
    cwd: resolve(root, cwd),
    secrets: secretsOf(agentDir),
    standsFor: worktree?.standsFor,
    gitEnv: worktree && { GIT_DIR: worktree.gitDir, GIT_WORK_TREE: worktree.top },
    // In a worktree such a change is harmless until it is applied, and apply points it out.
    unwritable: worktree ? [] : [resolve(root, configDir(), "workflow-policy.json")],
  };
}

/** `cwd` is as the script gave it. */
export function checkWorkingFolder(cwd: string, authority: Authority): void {
  if (cwd !== ".") checkPath(authority.cwd, "read", authority);
  if (!statSync(authority.cwd, { throwIfNoEntry: false })?.isDirectory()) {
    throw new WorkflowError("invalid_call", `cwd: the project has no folder "${cwd}".`);
  }
}
