import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, sep } from "node:path";
import { literally } from "./text.ts";

const inJson = (path: string) => JSON.stringify(path).slice(1, -1);

/** A copy of a JSON value, in whose texts the folder `from` has become `to`. A longer name that starts alike stays. */
export function movePaths<Value>(value: Value, from: string, to: string): Value {
  const pattern = new RegExp(`${literally(inJson(from))}(?![\\w-])`, "g");
  return JSON.parse(JSON.stringify(value).replace(pattern, () => inJson(to)));
}

/** The root of the repository that a folder is in. A home folder may be a repository of dotfiles, which does not count. */
export function repositoryOf(folder: string): string | undefined {
  if (folder === homedir()) return undefined;
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : repositoryOf(dirname(folder));
}

/** Gives the test for the folders of the same repository. Outside a repository, only the folder itself passes. */
export function inRepositoryOf(project: string): (folder: unknown) => boolean {
  const root = repositoryOf(project);
  const isInside = (folder: string) => root !== undefined && join(folder, sep).startsWith(join(root, sep));
  return (folder) =>
    folder === project || (typeof folder === "string" && isInside(folder) && repositoryOf(folder) === root);
}
