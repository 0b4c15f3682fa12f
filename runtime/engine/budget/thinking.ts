// How much an attempt may think under its limits. It is decided once, as a change would cost it the prompt cache.
import type { ThinkingNeed } from "../../agents/executor.ts";
import { type Account, outputRoom } from "./account.ts";
import type { Quote } from "./amounts.ts";
import type { LikeCalls } from "./forecast.ts";

/** Anthropic takes no smaller thinking budget, and pi lowers one that leaves less than this for the answer. */
const MIN_TOKENS = 1024;
/** No request can be sent with less than its thinking budget, so that much of a limit may stay unused. */
const MAX_SHARE = 1 / 4;
/** Where like calls have shown what the attempt will cost, the share is of what that leaves. */
const MAX_SHARE_OF_SPARE = 1 / 2;

/** The smallest cap that leaves the thinking parameters as they are. */
export const minCapFor = (need: ThinkingNeed | undefined): number =>
  need?.isBudget && need.tokens > 0 ? need.tokens + MIN_TOKENS : 0;

/** How much output must be to spare for an attempt to get all that it needs. */
export const spareOutputFor = (need: ThinkingNeed | undefined): number => minCapFor(need) / MAX_SHARE_OF_SPARE;

interface FirstRequest {
  quote: Quote;
  cap: number;
  accounts: readonly Account[];
  like: LikeCalls;
  /** Under the agent's own maxTokens. */
  ownRoom: number;
}

/** With 0 tokens, the attempt thinks as little as its model can. */
export function affordableThinking(need: ThinkingNeed, first: FirstRequest): ThinkingNeed {
  const { quote, cap, accounts, like, ownRoom } = first;
  if (cap < 2 * MIN_TOKENS) return { ...need, tokens: 0 };
  if (!need.isBudget) return need;
  const price = { ...quote, input: like.largestInput };
  const spare = outputRoom(accounts, price, (account, measure) => account.left(measure) - like.dearest[measure]);
  const share = Math.min(ownRoom * MAX_SHARE, spare.tokens * (like.hasFinished ? MAX_SHARE_OF_SPARE : MAX_SHARE));
  const wanted = Math.max(MIN_TOKENS, like.longestReply, Math.floor(share) - MIN_TOKENS);
  return { ...need, tokens: Math.min(need.tokens, wanted, cap - MIN_TOKENS) };
}
