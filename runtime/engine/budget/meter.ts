import type { Api, Model } from "@earendil-works/pi-ai";
import type { EventOf, ThinkingNeed } from "../../agents/executor.ts";
import { NO_USAGE, outputTokensIn, totalTokens } from "../../agents/usage.ts";
import type { Clock } from "../../common/clock.ts";
import type { Failure } from "../../common/errors.ts";
import { count } from "../../common/text.ts";
import type { AgentLimits } from "../call/system-prompt.ts";
import { type Account, findShortage, type Shortage } from "./account.ts";
import { type Amounts, costOf, higher, nothing, type Quote } from "./amounts.ts";
import { Forecast, type LikeCalls } from "./forecast.ts";
import type { Ledger, Permit, Spender } from "./ledger.ts";
import { amountsOf, describeAmount, listPriceOf, priceRequest, shortageFailure } from "./pricing.ts";
import { affordableThinking, minCapFor, spareOutputFor } from "./thinking.ts";
import { leastCapOf, looseLimitsOf, missingPriceOf } from "./wires.ts";

export interface MeterOptions {
  clock: Clock;
  ledger: Ledger;
  accounts: readonly Account[];
  model: Model<Api>;
  own: AgentLimits;
  /** Calls of one kind are expected to cost about the same. */
  kind: string;
  warn(message: string): void;
}

/** A request's output cap, or null for none, and its attempt's thinking if a limit has lowered that. */
export interface Admission {
  cap: number | null;
  maxThinking?: number | undefined;
}

interface Admitted {
  /** A probe has none. */
  request?: EventOf<"request">;
  quote: Quote;
  permit: Permit;
  sentAt?: number;
}

interface MeteredAttempt extends Spender {
  turns: number;
  hasSent: boolean;
  thinking?: ThinkingNeed | undefined;
  inFlight?: Admitted | undefined;
  /** The permit whose cap cut the last reply, if one did. */
  cutBy?: Permit | undefined;
}

/** The most that a probe of the provider can use. */
const PROBE = { inputTokens: 32, outputTokens: 16 };

const ownLimitFailure = (limit: string): Failure => ({
  kind: "agent_limit",
  message: `The agent met its limit of ${limit}.`,
});

/** Holds one call to its own limits and to its budgets, request by request. */
export class Meter {
  readonly #options: MeterOptions;
  readonly #like: LikeCalls;
  readonly #maxTokens: number;
  #attempt: MeteredAttempt | undefined;
  #tokens = 0;
  /** How far the provider's count of input has been above our estimate. */
  #underestimate = 1;

  constructor(options: MeterOptions) {
    this.#options = options;
    this.#like = options.ledger.likeCalls(options.kind);
    this.#maxTokens = options.own.maxTokens ?? Number.POSITIVE_INFINITY;
  }

  get isMetered(): boolean {
    return this.#options.accounts.length > 0 || this.#options.own.maxTokens !== undefined;
  }

  /** Whether a request has yet to be answered. */
  get isWaiting(): boolean {
    return this.#attempt?.waiting !== undefined;
  }

  /** Begins an attempt, or says why it cannot start. The turns that it goes on from have been charged already. */
  open({ turns, usage } = { turns: 0, usage: NO_USAGE }): Failure | undefined {
    const { ledger, accounts, model, warn } = this.#options;
    const unpriced = accounts.some((account) => account.limits.cost !== undefined) && missingPriceOf(model);
    if (unpriced) return unpriced;
    if (this.isMetered) for (const warning of looseLimitsOf(model)) warn(warning);
    const attempt = { accounts, forecast: new Forecast(this.#like), outputHeadroom: 0, turns, hasSent: false };
    attempt.forecast.spent = amountsOf(usage);
    this.#tokens = Math.max(this.#tokens, totalTokens(usage));
    const shortage = ledger.open(attempt);
    if (shortage) return shortageFailure(shortage);
    this.#attempt = attempt;
    return undefined;
  }

  /** A request still in flight was lost with its usage, and is charged by estimate. */
  close({ hasAnswer = false } = {}): void {
    const attempt = this.#attempt;
    if (!attempt) return;
    this.#attempt = undefined;
    const lost = attempt.inFlight ? this.#likelyCostOf(attempt.inFlight) : nothing();
    this.#tokens += lost.tokens;
    if (hasAnswer) this.#like.noteFinished(attempt.forecast.spent);
    this.#options.ledger.close(attempt, lost);
  }

  /**
   * Answers with how the request may be sent, or with why it may not. It may take as long as older calls do.
   * With `thrift` its cap is what like calls need. If that cuts the reply, it is asked for again with more.
   */
  admit(request: EventOf<"request">, answer: (verdict: Admission | Failure) => void, thrift?: "some" | "most"): void {
    const attempt = this.#attempt;
    if (!attempt) return;
    // The choice is made again until a request has gone, and when the agent's own limit no longer has room for it.
    const { maxOutput } = this.#quote(attempt, request);
    if (!attempt.hasSent || maxOutput < Math.min(minCapFor(attempt.thinking), this.#options.model.maxTokens))
      attempt.thinking = undefined;
    const quote = this.#quote(attempt, request);
    const refusal = this.#ownRefusal(attempt, request, quote);
    if (thrift === "most" || (thrift && !quote.wantsAll))
      quote.maxOutput = attempt.forecast.safeCap(quote, thrift === "some");
    if (refusal) {
      answer(refusal);
      return;
    }
    attempt.outputHeadroom = attempt.thinking ? minCapFor(attempt.thinking) : spareOutputFor(request.thinking);
    this.#options.ledger.request(attempt, quote, (decision) => {
      if ("measure" in decision) return answer(this.#refuse(decision, quote));
      attempt.inFlight = { request, quote, permit: decision };
      const shortage = this.#foreseenShortage(attempt);
      if (!shortage) return answer(this.#admission(attempt, attempt.inFlight));
      answer(this.#refuse(shortage));
      this.refund();
    });
  }

  /** The same for the tiny request that tests a provider. It counts against the budgets, and not against the agent. */
  admitProbe(answer: (verdict: Admission | Failure) => void): void {
    const attempt = this.#attempt;
    if (!attempt) return;
    const quote: Quote = {
      ...priceRequest(this.#options.model, PROBE.inputTokens),
      minOutput: PROBE.outputTokens,
      maxOutput: PROBE.outputTokens,
      thinkingTokens: 0,
      wantsAll: false,
      isProbe: true,
    };
    this.#options.ledger.request(attempt, quote, (decision) => {
      if ("measure" in decision) return answer(shortageFailure(decision));
      attempt.inFlight = { quote, permit: decision };
      answer({ cap: decision.cap });
    });
  }

  noteSent(): void {
    if (this.#attempt?.inFlight) this.#attempt.inFlight.sentAt = this.#options.clock.now();
  }

  /** A request that has not been sent no longer will be. */
  withdraw(): void {
    if (!this.#attempt) return;
    this.#attempt.waiting = undefined;
    if (this.#attempt.inFlight?.sentAt === undefined) this.refund();
  }

  /** The request that was last admitted, if it is still open, was never sent. */
  refund(): void {
    const attempt = this.#attempt;
    if (!attempt?.inFlight) return;
    attempt.inFlight = undefined;
    this.#options.ledger.settle(attempt, nothing());
  }

  /** A worker's own entry for the model may have no price, and a dollar cap would then never fill. */
  priced(reply: EventOf<"reply">): EventOf<"reply"> {
    const { usage } = reply;
    return { ...reply, usage: { ...usage, costUsd: usage.costUsd || listPriceOf(this.#options.model, usage) } };
  }

  /** Charges a reply. If it had no permit and has passed a limit, this says why its call must stop. */
  settle(reply: EventOf<"reply">): Failure | undefined {
    const { ledger, accounts } = this.#options;
    const attempt = this.#attempt;
    const admitted = attempt?.inFlight;
    const used = admitted ? this.#noteReply(attempt, admitted, reply) : amountsOf(reply.usage);
    if (!admitted?.quote.isProbe) this.#tokens += used.tokens;
    if (admitted) ledger.settle(attempt, used);
    else ledger.charge(accounts, used);
    const overrun = this.#overrun(used, admitted ? costOf(admitted.quote, admitted.permit.cap) : nothing());
    return admitted ? undefined : overrun;
  }

  #quote({ cutBy, thinking }: MeteredAttempt, request: EventOf<"request">): Quote {
    const { model } = this.#options;
    const inputTokens = Math.ceil(request.inputTokens * this.#underestimate);
    const leastCap = Math.max(leastCapOf(model, this.#like.longestReply), minCapFor(thinking));
    return {
      ...priceRequest(model, inputTokens),
      minOutput: Math.max((cutBy?.cap ?? 0) + 1, Math.min(leastCap, model.maxTokens)),
      maxOutput: Math.min(model.maxTokens, this.#maxTokens - this.#tokens - inputTokens),
      thinkingTokens: (thinking ?? request.thinking)?.tokens ?? 0,
      wantsAll: cutBy !== undefined,
    };
  }

  #ownRefusal({ turns, cutBy }: MeteredAttempt, { purpose }: EventOf<"request">, quote: Quote): Failure | undefined {
    const { maxTurns = Number.POSITIVE_INFINITY } = this.#options.own;
    if (purpose === "turn" && turns >= maxTurns) return ownLimitFailure(`${count(maxTurns, "turn")} (maxTurns)`);
    if (!this.isMetered || quote.maxOutput >= quote.minOutput) return undefined;
    // If a budget cut the reply, it is the budget that the user must hear of.
    return cutBy?.limitedBy ? this.#refuse(cutBy.limitedBy) : this.#outOfTokens();
  }

  #outOfTokens(): Failure {
    return ownLimitFailure(`${count(this.#maxTokens, "token")} (maxTokens)`);
  }

  #refuse(shortage: Shortage, quote?: Quote): Failure {
    this.#like.wasRefused = true;
    return shortageFailure(shortage, quote && costOf(quote, quote.minOutput));
  }

  /** Once a like call has run out, the rest of the budget is not spent on others that would run out too. */
  #foreseenShortage({ accounts, forecast }: MeteredAttempt): Shortage | undefined {
    if (!this.#like.wasRefused) return undefined;
    const rest = this.#like.restAfter(forecast.spent);
    return findShortage(accounts, (account, measure) => rest[measure] > account.left(measure));
  }

  #admission(attempt: MeteredAttempt, { request, quote, permit: { cap } }: Admitted): Admission {
    if (!this.isMetered) return { cap: cap < this.#options.model.maxTokens ? cap : null };
    const asked = request?.thinking;
    if (!asked) return { cap };
    const ownRoom = this.#maxTokens - this.#tokens;
    attempt.thinking ??= affordableThinking(asked, {
      quote,
      cap,
      ownRoom,
      accounts: attempt.accounts,
      like: this.#like,
    });
    attempt.outputHeadroom = minCapFor(attempt.thinking);
    if (attempt.thinking.tokens >= asked.tokens) return { cap };
    this.#options.warn(
      "A budget or maxTokens left too little room for the thinking level, so it was lowered for some agents.",
    );
    return { cap, maxThinking: attempt.thinking.tokens };
  }

  /** Gives what to charge. */
  #noteReply(attempt: MeteredAttempt, { request, quote, permit }: Admitted, reply: EventOf<"reply">): Amounts {
    const { usage, unreportedOutput } = reply;
    const estimate = unreportedOutput === undefined ? nothing() : costOf(quote, Math.min(permit.cap, unreportedOutput));
    const used = higher(amountsOf(usage), estimate);
    attempt.inFlight = undefined;
    if (!request) return used;
    const reportedInput = totalTokens(usage) - usage.output;
    if (request.inputTokens > 0 && reportedInput > 0)
      this.#underestimate = Math.max(1, reportedInput / request.inputTokens);
    // A request that overflowed the context has no fault, as the session compacts, but has no reply either.
    if (!reply.fault && (usage.output > 0 || unreportedOutput !== undefined)) {
      attempt.cutBy = reply.wasCut ? permit : undefined;
      if (!reply.wasCut && request.purpose === "turn") attempt.turns++;
    }
    attempt.forecast.noteReply(quote, used);
    attempt.hasSent = true;
    return used;
  }

  #likelyCostOf({ quote, permit, sentAt = 0 }: Admitted): Amounts {
    const { hasFinished, longestReply } = this.#like;
    const output = Math.max(longestReply, hasFinished ? 0 : outputTokensIn(this.#options.clock.now() - sentAt));
    return costOf(quote, Math.min(permit.cap, output));
  }

  /** A provider that ignores caps, or an input far above its estimate, can pass a limit. That is never left unsaid. */
  #overrun(used: Amounts, reserved: Amounts): Failure | undefined {
    const warn = (limit: string) => this.#options.warn(`${limit} was passed: a request used more than was reserved.`);
    let failure: Failure | undefined;
    if (this.#tokens > this.#maxTokens) {
      warn("An agent's maxTokens");
      failure = this.#outOfTokens();
    }
    for (const account of this.#options.accounts) {
      // Replays can take an account below zero too, and they spend nothing.
      const measure = account.measures.find((which) => account.left(which) < 0 && used[which] > reserved[which]);
      if (!measure) continue;
      warn(`The budget of ${account.name}, ${describeAmount(measure, account.limits[measure] ?? 0)},`);
      failure = shortageFailure({ account, measure });
    }
    return failure;
  }
}
