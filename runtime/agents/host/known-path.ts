// Commands tell an agent its worktree's path, and by the time it goes on, that folder is gone or another agent's.
// So the agent keeps the path that it knows, and its tools get the real one.
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import { movePaths } from "../../common/paths.ts";
import type { AttemptSpec } from "../executor.ts";

export class KnownPath {
  /** The top of the worktree as the agent knows it, if it has ever had one. */
  readonly known: string | undefined;
  readonly #real: string;

  constructor({ earlier, worktree, root }: AttemptSpec) {
    this.known = earlier?.lines.find(({ mark }) => mark.worktree)?.mark.worktree ?? worktree?.top;
    this.#real = worktree?.top ?? root;
  }

  get #hasMoved(): boolean {
    return this.known !== undefined && this.known !== this.#real;
  }

  toKnown<Value>(value: Value): Value {
    return this.#hasMoved ? movePaths(value, this.#real, this.known as string) : value;
  }

  toReal<Value>(value: Value): Value {
    return this.#hasMoved ? movePaths(value, this.known as string, this.#real) : value;
  }

  /** The guard comes after this, so it checks the path that the tool will open. */
  translateTools({ agent }: AgentSession): void {
    if (!this.#hasMoved) return;
    const { beforeToolCall, afterToolCall } = agent;
    agent.beforeToolCall = async (context, signal) => {
      Object.assign(context.args as object, this.toReal(context.args));
      return beforeToolCall?.(context, signal);
    };
    agent.afterToolCall = async (context, signal) => {
      const changed = await afterToolCall?.(context, signal);
      return { ...changed, content: this.toKnown(changed?.content ?? context.result.content ?? []) };
    };
  }
}
