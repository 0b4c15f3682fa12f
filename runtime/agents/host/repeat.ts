// Makes an earlier agent's tool calls again, under the same guard and with no model, to see what they give today.
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import type { ExtensionToolContext, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { type Authority, admitToolCall } from "../../../policy/guard.ts";
import { authorityOf } from "../authority.ts";
import type { AttemptCommand, AttemptEvent, AttemptSpec } from "../executor.ts";
import { hashOfError, hashOfResult, REPEATABLE } from "../tools/observer.ts";
import { createTools } from "../tools/toolset.ts";
import type { Observation } from "../turns.ts";

async function hashToday(
  { tool, input, cwd, skill }: Observation,
  bounds: Authority,
  signal: AbortSignal,
): Promise<string> {
  try {
    // A worker may have named the folder.
    const skillFolders = skill && existsSync(join(skill, "SKILL.md")) ? [skill] : [];
    const tools = REPEATABLE.has(tool) ? [tool] : [];
    const authority = { ...bounds, cwd: resolve(bounds.root, cwd), tools, skillFolders };
    const checked = { ...input };
    admitToolCall(tool, checked, authority);
    const [definition] = (await createTools(authority)) as [ToolDefinition];
    const context = { cwd: authority.cwd } as ExtensionToolContext;
    return hashOfResult(tool, await definition.execute("repeat", checked, signal, undefined, context));
  } catch (error) {
    return hashOfError(error, bounds.root);
  }
}

/** Its answer has a hash for each of the spec's `repeat`. */
export class RepeatAttempt {
  readonly #spec: AttemptSpec;
  readonly #agentDir: string;
  readonly #emit: (event: AttemptEvent) => void;
  readonly #cancelled = new AbortController();

  constructor(spec: AttemptSpec, { agentDir }: { agentDir: string }, emit: (event: AttemptEvent) => void) {
    this.#spec = spec;
    this.#agentDir = agentDir;
    this.#emit = emit;
  }

  async run(): Promise<void> {
    const { signal } = this.#cancelled;
    const authority = authorityOf(this.#spec, this.#agentDir);
    const value: string[] = [];
    for (const observation of this.#spec.repeat ?? [])
      if (!signal.aborted) value.push(await hashToday(observation, authority, signal));
    this.#emit({ type: "ended", answer: signal.aborted ? undefined : { value } });
  }

  obey({ type }: AttemptCommand): void {
    if (type === "cancel") this.#cancelled.abort();
  }
}
