// An absolute path back into the checkout would have a command in a worktree load the user's code, not the changed code.
import { existsSync } from "node:fs";
import { delimiter, isAbsolute, join, relative } from "node:path";
import { isInside, realLocation } from "../../../policy/paths.ts";
import { isSearchPath } from "../../../policy/shell-env.ts";

/** In a worktree's own .git: a sandbox can read it there, no change holds it, and no file tool writes it. */
export const pythonHookIn = (worktreeTop: string): string => join(worktreeTop, ".git", "workflow-python");

/** The environment, with its search paths and Python's editable installs leading to the worktree. */
export function redirected(
  env: Record<string, string>,
  checkoutTop: string,
  worktreeTop: string,
): Record<string, string> {
  // On a worker, the checkout is another machine's.
  const checkout = existsSync(checkoutTop) ? realLocation(checkoutTop) : checkoutTop;
  function inWorktree(entry: string): string {
    const real = isAbsolute(entry) && existsSync(entry) ? realLocation(entry) : undefined;
    const twin = real && isInside(checkout, real) && join(worktreeTop, relative(checkout, real));
    // What is ignored, as installed packages are, exists only in the checkout.
    return twin && existsSync(twin) ? twin : entry;
  }
  const searchPaths = Object.entries(env)
    .filter(([name]) => isSearchPath(name))
    .map(([name, value]) => [name, value.split(delimiter).map(inWorktree).join(delimiter)]);
  const moved: Record<string, string> = { ...env, ...Object.fromEntries(searchPaths) };
  const PYTHONPATH = [pythonHookIn(worktreeTop), moved.PYTHONPATH].filter(Boolean).join(delimiter);
  return { ...moved, PYTHONPATH, PI_WORKFLOW_CHECKOUT: checkout, PI_WORKFLOW_WORKTREE: worktreeTop };
}
