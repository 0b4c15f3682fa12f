import { spawn, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { constants } from "node:os";
import { setImmediate as pendingInput, setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { TAIL_LENGTH } from "../executor.ts";
import { AGENT_HOST_MARK } from "../host-protocol.ts";
import { killGroup, sweep } from "./sweep.ts";

/** A background process may keep the output open for ever, so it is read only this long after the command's exit. */
const DRAIN_MS = 100;
const MAX_TIMEOUT_SECONDS = 24 * 3600;

export interface CommandOptions {
  onData(data: Buffer): void;
  /** Without it, `onData` gets both streams. */
  onStderr?(data: Buffer): void;
  signal?: AbortSignal | undefined;
  /** In seconds. */
  timeout: number;
}

/** Commands lead groups of their own, so nothing else would end them when this process exits. */
const unclosed = new Set<Processes>();
process.once("exit", () => {
  for (const processes of unclosed) processes.close();
});

/** Runs the shell's words, with `subject` as $0, if this process dies with no time to clean up, as its pipe then closes. Gives the function that calls it off. */
function tether(words: string, subject: string): () => void {
  const watcher = spawn("/bin/sh", ["-c", `read -r _; ${words}`, subject], {
    cwd: "/",
    env: { PATH: process.env.PATH },
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  watcher.on("error", () => {});
  return () => void watcher.kill("SIGKILL");
}

/** The commands of one agent, or of one verification. Whatever they leave running lives until `close`. */
export class Processes {
  readonly #mark = `${process.env[AGENT_HOST_MARK] ?? "pi"}/${randomUUID()}`;
  #removeScratch: (() => void) | undefined;
  /** Each with the function that takes its tether off. */
  readonly #groups = new Map<number, () => void>();

  /** `scratch` is a folder that goes with them. */
  constructor(scratch?: string) {
    if (scratch === undefined) return;
    unclosed.add(this);
    const untether = tether('rm -rf -- "$0"', scratch);
    this.#removeScratch = () => {
      try {
        rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
      } catch {
        // Go leaves its modules read-only.
        spawnSync("/bin/sh", ["-c", 'chmod -R u+rwx "$0"; rm -rf -- "$0"', scratch]);
      }
      untether();
    };
  }

  /** Gives the exit code. It throws "aborted" or "timeout:<seconds>". */
  async run(
    [program = "", ...words]: readonly string[],
    { cwd, env }: { cwd: string; env: Record<string, string> },
    { onData, onStderr = onData, signal, timeout }: CommandOptions,
  ): Promise<number> {
    if (signal?.aborted) throw new Error("aborted");
    const options = {
      cwd,
      env: { ...env, [AGENT_HOST_MARK]: `${this.#mark}/` },
      extendEnv: false,
      stdin: "ignore",
      detached: true,
      buffer: false,
      reject: false,
    } as const;
    const subprocess = execa(program, words, options);
    const child = subprocess.nodeChildProcess;
    const { pid } = child;
    if (pid === undefined) {
      onStderr(
        Buffer.from(
          `${program}: ${(await subprocess).code === "ENOENT" ? "command not found" : "it could not be started"}\n`,
        ),
      );
      return 127;
    }
    unclosed.add(this);
    this.#groups.set(pid, tether('kill -s KILL -- "-$0"', String(pid)));
    child.stdout?.on("data", onData);
    child.stderr?.on("data", onStderr);
    const deadline = AbortSignal.timeout(Math.ceil(Math.min(timeout, MAX_TIMEOUT_SECONDS) * 1000));
    const stop = () => killGroup(pid);
    for (const reason of [deadline, signal]) reason?.addEventListener("abort", stop);

    const [exitCode, killedBy] = await once(child, "exit");
    for (const reason of [deadline, signal]) reason?.removeEventListener("abort", stop);
    const hasTimedOut = deadline.aborted;
    // In a busy process the timer can ring before what the command wrote has been read.
    await Promise.race([subprocess, sleep(DRAIN_MS).then(() => pendingInput())]);
    child.stdout?.off("data", onData).resume();
    child.stderr?.off("data", onStderr).resume();
    this.#forgetIfEmpty(pid);
    if (signal?.aborted) throw new Error("aborted");
    if (hasTimedOut) throw new Error(`timeout:${timeout}`);
    // As a shell reports it.
    return exitCode ?? 128 + constants.signals[killedBy as NodeJS.Signals];
  }

  close(): void {
    for (const [pid, untether] of this.#groups) {
      killGroup(pid);
      untether();
    }
    this.#groups.clear();
    if (unclosed.delete(this)) sweep(this.#mark);
    this.#removeScratch?.();
    this.#removeScratch = undefined;
  }

  /** The id of an empty group may be given to a stranger. */
  #forgetIfEmpty(pid: number): void {
    try {
      process.kill(-pid, 0);
    } catch {
      this.#groups.get(pid)?.();
      this.#groups.delete(pid);
    }
  }
}

/** For a command that passes or fails: whether it passed, and the end of what it printed. */
export async function verdictOf(
  run: (onData: CommandOptions["onData"]) => Promise<number>,
): Promise<{ passed: boolean; output: string }> {
  const decoder = new TextDecoder();
  let tail = "";
  const onData = (data: Buffer) => {
    tail = (tail + decoder.decode(data, { stream: true })).slice(-TAIL_LENGTH);
  };
  const ending = await run(onData).then(
    (exitCode) => (exitCode === 0 ? undefined : `exit code ${exitCode}`),
    (error: Error) => error.message.replace(/^timeout:(.*)/, "timed out after $1 seconds"),
  );
  return { passed: ending === undefined, output: [tail.trim(), ending && `(${ending})`].filter(Boolean).join("\n") };
}
