// agent.files() and agent.read(): the files that an agent of the same scope would see, behind the same guard.
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import type { Ceiling } from "../../policy/ceiling.ts";
import { isInside, realLocation, secretsOf } from "../../policy/paths.ts";
import { failureOf, messageOf, WorkflowError } from "../common/errors.ts";
import { isBinary, MIB, NotText, readText } from "../common/files.ts";
import type { RunFolder } from "../store/folder.ts";
import { runsFolderOf } from "../store/run-index.ts";
import type { Base } from "./base.ts";
import { filesBelow } from "./checkout.ts";
import { entriesOf, git, OUR_GIT, statusRows } from "./git.ts";
import { existingFiles } from "./listing.ts";
import { pathsMatching, selfAndFolders } from "./patterns.ts";
import { removeFolder } from "./removal.ts";
import { createTreesRepository, homeDirIn } from "./repositories.ts";
import { type Sources, sourcesIn } from "./sources.ts";
import { hashIn, pinnedAt, type Repository, submodulesOf } from "./submodules.ts";
import { Trees } from "./trees.ts";
import { checkerOfParts, checkFile, describeWithheld, type FileBounds, withheldAmong } from "./withheld.ts";
import type { Workspace } from "./workspace.ts";
import { Worktrees } from "./worktrees.ts";

const MAX_FILE_BYTES = 4 * MIB;
const MAX_FILES = 100_000;

type PartCheck = Awaited<ReturnType<typeof checkerOfParts>>;

interface Site {
  project: string;
  agentDir: string;
  ceiling: Pick<Ceiling, "files">;
}

/** Where one call looks. */
interface View {
  /** The project, or its copy. */
  root: string;
  /** For the user's history, with these files as its working tree. */
  history: Repository;
  /** Relative to `root`, without the ignored ones. */
  paths(): Promise<string[]>;
}

/** git still reads the .gitignore files, with an empty repository standing in. */
async function filesOutsideGit(project: string): Promise<string[]> {
  const dir = mkdtempSync(join(tmpdir(), "pi-workflow-"));
  try {
    createTreesRepository(dir, "sha1", "");
    const options = new Trees(dir).over(project, join(dir, "index"));
    const listed = entriesOf(await git(["ls-files", "-z", "--others", "--exclude-standard"], options));
    const inner = await Promise.all(listed.map((path) => (path.endsWith("/") ? filesBelow(project, path, []) : path)));
    return inner.flat();
  } finally {
    await removeFolder(dir);
  }
}

const isOutsideGit = (error: unknown) => /not a git repo/.test(messageOf(error));

/** What differs from a commit, committed or not. A folder stands for all its files. Paths start at the repository's `cwd`. */
async function changedFrom(commit: string, repository: Repository): Promise<string[]> {
  const look = (args: string[]) => git(["--no-optional-locks", ...args], repository);
  const scope = ["-z", "--no-renames", "--ignore-submodules=dirty", "--", "."];
  const [prefix, committed, status, submodules] = await Promise.all([
    look(["rev-parse", "--show-prefix"]),
    look(["diff-tree", "-r", "--name-only", commit, "HEAD", ...scope]),
    look(["status", "--porcelain", "--untracked-files=all", ...scope]),
    submodulesOf(repository),
  ]);
  const inner = await Promise.all(
    submodules.map(async (submodule) => {
      const pinned = await pinnedAt(repository, commit, submodule);
      // It is new, or its clone is shallow.
      if (!pinned || !(await hashIn(submodule, `${pinned}^{commit}`))) return submodule.path;
      return (await changedFrom(pinned, submodule)).map((path) => `${submodule.path}/${path}`);
    }),
  );
  const own = [...entriesOf(committed), ...statusRows(status).map(({ path }) => path)]
    .map((path) => path.slice(prefix.length).replace(/\/$/, ""))
    .filter((path) => !submodules.some((submodule) => submodule.path === path));
  return [...own, ...inner.flat()];
}

/** Like a pull request, it counts from where HEAD parted from the revision. */
async function changedSince(revision: string, history: Repository): Promise<Set<string>> {
  const refuse = (why: string) => new WorkflowError("not_found", `changedSince: ${why}.`);
  const commit = await hashIn(history, `${revision}^{commit}`).catch((error) => {
    throw isOutsideGit(error) ? refuse("the project is not in a git repository") : error;
  });
  if (!/^[0-9a-f]+$/.test(commit)) throw refuse(`there is no commit, branch or tag "${revision}"`);
  const fork = await git(["merge-base", commit, "HEAD"], { ...history, accept: [1] });
  if (!fork) throw refuse(`HEAD shares no history with "${revision}". In a shallow clone, fetch more of it`);
  return new Set(await changedFrom(fork, history));
}

export class ProjectFiles {
  readonly #site: Site;
  readonly #secrets = new Map<string, string[]>();
  /** Absent if the agents work in the checkout. */
  readonly #snapshot: { trees: Trees; worktrees: Worktrees; tree: string; prefix: string } | undefined;

  constructor(site: Site, { workDir }: RunFolder, base: Base | undefined, workspace: Workspace | undefined) {
    this.#site = site;
    if (!base) return;
    const { tree, prefix } = base.fact;
    // A run that only reads, on a cluster, has its snapshot in its work folder, which goes when the run ends.
    const trees = workspace?.trees ?? new Trees(workDir);
    const bare = { checkoutTop: "", copies: [], setup: [], prefix, baseTree: tree };
    this.#snapshot = { trees, worktrees: workspace?.worktrees ?? new Worktrees(workDir, trees, bare), tree, prefix };
  }

  /** `path` is relative to the project. `tree` is the scope's, in a run with a workspace. */
  read(asked: { path: string; nullIfNotText?: true }, tree: string | undefined): Promise<string | null> {
    const { path, nullIfNotText } = asked;
    return this.#within(tree, async ({ root }) => {
      const file = join(root, path);
      await checkFile(file, "read", { ...this.#boundsOf(root), secrets: this.#secretsNear(root) });
      try {
        const text = readText(file, { maxBytes: MAX_FILE_BYTES });
        if (text && isBinary(text)) throw new NotText(file, "it is binary or UTF-16. Save text as UTF-8");
        if (text !== undefined) return text;
      } catch (error) {
        if (nullIfNotText && error instanceof NotText) return null;
        throw error;
      }
      throw new WorkflowError("not_found", `There is no file ${path}. agent.files() tells whether one exists.`);
    });
  }

  /** For a file that is read in parts. In a run that only reads it is the checkout's, as data is often ignored. */
  inParts<T>(path: string, tree: string | undefined, work: (file: string, check: PartCheck) => Promise<T>): Promise<T> {
    const inRoot = async ({ root }: Pick<View, "root">) => {
      const [file, bounds] = [join(root, path), this.#boundsOf(root)];
      await checkFile(file, "read", { ...bounds, secrets: this.#secretsNear(root) });
      return work(file, await checkerOfParts(file, bounds));
    };
    return tree === undefined ? inRoot({ root: this.#site.project }) : this.#within(tree, inRoot);
  }

  list(
    asked: { patterns: string[]; changedSince: string | undefined },
    tree: string | undefined,
    warn: (message: string) => void,
  ): Promise<string[]> {
    return this.#within(tree, async ({ root, history, paths }) => {
      const revision = asked.changedSince;
      const changed = revision === undefined ? undefined : await changedSince(revision, history);
      const hidden = this.#hiddenPaths();
      const matches = pathsMatching([...new Set(await paths())], asked.patterns).filter((path) => {
        const names = selfAndFolders(path);
        return !names.some((name) => hidden.has(name)) && (!changed || names.some((name) => changed.has(name)));
      });
      if (matches.length > MAX_FILES) {
        const message = `agent.files() found ${matches.length} files, and the limit is ${MAX_FILES}. Narrow the patterns.`;
        throw new WorkflowError("output_limit", message);
      }
      const files = await existingFiles(root, matches, { withSymlinks: false });
      const withheld = new Set(await withheldAmong(root, files, this.#boundsOf(root), MAX_FILE_BYTES));
      if (withheld.size > 0) warn(describeWithheld([...withheld].sort()));
      return files.filter((path) => !withheld.has(path)).sort();
    });
  }

  withSources<T>(tree: string | undefined, work: (sources: Sources) => Promise<T>): Promise<T> {
    return this.#within(tree, ({ root }) =>
      work(sourcesIn({ ...this.#boundsOf(root), secrets: this.#secretsNear(root) })),
    );
  }

  #boundsOf(root: string): FileBounds {
    const { project, ceiling } = this.#site;
    return { root, files: ceiling.files, standsFor: root === project ? undefined : project };
  }

  /** The guard looks up each secret for each path. No path inside `root` can lead to the others. */
  #secretsNear(root: string): string[] {
    const isNear = (secret: string) => isInside(realLocation(root), secret) || isInside(secret, realLocation(root));
    const near = this.#secrets.get(root) ?? secretsOf(this.#site.agentDir).filter((path) => isNear(realLocation(path)));
    this.#secrets.set(root, near);
    return near;
  }

  /** pi's credentials and runs, where they lie inside the project. */
  #hiddenPaths(): Set<string> {
    const { project, agentDir } = this.#site;
    const root = realLocation(project);
    const places = [...secretsOf(agentDir), runsFolderOf(agentDir)].map((path) => realLocation(path));
    return new Set(places.filter((path) => isInside(root, path)).map((path) => relative(root, path)));
  }

  async #within<T>(given: string | undefined, work: (view: View) => Promise<T>): Promise<T> {
    const { project } = this.#site;
    const attempt = (view: View) =>
      work(view).catch((error) => {
        const { kind, message } = failureOf(error, "invalid_file");
        throw new WorkflowError(kind, message.replaceAll(view.root, project), { cause: error });
      });
    if (!this.#snapshot) {
      const paths = () =>
        filesBelow(project, "", []).catch((error) =>
          isOutsideGit(error) ? filesOutsideGit(project) : Promise.reject(error),
        );
      return attempt({ root: project, history: { cwd: project, checkout: project }, paths });
    }
    const { trees, worktrees, prefix } = this.#snapshot;
    const tree = given ?? this.#snapshot.tree;
    const { worktree, release } = await worktrees.lease({ tree, isWriter: false, runsCommands: false });
    const root = join(worktree.top, prefix).replace(/\/$/, "");
    const env = { ...OUR_GIT, GIT_DIR: homeDirIn(trees.dir), GIT_WORK_TREE: worktree.top };
    const paths = async () =>
      entriesOf(await git(["ls-tree", "-r", "-z", "--name-only", tree], trees.options()))
        .filter((path) => path.startsWith(prefix))
        .map((path) => path.slice(prefix.length));
    return attempt({ root, history: { cwd: root, env, checkout: project }, paths }).finally(release);
  }
}
