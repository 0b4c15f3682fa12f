// A read-only git, by typed parameters. Nothing that an agent writes becomes an option, a shell word or a pattern.
import { resolve } from "node:path";
import { DEFAULT_MAX_BYTES, defineTool, truncateHead } from "@earendil-works/pi-coding-agent";
import { execa } from "execa";
import { type Static, Type } from "typebox";
import type { Authority } from "../../../policy/guard.ts";
import { isInside } from "../../../policy/paths.ts";
import { pathFrom } from "../../workspace/names.ts";

const TIMEOUT_MS = 60_000;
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

const pathOf = ({ path }: Input, { cwd, root }: Authority) => pathFrom(root, resolve(cwd, path || ".")) || ".";
const showsFile = (input: Input, authority: Authority) =>
  input.command === "show" && pathOf(input, authority) !== "." && !input.summary;

function argumentsFor(input: Input, authority: Authority, summary = input.summary ? ["--numstat"] : []): string[] {
  const { root, secrets } = authority;
  const path = pathOf(input, authority);
  const hidden = secrets.filter((secret) => isInside(root, secret)).map((secret) => pathFrom(root, secret));
  const paths = ["--", `:(literal)${path}`, ...hidden.map((secret) => `:(exclude,literal)${secret}`)];
  const revision = input.revision?.trim() ? [commitsOf(input.revision.trim())] : [];
  switch (input.command) {
    case "status":
      return ["status", "--short", "--branch", "--ignore-submodules=dirty", "--untracked-files=all", ...paths];
    case "diff":
      return ["diff", ...PLAIN_DIFF, ...summary, ...(input.staged ? ["--cached"] : []), ...revision, ...paths];
    case "log": {
      const format = ["--date=short", "--format=%h %ad %an: %s", `--max-count=${input.limit ?? 20}`];
      return ["log", ...PLAIN_DIFF, ...format, ...summary, ...revision, ...paths];
    }
    case "show":
      if (!showsFile(input, authority)) return ["show", ...PLAIN_DIFF, ...summary, revision[0] ?? "HEAD", ...paths];
      return ["cat-file", "-p", `${revision[0] ?? "HEAD"}:./${path}`];
    case "blame": {
      if (path === ".") throw new Error('blame needs a "path".');
      const lines = input.startLine || input.endLine ? [`-L${input.startLine ?? 1},${input.endLine ?? ""}`] : [];
      return ["blame", "--no-textconv", "--date=short", ...lines, ...revision, "--", path];
    }
  }
}

function runGit(args: string[], { root, gitEnv }: Authority, cancelSignal: AbortSignal | undefined) {
  const config = SAFE_CONFIG.flatMap((setting) => ["-c", setting]);
  return execa("git", ["--no-pager", "--no-optional-locks", ...config, ...args], {
    cwd: root,
    // A fetch would reach the network with the user's credentials, whatever the run may do.
    env: { ...gitEnv, GIT_NO_LAZY_FETCH: "1", GIT_TERMINAL_PROMPT: "0", LC_ALL: "C" },
    stdin: "ignore",
    cancelSignal,
    timeout: TIMEOUT_MS,
    maxBuffer: DEFAULT_MAX_BYTES * 2,
    reject: false,
  });
}

export function createGitTool(authority: Authority) {
  return defineTool({
    name: "git",
    label: "git",
    description:
      "Read the git repository. diff with no revision shows unstaged changes; with revision HEAD, all uncommitted ones. " +
      "Untracked files appear in status only. Paths in the output start at the project's root.",
    parameters: Parameters,
    async execute(_id, input, signal) {
      const run = (args: string[]) => runGit(args, authority, signal);
      let result = await run(argumentsFor(input, authority));
      let note = "";
      if (result.failed && !result.isMaxBuffer && MISSING_OBJECT.test(result.stderr)) {
        if (input.command === "blame" || showsFile(input, authority))
          throw new Error(`${PARTIAL_CLONE} log still works.`);
        result = await run(argumentsFor(input, authority, NAMES_ONLY));
        note = `\n\n[${PARTIAL_CLONE} So only the files' names are shown.]`;
      }
      if (result.failed && !result.isMaxBuffer) throw new Error(result.stderr || result.shortMessage);
      const { content, truncated } = truncateHead(result.stdout);
      if (truncated) note += '\n\n[Cut here. Narrow it with "path", or use "summary".]';
      return { content: [{ type: "text", text: content + note || "(nothing)" }], details: undefined };
    },
  });
}
