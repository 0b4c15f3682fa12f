// An agent's bash. pi's own keeps long output in the shared temp folder, where the agent may not read it and nobody removes it.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import {
  type BashToolInput,
  createBashToolDefinition,
  DEFAULT_MAX_BYTES,
  type ToolDefinition,
  truncateTail,
} from "@earendil-works/pi-coding-agent";
import { describeClamps } from "../../../policy/clamp.ts";
import type { Authority } from "../../../policy/guard.ts";
import { describeShellRule } from "../../../policy/shell-rule.ts";
import { messageOf } from "../../common/errors.ts";
import { MIB, PRIVATE_FILE } from "../../common/files.ts";
import type { Shell } from "./shell.ts";

/** A running command counts as activity, so this is what ends one that hangs. */
const DEFAULT_TIMEOUT_SECONDS = 600;
/** A command that prints without end must not fill the disk. */
const MAX_KEPT_BYTES = 64 * MIB;
const UPDATE_MS = 250;

const SANDBOX_NOTICE =
  "Commands run in a sandbox: they see only the working tree and the toolchains, keep files only there and in $TMPDIR, " +
  "and reach only allowed hosts.";

/** The end of a command's output in memory, and all of a long one in a file. */
class Output {
  readonly #file: string;
  readonly #decoder = new TextDecoder();
  #tail = "";
  #unsaved: Buffer[] = [];
  #bytes = 0;
  #lineEnds = 0;

  constructor(file: string) {
    this.#file = file;
  }

  get tail(): string {
    return truncateTail(this.#tail).content;
  }

  add(data: Buffer): void {
    const text = this.#decoder.decode(data, { stream: true });
    this.#tail = (this.#tail + text).slice(-2 * DEFAULT_MAX_BYTES);
    this.#lineEnds += text.split("\n").length - 1;
    if (this.#bytes < MAX_KEPT_BYTES) this.#unsaved.push(data);
    this.#bytes += data.length;
    if (this.#bytes > DEFAULT_MAX_BYTES) this.#save();
  }

  finish(): string {
    this.#tail += this.#decoder.decode();
    const { content, truncated, outputLines } = truncateTail(this.#tail);
    if (!truncated) return content;
    const lines = this.#lineEnds + (this.#tail.endsWith("\n") ? 0 : 1);
    const kept = this.#bytes > MAX_KEPT_BYTES ? `Its first ${MAX_KEPT_BYTES / MIB} MiB` : "Full output";
    const where = this.#save() ?? `${kept}: ${this.#file}`;
    return `${content}\n\n[Showing lines ${lines - outputLines + 1}-${lines} of ${lines}. ${where}]`;
  }

  #failure: string | undefined;

  /** Gives the reason if the file is not whole. */
  #save(): string | undefined {
    const chunks = this.#unsaved.splice(0);
    try {
      if (chunks.length > 0) appendFileSync(this.#file, Buffer.concat(chunks), { mode: PRIVATE_FILE });
    } catch (error) {
      this.#failure ??= `The rest could not be kept: ${messageOf(error)}`;
    }
    return this.#failure;
  }
}

function describeStop(error: unknown): string {
  const message = messageOf(error);
  if (message === "aborted") return "Command aborted";
  if (!message.startsWith("timeout:")) throw error;
  return `Command timed out after ${message.slice("timeout:".length)} seconds`;
}

export function createBashTool(shell: Shell, { cwd }: Authority): ToolDefinition {
  const { allowlist, clamps, isSandboxed } = shell.rule;
  const { outputSchema: _, ...pis } = createBashToolDefinition(cwd, { exposeSessionEnvironment: false });
  const description = [
    `Run a command in the working directory. The default timeout is ${DEFAULT_TIMEOUT_SECONDS} seconds.`,
    allowlist && describeShellRule(allowlist),
    clamps && describeClamps(clamps),
    isSandboxed && SANDBOX_NOTICE,
  ];
  let commands = 0;
  return {
    ...(pis as unknown as ToolDefinition),
    description: description.filter(Boolean).join(" "),
    // In turn, so that no command can swap a path for a symlink between another tool's check and its work.
    executionMode: "sequential",
    async execute(_id, input, signal, onUpdate) {
      const { command, timeout = 0 } = input as BashToolInput;
      const output = new Output(join(shell.outputs, `${++commands}.log`));
      const resultOf = (text: string) => ({ content: [{ type: "text" as const, text }], details: undefined });
      let update: NodeJS.Timeout | undefined;
      const onData = (data: Buffer) => {
        output.add(data);
        update ??= setTimeout(() => {
          update = undefined;
          onUpdate?.(resultOf(output.tail));
        }, UPDATE_MS);
      };
      const trouble = await shell
        .runLine(command, { onData, signal, timeout: timeout > 0 ? timeout : DEFAULT_TIMEOUT_SECONDS })
        .then((exitCode) => (exitCode === 0 ? undefined : `Command exited with code ${exitCode}`), describeStop)
        .finally(() => clearTimeout(update));
      const text = output.finish();
      if (trouble) throw new Error([text, trouble].filter(Boolean).join("\n\n"));
      return resultOf(text || "(no output)");
    },
  };
}
