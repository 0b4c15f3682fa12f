import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import { createBashToolDefinition, type ToolDefinition } from "@earendil-works/pi-coding-agent";
import { type Clamp, checkClamps, clampedLine, describeClamps } from "../../../policy/clamp.ts";
import type { Authority } from "../../../policy/guard.ts";
import { shellEnvironment } from "../../../policy/shell-env.ts";
import { checkProgram, checkSimpleCommand, describeShellRule, quoteForShell } from "../../../policy/shell-rule.ts";
import { lazy } from "../../common/lazy.ts";
import type { AttemptSpec } from "../executor.ts";
import { type CommandOptions, Processes, verdictOf } from "./processes.ts";
import { redirected } from "./redirect.ts";
import { fileRules, withPreamble } from "./sandbox-rules.ts";

const loadSandbox = lazy(() => import("./sandbox.ts"));

/** A running command counts as activity, so these are what end one that hangs. */
const DEFAULT_TIMEOUT_SECONDS = 600;
const GATE_TIMEOUT_SECONDS = 1800;

const SANDBOX_NOTICE =
  "Commands run in a sandbox: they write only in the working tree and $TMPDIR, and reach only allowed hosts.";

export interface ShellSetup {
  rule: NonNullable<AttemptSpec["shell"]>;
  authority: Authority;
  /** The folder that a sandboxed command may write. */
  workTree: string;
  agentDir: string;
  providerConfigs: string;
  pulseMs: number;
  pulse(): void;
}

/** One agent's commands, for its bash tool and its gate alike. */
export class Shell {
  readonly #setup: ShellSetup;
  readonly #processes: Processes;
  #tempDir: string | undefined;

  private constructor(setup: ShellSetup) {
    this.#setup = setup;
    const { workTree, authority, agentDir, providerConfigs } = setup;
    const env = shellEnvironment(process.env, agentDir, providerConfigs);
    const checkoutTop = authority.standsFor && resolve(authority.standsFor, relative(authority.root, workTree));
    this.#processes = new Processes(checkoutTop ? redirected(env, checkoutTop, workTree) : env);
  }

  /** Throws if the sandbox is needed and does not start. */
  static async open(setup: ShellSetup): Promise<Shell> {
    if (setup.rule.isSandboxed) await (await loadSandbox()).startSandbox(setup.authority.hosts ?? []);
    return new Shell(setup);
  }

  createTool(): ToolDefinition {
    const { rule, authority } = this.#setup;
    const tool = createBashToolDefinition(authority.cwd, {
      exposeSessionEnvironment: false,
      operations: {
        exec: async (command, _cwd, { onData, signal, timeout }) => ({
          exitCode: await this.#run(command, rule.clamps, {
            onData,
            signal,
            timeout: timeout && timeout > 0 ? timeout : DEFAULT_TIMEOUT_SECONDS,
          }),
        }),
      },
    });
    const notices = [
      rule.allowlist && describeShellRule(rule.allowlist),
      rule.clamps && describeClamps(rule.clamps),
      rule.isSandboxed && SANDBOX_NOTICE,
    ];
    const description = [
      `Run a command in the working directory. The default timeout is ${DEFAULT_TIMEOUT_SECONDS} seconds.`,
      ...notices,
    ];
    // In turn, so that no command can swap a path for a symlink between another tool's check and its work.
    return {
      ...tool,
      description: description.filter(Boolean).join(" "),
      executionMode: "sequential",
    } as unknown as ToolDefinition;
  }

  /** A gate is the script's command, not the agent's, so no clamp holds it. */
  runGate(command: string, signal: AbortSignal) {
    return verdictOf((onData) => this.#run(command, undefined, { onData, signal, timeout: GATE_TIMEOUT_SECONDS }));
  }

  /** No shell reads the words. In the sandbox, `exec` keeps the first from naming a builtin such as `eval`. */
  runProgram(argv: readonly string[], options: CommandOptions): Promise<number> {
    checkProgram(argv, this.#setup.rule.allowlist);
    return this.#start(argv, `exec -- ${argv.map(quoteForShell).join(" ")}`, options);
  }

  close(): void {
    this.#processes.close();
    if (this.#tempDir) rmSync(this.#tempDir, { recursive: true, force: true, maxRetries: 3 });
  }

  async #run(command: string, clamps: Clamp[] | undefined, options: CommandOptions): Promise<number> {
    const { rule } = this.#setup;
    const argv = rule.allowlist && checkSimpleCommand(command, rule.allowlist);
    if (argv && clamps) checkClamps(argv, clamps);
    const line = argv ? argv.map(quoteForShell).join(" ") : clamps ? clampedLine(command, clamps) : command;
    return this.#start(argv, line, options);
  }

  /** Outside the sandbox it starts `argv`, and inside it `line`. */
  async #start(argv: readonly string[] | null, line: string, options: CommandOptions): Promise<number> {
    const { rule, authority, workTree, agentDir, pulse, pulseMs } = this.#setup;
    const start = (words: readonly string[]) => this.#processes.run(words, authority.cwd, options);
    const heartbeat = setInterval(pulse, pulseMs);
    try {
      if (argv && !rule.isSandboxed) return await start(argv);
      this.#tempDir ??= realpathSync(mkdtempSync(join(tmpdir(), "pi-workflow-")));
      const script = withPreamble(line, this.#tempDir, authority.hosts ?? []);
      return await (await loadSandbox()).inSandbox(
        script,
        fileRules([workTree, this.#tempDir], agentDir, authority.unwritable),
        start,
      );
    } finally {
      clearInterval(heartbeat);
    }
  }
}
