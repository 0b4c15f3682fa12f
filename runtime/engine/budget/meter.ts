import type { Api, Model } from "@earendil-works/pi-ai";
import { TIER_PRICE } from "../../agents/discounts.ts";
import type { EventOf, ThinkingNeed } from "../../agents/executor.ts";
import { modelName } from "../../agents/models.ts";
import { NO_USAGE, outputTokensIn, totalTokens, type Usage } from "../../agents/usage.ts";
import type { Clock } from "../../common/clock.ts";
import type { Failure } from "../../common/errors.ts";
import { count } from "../../common/text.ts";
import type { AgentLimits } from "../call/system-prompt.ts";
import { type Account, findShortage, type Shortage } from "./account.ts";
import { type Amounts, amountsBy, costOf, higher, nothing, type Quote, sum } from "./amounts.ts";
import { chargeFor, Estimates } from "./estimates.ts";
import { Forecast, type LikeCalls } from "./forecast.ts";
import type { Item } from "./items.ts";
import type { Ledger, Permit, Spender } from "./ledger.ts";
import { amountsOf, describeAmount, listPriceOf, priceRequest, shortageFailure } from "./pricing.ts";
import { affordableThinking, minCapFor, spareOutputFor } from "./thinking.ts";
import { leastCapOf, looseLimitsOf, missingPriceOf, takesCap } from "./wires.ts";

export interface MeterOptions {
  clock: Clock;
  ledger: Ledger;
  accounts: readonly Account[];
  item?: Item | undefined;
  /** It begins with a conversation that the provider may have cached. */
  isFork?: boolean;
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

/** How a request is to be sent. */
export interface Terms {
  /** Its cap is what like calls need. If that cuts the reply, it is asked for again with more. */
  thrift?: "some" | "most" | undefined;
  /** Of the list price. */
  share?: number | undefined;
  /** It reserves for as long as a batch takes, and thousands do so at once. */
  isBatched?: boolean;
}

interface Admitted {
  /** A probe has none. */
  request?: EventOf<"request">;
  quote: Quote;
  permit: Permit;
  share?: number | undefined;
  sentAt?: number;
}

interface MeteredAttempt extends Spender {
  readonly estimates: Estimates;
  turns: number;
  hasSent: boolean;
  thinking?: ThinkingNeed | undefined;
  inFlight?: Admitted | undefined;
  /** The permit whose cap cut the last reply, if one did. */
  cutBy?: Permit | undefined;
}

/** The most that a probe of the provider can use. */
const PROBE = { inputTokens: 32, outputTokens: 16 };

/** For a reply that a kill has cut off, before any like call has shown how long its replies are. */
const UNSEEN_REPLY_TOKENS = 500;
/** A fork's turns are taken to read its source from the cache so often. */
const FORK_TURNS = 3;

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

  constructor(options: MeterOptions) {
    this.#options = options;
    this.#like = options.ledger.likeCalls(options.kind);
    this.#maxTokens = options.own.maxTokens ?? Number.POSITIVE_INFINITY;
  }

  get #isMetered(): boolean {
    return this.#options.accounts.length > 0 || this.#options.own.maxTokens !== undefined;
  }

  /** Whether a request has yet to be answered. */
  get isWaiting(): boolean {
    return this.#attempt?.waiting !== undefined;
  }

  /** Whether a request has been admitted, and is neither settled nor refunded. */
  get isReserving(): boolean {
    return this.#attempt?.inFlight !== undefined;
  }

  /** Begins an attempt, or says why it cannot start. The turns that it goes on from have been charged already. */
  open({ turns, usage } = { turns: 0, usage: NO_USAGE }): Failure | undefined {
    const { ledger, accounts, item, model, warn } = this.#options;
    const unpriced = accounts.some((account) => account.limits.cost !== undefined) && missingPriceOf(model);
    if (unpriced) return unpriced;
    if (this.#isMetered) for (const warning of looseLimitsOf(model)) warn(warning);
    const estimates = new Estimates(model, ledger.countsOf(modelName(model)));
    const attempt = {
      accounts,
      item,
      estimates,
      forecast: new Forecast(this.#like),
      outputHeadroom: 0,
      turns,
      hasSent: false,
    };
    attempt.forecast.spent = amountsOf(usage);
    this.#tokens = Math.max(this.#tokens, totalTokens(usage));
    const shortage = ledger.open(attempt);
    if (shortage) return this.#refuse(attempt, shortage);
    this.#attempt = attempt;
    return undefined;
  }

  /** A request still in flight was lost with its usage. This gives the estimate that is charged for it. */
  close({ hasAnswer = false } = {}): Usage | undefined {
    const { ledger, clock } = this.#options;
    const attempt = this.#attempt;
    if (!attempt) return undefined;
    const { inFlight, forecast } = attempt;
    const byTime = this.#like.hasFinished ? 0 : outputTokensIn(clock.now() - (inFlight?.sentAt ?? clock.now()));
    const estimate = inFlight && this.#estimate(attempt, inFlight, Math.max(this.#like.longestReply, byTime));
    const lost = estimate ? this.#chargeOf(inFlight, NO_USAGE, estimate, attempt.estimates.isBlind) : nothing();
    this.#attempt = undefined;
    this.#tokens += lost.tokens;
    if (hasAnswer) this.#like.noteFinished(forecast.spent);
    if (hasAnswer) ledger.shortfall.noteFinished(forecast.spent);
    ledger.close(attempt, lost);
    return estimate;
  }

  /** Answers with how the request may be sent, or with why it may not. It may take as long as older calls do. */
  admit(request: EventOf<"request">, answer: (verdict: Admission | Failure) => void, terms: Terms = {}): void {
    const { thrift, share } = terms;
    const attempt = this.#attempt;
    if (!attempt) return;
    // The choice is made again until a request has gone, and when the agent's own limit no longer has room for it.
    const { maxOutput } = this.#quote(attempt, request);
    if (!attempt.hasSent || maxOutput < Math.min(minCapFor(attempt.thinking), this.#options.model.maxTokens))
      attempt.thinking = undefined;
    const quote = this.#quote(attempt, request, share);
    const refusal = this.#ownRefusal(attempt, request, quote);
    if (thrift === "most" || (thrift && !quote.wantsAll))
      quote.maxOutput = attempt.forecast.safeCap(quote, thrift === "some");
    if (terms.isBatched && !quote.wantsAll && attempt.accounts.length > 0)
      quote.maxOutput = attempt.forecast.closeCap(quote);
    if (refusal) {
      answer(refusal);
      return;
    }
    attempt.outputHeadroom = attempt.thinking ? minCapFor(attempt.thinking) : spareOutputFor(request.thinking);
    this.#options.ledger.request(attempt, quote, (decision) => {
      // While it waited, a reply may have shown that its input needs less.
      if ("measure" in decision && this.#quote(attempt, request).input.tokens < quote.input.tokens)
        return this.admit(request, answer, terms);
      if ("measure" in decision) return answer(this.#refuse(attempt, decision, quote));
      attempt.inFlight = { request, quote, permit: decision, share };
      const shortage = this.#foreseenShortage(attempt);
      if (!shortage) return answer(this.#admission(attempt, attempt.inFlight));
      answer(this.#refuse(attempt, shortage, quote));
      this.refund();
    });
  }

  /** For a request whose reply is paid for already. */
  admitPaid(request: EventOf<"request">): void {
    const attempt = this.#attempt;
    if (!attempt) return;
    const quote = this.#quote(attempt, request);
    attempt.inFlight = { request, quote, permit: { cap: quote.maxOutput } };
  }

  /** Like `admit`, for the tiny request that tests a provider. It counts against the budgets, and not against the agent. */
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
      if ("measure" in decision) return answer(this.#refuse(attempt, decision));
      attempt.inFlight = { quote, permit: decision };
      answer({ cap: decision.cap });
    });
  }

  /** Gives what the request is taken to have cost if this process never learns. */
  noteSent(): Usage {
    const attempt = this.#attempt;
    if (!attempt?.inFlight) return NO_USAGE;
    attempt.inFlight.sentAt = this.#options.clock.now();
    return this.#estimate(attempt, attempt.inFlight, this.#like.longestReply || UNSEEN_REPLY_TOKENS);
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

  /** The attempt gives up a request that will be billed all the same. It stays reserved until it is charged with this. */
  disown(): (usage: Usage) => void {
    const { ledger, accounts } = this.#options;
    const attempt = this.#attempt;
    if (!attempt) return (usage) => ledger.charge(accounts, amountsOf(usage));
    const heir = { ...attempt, item: undefined };
    [attempt.inFlight, attempt.reservation] = [undefined, undefined];
    return (usage) => ledger.settle(heir, amountsOf(usage));
  }

  /** A worker's own entry for the model may have no price, and a dollar cap would then never fill. */
  priced(reply: EventOf<"reply">): EventOf<"reply"> {
    const { usage, isDiscounted } = reply;
    const costUsd = usage.costUsd || listPriceOf(this.#options.model, usage) * (isDiscounted ? TIER_PRICE : 1);
    return { ...reply, usage: { ...usage, costUsd } };
  }

  /** What the reply has cost beyond its report, if that is not whole. */
  estimateOf({ usage, unreportedOutput }: EventOf<"reply">): Usage | undefined {
    const attempt = this.#attempt;
    if (!attempt?.inFlight || unreportedOutput === undefined) return undefined;
    return this.#estimate(attempt, attempt.inFlight, unreportedOutput, usage);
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

  #quote({ cutBy, thinking, estimates }: MeteredAttempt, request: EventOf<"request">, share?: number): Quote {
    const { model } = this.#options;
    const inputTokens = Math.max(request.inputTokens, estimates.likelyInput(request.inputTokens));
    const leastCap = Math.max(leastCapOf(model, this.#like.longestReply), minCapFor(thinking));
    return {
      ...priceRequest(model, estimates.mostInput(request.inputTokens), share),
      minOutput: Math.max((cutBy?.cap ?? 0) + 1, Math.min(leastCap, model.maxTokens)),
      maxOutput: Math.min(model.maxTokens, this.#maxTokens - this.#tokens - inputTokens),
      thinkingTokens: (thinking ?? request.thinking)?.tokens ?? 0,
      wantsAll: cutBy !== undefined,
      isUncapped: !takesCap(model),
    };
  }

  #ownRefusal(attempt: MeteredAttempt, { purpose }: EventOf<"request">, quote: Quote): Failure | undefined {
    const { turns, cutBy } = attempt;
    const { maxTurns = Number.POSITIVE_INFINITY } = this.#options.own;
    if (purpose === "turn" && turns >= maxTurns) return ownLimitFailure(`${count(maxTurns, "turn")} (maxTurns)`);
    if (!this.#isMetered || quote.maxOutput >= quote.minOutput) return undefined;
    // If a budget cut the reply, it is the budget that the user must hear of.
    return cutBy?.limitedBy ? this.#refuse(attempt, cutBy.limitedBy, quote) : this.#outOfTokens();
  }

  #outOfTokens(): Failure {
    return ownLimitFailure(`${count(this.#maxTokens, "token")} (maxTokens)`);
  }

  #refuse({ forecast }: MeteredAttempt, shortage: Shortage, quote?: Quote): Failure {
    const { ledger, item } = this.#options;
    const reservation = quote ? costOf(quote, Math.max(2 * quote.minOutput, quote.thinkingTokens)) : nothing();
    this.#like.wasRefused = true;
    ledger.shortfall.note({ forecast, item, reservation, guess: quote && this.#guessForFork(quote) });
    return shortageFailure(shortage);
  }

  /** The run's other calls say little about a fork, as they have paid for the source in full. */
  #guessForFork(quote: Quote): Amounts | undefined {
    const { isFork, model, ledger } = this.#options;
    if (!isFork || !(model.cost.cacheRead < model.cost.input)) return undefined;
    const { tokens, cost } = quote.input;
    const cached = {
      output: 0,
      tokens: tokens * FORK_TURNS,
      cost: (cost * FORK_TURNS * model.cost.cacheRead) / model.cost.input,
    };
    return costOf({ ...quote, input: cached }, ledger.shortfall.dearestCall.output);
  }

  /** Once a like call has run out, the rest of the budget is not spent on others that would run out too. */
  #foreseenShortage({ accounts, forecast, item }: MeteredAttempt): Shortage | undefined {
    const rest = this.#like.wasRefused ? this.#like.restAfter(forecast.spent) : nothing();
    return (
      item?.shortageForLaterPhases ??
      findShortage(accounts, (account, measure) => rest[measure] > account.left(measure))
    );
  }

  #admission(attempt: MeteredAttempt, { request, quote, permit: { cap } }: Admitted): Admission {
    if (!this.#isMetered) return { cap: cap < this.#options.model.maxTokens ? cap : null };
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
  #noteReply(attempt: MeteredAttempt, admitted: Admitted, reply: EventOf<"reply">): Amounts {
    const { request, quote, permit } = admitted;
    const { usage, unreportedOutput } = reply;
    const isBlind = attempt.estimates.isBlind && reply.fault !== undefined && totalTokens(usage) === usage.output;
    const used = this.#chargeOf(admitted, usage, this.estimateOf(reply), isBlind);
    attempt.inFlight = undefined;
    if (!request) return used;
    if (used.tokens > 0) attempt.estimates.note(request.inputTokens, usage);
    // A request that overflowed the context has no fault, as the session compacts, but has no reply either.
    if (!reply.fault && (usage.output > 0 || unreportedOutput !== undefined)) {
      attempt.cutBy = reply.wasCut ? permit : undefined;
      if (!reply.wasCut && request.purpose === "turn") attempt.turns++;
    }
    attempt.forecast.noteReply(quote, used);
    attempt.hasSent = true;
    return used;
  }

  #estimate({ estimates }: MeteredAttempt, admitted: Admitted, output: number, reported?: Usage): Usage {
    const { request, quote, permit, share = 1 } = admitted;
    const size = request?.inputTokens ?? PROBE.inputTokens / 2;
    const usage = estimates.unreported(size, quote.isUncapped ? output : Math.min(permit.cap, output), reported);
    return { ...usage, costUsd: usage.costUsd * share };
  }

  /** An estimate's margin ends where the request's reservation does. */
  #chargeOf({ quote, permit }: Admitted, reported: Usage, estimate = NO_USAGE, isBlind = false): Amounts {
    const [known, reserved] = [amountsOf(reported), costOf(quote, permit.cap)];
    const withMargin = sum(known, chargeFor(estimate, isBlind));
    return higher(
      sum(known, amountsOf(estimate)),
      amountsBy((measure) => Math.min(withMargin[measure], reserved[measure])),
    );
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
