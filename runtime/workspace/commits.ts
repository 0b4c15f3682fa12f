// A run's changes as commits on a branch. This is the only code that writes to the user's repository, and all it
// writes is objects and that branch.
import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { type Site, snapshotFor } from "./apply.ts";
import { filteredAmong, surveyCheckout } from "./checkout.ts";
import { smudged } from "./filters.ts";
import { entriesOf, type GitOptions, git, gitBytes, inputOf, look } from "./git.ts";
import { isWithin } from "./names.ts";
import { removeFolder } from "./removal.ts";
import { type FileChange, type Step, SYMLINK, type TreeEntry } from "./trees.ts";

const GITLINK = "160000";
/** The temporary index is one whole file. */
const PLAIN_INDEX = ["core.splitIndex", "core.sparseCheckout", "index.sparse"].flatMap((key) => ["-c", `${key}=false`]);

/** The variables by which the user's own git would take a commit's author, and sign it. */
const identity = () =>
  Object.fromEntries(
    Object.entries(process.env).filter(([name]) =>
      /^GIT_((AUTHOR|COMMITTER)_(NAME|EMAIL)$|CONFIG_(COUNT|KEY|VALUE))/.test(name),
    ),
  ) as Record<string, string>;

const tipOf = (top: string, name: string) => look(["rev-parse", "--quiet", "--verify", `refs/heads/${name}`], top, [1]);

async function checkNotCheckedOut(top: string, name: string): Promise<void> {
  const where = await look(["for-each-ref", "--format=%(refname) %(worktreepath)", `refs/heads/${name}`], top);
  const folder = where.slice(`refs/heads/${name} `.length);
  if (where.startsWith(`refs/heads/${name} `) && folder)
    throw new WorkflowError(
      "usage",
      `The branch ${name} is checked out in ${folder}, whose files would not follow it. Switch away from it, or apply there without --branch.`,
    );
}

/** Throws unless the user could commit on this branch. Gives its tip, if it exists. */
export async function checkBranch(top: string, name: string): Promise<string | undefined> {
  const meant = await look(["check-ref-format", "--branch", name], top).catch(() => undefined);
  if (meant !== name) throw new WorkflowError("usage", `"${name}" is not a name that git takes for a branch.`);
  const branches = (await look(["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"], top)).split("\n");
  const taken = branches.find((other) => other.startsWith(`${name}/`) || name.startsWith(`${other}/`));
  if (taken) throw new WorkflowError("usage", `There is a branch ${taken} already. Give --branch another name.`);
  await checkNotCheckedOut(top, name);
  await git(["var", "GIT_COMMITTER_IDENT"], { cwd: top, env: identity() }).catch(() => {
    throw new WorkflowError(
      "workspace",
      "git does not know who you are. Set user.name and user.email with git config.",
    );
  });
  return branches.includes(name) ? tipOf(top, name) : undefined;
}

/** The files of `tip` as they would be on disk, and the ways in which a path may be more than HEAD has of it. */
export async function committedState(site: Site, touched: string[], tip = site.checkout.commit) {
  const { trees, checkout, copied } = site;
  const { top, commit } = checkout;
  const now = await snapshotFor(site, touched);
  const [{ dirty }, differences, flagged] = await Promise.all([
    surveyCheckout(checkout, copied),
    trees.changesBetween(commit, now),
    look(["ls-files", "-z", "-v"], top),
  ]);
  const submodules = new Set(differences.filter(({ before }) => before?.mode === GITLINK).map(({ path }) => path));
  // git status keeps quiet about a file that is ignored, or marked skip-worktree or assume-unchanged.
  const unwatched = new Set(entriesOf(flagged).flatMap((row) => (/^[Sa-z]/.test(row) ? row.slice(2) : [])));
  const hidden = differences.filter(({ path, before, after }) => after && (!before || unwatched.has(path)));
  const uncommitted = new Set([...dirty, ...hidden.map(({ path }) => path)].map((path) => path.replace(/\/$/, "")));
  const reverted = differences.filter(({ path }) => isWithin(uncommitted, path) && !isWithin(submodules, path));
  const filtered = new Set(await filteredAmong(top, [...new Set(reverted.map(({ path }) => path))]));
  const entries = new Map<string, TreeEntry | undefined>();
  for (const { path, before } of reverted)
    entries.set(path, before && filtered.has(path) ? await smudged(trees, top, path, before) : before);
  const own = [...entries.keys()];
  const since = (await trees.changesBetween(commit, tip)).filter(
    ({ before, after }) => (after ?? before)?.mode !== GITLINK,
  );
  // Asking git for each file's form on disk is slow, and most checkouts have their files as they are stored.
  const converts = differences.some(({ path, before, after }) => before && after && !isWithin(uncommitted, path));
  const converted = new Set(
    await filteredAmong(
      top,
      since.map(({ path }) => path),
    ),
  );
  for (const { path, after } of since)
    entries.set(path, after && (converts || converted.has(path)) ? await smudged(trees, top, path, after) : after);
  return {
    tree: await trees.withEntries(now, entries),
    uncommitted: own,
    isUncommitted: (path: string) => isWithin(uncommitted, path),
    isInSubmodule: (path: string) => isWithin(submodules, path),
  };
}

/** As `git add` would, with the user's line endings and filters. */
async function stage({ trees, checkout: { top } }: Site, changes: FileChange[], scratch: string, options: GitOptions) {
  const files = changes.filter(({ after }) => after && after.mode !== SYMLINK).map(({ path }) => path);
  const filtered = new Set(await filteredAmong(top, files));
  const rows: string[] = [];
  for (const { path, before, after } of changes) {
    if (!after) rows.push(`0 ${before?.id}\t${path}`);
    else if (filtered.has(path)) {
      // In the checkout, where a filter finds its program and its keys.
      const { bytes } = await gitBytes(["cat-file", "blob", after.id], trees.options());
      const id = await git(["hash-object", "-w", "--stdin", `--path=${path}`], { cwd: top, input: bytes });
      rows.push(`${after.mode} ${id}\t${path}`);
    }
  }
  await git([...PLAIN_INDEX, "update-index", "-z", "--index-info"], { ...options, input: inputOf(rows) });
  const plain = changes.filter(({ path, after }) => after && !filtered.has(path));
  const folder = await mkdtemp(join(scratch, "files-"));
  await trees.writeFiles(folder, plain);
  await git([...PLAIN_INDEX, "update-index", "--add", "-z", "--stdin"], {
    cwd: folder,
    env: { ...options.env, GIT_WORK_TREE: folder },
    input: inputOf(plain.map(({ path }) => path)),
  });
}

/** Makes a commit of each step that changes something, and then moves the branch from `previous`. No hook runs. */
export async function commitToBranch(
  site: Site,
  name: string,
  previous: string | undefined,
  steps: (Step & { message: string })[],
) {
  const { top } = site.checkout;
  const head = previous ?? site.checkout.commit;
  const scratch = await mkdtemp(join(site.trees.dir, "commits-"));
  try {
    const GIT_DIR = await look(["rev-parse", "--absolute-git-dir"], top);
    const options = { cwd: top, env: { ...identity(), GIT_DIR, GIT_INDEX_FILE: join(scratch, "index") } };
    // commit-tree does not read this setting itself.
    const signs = (await git(["config", "--type=bool", "commit.gpgSign"], { ...options, accept: [1] })) === "true";
    await git([...PLAIN_INDEX, "read-tree", head], options);
    const commits: string[] = [];
    for (const { from, to, message } of steps.filter(({ from, to }) => from !== to)) {
      await stage(site, await site.trees.changesBetween(from, to), scratch, options);
      const tree = await git([...PLAIN_INDEX, "write-tree", "--missing-ok"], options);
      const flags = ["-p", commits.at(-1) ?? head, ...(signs ? ["-S"] : [])];
      commits.push(await git(["commit-tree", ...flags, tree], { ...options, input: message }));
    }
    const tip = commits.at(-1) ?? head;
    await checkNotCheckedOut(top, name);
    // The old value makes git refuse a branch that has appeared or moved meanwhile.
    await git(["update-ref", "-m", "workflow apply", `refs/heads/${name}`, tip, previous ?? ""], options);
    return { tip, commits: commits.length };
  } catch (error) {
    throw new WorkflowError(
      "workspace",
      `The branch ${name} was not ${previous ? "changed" : "made"}: ${messageOf(error)}`,
      { cause: error },
    );
  } finally {
    await removeFolder(scratch);
  }
}

/** Puts the branch back as it was, or removes a new one, unless it has moved. Gives whether the commits are off it. */
export async function takeBackCommits(
  top: string,
  { name, commit, previous }: { name: string; commit: string; previous?: string },
) {
  const tip = await tipOf(top, name);
  if (tip !== commit) return tip === (previous ?? "");
  await checkNotCheckedOut(top, name);
  await git(["branch", ...(previous ? ["-f", "--", name, previous] : ["-D", "--", name])], { cwd: top });
  return true;
}
