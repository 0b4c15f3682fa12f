import { execFile } from "node:child_process";
import { WorkflowError } from "../common/errors.ts";
import { headline } from "../common/text.ts";
import { decodeNames, encodeNames } from "./names.ts";

/** Git for Windows knows it by this name too, and refuses the one that node:os gives there. */
export const NULL_DEVICE = "/dev/null";

export interface GitOptions {
  cwd: string;
  env?: Record<string, string>;
  input?: string | Uint8Array;
  /** Exit codes that are answers, not failures. */
  accept?: number[];
}

/** No configuration but the repository's own, and an identity and a date of ours, so that equal commits are equal. */
export const OUR_GIT: Record<string, string> = {
  GIT_CONFIG_GLOBAL: NULL_DEVICE,
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_ATTR_NOSYSTEM: "1",
  ...Object.fromEntries(
    ["AUTHOR", "COMMITTER"].flatMap((role) => [
      [`GIT_${role}_NAME`, "pi workflow"],
      [`GIT_${role}_EMAIL`, "workflow@localhost"],
      [`GIT_${role}_DATE`, "2000-01-01T00:00:00Z"],
    ]),
  ),
};

/** pi may itself have been started by git, as from a hook, with variables that point at the user's repository. */
export const inherited = () =>
  Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^GIT_(?!CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)$|EXEC_PATH$)/.test(name)),
  );

/** Not execa: a run starts several of these for each writer, on pi's own thread, and execa's set-up adds a third. */
export function gitBytes(args: string[], { cwd, env, input, accept = [] }: GitOptions) {
  const argv = ["-c", "core.fsmonitor=false", "-c", `core.hooksPath=${NULL_DEVICE}`, ...args];
  const options = { cwd, env: { ...inherited(), LC_ALL: "C", ...env }, maxBuffer: 2 ** 31 - 1 };
  return new Promise<{ bytes: Buffer; exitCode: number }>((resolve, reject) => {
    const { stdin } = execFile("git", argv, { ...options, encoding: "buffer" }, (error, bytes, stderr) => {
      const exitCode = error ? Number(error.code ?? Number.NaN) : 0;
      if (!error || accept.includes(exitCode)) return resolve({ bytes, exitCode });
      const said = error.signal ? `it was killed by ${error.signal}` : stderr.toString() || error.message;
      const command = args.find((word) => /^[a-z][a-z-]*$/.test(word));
      const kind = /No space left/.test(said) ? "storage" : "workspace";
      const failure = new WorkflowError(kind, `git ${command} failed: ${headline(said, 500)}`);
      reject(Object.assign(failure, { wasKilled: Boolean(error.signal) }));
    });
    // If git ends before it has read everything, its exit code tells.
    stdin?.on("error", () => {}).end(typeof input === "string" ? encodeNames(input) : input);
  });
}

export const git = async (args: string[], options: GitOptions): Promise<string> =>
  decodeNames((await gitBytes(args, options)).bytes).replace(/\n$/, "");

/** For the user's repository: it does not even refresh the index. */
export const look = (args: string[], cwd: string, accept?: number[]): Promise<string> =>
  git(["--no-optional-locks", ...args], { cwd, accept });

/** Paths as `-z --stdin` reads them. */
export const inputOf = (paths: readonly string[]): string => paths.map((path) => `${path}\0`).join("");

/** The entries of output that was asked for with -z. */
export const entriesOf = (output: string): string[] => output.split("\0").filter(Boolean);

/** The rows of `git status --porcelain -z --no-renames`. `code` is its two letters. */
export const statusRows = (output: string) =>
  entriesOf(output).map((row) => ({ code: row.slice(0, 2), path: row.slice(3) }));

export const configText = (settings: Record<string, string>): string =>
  Object.entries(settings)
    .map(
      ([key, value]) =>
        `[${key.slice(0, key.lastIndexOf("."))}]\n\t${key.slice(key.lastIndexOf(".") + 1)} = ${JSON.stringify(value)}\n`,
    )
    .join("");
