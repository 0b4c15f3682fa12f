import { lstatSync, mkdirSync, readlinkSync, realpathSync, symlinkSync, unlinkSync } from "node:fs";
import { cp, readdir } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import { execa } from "execa";
import { isInside } from "../../policy/paths.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";

/** Clones where the file system can. Node's own copy takes a call on pi's thread for each file, but Windows has no cp. */
export async function copy(
  source: string,
  target: string,
  isFolder: boolean,
  cancelSignal?: AbortSignal,
): Promise<void> {
  if (process.platform === "win32") return cp(source, target, { recursive: true, verbatimSymlinks: true });
  const flags = process.platform === "darwin" ? ["-cRp"] : ["-a", "--reflink=auto"];
  await execa("cp", [...flags, isFolder ? `${source}/.` : source, target], { cancelSignal });
}

async function linksBelow(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
  const inner = entries.filter((entry) => entry.isDirectory()).map(({ name }) => linksBelow(join(folder, name)));
  const own = entries.filter((entry) => entry.isSymbolicLink()).map(({ name }) => join(folder, name));
  return [...own, ...(await Promise.all(inner)).flat()];
}

function realOrSame(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
}

/**
 * A link that ends in the checkout, as to a monorepo's package or by way of `npm link`, would load the old code and
 * expose it.
 */
function retarget(link: string, original: string, checkoutTop: string, worktreeTop: string): void {
  const text = readlinkSync(link);
  const next = resolve(dirname(original), text);
  if (!isAbsolute(text) && isInside(worktreeTop, resolve(dirname(link), text))) return;
  const end = isInside(checkoutTop, next) ? next : realOrSame(next);
  const target = isInside(checkoutTop, end) ? join(worktreeTop, relative(checkoutTop, end)) : text;
  if (target === text) return;
  unlinkSync(link);
  // The type counts only on Windows, where it is the one that needs no privilege.
  symlinkSync(target, link, "junction");
}

/**
 * Copies an ignored folder or file into a worktree. It is never linked: an agent's `npm ci` would empty the real one.
 * `keepsLink` is for a path inside such a folder, where a link is copied as a link.
 */
export async function copyIgnored(
  path: string,
  checkoutTop: string,
  worktreeTop: string,
  { signal, keepsLink = false }: { signal?: AbortSignal | undefined; keepsLink?: boolean } = {},
): Promise<void> {
  const [named, target] = [join(checkoutTop, path), join(worktreeTop, path)];
  const source = keepsLink ? join(realOrSame(dirname(named)), basename(named)) : realOrSame(named);
  const stats = lstatSync(source, { throwIfNoEntry: false });
  if (!stats) return;
  try {
    mkdirSync(dirname(target), { recursive: true });
    await copy(source, target, stats.isDirectory(), signal);
    for (const link of stats.isSymbolicLink() ? [target] : await linksBelow(target))
      retarget(link, join(source, relative(target, link)), checkoutTop, worktreeTop);
  } catch (error) {
    throw new WorkflowError("workspace", `Cannot copy ${source} into a worktree: ${messageOf(error)}`, {
      cause: error,
    });
  }
}
