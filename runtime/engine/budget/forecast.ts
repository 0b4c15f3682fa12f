// What an attempt is likely to need, learnt from the like calls of its run. Pure: no clock and no I/O.
import { type Amounts, amountsBy, costOf, higher, nothing, type Quote, sum } from "./amounts.ts";

/** A cut reply is paid for twice, so caps are generous until a like call has shown how long its replies are. */
const UNTRIED_REPLY_TOKENS = 32_768;
/** Beside the thinking. */
const ANSWER_TOKENS = 8192;
/** Like calls differ. One that has spent more than this many times the dearest is like none that has finished. */
const USUAL_SPREAD = 1.5;
/**
 * Such a call is taken to need this many times the excess, and before any has finished, all is excess. A higher factor
 * wastes less of a tight cap on calls that never finish, and slows a run under a cap that is further away.
 */
export const EXCESS_FACTOR = 11;
/** So many of the latest calls are learnt from. */
const REMEMBERED_CALLS = 32;

/** What the calls of one kind have shown so far. */
export class LikeCalls {
  longestReply = 0;
  /** At the price that is reserved for it. */
  largestInput = nothing();
  /** What the dearest finished call cost. */
  dearest = nothing();
  /** One of them ran out of budget. */
  wasRefused = false;
  readonly #costs: Amounts[] = [];

  get count(): number {
    return this.#costs.length;
  }

  get hasFinished(): boolean {
    return this.count > 0;
  }

  noteFinished(cost: Amounts): void {
    if (this.#costs.push(cost) > REMEMBERED_CALLS) this.#costs.shift();
    this.dearest = higher(this.dearest, cost);
  }

  /** What the calls that spent more than `spent` went on to spend, on average. */
  restAfter(spent: Amounts): Amounts {
    return amountsBy((measure) => {
      let [total, calls] = [0, 0];
      for (const cost of this.#costs) {
        if (cost[measure] <= spent[measure]) continue;
        total += cost[measure] - spent[measure];
        calls++;
      }
      return Math.ceil(total / Math.max(1, calls));
    });
  }
}

export class Forecast {
  readonly like: LikeCalls;
  spent = nothing();

  constructor(like: LikeCalls) {
    this.like = like;
  }

  noteReply(quote: Quote, used: Amounts): void {
    this.spent = sum(this.spent, used);
    this.like.longestReply = Math.max(this.like.longestReply, used.output);
    this.like.largestInput = higher(this.like.largestInput, quote.input);
  }

  /** An output cap that is unlikely to cut the reply. */
  safeCap({ thinkingTokens, minOutput, maxOutput }: Quote, isGenerous = true): number {
    const untried = isGenerous && !this.like.hasFinished ? UNTRIED_REPLY_TOKENS : 0;
    const wanted = Math.max(minOutput, untried, thinkingTokens + ANSWER_TOKENS, 2 * this.like.longestReply);
    return Math.min(wanted, maxOutput);
  }

  /** The least cap that like replies have fitted well within. */
  closeCap(quote: Quote): number {
    const { longestReply } = this.like;
    const close = Math.max(quote.minOutput, quote.thinkingTokens + ANSWER_TOKENS / 4, 2 * longestReply);
    return Math.min(longestReply > 0 ? close : Number.POSITIVE_INFINITY, this.safeCap(quote, false));
  }

  /** What to set aside so that it can finish. */
  rest(quote: Quote): Amounts {
    const { dearest, hasFinished } = this.like;
    const unusual = amountsBy((measure) => EXCESS_FACTOR * (this.spent[measure] - USUAL_SPREAD * dearest[measure]));
    return higher(unusual, hasFinished ? this.like.restAfter(this.spent) : costOf(quote, this.safeCap(quote)));
  }

  /** What must be there beyond that. Even its last request reserves all of its input as if none were cached. */
  headroom({ input, perOutputToken }: Quote, outputTokens: number): Amounts {
    const largest = higher(input, this.like.largestInput);
    return costOf({ input: largest, perOutputToken }, Math.max(outputTokens, this.like.longestReply));
  }
}
