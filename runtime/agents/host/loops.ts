import type { AssistantMessage, ToolResultMessage } from "@earendil-works/pi-ai";
import type { Failure } from "../../common/errors.ts";
import { hashJson } from "../../common/hash.ts";
import { headline, someOf } from "../../common/text.ts";
import { hashOfResult } from "../tools/observer.ts";
import type { Standing } from "../turns.ts";

const REPEATS_BEFORE_WARNING = 25;
const TURNS_AFTER_WARNING = 3;

/**
 * Notices an agent that makes the same call with the same result again and again. An error is a result like any other.
 * A turn of several calls repeats the last if it has the same ones, in any order.
 */
export class LoopDetector {
  /** Set once the agent has gone on in spite of the warning. */
  failure: Failure | undefined;
  #lastTurn: string;
  #repeats: number;
  #turnsSinceWarning: number;

  /** `earlier` is its standing in the attempt that this one goes on from. */
  constructor(earlier?: Standing["loop"]) {
    this.#lastTurn = earlier?.turn ?? "";
    this.#repeats = earlier?.repeats ?? 0;
    this.#turnsSinceWarning = earlier?.turnsSinceWarning ?? 0;
  }

  get standing(): Standing["loop"] {
    if (this.#repeats === 0) return undefined;
    return { turn: this.#lastTurn, repeats: this.#repeats, turnsSinceWarning: this.#turnsSinceWarning };
  }

  /** Gives the warning, when it is due. */
  noteTurn({ content }: AssistantMessage, results: ToolResultMessage[]): string | undefined {
    const calls = content.filter((part) => part.type === "toolCall");
    // pi gives the results in the order of the calls. Some servers give all calls one id.
    const hashes = results.map((result, at) =>
      hashJson([result.toolName, calls[at]?.arguments, hashOfResult(result.toolName, result)]),
    );
    const distinct = new Set(hashes);
    const turn = hashJson([...distinct].sort());
    if (turn !== this.#lastTurn) {
      this.#lastTurn = turn;
      this.#repeats = 0;
      this.#turnsSinceWarning = 0;
    }
    if (distinct.size === 0) return undefined;

    const wasWarned = this.#repeats >= REPEATS_BEFORE_WARNING;
    this.#repeats += Math.floor(hashes.length / distinct.size);
    if (this.#repeats < REPEATS_BEFORE_WARNING) return undefined;
    const tools = headline(someOf([...new Set(calls.map(({ name }) => name))]), 200);
    const loop = `made the same call of ${tools} with the same result ${this.#repeats} times in a row`;
    if (!wasWarned)
      return `You have ${loop}. Do something else, or answer with what you have. If you go on, you will be stopped.`;
    if (++this.#turnsSinceWarning >= TURNS_AFTER_WARNING) {
      const message = `The agent ${loop}, in spite of a warning. If it is meant to, give it maxTurns.`;
      this.failure = { kind: "agent_limit", message };
    }
    return undefined;
  }
}
