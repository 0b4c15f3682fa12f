// Agents and scripts see a submodule's files as plain files, but only its own repository has their history.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { entriesOf, type GitOptions, git } from "./git.ts";

/** Where git is run for some files. */
export interface Repository extends Pick<GitOptions, "cwd" | "env"> {
  /** The same folder as `cwd` in the user's checkout. */
  checkout: string;
}

export interface Submodule extends Repository {
  /** From its parent's `cwd`. */
  path: string;
  /** The one that its parent's index names. */
  commit: string;
}

/** A filter's command may be a script among the files, which an agent can have changed. */
async function withoutFilters(options: GitOptions): Promise<Record<string, string>> {
  const query = ["config", "-z", "--name-only", "--get-regexp", "^filter\\..*\\.(clean|smudge|process|required)$"];
  const keys = entriesOf(await git(query, { ...options, accept: [1] }));
  const settings = keys.flatMap((key, nth) => [
    [`GIT_CONFIG_KEY_${nth}`, key],
    [`GIT_CONFIG_VALUE_${nth}`, ""],
  ]);
  return { ...Object.fromEntries(settings), GIT_CONFIG_COUNT: String(keys.length) };
}

/** Those that the user has checked out. A worktree has none of their repositories, so it uses the checkout's. */
export async function submodulesOf(parent: Repository): Promise<Submodule[]> {
  const links = entriesOf(await git(["ls-files", "-z", "--stage"], parent)).flatMap((row) => {
    const [, commit, path] = /^160000 (\w+) 0\t(.*)/s.exec(row) ?? [];
    return commit && path ? { commit, path, cwd: join(parent.cwd, path), checkout: join(parent.checkout, path) } : [];
  });
  return Promise.all(
    links
      .filter(({ cwd, checkout }) => existsSync(join(checkout, ".git")) && existsSync(cwd))
      .map(async (link) => {
        const env = { ...parent.env, GIT_DIR: join(link.checkout, ".git"), GIT_WORK_TREE: link.cwd };
        const isCopy = link.cwd !== link.checkout;
        return { ...link, env: { ...env, ...(isCopy && (await withoutFilters({ cwd: link.cwd, env }))) } };
      }),
  );
}

/** The hash that a name has there, or "". */
export const hashIn = (repository: Repository, name: string): Promise<string> =>
  git(["rev-parse", "--quiet", "--verify", "--end-of-options", name], { ...repository, accept: [1] });

/** Which of the submodule's commits one of its parent's names. Undefined if it names none. */
export async function pinnedAt(parent: Repository, commit: string, { path }: Submodule): Promise<string | undefined> {
  const row = await git(["ls-tree", "-z", commit, "--", `:(literal)${path}`], parent);
  return /^160000 commit (\w+)/.exec(row)?.[1];
}
