import { mkdirSync, readlinkSync, rmSync, statSync, symlinkSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { execa } from "execa";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { entriesOf } from "./git.ts";

/** Clones where the file system can. Node's own copy would take a call on pi's thread for each file. */
const COPY_FLAGS = process.platform === "darwin" ? ["-cRp"] : ["-a", "--reflink=auto"];

/** Copies an ignored folder or file into a worktree. It is never linked: an agent's `npm ci` would empty the real one. */
export async function copyIgnored(
  path: string,
  checkoutTop: string,
  worktreeTop: string,
  cancelSignal?: AbortSignal,
): Promise<void> {
  const [source, target] = [join(checkoutTop, path), join(worktreeTop, path)];
  const stats = statSync(source, { throwIfNoEntry: false });
  if (!stats) return;
  try {
    mkdirSync(dirname(target), { recursive: true });
    await execa("cp", [...COPY_FLAGS, ...(stats.isDirectory() ? [`${source}/.`] : ["-L", source]), target], {
      cancelSignal,
    });
    // An absolute link into the checkout, as to a monorepo's package, would load the old code and expose it.
    const { stdout } = await execa("find", [
      target,
      "-type",
      "l",
      "-lname",
      `${checkoutTop.replace(/[[\]*?\\]/g, "\\$&")}/*`,
      "-print0",
    ]);
    for (const link of entriesOf(stdout)) {
      const inWorktree = join(worktreeTop, relative(checkoutTop, readlinkSync(link)));
      rmSync(link);
      symlinkSync(inWorktree, link);
    }
  } catch (error) {
    throw new WorkflowError("workspace", `Cannot copy ${source} into a worktree: ${messageOf(error)}`);
  }
}
