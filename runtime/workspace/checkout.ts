// The user's repository. Everything here only reads it.
import { existsSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join, resolve } from "node:path";
import { isInside, realLocation, secretsOf } from "../../policy/paths.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { readText } from "../common/files.ts";
import { runsFolderOf } from "../store/run-index.ts";
import { BY_PRODUCTS, isNamedAsByProduct } from "./by-products.ts";
import { entriesOf, git, gitBytes, inputOf, look, NULL_DEVICE, statusRows } from "./git.ts";
import { distinctFiles } from "./letter-case.ts";
import { pathFrom } from "./names.ts";

/** merge-tree has written trees since then. */
const MIN_GIT = [2, 38] as const;
/** What git needs to judge files as it does at home. */
const CARRIED_SETTINGS =
  "^(core\\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|longpaths)|user\\.(name|email))$";

export interface Checkout {
  top: string;
  /** The project's folder below `top`, with a final "/", or empty. */
  prefix: string;
  commonDir: string;
  objectFormat: string;
  commit: string;
  branch: string | undefined;
}

const refuseWriters = (why: string) =>
  new WorkflowError(
    "workspace",
    `Agents that write or run commands work on a git snapshot, but ${why}. A person may pass --in-place instead.`,
  );

/** Throws what `refuse` makes of the reason why the project cannot have a snapshot. */
export async function inspectCheckout(project: string, refuse = refuseWriters): Promise<Checkout> {
  const version = await look(["version"], project).catch(() => "no git");
  const [major = 0, minor = 0] = (/(\d+)\.(\d+)/.exec(version) ?? []).slice(1).map(Number);
  if (major * 1000 + minor < MIN_GIT[0] * 1000 + MIN_GIT[1])
    throw refuse(`that needs git ${MIN_GIT.join(".")}, and here is ${version}`);
  const facts = await look(
    ["rev-parse", "--show-toplevel", "--show-prefix", "--git-common-dir", "--show-object-format"],
    project,
  ).catch((error) => {
    throw refuse(/not a git repo/.test(messageOf(error)) ? `${project} is not in a git repository` : messageOf(error));
  });
  const [top = "", prefix = "", commonDir = "", objectFormat = ""] = facts.split("\n");
  const [commit, branch] = await Promise.all([
    look(["rev-parse", "--quiet", "--verify", "HEAD"], top, [1]),
    look(["symbolic-ref", "--quiet", "--short", "HEAD"], top, [1]),
  ]);
  if (!commit) throw refuse(`${top} has no commit yet`);
  return {
    // Git for Windows prints C:/a/b.
    top: resolve(top),
    prefix,
    commonDir: resolve(realpathSync(project), commonDir),
    objectFormat,
    commit,
    branch: branch || undefined,
  };
}

const isNamedIn = (names: readonly string[], path: string): boolean =>
  names.some((name) => `/${path}`.endsWith(`/${name.trim().replace(/^\.?\/|\/$/g, "")}`));

/** The files that are tracked or not ignored. Those of submodules and nested repositories count as plain files. */
export async function filesBelow(top: string, folder: string, copied: readonly string[]): Promise<string[]> {
  const [tracked, untracked] = await Promise.all([
    look(["ls-files", "-z", "--stage"], join(top, folder)),
    look(["ls-files", "-z", "--others", "--exclude-standard"], join(top, folder)),
  ]);
  const listed = [
    ...entriesOf(tracked).map((row) => row.slice(row.indexOf("\t") + 1) + (row.startsWith("160000") ? "/" : "")),
    // A node_modules that is a symlink is not ignored by "node_modules/". As a link it would expose the real one.
    ...entriesOf(untracked).filter((path) => !isNamedIn(copied, path) && !isNamedAsByProduct(path)),
  ].map((path) => folder + path);
  const nested = listed.filter((path) => path.endsWith("/") && existsSync(join(top, path, ".git")));
  const inner = await Promise.all(nested.map((path) => filesBelow(top, path, copied)));
  return [...listed.filter((path) => !path.endsWith("/")), ...inner.flat()];
}

/** What a snapshot holds. `also` adds paths even if they are ignored. pi's credentials and runs are never part of it. */
export async function listFiles(
  { top }: Checkout,
  agentDir: string,
  copied: readonly string[],
  also: readonly string[] = [],
) {
  const home = realLocation(agentDir);
  const hidden = [...secretsOf(home), runsFolderOf(home)]
    .filter((path) => isInside(top, path))
    .map((path) => pathFrom(top, path));
  const candidates = [...new Set([...(await filesBelow(top, "", copied)), ...also])].filter(
    (path) => !hidden.some((secret) => path === secret || path.startsWith(`${secret}/`)),
  );
  return distinctFiles(top, candidates);
}

/** Those of the paths that the checkout passes through a filter. */
export async function filteredAmong(top: string, paths: readonly string[]): Promise<string[]> {
  const keys = await look(
    ["config", "-z", "--name-only", "--get-regexp", "^filter\\..*\\.(clean|smudge|process)$"],
    top,
    [1],
  );
  const drivers = new Set(entriesOf(keys).map((key) => key.slice("filter.".length, key.lastIndexOf("."))));
  if (drivers.size === 0 || paths.length === 0) return [];
  const input = inputOf(paths);
  const fields = (await git(["check-attr", "-z", "--stdin", "filter"], { cwd: top, input })).split("\0");
  return paths.filter((_path, nth) => drivers.has(fields[nth * 3 + 2] ?? ""));
}

/** The uncommitted paths, and the ignored ones that `copied` names. */
export async function surveyCheckout({ top }: Checkout, copied: readonly string[]) {
  const rows = statusRows(
    await look(["status", "--porcelain", "-z", "--no-renames", "--ignored=matching", "--untracked-files=all"], top),
  );
  const isCopied = ({ code, path }: (typeof rows)[number]) =>
    (code === "!!" || code === "??") && basename(path) !== ".git" && isNamedIn(copied, path.replace(/\/$/, ""));
  const isIgnored = ({ code, path }: (typeof rows)[number]) =>
    code === "!!" || (code === "??" && isNamedAsByProduct(path));
  return {
    dirty: rows.filter((row) => !isIgnored(row) && !isCopied(row)).map(({ path }) => path),
    copies: rows.filter(isCopied).map(({ path }) => path.replace(/\/$/, "")),
  };
}

/** The tracked files that git is told not to look at, as those outside a sparse checkout are. */
export async function skippedFiles({ top }: Checkout): Promise<string[]> {
  const rows = entriesOf(await look(["ls-files", "-z", "-t"], top));
  return rows.filter((row) => row.startsWith("S ")).map((row) => row.slice(2));
}

export async function carriedSettingsOf(folder: string): Promise<Record<string, string>> {
  const listed = await look(["config", "-z", "--get-regexp", CARRIED_SETTINGS], folder, [1]);
  return Object.fromEntries(entriesOf(listed).map((entry) => [...entry.split("\n"), "true"]));
}

/** What a private repository needs to look like this one. */
export async function describeRepository(checkout: Checkout) {
  const { top, commonDir } = checkout;
  const [refs, index, skipped, settings, excludesFile] = await Promise.all([
    look(["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"], top),
    gitBytes(["ls-files", "-z", "--stage"], { cwd: top }),
    skippedFiles(checkout),
    carriedSettingsOf(top),
    look(["config", "--type=path", "core.excludesFile"], top, [1]),
  ]);
  const globalExcludes =
    excludesFile || join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "git", "ignore");
  const lenientText = (path: string) => (existsSync(path) && path !== NULL_DEVICE ? (readText(path) ?? "") : "");
  return {
    refs,
    index: index.bytes,
    skipped,
    settings,
    excludes: [
      ...BY_PRODUCTS,
      ...[resolve(top, globalExcludes), join(commonDir, "info", "exclude")].map(lenientText),
    ].join("\n"),
    attributes: lenientText(join(commonDir, "info", "attributes")),
    shallow: lenientText(join(commonDir, "shallow")),
  };
}
