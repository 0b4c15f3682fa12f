// Whether git tracks a file. Asked for each file that an agent opens, so a repository is listed once for each state of its index.
import { existsSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { entriesOf, look } from "./git.ts";
import { pathFrom } from "./names.ts";

interface Repository {
  index: Promise<string>;
  listed?: { stamp: string; files: Promise<Set<string>> };
}

const MAX_REPOSITORIES = 64;
const repositories = new Map<string, Repository>();

/** The nearest one, so that a submodule's files are asked of the submodule. */
export function repositoryOf(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : repositoryOf(dirname(folder));
}

/** People keep their own passwords in a tracked file by --skip-worktree or --assume-unchanged, so those do not count. */
const watchedIn = (listed: string) =>
  new Set(entriesOf(listed).flatMap((row) => (/^[a-zS]/.test(row) ? [] : row.slice(2))));

async function filesOf(top: string): Promise<Set<string>> {
  if (repositories.size > MAX_REPOSITORIES) repositories.clear();
  const repository = repositories.get(top) ?? {
    index: statSync(join(top, ".git")).isDirectory()
      ? Promise.resolve(join(".git", "index"))
      : look(["rev-parse", "--git-path", "index"], top),
  };
  repositories.set(top, repository);
  const stats = statSync(resolve(top, await repository.index));
  const stamp = `${stats.ino} ${stats.ctimeMs} ${stats.size}`;
  if (repository.listed?.stamp !== stamp)
    repository.listed = { stamp, files: look(["ls-files", "-z", "-v"], top).then(watchedIn) };
  return repository.listed.files;
}

/** Named from `top`. Where git cannot say, no file counts as tracked, so each is judged. */
export const trackedIn = (top: string): Promise<ReadonlySet<string>> =>
  filesOf(top).catch(() => {
    repositories.delete(top);
    return new Set<string>();
  });

/** `file` is absolute. */
export async function isTracked(file: string): Promise<boolean> {
  const top = repositoryOf(dirname(file));
  return top !== undefined && (await trackedIn(top)).has(pathFrom(top, file));
}
