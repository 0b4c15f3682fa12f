import type { AssistantMessage, ToolResultMessage } from "@earendil-works/pi-ai";
import type { Failure } from "../../common/errors.ts";
import { hashJson } from "../../common/hash.ts";
import { headline, someOf } from "../../common/text.ts";
import { hashOfResult } from "../tools/observer.ts";

const REPEATS_BEFORE_WARNING = 25;
const TURNS_AFTER_WARNING = 3;
/** An agent may well read again what it read longer ago, as a summary may have replaced that. */
const LONGEST_CYCLE = 12;
/** Turns before these have no bearing on the verdict. */
export const TURNS_THAT_MATTER = LONGEST_CYCLE + REPEATS_BEFORE_WARNING + TURNS_AFTER_WARNING;

/**
 * Notices an agent that learns nothing: each of its calls is one that it has just made, and has the same result.
 * An error is a result like any other.
 */
export class LoopDetector {
  /** Set once the agent has gone on in spite of the warning. */
  failure: Failure | undefined;
  /** The hashes of the calls of each of the latest turns, with their results. */
  #recent: Set<string>[] = [];
  /** The tool of each call that it has made since it last made a new one. */
  readonly #cycle = new Map<string, string>();
  #repeats = 0;
  #turnsSinceWarning = 0;

  /** Gives the warning, when it is due. */
  noteTurn({ content }: AssistantMessage, results: ToolResultMessage[]): string | undefined {
    const calls = content.filter((part) => part.type === "toolCall");
    // pi gives the results in the order of the calls. Some servers give all calls one id.
    const turn = new Map(
      results.map((result, at) => [
        hashJson([result.toolName, calls[at]?.arguments, hashOfResult(result.toolName, result)]),
        result.toolName,
      ]),
    );
    const isNew = (hash: string) => !this.#recent.some((earlier) => earlier.has(hash));
    if (turn.size === 0 || [...turn.keys()].some(isNew)) {
      this.#cycle.clear();
      this.#repeats = 0;
      this.#turnsSinceWarning = 0;
    }
    this.#recent = [...this.#recent, new Set(turn.keys())].slice(-LONGEST_CYCLE);
    if (turn.size === 0) return undefined;
    for (const [hash, tool] of turn) this.#cycle.set(hash, tool);

    const wasWarned = this.#repeats >= REPEATS_BEFORE_WARNING;
    this.#repeats += Math.floor(results.length / turn.size);
    if (this.#repeats < REPEATS_BEFORE_WARNING) return undefined;
    if (!wasWarned)
      return `You have ${this.#loop}. Do something else, or answer with what you have. If you go on, you will be stopped.`;
    if (++this.#turnsSinceWarning >= TURNS_AFTER_WARNING) {
      const message = `The agent ${this.#loop}, in spite of a warning. If it is meant to, give it maxTurns.`;
      this.failure = { kind: "agent_limit", message };
    }
    return undefined;
  }

  get #loop(): string {
    const tools = headline(someOf([...new Set(this.#cycle.values())]), 200);
    const { size } = this.#cycle;
    return size === 1
      ? `made the same call of ${tools} with the same result ${this.#repeats} times in a row`
      : `repeated the same ${size} calls of ${tools} with the same results for ${this.#repeats} turns`;
  }
}
