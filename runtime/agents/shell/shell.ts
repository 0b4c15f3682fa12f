import { existsSync, mkdirSync, mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative, resolve } from "node:path";
import { type Clamp, checkClamps, clampedLine } from "../../../policy/clamp.ts";
import type { Authority } from "../../../policy/guard.ts";
import type { Lacking } from "../../../policy/lacking.ts";
import { isInside } from "../../../policy/paths.ts";
import { shellEnvironment } from "../../../policy/shell-env.ts";
import { checkProgram, checkSimpleCommand, quoteForShell, wordsOf } from "../../../policy/shell-rule.ts";
import { lazy } from "../../common/lazy.ts";
import type { AttemptSpec } from "../executor.ts";
import { identityForGit } from "./git-identity.ts";
import { type CommandOptions, Processes, verdictOf } from "./processes.ts";
import { redirected } from "./redirect.ts";
import { type Refusals, refusalsIn } from "./refusals.ts";
import { Tail } from "./tail.ts";
import type { View } from "./view.ts";

const loadSandbox = lazy(() => import("./sandbox.ts"));

const GATE_TIMEOUT_SECONDS = 1800;

type Rule = NonNullable<AttemptSpec["shell"]>;

export interface ShellSetup {
  rule: Rule;
  authority: Authority;
  /** Absent for work in place. */
  worktree: { top: string; gitDir: string } | undefined;
  agentDir: string;
  /** Whether this is the user's own pi, whose signals the sandbox's proxy must leave alone. */
  isInUsersPi?: boolean;
  heartbeat?: { everyMs: number; beat(): void };
  /** Hears the end of a running command's output now and then, and an empty one when the command is over. */
  onTail?(tail: string): void;
}

export interface Verdict {
  passed: boolean;
  output: string;
  lacking?: Lacking | undefined;
}

/** The commands of one agent, script call or verification. All that they leave outside their own files goes at `close`. */
export class Shell {
  /** A person may widen it between two commands. */
  rule: Rule;
  readonly #setup: ShellSetup;
  readonly #scratch = realpathSync(mkdtempSync(join(tmpdir(), "pi-workflow-")));
  /** Commands can read this folder, but not write it. */
  readonly outputs = join(this.#scratch, "output");
  readonly #tempDir = join(this.#scratch, "tmp");
  readonly #processes = new Processes(this.#scratch);
  #seen: { rule: Rule; view: Promise<View> } | undefined;
  #isFurnished = false;

  constructor(setup: ShellSetup) {
    this.#setup = setup;
    this.rule = setup.rule;
    for (const folder of [this.outputs, this.#tempDir]) mkdirSync(folder);
  }

  /** An agent's command. */
  runLine(command: string, options: CommandOptions): Promise<number> {
    return this.#run(command, this.rule.clamps, options);
  }

  /** A gate is the script's command, not the agent's, so no clamp holds it. */
  runGate(command: string, signal: AbortSignal): Promise<Verdict> {
    return this.#judge(command, (onData) =>
      this.#run(command, undefined, { onData, signal, timeout: GATE_TIMEOUT_SECONDS }),
    );
  }

  runCheck(argv: readonly string[], options: Omit<CommandOptions, "onData">): Promise<Verdict> {
    return this.#judge(argv.join(" "), (onData) => this.runProgram(argv, { ...options, onData }));
  }

  /** No shell reads the words. In the sandbox, `exec` keeps the first from naming a builtin such as `eval`. */
  runProgram(argv: readonly string[], options: CommandOptions): Promise<number> {
    checkProgram(argv, this.rule.allowlist);
    const [program = "", ...rest] = argv;
    const words = [this.#inCheckout(program) ?? program, ...rest];
    return this.#start(words, `exec -- ${words.map(quoteForShell).join(" ")}`, options);
  }

  /** `text` is a failed command and the end of its output. */
  async refusalsIn(text: string): Promise<Refusals> {
    const { authority, agentDir } = this.#setup;
    const folder = resolve(authority.standsFor ?? authority.root, relative(authority.root, authority.cwd));
    const view = await this.#seen?.view.then((known) => ({ ...known, writable: [...known.writable, this.#scratch] }));
    return refusalsIn(text, {
      withheld: shellEnvironment(process.env, this.rule.env).withheld,
      view,
      folder,
      agentDir,
    });
  }

  close(): void {
    this.#processes.close();
  }

  async #judge(command: string, run: Parameters<typeof verdictOf>[0]): Promise<Verdict> {
    const verdict = await verdictOf(run);
    if (verdict.passed) return verdict;
    const { note, lacking } = await this.refusalsIn(`${command}\n${verdict.output}`).catch(() => ({
      note: "",
      lacking: undefined,
    }));
    return { passed: false, output: [verdict.output, note].filter(Boolean).join("\n"), lacking };
  }

  async #run(command: string, clamps: Clamp[] | undefined, options: CommandOptions): Promise<number> {
    const { allowlist } = this.rule;
    const argv = allowlist && checkSimpleCommand(command, allowlist);
    if (argv && clamps) checkClamps(argv, clamps);
    if (argv) return this.runProgram(argv, options);
    const words = clamps ? "" : wordsOf(command);
    if (typeof words !== "string" && this.#inCheckout(words[0]?.value ?? ""))
      return this.runProgram(
        words.map(({ value }) => value),
        options,
      );
    return this.#start(undefined, clamps ? clampedLine(command, clamps) : command, options);
  }

  /** No worktree has the project's virtual environment, so its programs are the checkout's. */
  #inCheckout(program: string): string | undefined {
    const { root, cwd, standsFor } = this.#setup.authority;
    const own = resolve(cwd, program);
    if (!standsFor || !program.includes("/") || !isInside(root, own) || existsSync(own)) return undefined;
    const original = resolve(standsFor, relative(root, own));
    return existsSync(join(dirname(original), "..", "pyvenv.cfg")) && existsSync(original) ? original : undefined;
  }

  /** Outside the sandbox it starts `argv`, and inside it `line`. */
  async #start(argv: readonly string[] | undefined, line: string, options: CommandOptions): Promise<number> {
    const { authority, worktree: given, agentDir, isInUsersPi, heartbeat, onTail } = this.#setup;
    const { root, cwd, standsFor = root, hosts = [] } = authority;
    const worktree = given && { ...given, checkout: resolve(standsFor, relative(root, given.top)) };
    const { rule } = this;
    const { env: own } = shellEnvironment(process.env, rule.env);
    const env = worktree ? redirected(own, worktree.checkout, worktree.top) : own;
    const tail = onTail && new Tail(onTail);
    const run = (words: readonly string[]) => this.#processes.run(words, { cwd, env }, tail?.watch(options) ?? options);
    const beating = heartbeat && setInterval(heartbeat.beat, heartbeat.everyMs);
    try {
      if (argv && !rule.isSandboxed) return await run(argv);
      const sandbox = await loadSandbox();
      if (!this.#isFurnished) sandbox.linkSharedCaches(this.#tempDir);
      this.#isFurnished = true;
      if (!worktree) env.GIT_CONFIG_GLOBAL = await identityForGit(root, this.outputs);
      if (this.#seen?.rule !== rule)
        this.#seen = { rule, view: sandbox.viewOf({ authority, worktree, agentDir, env, read: rule.read ?? [] }) };
      const view = await this.#seen.view;
      const confinement = { view: { ...view, shown: [...view.shown, this.outputs] }, hosts, tempDir: this.#tempDir };
      return await (isInUsersPi && hosts.length > 0
        ? sandbox.inSandboxApart(line, confinement, this.#scratch, run)
        : sandbox.inSandbox(line, confinement, run));
    } finally {
      clearInterval(beating);
      tail?.end();
    }
  }
}
