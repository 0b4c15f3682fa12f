// Where worktrees lie. A project's tools see the folders above it, so the place must change nothing for them:
// - File servers, globs and linters pass over a path with a dot folder, such as ~/.pi.
// - Node, npm and Cargo load code from the folders above, and in a shared temp folder anybody can put some there.
import { randomBytes } from "node:crypto";
import { existsSync, lstatSync, mkdirSync, rmSync, statSync, symlinkSync } from "node:fs";
import { rm, rmdir } from "node:fs/promises";
import { homedir, hostname, tmpdir } from "node:os";
import { basename, dirname, join, sep } from "node:path";
import { Type } from "typebox";
import { isInside, realLocation } from "../../policy/paths.ts";
import { namesIn, PRIVATE_FOLDER, writeJson, writing } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { isProcessAlive } from "../store/ownership.ts";
import { removeFolder } from "./removal.ts";

const ROOT_NAME = "pi-workflow-worktrees";
export const WORK_FOLDER_NAME = "work-[0-9a-f]{8}";

/** It lies beside its folder. It is written first and removed last, so a kill leaves no folder without one. */
const ownerFormat = new Format(
  Type.Object({ host: Type.String(), pid: Type.Integer(), since: Type.Number(), link: Type.Optional(Type.String()) }),
);
const ownerPathOf = (folder: string) => `${folder}.json`;
const isWorkFolder = (path: string) => new RegExp(`^${WORK_FOLDER_NAME}$`).test(basename(path));

/** The best first. Temp folders come last also because many are held in memory, or emptied at a restart. */
const rootsFor = (agentDir: string) => [
  join(agentDir, ROOT_NAME),
  join(homedir(), process.platform === "darwin" ? "Library/Caches" : "", ROOT_NAME),
  join(tmpdir(), `${ROOT_NAME}-${process.getuid?.() ?? ""}`),
];

function isOursAlone(root: string): boolean {
  const [uid, named, real] = [process.getuid?.(), lstatSync(root), statSync(root)];
  return uid === undefined || (named.uid === uid && real.uid === uid && (real.mode & 0o022) === 0);
}

function makeIn(root: string, link: string | undefined): string {
  const folder = join(realLocation(root), `work-${randomBytes(4).toString("hex")}`);
  writeJson(ownerPathOf(folder), { host: hostname(), pid: process.pid, since: performance.timeOrigin, link });
  writing(folder, () => mkdirSync(folder, { mode: PRIVATE_FOLDER }));
  return folder;
}

function makeIfSuitable(root: string, checkoutTop?: string, link?: string): string | undefined {
  try {
    const real = realLocation(root);
    if (real.includes(`${sep}.`) || (checkoutTop && isInside(checkoutTop, real))) return undefined;
    if (existsSync(root) && !isOursAlone(root)) return undefined;
    const folder = makeIn(root, link);
    // Somebody may have made the root meanwhile.
    return isOursAlone(root) ? folder : undefined;
  } catch {
    return undefined;
  }
}

function isAbandoned(folder: string): boolean {
  const owner = ownerFormat.read(ownerPathOf(folder));
  if (owner?.host !== hostname()) return false;
  // A run's folder may hold work, which its recovery stores first.
  if (owner.link && existsSync(owner.link) && realLocation(owner.link) === folder) return false;
  // In a container, the process after a crash often has the very id of the one before.
  return owner.pid === process.pid ? owner.since !== performance.timeOrigin : !isProcessAlive(owner.pid);
}

async function removeAbandoned(root: string): Promise<void> {
  const folders = namesIn(root).map((name) => join(root, basename(name, ".json")));
  const removals = [...new Set(folders)].filter(isWorkFolder).map(async (folder) => {
    if (isAbandoned(folder)) await removeWorkFolder(folder);
  });
  await Promise.allSettled(removals);
}

/**
 * A private folder for worktrees, by its real path. Those that killed processes have left beside it are removed.
 * A run keeps `link` to it, and goes on with the folder that is there.
 */
export function openWorkFolder(agentDir: string, checkoutTop?: string, link?: string): string {
  if (link && existsSync(link)) return realLocation(link);
  let folder: string | undefined;
  for (const root of rootsFor(agentDir)) folder ??= makeIfSuitable(root, checkoutTop, link);
  const made = folder ?? makeIn(join(agentDir, ROOT_NAME), link);
  if (link)
    writing(link, () => {
      rmSync(link, { force: true });
      symlinkSync(made, link, "junction");
    });
  removeAbandoned(dirname(made)).catch(() => {});
  return made;
}

/** `path` is the folder or a run's link to it. Runs of format versions 1 and 2 have a folder in the link's place. */
export async function removeWorkFolder(path: string): Promise<void> {
  const folder = realLocation(path);
  if (isWorkFolder(folder)) {
    await removeFolder(folder);
    await rm(ownerPathOf(folder), { force: true });
    await rmdir(dirname(folder)).catch(() => {});
  }
  await removeFolder(path);
}
