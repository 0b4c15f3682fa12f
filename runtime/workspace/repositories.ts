// A run's two private repositories. Both borrow the user's objects, and neither can change the user's repository.
//   trees.git  ours alone: the snapshot and every change, byte for byte
//   home.git   the pattern of each agent's .git: the user's refs, branch and index, and no way to push
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { readJson, writing } from "../common/files.ts";
import { type Checkout, describeRepository, filteredAmong } from "./checkout.ts";
import { configText, entriesOf, git, look, NULL_DEVICE, OUR_GIT } from "./git.ts";
import { decodeNames } from "./names.ts";

export const treesDirIn = (dir: string): string => join(dir, "trees.git");
export const homeDirIn = (dir: string): string => join(dir, "home.git");

/** No conversion, filter or driver that a .gitattributes file could ask for. */
const RAW_ATTRIBUTES = "* -text -filter -ident !eol !working-tree-encoding !diff !merge\n";

const SUBMODULES = "info/submodules.json";

export const submodulesIn = (dir: string) => (readJson(join(homeDirIn(dir), SUBMODULES)) ?? []) as string[];

function writeFiles(dir: string, files: Record<string, string>): void {
  writing(dir, () => {
    for (const folder of ["objects/info", "refs"]) mkdirSync(join(dir, folder), { recursive: true });
    for (const [name, text] of Object.entries(files).filter(([, content]) => content)) {
      mkdirSync(dirname(join(dir, name)), { recursive: true });
      writeFileSync(join(dir, name), text);
    }
  });
}

const formatSettings = (objectFormat: string) => ({
  "core.repositoryformatversion": "1",
  "extensions.objectformat": objectFormat,
  "gc.auto": "0",
  "maintenance.auto": "false",
});

export function createTreesRepository(
  dir: string,
  objectFormat: string,
  excludes: string,
  settings: Record<string, string> = {},
): void {
  const fileSystem = Object.entries(settings).filter(([key]) => /^core\.(?!autocrlf|eol)/.test(key));
  writeFiles(treesDirIn(dir), {
    HEAD: "ref: refs/heads/unborn\n",
    config: configText({
      ...formatSettings(objectFormat),
      ...Object.fromEntries(fileSystem),
      "merge.directoryRenames": "false",
      "core.excludesFile": NULL_DEVICE,
    }),
    "info/attributes": RAW_ATTRIBUTES,
    "info/exclude": excludes,
  });
}

export interface Home {
  objectFormat: string;
  commit: string;
  branch: string | undefined;
  /** As in packed-refs. */
  refs: string;
  /** As `git ls-files -z --stage` prints it. */
  index: Uint8Array;
  /** The files that git must not look at or write: those left out on purpose, and those that need a filter. */
  skipped?: string[];
  /** As in info/attributes. */
  attributes?: string;
  settings: Record<string, string>;
  excludes: string;
  shallow: string;
}

export async function createHomeRepository(dir: string, home: Home): Promise<void> {
  const identity = { "user.name": "pi workflow agent", "user.email": "agent@localhost" };
  const harmless = {
    "core.hooksPath": NULL_DEVICE,
    "core.fsmonitor": "false",
    "commit.gpgSign": "false",
    'url "no-push://".pushInsteadOf': "",
  };
  const submodules = entriesOf(decodeNames(Buffer.from(home.index))).filter((row) => row.startsWith("160000"));
  writeFiles(homeDirIn(dir), {
    HEAD: `${home.branch ? `ref: refs/heads/${home.branch}` : home.commit}\n`,
    config: configText({ ...formatSettings(home.objectFormat), ...identity, ...home.settings, ...harmless }),
    "packed-refs": home.refs && `${home.refs}\n`,
    "info/exclude": home.excludes,
    "info/attributes": home.attributes ?? "",
    shallow: home.shallow,
    [SUBMODULES]: JSON.stringify(submodules.map((row) => row.slice(row.indexOf("\t") + 1))),
  });
  const options = { cwd: dir, env: { ...OUR_GIT, GIT_DIR: homeDirIn(dir) } };
  await git(["update-index", "-z", "--index-info"], { ...options, input: home.index });
  if (home.skipped?.length)
    await git(["update-index", "--skip-worktree", "-z", "--stdin"], { ...options, input: home.skipped.join("\0") });
}

/** Written again at each use, as the run or the project may have moved. */
export function borrowObjects(dir: string, objectsDir: string): void {
  for (const gitDir of [treesDirIn(dir), homeDirIn(dir)])
    writeFiles(gitDir, { "objects/info/alternates": `${objectsDir}\n` });
}

export const objectsDirOf = ({ commonDir }: Checkout): string => join(commonDir, "objects");

export async function createRepositories(
  dir: string,
  checkout: Checkout,
  dirty: string[],
  withheld: ReadonlySet<string>,
): Promise<void> {
  const home = { ...checkout, ...(await describeRepository(checkout)) };
  // An agent's git would show these as changed, and its `git checkout` or `git reset` would write the stored bytes.
  const [isDirty, tracked] = [new Set(dirty), entriesOf(await look(["ls-files", "-z"], checkout.top))];
  home.skipped = home.skipped.concat((await filteredAmong(checkout.top, tracked)).filter((path) => !isDirty.has(path)));
  home.skipped = home.skipped.concat(tracked.filter((path) => withheld.has(path)));
  createTreesRepository(dir, checkout.objectFormat, home.excludes, home.settings);
  await createHomeRepository(dir, home);
  borrowObjects(dir, objectsDirOf(checkout));
}
