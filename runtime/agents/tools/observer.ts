import { createHash } from "node:crypto";
import { resolve } from "node:path";
import type { AgentToolResult, ExtensionToolContext, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { admitToolCall } from "../../../policy/guard.ts";
import type { Bounds } from "../../../policy/paths.ts";
import { messageOf } from "../../common/errors.ts";
import type { AttemptSpec } from "../executor.ts";
import { type Observation, ownLinesOf } from "../turns.ts";
import { createTools } from "./toolset.ts";

const REPEATABLE = new Set(["read", "grep", "find", "ls", "git"]);
/** These search on several threads, so equal findings come in any order. */
const UNORDERED = new Set(["grep", "find"]);

const hashOfText = (text: string) => createHash("sha256").update(text).digest("base64url").slice(0, 22);
/** Without the root, which is a worktree's for the agent and the checkout's for a rerun. */
const hashOfError = (error: unknown, root: string) => hashOfText(`error: ${messageOf(error).replaceAll(root, "")}`);

export function hashOfResult(tool: string, { content }: Pick<AgentToolResult<unknown>, "content">): string {
  const text = content.map((part) => (part.type === "text" ? part.text : part.data)).join("\n");
  return hashOfText(UNORDERED.has(tool) ? text.split("\n").sort().join("\n") : text);
}

/** Notes all that one agent sees through its tools. */
export class Observer {
  /** Undefined once the agent has used a tool that cannot be repeated. */
  observations: Observation[] | undefined;
  #reported: number;
  readonly #root: string;
  readonly #cwd: string;

  constructor({ root, cwd, borrowed, gate, earlier }: AttemptSpec) {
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
      const note = (hash: string) =>
        this.observations?.push({ tool: tool.name, input: input as Observation["input"], cwd: this.#cwd, hash });
      try {
        const result = await tool.execute(id, input, ...rest);
        note(hashOfResult(tool.name, result));
        return result;
      } catch (error) {
        note(hashOfError(error, this.#root));
        throw error;
      }
    };
    return { ...tool, execute };
  }
}

/** Makes the same tool call again, under the same guard and with no model, and gives the hash of what it sees today. */
export async function observeAgain({ tool, input, cwd }: Observation, bounds: Bounds): Promise<string> {
  try {
    const authority = { ...bounds, cwd: resolve(bounds.root, cwd), tools: REPEATABLE.has(tool) ? [tool] : [] };
    const checked = { ...input };
    admitToolCall(tool, checked, authority);
    const [definition] = (await createTools(authority)) as [ToolDefinition];
    const context = { cwd: authority.cwd } as ExtensionToolContext;
    return hashOfResult(tool, await definition.execute("rerun", checked, undefined, undefined, context));
  } catch (error) {
    return hashOfError(error, bounds.root);
  }
}
