// A pi subprocess that is to host agents: its start, and an end that leaves nothing of it behind.

import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { messageOf } from "../common/errors.ts";
import { takesV8Flags } from "../common/version.ts";
import { credentialsSaved } from "./credentials.ts";
import { AGENT_HOST_MARK } from "./host-protocol.ts";

export interface PiCommand {
  cwd: string;
  agentDir: string;
  /** By default this process's own. */
  execPath?: string;
  /** What follows the executable in a command that starts pi. Undefined if there is none. */
  piArguments: string[] | undefined;
  /** By default this process's own. */
  env?: NodeJS.ProcessEnv;
}

const TERM_GRACE_MS = 500;
const STDERR_TAIL_LENGTH = 2000;

const V8_FLAGS = [
  // Most hosts end before the optimiser has paid for itself, so it waits for code that is hotter than by default.
  "--invocation-count-for-turbofan=20000",
  "--wasm-tiering-budget=2000000000",
  // Each request leaves copies of its whole conversation behind, and by default the heap may quadruple before they go.
  "--heap-growing-percent=100",
  "--max-semi-space-size=8",
];

export class PiProcess {
  readonly child: ChildProcess;
  /** In the environment of every command that its agents run. */
  readonly mark = randomUUID();
  /** Gives the cause. */
  readonly exited: Promise<string>;
  readonly #agentDir: string;
  #stderr = "";
  #isEnding = false;

  constructor(command: PiCommand, words: string[], stdin: "pipe" | "ignore") {
    const { cwd, execPath = process.execPath, piArguments = [], env = process.env } = command;
    this.#agentDir = command.agentDir;
    // Not execa: to load it would add a tenth to the launch of a run that only reads.
    this.child = spawn(
      execPath,
      [...(takesV8Flags && execPath === process.execPath ? V8_FLAGS : []), ...piArguments, ...words],
      {
        cwd,
        env: { ...env, [AGENT_HOST_MARK]: this.mark },
        stdio: [stdin, "ignore", "pipe", "ipc"],
        serialization: "json",
        // A group of its own: Ctrl+C is for the process that started it, and its children can be ended with it.
        detached: true,
        windowsHide: true,
      },
    );
    this.child.stderr?.on("data", (chunk) => {
      this.#stderr = (this.#stderr + chunk).slice(-STDERR_TAIL_LENGTH);
    });
    this.child.once("exit", () => {
      this.#isEnding = true;
      this.#signal("SIGKILL");
      // Something that escaped the group may hold the pipe open.
      setTimeout(() => this.child.stderr?.destroy(), 100).unref();
    });
    this.exited = once(this.child, "close")
      .then(([exitCode, signal]) => signal ?? `exit code ${exitCode}`, messageOf)
      .finally(() => {
        this.#isEnding = true;
      });
  }

  get isEnding(): boolean {
    return this.#isEnding;
  }

  /** The end of what it has said since the last call. */
  takeStderr(): string {
    const said = this.#stderr.trim();
    this.#stderr = "";
    return said;
  }

  /** SIGTERM first: only the host knows the process groups of its agents' commands. */
  async stop(): Promise<void> {
    if (!this.#isEnding) {
      this.#isEnding = true;
      this.#signal("SIGTERM");
      const force = setTimeout(async () => {
        await credentialsSaved(this.#agentDir);
        if (this.child.exitCode === null && this.child.signalCode === null) this.#signal("SIGKILL");
      }, TERM_GRACE_MS);
      void this.exited.then(() => clearTimeout(force));
    }
    await this.exited;
  }

  #signal(signal: NodeJS.Signals): void {
    try {
      if (this.child.pid !== undefined) process.kill(-this.child.pid, signal);
    } catch {
      this.child.kill(signal);
    }
  }
}
