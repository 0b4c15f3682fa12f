import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setImmediate as pendingInput, setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { AGENT_HOST_MARK } from "../host-protocol.ts";
import { killGroup, sweep } from "./sweep.ts";

/** A background process may keep the output open for ever, so it is read only this long after the command's exit. */
const DRAIN_MS = 100;
const MAX_TIMEOUT_SECONDS = 24 * 3600;
export const TAIL_LENGTH = 12_000;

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

/**
 * Ends a group if this process dies with no time to do so, as its pipe then closes. Gives the function that calls it off.
 * An agent host needs none: the user's pi sweeps up after it.
 */
function tether(group: number): () => void {
  if (process.env[AGENT_HOST_MARK]) return () => {};
  const words = ["-c", 'read -r _; kill -s KILL -- "-$0"', String(group)];
  const watcher = execa("/bin/sh", words, {
    cwd: "/",
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
    reject: false,
  });
  return () => void watcher.kill("SIGKILL");
}

/** The commands of one agent, or of one verification. Whatever they leave running lives until `close`. */
export class Processes {
  readonly #mark = `${process.env[AGENT_HOST_MARK] ?? "pi"}/${randomUUID()}`;
  readonly #env: Record<string, string>;
  /** Each with the function that takes its tether off. */
  readonly #groups = new Map<number, () => void>();

  constructor(env: Record<string, string>) {
    this.#env = { ...env, [AGENT_HOST_MARK]: `${this.#mark}/` };
  }

  /** Gives the exit code. It throws "aborted" or "timeout:<seconds>", which are the words that pi's bash tool expects. */
  async run(
    [program = "", ...words]: readonly string[],
    cwd: string,
    { onData, onStderr = onData, signal, timeout }: CommandOptions,
  ): Promise<number> {
    if (signal?.aborted) throw new Error("aborted");
    const options = {
      cwd,
      env: this.#env,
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
    this.#groups.set(pid, tether(pid));
    child.stdout?.on("data", onData);
    child.stderr?.on("data", onStderr);
    const deadline = AbortSignal.timeout(Math.ceil(Math.min(timeout, MAX_TIMEOUT_SECONDS) * 1000));
    const stop = () => killGroup(pid);
    for (const reason of [deadline, signal]) reason?.addEventListener("abort", stop);

    const [exitCode] = await once(child, "exit");
    for (const reason of [deadline, signal]) reason?.removeEventListener("abort", stop);
    const hasTimedOut = deadline.aborted;
    // In a busy process the timer can ring before what the command wrote has been read.
    await Promise.race([subprocess, sleep(DRAIN_MS).then(() => pendingInput())]);
    child.stdout?.off("data", onData).resume();
    child.stderr?.off("data", onStderr).resume();
    this.#forgetIfEmpty(pid);
    if (signal?.aborted) throw new Error("aborted");
    if (hasTimedOut) throw new Error(`timeout:${timeout}`);
    return exitCode ?? 1;
  }

  close(): void {
    for (const [pid, untether] of this.#groups) {
      killGroup(pid);
      untether();
    }
    this.#groups.clear();
    if (unclosed.delete(this)) sweep(this.#mark);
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
