// What the git tool leaves out. History can hold a secret that git tracks no more, and a stash one that it never tracked.
import { join } from "node:path";
import { hasSecretName, isDependency } from "../../../policy/secret-names.ts";
import { WorkflowError } from "../../common/errors.ts";
import { git } from "../../workspace/git.ts";
import type { Repository } from "../../workspace/submodules.ts";
import { type FileBounds, isAllowed, isDenied, whyWithheld } from "../../workspace/withheld.ts";

/** `paths` start at the repository's folder, which is `prefix` below the root. */
export async function withheldInGit(paths: string[], repository: Repository, prefix: string, bounds: FileBounds) {
  async function isWithheld(path: string): Promise<boolean> {
    const way = prefix + path;
    if (await isDenied(way, "read", bounds)) return true;
    if (!bounds.standsFor && (await whyWithheld(join(bounds.root, way), "read", bounds))) return true;
    if (!hasSecretName(way) || isDependency(way) || (await isAllowed(way, bounds))) return false;
    return (await git(["ls-files", "--", `:(literal)${path}`], repository)) === "";
  }
  const withheld: string[] = [];
  for (const path of paths) if (await isWithheld(path)) withheld.push(path);
  return withheld;
}

/** `git stash --include-untracked` keeps those files in a commit of their own, with no parent. */
export async function checkNotUntrackedStash(revision: string, repository: Repository): Promise<void> {
  if (!/stash|[0-9a-f]{4}/i.test(revision)) return;
  const ends = revision.split(/\.{2,3}/);
  const subjects = await git(["log", "--no-walk", "--format=%P|%s", ...ends], repository).catch(() => "");
  if (/^\|untracked files on /m.test(subjects))
    throw new WorkflowError("policy_denied", "That commit holds the untracked files of a stash, which may be secret.");
}
