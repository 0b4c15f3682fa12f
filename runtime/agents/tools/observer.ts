import { createHash } from "node:crypto";
import { resolve } from "node:path";
import type { AgentToolResult, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { isInside } from "../../../policy/paths.ts";
import { messageOf } from "../../common/errors.ts";
import type { AttemptSpec } from "../executor.ts";
import { type Observation, ownLinesOf } from "../turns.ts";

export const REPEATABLE = new Set(["read", "grep", "find", "ls", "git"]);
/** In the runs of 0.2.0, these gave their lines in any order. */
const UNORDERED = new Set(["grep", "find"]);

const hashOfText = (text: string) => createHash("sha256").update(text).digest("base64url").slice(0, 22);
/** Without the root, which is a worktree's for the agent and the checkout's for a rerun. */
export const hashOfError = (error: unknown, root: string) =>
  hashOfText(`error: ${messageOf(error).replaceAll(root, "")}`);

export function hashOfResult(tool: string, { content }: Pick<AgentToolResult<unknown>, "content">): string {
  const text = content.map((part) => (part.type === "text" ? part.text : part.data)).join("\n");
  // In a linked worktree it is a file.
  if (tool === "ls") return hashOfText(text.replace(/^\.git$/m, ".git/"));
  return hashOfText(UNORDERED.has(tool) ? text.split("\n").sort().join("\n") : text);
}

/** Notes all that one agent sees through its tools. */
export class Observer {
  /** Undefined once the agent has used a tool that cannot be repeated. */
  observations: Observation[] | undefined;
  #reported: number;
  readonly #root: string;
  readonly #cwd: string;
  readonly #skillFolders: string[];

  constructor({ root, cwd, borrowed, gate, earlier, skillFolders = [] }: AttemptSpec) {
    this.#skillFolders = skillFolders;
    this.#root = root;
    this.#cwd = cwd;
    const seen = ownLinesOf(earlier).map(({ mark }) => mark.seen);
    this.observations = seen.includes(null) ? undefined : seen.flatMap((some) => some ?? []);
    this.#reported = this.observations?.length ?? 0;
    // Neither passes through `watch`.
    if (gate !== undefined || Object.keys(borrowed).length > 0) this.observations = undefined;
  }

  /** Those since the last time, or null if they are no use. */
  takeNews(): Observation[] | null {
    const news = this.observations?.slice(this.#reported);
    this.#reported += news?.length ?? 0;
    return news ?? null;
  }

  watch(tool: ToolDefinition): ToolDefinition {
    const execute: ToolDefinition["execute"] = async (id, input, ...rest) => {
      if (!REPEATABLE.has(tool.name)) this.observations = undefined;
      const call = this.#describe(tool.name, input as Observation["input"]);
      const note = (hash: string, files?: string[]) => this.observations?.push({ ...call, hash, files });
      try {
        const result = await tool.execute(id, input, ...rest);
        note(hashOfResult(tool.name, result), (result.details as Pick<Observation, "files"> | undefined)?.files);
        return result;
      } catch (error) {
        note(hashOfError(error, this.#root));
        throw error;
      }
    };
    return { ...tool, execute };
  }

  /** A path leads from the agent's folder, which may be in a worktree. So one into a skill is noted whole. */
  #describe(tool: string, input: Observation["input"]): Omit<Observation, "hash"> {
    const path = resolve(this.#root, this.#cwd, String(input.path ?? "."));
    const skill = this.#skillFolders.find((folder) => isInside(folder, path) && !isInside(this.#root, path));
    return { tool, cwd: this.#cwd, ...(skill ? { input: { ...input, path }, skill } : { input }) };
  }
}
