// The history that commands get. They borrow the user's objects, unless a withheld file is among those: `git log -p`
// would show it, and any program could unpack it. Then they get a copy that has a note in its place.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, cpSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { execa } from "execa";
import { hasSecretName } from "../../policy/secret-names.ts";
import { WorkflowError } from "../common/errors.ts";
import { writeAtomic } from "../common/files.ts";
import { entriesOf, type GitOptions, git, inherited, look } from "./git.ts";
import { pathFrom } from "./names.ts";
import { removeFolder } from "./removal.ts";
import { homeDirIn } from "./repositories.ts";
import type { Trees } from "./trees.ts";
import { type FileBounds, isDenied, withheldAmong } from "./withheld.ts";

const NOTE = "This file is withheld, as it is secret or denied.\n";

/** Each as its id and the first path that has it. A long history has too many for one string. */
async function* objectsIn({ cwd, env }: GitOptions, ...flags: string[]): AsyncGenerator<string> {
  const words = ["rev-list", "--objects", "--all", "--indexed-objects", "--missing=allow-any", ...flags];
  const walk = spawn("git", words, { cwd, env: { ...inherited(), ...env }, stdio: ["ignore", "pipe", "ignore"] });
  const closed = once(walk, "close");
  yield* createInterface({ input: walk.stdout });
  if ((await closed)[0] !== 0) throw new WorkflowError("workspace", "git rev-list cannot walk the history.");
}

/** Those in the checkout that their names give away. Of the untracked folders, it enters only one such as secrets/. */
async function namedSecretsIn(top: string, bounds: FileBounds): Promise<string[]> {
  const others = async (...words: string[]) =>
    entriesOf(await look(["--literal-pathspecs", "ls-files", "-z", "--others", ...words], top)).filter(hasSecretName);
  const named = await others("--directory");
  const folders = named.filter((path) => path.endsWith("/"));
  return withheldAmong(top, [...named, ...(folders.length > 0 ? await others("--", ...folders) : [])], bounds);
}

/** `git stash --include-untracked` keeps those in a commit of their own, its third parent. */
async function stashedUntrackedIn(top: string): Promise<string[]> {
  const parents = await look(["log", "--walk-reflogs", "--format=%P", "--ignore-missing", "refs/stash", "--"], top);
  const commits = parents.split("\n").flatMap((line) => line.split(" ")[2] ?? []);
  const lists = commits.map((commit) => look(["ls-tree", "-r", "-z", "--name-only", commit], top));
  return (await Promise.all(lists)).flatMap(entriesOf);
}

/** Undefined if commands may have all of the user's objects. What no ref leads to is in no copy, so it needs no id. */
async function withheldBlobsOf(home: GitOptions, top: string, bounds: FileBounds): Promise<Set<string> | undefined> {
  const [secrets, stashed] = await Promise.all([namedSecretsIn(top, bounds), stashedUntrackedIn(top)]);
  if (secrets.length + stashed.length === 0 && !bounds.files?.deny.length) return undefined;
  const verdicts = new Map(secrets.map((path) => [path, true]));
  async function isWithheld(path: string): Promise<boolean> {
    if (!verdicts.has(path)) verdicts.set(path, await isDenied(pathFrom(bounds.root, join(top, path)), "read", bounds));
    return verdicts.get(path) === true;
  }

  const blobs = new Set<string>();
  for await (const row of objectsIn(home, "--filter=object:type=blob")) {
    const [, id, path] = /^(\w+) (.+)/.exec(row) ?? [];
    if (id && path && (await isWithheld(path))) blobs.add(id);
  }
  // A secret that was staged once, and never committed.
  for (const path of secrets) {
    const id = await look(["hash-object", "--no-filters", "--", path], top).catch(() => "");
    if (id && (await git(["cat-file", "-t", id], { ...home, accept: [128] }))) blobs.add(id);
  }
  // The same bytes may have several names, as an empty file does. Today's decide.
  const open = new Set<string>();
  for (const row of entriesOf(await git(["ls-files", "-z", "--stage"], home))) {
    const [, id = "", path = ""] = /^\d+ (\w+) \d\t(.*)/s.exec(row) ?? [];
    ((await isWithheld(path)) ? blobs : open).add(id);
  }
  let hasStashedOne = false;
  for (const path of stashed) hasStashedOne ||= hasSecretName(path) || (await isWithheld(path));
  const withheld = new Set([...blobs].filter((id) => !open.has(id)));
  return withheld.size > 0 || hasStashedOne ? withheld : undefined;
}

/** The pattern of the .git that commands get: the run's own, or else one that is made in `dir`. */
export async function repositoryForCommands(trees: Trees, dir: string, top: string, bounds: FileBounds) {
  const home = trees.options({ GIT_DIR: homeDirIn(trees.dir) });
  const withheld = await withheldBlobsOf(home, top, bounds);
  if (!withheld) return homeDirIn(trees.dir);

  const [pattern, objects] = [homeDirIn(dir), join(dir, "objects")];
  await removeFolder(dir);
  mkdirSync(join(objects, "pack"), { recursive: true });
  const kept = async function* () {
    for await (const row of objectsIn(home)) if (!withheld.has(row.split(" ", 1).join())) yield `${row}\n`;
  };
  // With no window it copies the deltas that there are, and looks for no others.
  await execa("git", ["pack-objects", "--quiet", "--window=0", "--delta-base-offset", join(objects, "pack", "pack")], {
    cwd: home.cwd,
    env: { ...inherited(), ...home.env },
    extendEnv: false,
    input: Readable.from(kept(), { objectMode: false }),
  });
  cpSync(homeDirIn(trees.dir), pattern, { recursive: true });
  writeAtomic(join(pattern, "objects", "info", "alternates"), `${objects}\n`);
  const note = await git(["hash-object", "-w", "--stdin"], { ...trees.options({ GIT_DIR: pattern }), input: NOTE });
  appendFileSync(join(pattern, "packed-refs"), [...withheld].map((id) => `${note} refs/replace/${id}\n`).join(""));
  // git reads the replacement, but commits no index unless each object that it names is there.
  const looseIn = (folder: string, id: string) => join(folder, id.slice(0, 2), id.slice(2));
  for (const id of withheld) cpSync(looseIn(join(pattern, "objects"), note), looseIn(objects, id));
  return pattern;
}
