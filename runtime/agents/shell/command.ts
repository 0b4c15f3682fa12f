// A script's own command, or a gate alone, as an attempt that has no agent.

import { failureOf, messageOf, WorkflowError } from "../../common/errors.ts";
import { MIB } from "../../common/files.ts";
import { lazy } from "../../common/lazy.ts";
import { duration } from "../../common/text.ts";
import { authorityOf, checkWorkingFolder } from "../authority.ts";
import type { AttemptCommand, AttemptEnd, AttemptEvent, AttemptSpec } from "../executor.ts";
import { TAIL_LENGTH } from "../executor.ts";
import type { Shell } from "./shell.ts";

const loadShell = lazy(() => import("./shell.ts"));

const MAX_OUTPUT_BYTES = 4 * MIB;
const PARTIAL_LENGTH = 4000;

interface Surroundings {
  agentDir: string;
}

export class CommandAttempt {
  readonly #spec: AttemptSpec;
  readonly #surroundings: Surroundings;
  readonly #emit: (event: AttemptEvent) => void;
  readonly #stopped = new AbortController();
  readonly #output = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  #bytes = 0;
  #shell: Shell | undefined;

  constructor(spec: AttemptSpec, surroundings: Surroundings, emit: (event: AttemptEvent) => void) {
    this.#spec = spec;
    this.#surroundings = surroundings;
    this.#emit = emit;
  }

  async run(): Promise<void> {
    const end = await this.#work()
      .finally(() => this.#shell?.close())
      .catch((error) => this.#endAfter(error));
    this.#emit({ type: "ended", ...end });
  }

  obey({ type }: AttemptCommand): void {
    if (type === "cancel") this.#stopped.abort();
  }

  async #work(): Promise<AttemptEnd> {
    const { command, gate, shell: rule, worktree, cwd, pulseMs } = this.#spec;
    const { agentDir } = this.#surroundings;
    if (!rule) throw new WorkflowError("policy_denied", "A command needs the shell permission.");
    const authority = authorityOf(this.#spec, agentDir);
    checkWorkingFolder(cwd, authority);
    const heartbeat = { everyMs: pulseMs, beat: () => this.#emit({ type: "activity" }) };
    const onTail = (tail: string) => this.#emit({ type: "activity", tail });
    this.#shell = new (await loadShell()).Shell({ rule, authority, worktree, agentDir, heartbeat, onTail });
    if (!command) {
      const { lacking, ...verdict } = await this.#shell.runGate(gate ?? "", this.#stopped.signal);
      return { answer: { value: verdict }, lacking };
    }
    const exitCode = await this.#shell.runProgram(command.argv, {
      onData: (data) => this.#keep("stdout", data),
      onStderr: (data) => this.#keep("stderr", data),
      signal: this.#stopped.signal,
      timeout: command.timeoutMs / 1000,
    });
    const [stdout, stderr] = [this.#text("stdout"), this.#text("stderr")];
    if (exitCode === 0) return { answer: { value: { exitCode, stdout, stderr } } };
    const said = [...command.argv, stdout.slice(-TAIL_LENGTH), stderr.slice(-TAIL_LENGTH)].join("\n");
    const { note, lacking } = await this.#shell.refusalsIn(said);
    const noted = note ? `${stderr.replace(/(?<=[^\n])$/, "\n")}${note}\n` : stderr;
    return { answer: { value: { exitCode, stdout, stderr: noted } }, lacking };
  }

  #keep(stream: "stdout" | "stderr", data: Buffer): void {
    this.#bytes += data.length;
    if (this.#bytes > MAX_OUTPUT_BYTES) this.#stopped.abort();
    else this.#output[stream].push(data);
  }

  #text(stream: "stdout" | "stderr"): string {
    return Buffer.concat(this.#output[stream]).toString();
  }

  #endAfter(error: unknown): AttemptEnd {
    const partial = [this.#text("stdout"), this.#text("stderr")].map((text) => text.slice(-PARTIAL_LENGTH)).join("");
    if (this.#bytes > MAX_OUTPUT_BYTES) {
      const message = `The command printed over ${MAX_OUTPUT_BYTES / MIB} MiB, and was stopped. Make it print less.`;
      return { failure: { kind: "output_limit", message }, partial };
    }
    if (this.#stopped.signal.aborted) return { partial };
    if (!messageOf(error).startsWith("timeout:")) return { failure: failureOf(error) };
    const message = `The command took over ${duration(this.#spec.command?.timeoutMs ?? 0)} (timeoutMs).`;
    return { failure: { kind: "timeout", message }, partial };
  }
}

/** In this process, which a sandboxed command with hosts must not use: the sandbox's proxy takes over the signals. */
export function startCommand(spec: AttemptSpec, surroundings: Surroundings, emit: (event: AttemptEvent) => void) {
  const attempt = new CommandAttempt(spec, surroundings, emit);
  void attempt.run();
  return { send: (command: AttemptCommand) => attempt.obey(command) };
}
