// What a sandboxed command has of the disk: its own files, their history, the toolchains, and what the policy adds.
import { existsSync, readdirSync, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { basename, dirname, join, relative, resolve } from "node:path";
import type { Authority } from "../../../policy/guard.ts";
import { isInside, realLocation, secretsOf } from "../../../policy/paths.ts";
import { isDependency } from "../../../policy/secret-names.ts";
import { WorkflowError } from "../../common/errors.ts";
import { MIB, readText } from "../../common/files.ts";
import { look } from "../../workspace/git.ts";
import { pathFrom } from "../../workspace/names.ts";
import { repositoryOf } from "../../workspace/tracked.ts";
import { isDenied, withheldAmong } from "../../workspace/withheld.ts";
import { findToolchains, secretsAtTopOf, type Toolchains } from "./toolchains.ts";

/** Each is looked at before an agent's first command in place. */
const MAX_FILES = 500_000;
const MAX_SCANNED_BYTES = MIB;

/** All by their real paths. The more specific entry wins. */
export interface View extends Toolchains {
  writable: string[];
  unwritable: string[];
  /** git cannot do without these, so only their credentials are hidden. */
  gitConfigs: string[];
  /** The user's own files, if the command has a copy. */
  original: string | undefined;
}

export interface Site {
  authority: Pick<Authority, "root" | "cwd" | "files" | "standsFor" | "unwritable" | "skillFolders">;
  /** Absent for work in place. `gitDir` is our own pattern of its .git, which no command can change. */
  worktree?: { top: string; gitDir: string; checkout: string } | undefined;
  agentDir: string;
  env: Record<string, string>;
  /** The policy's sandbox.read. */
  read: readonly string[];
}

/** The objects that a repository borrows, and those that they borrow in turn. */
function borrowedBy(objects: string, seen = new Set<string>()): string[] {
  for (const line of readText(join(objects, "info", "alternates"))?.split("\n") ?? []) {
    const lender = line && !line.startsWith("#") ? realLocation(resolve(objects, line)) : undefined;
    if (lender && basename(lender) === "objects" && !seen.has(lender)) borrowedBy(lender, seen.add(lender));
  }
  return [...seen];
}

/** The top of the checkout, and its git folders. A repository of dotfiles is not the project's. */
async function checkoutAround(project: string, home: string) {
  const top = repositoryOf(project);
  if (!top || (isInside(top, home) && top !== project)) return { top: project, gitDirs: [] };
  if (statSync(join(top, ".git")).isDirectory()) return { top, gitDirs: [realLocation(join(top, ".git"))] };
  const listed = await look(["rev-parse", "--git-common-dir", "--git-dir"], top);
  return { top, gitDirs: [...new Set(listed.split("\n").map((dir) => realLocation(resolve(top, dir))))] };
}

/** What the rules and the secrets take away from the folder that a command works in. */
async function survey(top: string, { authority }: Site) {
  const found = { hidden: [] as string[], unwritable: [] as string[], gitDirs: [] as string[] };
  const { files: rules, standsFor, root } = authority;
  const hasRules = rules !== undefined && rules.deny.length + rules.unwritable.length > 0;
  if (standsFor && !hasRules) return found;
  const realRoot = realLocation(root);
  const files: string[] = [];
  const folders = [top];
  for (const folder of folders) {
    const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
    // Cargo and pytest mark their output so.
    if (folder !== top && entries.some(({ name }) => name === "CACHEDIR.TAG")) continue;
    for (const entry of entries) {
      const path = join(folder, entry.name);
      const way = pathFrom(realRoot, path);
      if (entry.name === ".git" && entry.isDirectory()) found.gitDirs.push(path);
      if (entry.name === ".git" || entry.isSymbolicLink() || isDependency(way)) continue;
      if (hasRules && (await isDenied(way, "read", authority))) {
        found.hidden.push(path);
        continue;
      }
      const isCovered = found.unwritable.some((other) => isInside(other, path));
      if (hasRules && !isCovered && (await isDenied(way, "write", authority))) found.unwritable.push(path);
      if (entry.isDirectory()) folders.push(path);
      else if (!standsFor) files.push(pathFrom(top, path));
    }
    if (files.length > MAX_FILES)
      throw new WorkflowError(
        "workspace",
        `${top} has over ${MAX_FILES} files, too many to find its secrets. Work in a smaller folder.`,
      );
  }
  const secrets = await withheldAmong(top, files, authority, MAX_SCANNED_BYTES);
  found.hidden.push(...secrets.map((file) => join(top, file)));
  return found;
}

/** A git folder, with those of its submodules. */
function withModules(gitDir: string): string[] {
  const inner = (folder: string): string[] =>
    existsSync(join(folder, "HEAD"))
      ? withModules(folder)
      : readdirSync(folder, { withFileTypes: true }).flatMap((entry) =>
          entry.isDirectory() ? inner(join(folder, entry.name)) : [],
        );
  return [gitDir, ...(existsSync(join(gitDir, "modules")) ? inner(join(gitDir, "modules")) : [])];
}

async function ownFilesOf(site: Site, home: string) {
  const { worktree, authority } = site;
  if (worktree) {
    const { hidden, unwritable } = await survey(worktree.top, site);
    const shown = borrowedBy(join(worktree.gitDir, "objects"));
    return { checkout: worktree.checkout, writable: [worktree.top], shown, hidden, unwritable, gitConfigs: [] };
  }
  const { top, gitDirs: own } = await checkoutAround(realLocation(authority.root), home);
  const { hidden, unwritable, gitDirs: nested } = await survey(top, site);
  const gitDirs = [...new Set([...own, ...nested])].flatMap(withModules);
  const inGit = (...names: string[]) =>
    gitDirs.flatMap((dir) => names.map((name) => join(dir, name))).filter((path) => existsSync(path));
  // Through these, the user's own git would run what a command wrote, or the next command would see more.
  const controls = [
    ...inGit("config", "config.worktree", "commondir", "objects/info"),
    ...gitDirs.map((dir) => join(dir, "hooks")),
  ];
  return {
    checkout: top,
    writable: [top, ...own.filter((dir) => !isInside(top, dir))],
    shown: own.flatMap((dir) => borrowedBy(join(dir, "objects"))),
    hidden: [...hidden, ...inGit("git-crypt"), ...gitDirs.flatMap((dir) => secretsAtTopOf(dir))],
    // For a missing file the sandbox would leave an empty one in its place while the command runs.
    unwritable: [
      ...unwritable,
      ...controls,
      ...(own.includes(join(top, ".git")) ? [] : [join(top, ".git")]),
      ...(authority.unwritable ?? []),
    ].filter((path) => existsSync(path) || basename(path) === "hooks"),
    gitConfigs: inGit("config", "config.worktree"),
  };
}

export async function viewOf(site: Site): Promise<View> {
  const { authority, worktree, env, read } = site;
  // People link their agent directory, or its files, into their dotfiles.
  const [home, agentDir] = [realLocation(homedir()), realLocation(site.agentDir)];
  const own = await ownFilesOf(site, home);
  const checkout = realLocation(own.checkout);
  const guarded = [home, agentDir, checkout, realLocation(tmpdir()), ...(worktree ? [dirname(worktree.top)] : [])];
  const project = realLocation(authority.standsFor ?? authority.root);
  const cwd = resolve(project, relative(authority.root, authority.cwd));
  const toolchains = await findToolchains({ env, home: homedir(), checkout, project, cwd, guarded });
  const added = read
    .map((folder) => resolve(folder.replace(/^~(?=\/)/, homedir())))
    .map((name): [string, string] => [name, realLocation(name)]);
  const skills = (authority.skillFolders ?? []).filter((folder) => !isInside(realLocation(authority.root), folder));
  const inSkills = await Promise.all(
    skills.map((root) => survey(root, { ...site, authority: { root, cwd: root, files: authority.files } })),
  );
  const writable = own.writable.map((folder) => realLocation(folder));
  const shown = [...toolchains.shown, ...own.shown, ...skills, ...added.map(([, real]) => real)].filter(
    (folder) => existsSync(folder) && !writable.some((other) => isInside(other, folder)),
  );
  const hidden = [
    ...[...guarded, "/usr/src", "/usr/local/src"].filter(
      (folder) => ![...writable, ...shown].includes(folder) && folder !== "/",
    ),
    ...secretsOf(agentDir).map((secret) => realLocation(secret)),
    ...toolchains.hidden,
    ...own.hidden,
    ...inSkills.flatMap((found) => [...found.hidden, ...found.gitDirs]),
    ...added.flatMap(([, real]) => secretsAtTopOf(real)),
  ];
  return {
    writable,
    shown,
    hidden: [...new Set(hidden)].filter((path) => existsSync(path)),
    unwritable: own.unwritable,
    gitConfigs: own.gitConfigs,
    links: [...toolchains.links, ...added.filter(([name, real]) => name !== real)],
    original: worktree && checkout,
  };
}

/** Whether a command finds at this real path what the user does. */
export function isVisible(path: string, { writable, shown, hidden }: View): boolean {
  const depthIn = (folders: string[]) =>
    Math.max(0, ...folders.filter((folder) => isInside(folder, path)).map(({ length }) => length));
  return depthIn([...writable, ...shown]) > depthIn(hidden);
}
