// A read-only git, by typed parameters. Nothing that an agent writes becomes an option, a shell word or a pattern.
import { resolve } from "node:path";
import { defineTool } from "@earendil-works/pi-coding-agent";
import { execa } from "execa";
import { type Static, Type } from "typebox";
import type { Authority } from "../../../policy/guard.ts";
import { isInside } from "../../../policy/paths.ts";
import { messageOf, WorkflowError } from "../../common/errors.ts";
import { isBinary, MIB } from "../../common/files.ts";
import { someOf } from "../../common/text.ts";
import { entriesOf, git, inherited } from "../../workspace/git.ts";
import { pathFrom } from "../../workspace/names.ts";
import { hashIn, pinnedAt, type Repository, type Submodule, submodulesOf } from "../../workspace/submodules.ts";
import { checkNotUntrackedStash, withheldInGit } from "./git-withheld.ts";
import { pageOf } from "./pages.ts";

const TIMEOUT_MS = 60_000;
const MAX_OUTPUT_BYTES = 16 * MIB;
const Count = (description: string) => Type.Optional(Type.Integer({ minimum: 1, description }));

const Parameters = Type.Object({
  command: Type.Unsafe<"status" | "diff" | "log" | "show" | "blame">({
    type: "string",
    enum: ["status", "diff", "log", "show", "blame"],
  }),
  revision: Type.Optional(Type.String({ description: "A commit; for diff and log also a range, such as main...HEAD" })),
  path: Type.Optional(Type.String({ description: "Only this file or folder. With show: the file as of the revision" })),
  staged: Type.Optional(Type.Boolean({ description: "diff: the staged changes" })),
  summary: Type.Optional(Type.Boolean({ description: "diff, log, show: file names and line counts only" })),
  limit: Count("log: how many commits (default 20)"),
  startLine: Count("blame: the first line"),
  endLine: Count("blame: the last line"),
  offset: Count("The line of a long output to go on from"),
});
type Input = Static<typeof Parameters>;

/** Settings by which a plain look would start a program or write the index. */
const SAFE_CONFIG = [
  "core.fsmonitor=false",
  "diff.autoRefreshIndex=false",
  "log.showSignature=false",
  "core.quotePath=false",
];
const PLAIN_DIFF = [
  "--no-ext-diff",
  "--no-textconv",
  "--no-color",
  "--relative",
  "--submodule=short",
  "--ignore-submodules=dirty",
];

/** A fetch would reach the network with the user's credentials, whatever the run may do. */
const NO_FETCH = { GIT_NO_LAZY_FETCH: "1", GIT_TERMINAL_PROMPT: "0" };

const NAMES_ONLY = ["--name-status", "--no-renames"];
/** How git says that it lacks an object which it knows of: in the checkout, and in a worktree's repository. */
const MISSING_OBJECT =
  /^fatal: (could not fetch \w+ from promisor|unable to read (tree |object )?\(?[0-9a-f]{40}|Cannot read blob|Not a valid object name \S+:\.\/)/m;
const PARTIAL_CLONE =
  "This clone has not fetched that version's content, as in a partial clone, and agents do not fetch.";

/** Each end is forced to be a commit: a blob or a tree, named by its hash, could lie outside the project. */
function commitsOf(revision: string): string {
  if (!/^[\p{L}\p{N}_@.][\p{L}\p{N}_@./~^{}+#-]*$/u.test(revision)) {
    throw new Error(`"${revision}" is not a revision. Give a commit, a branch or a range; a file goes in "path".`);
  }
  return revision.replace(/^(.*?)(?:(\.{2,3})(.*))?$/, (_all, from: string, dots?: string, to?: string) =>
    dots ? `${from || "HEAD"}^{commit}${dots}${to || "HEAD"}^{commit}` : `${from}^{commit}`,
  );
}

/** One question to one repository: the project's, or a submodule's. */
interface Look {
  input: Input;
  repository: Repository;
  /** The repository's folder in the project, with a final "/", or empty. */
  prefix: string;
  /** From that folder. */
  path: string;
  /** A commit or a range, as git is given it. */
  revision: string | undefined;
  authority: Authority;
  signal: AbortSignal | undefined;
  notes: Set<string>;
  /** From the repository's folder. */
  withheld?: string[];
}

const showsFile = ({ input, path }: Look) => input.command === "show" && path !== "." && !input.summary;

function argumentsFor(look: Look, summary = look.input.summary ? ["--numstat"] : []): string[] {
  const { input, repository, prefix, path, authority } = look;
  const { cwd } = repository;
  const hidden = authority.secrets.filter((secret) => isInside(cwd, secret)).map((secret) => pathFrom(cwd, secret));
  const excluded = [...hidden, ...(look.withheld ?? [])].map((file) => `:(exclude,literal)${file}`);
  const paths = ["--", `:(literal)${path}`, ...excluded];
  const revision = look.revision ? [look.revision] : [];
  const diff = [...PLAIN_DIFF, `--src-prefix=a/${prefix}`, `--dst-prefix=b/${prefix}`, ...summary];
  if (prefix) diff.push("--no-renames");
  switch (input.command) {
    case "status": {
      const form = prefix ? ["--no-branch", "--no-renames"] : ["--branch"];
      return ["status", "--short", ...form, "--ignore-submodules=dirty", "--untracked-files=all", ...paths];
    }
    case "diff":
      return ["diff", ...diff, ...(input.staged ? ["--cached"] : []), ...revision, ...paths];
    case "log": {
      const format = ["--date=short", "--format=%h %ad %an: %s", `--max-count=${input.limit ?? 20}`];
      return ["log", ...diff, ...format, ...revision, ...paths];
    }
    case "show":
      if (!showsFile(look)) return ["show", ...diff, revision[0] ?? "HEAD", ...paths];
      return ["cat-file", "-p", `${revision[0] ?? "HEAD"}:./${path}`];
    case "blame": {
      if (path === ".") throw new Error('blame needs a "path".');
      const lines = input.startLine || input.endLine ? [`-L${input.startLine ?? 1},${input.endLine ?? ""}`] : [];
      return ["blame", "--no-textconv", "--date=short", ...lines, ...revision, "--", path];
    }
  }
}

function runGit(args: string[], { repository, signal }: Look) {
  const config = SAFE_CONFIG.flatMap((setting) => ["-c", setting]);
  return execa("git", ["--no-pager", "--no-optional-locks", ...config, ...args], {
    cwd: repository.cwd,
    env: { ...inherited(), ...repository.env, LC_ALL: "C" },
    extendEnv: false,
    stdin: "ignore",
    cancelSignal: signal,
    timeout: TIMEOUT_MS,
    maxBuffer: MAX_OUTPUT_BYTES,
    reject: false,
  });
}

/** The files whose content the output would have, and that the agent may not see. */
async function withheldFrom(look: Look, givesContent: boolean): Promise<string[]> {
  const { input, repository, prefix, path, revision, authority } = look;
  if (input.command === "status" || input.command === "log" || (input.summary && !givesContent)) return [];
  if (revision) await checkNotUntrackedStash(revision, repository);
  if (givesContent) return withheldInGit([path], repository, prefix, authority);
  const { stdout } = await runGit(argumentsFor(look, ["--name-only", "-z", "--no-renames", "--format="]), look);
  return withheldInGit(entriesOf(stdout), repository, prefix, authority);
}

async function ownOutputOf(asked: Look): Promise<string> {
  const { input, prefix, path, notes } = asked;
  const givesContent = input.command === "blame" || showsFile(asked);
  const withheld = await withheldFrom(asked, givesContent);
  const refusal = `Withheld, as secret or denied: ${someOf(withheld.map((file) => prefix + file))}.`;
  if (withheld.length > 0 && givesContent) throw new WorkflowError("policy_denied", refusal);
  if (withheld.length > 0) notes.add(refusal);
  const look = { ...asked, withheld };
  let result = await runGit(argumentsFor(look), look);
  if (result.failed && !result.isMaxBuffer && MISSING_OBJECT.test(result.stderr)) {
    if (givesContent) throw new Error(`${PARTIAL_CLONE} log still works.`);
    result = await runGit(argumentsFor(look, NAMES_ONLY), look);
    notes.add(`${PARTIAL_CLONE} So only the files' names are shown.`);
  }
  if (result.isMaxBuffer) notes.add('There is more than can be paged. Narrow it with "path", or use "summary".');
  else if (result.failed) throw new Error(result.stderr || result.shortMessage);
  if (givesContent && isBinary(result.stdout)) throw new Error(`${prefix}${path} is binary or UTF-16, not UTF-8 text.`);
  // git takes a prefix for the names in a patch, and not for those in a list.
  const beforeName = input.command === "status" ? /^.. "?/gm : /^([\d-]+\t[\d-]+|[AMDT])\t"?/gm;
  return prefix && !givesContent ? result.stdout.replace(beforeName, (start) => start + prefix) : result.stdout;
}

/** The revision with a submodule's commit for each of its parent's. One that the parent lacks is the submodule's own. */
async function revisionIn(submodule: Submodule, { input, repository, revision }: Look): Promise<string | undefined> {
  const isDiff = input.command === "diff";
  if (!revision) {
    if (!isDiff) return undefined;
    if (!input.staged) return submodule.commit;
    return `${(await pinnedAt(repository, "HEAD", submodule)) ?? (await emptyTreeOf(submodule))}..${submodule.commit}`;
  }
  let [from = "", dots, to = ""] = revision.split(/(\.{2,3})/);
  if (!(await hashIn(repository, from))) return revision;
  if (isDiff && dots === "...") [from, dots] = [await git(["merge-base", from, to], repository), ".."];
  const pinned = async (commit: string) =>
    (await pinnedAt(repository, commit, submodule)) ?? (await emptyTreeOf(submodule));
  if (dots) return `${await pinned(from)}${dots}${await pinned(to)}`;
  return isDiff && input.staged ? `${await pinned(from)}..${submodule.commit}` : pinned(from);
}

const emptyTreeOf = (repository: Repository) =>
  git(["hash-object", "-t", "tree", "--stdin"], { ...repository, input: "" });

async function lookInto(submodule: Submodule, path: string, look: Look): Promise<Look> {
  const revision = look.input.command === "status" ? undefined : await revisionIn(submodule, look);
  const [input, prefix] = [{ ...look.input, staged: false }, `${look.prefix}${submodule.path}/`];
  return { ...look, input, repository: submodule, prefix, path, revision };
}

/** A path in a submodule is that repository's to answer for. A status or diff takes in the submodules below its path. */
async function outputOf(look: Look): Promise<string> {
  const { input, repository, path, notes } = look;
  // Outside a repository, git's own words say so best.
  const submodules = await submodulesOf(repository).catch(() => []);
  const owner = submodules.find((submodule) => `${path}/`.startsWith(`${submodule.path}/`));
  if (owner) return outputOf(await lookInto(owner, path.slice(owner.path.length + 1) || ".", look));
  const outputs = [await ownOutputOf(look)];
  if (input.command !== "status" && input.command !== "diff") return outputs.join();
  for (const submodule of submodules.filter((below) => path === "." || below.path.startsWith(`${path}/`))) {
    try {
      outputs.push(await outputOf(await lookInto(submodule, ".", look)));
    } catch (error) {
      notes.add(`The changes in the submodule ${look.prefix}${submodule.path} are missing: ${messageOf(error)}`);
    }
  }
  return outputs.filter(Boolean).join("\n");
}

export function createGitTool(authority: Authority) {
  const { cwd, root, gitEnv, standsFor = root } = authority;
  return defineTool({
    name: "git",
    label: "git",
    description:
      "Read the git repository. diff with no revision shows unstaged changes; with revision HEAD, all uncommitted ones. " +
      "Untracked files appear in status only. Paths in the output start at the project's root.",
    parameters: Parameters,
    async execute(_id, input, signal) {
      const notes = new Set<string>();
      const output = await outputOf({
        input,
        repository: { cwd: root, env: { ...gitEnv, ...NO_FETCH }, checkout: standsFor },
        prefix: "",
        path: pathFrom(root, resolve(cwd, input.path || ".")) || ".",
        revision: input.revision?.trim() ? commitsOf(input.revision.trim()) : undefined,
        authority,
        signal,
        notes,
      });
      const text = [pageOf(output, input.offset), ...[...notes].map((note) => `[${note}]`)].join("\n\n");
      return { content: [{ type: "text", text: text || "(nothing)" }], details: undefined };
    },
  });
}
