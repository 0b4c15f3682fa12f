import type { Api, Model } from "@earendil-works/pi-ai";
import type { EventOf } from "../../agents/executor.ts";
import { modelName } from "../../agents/models.ts";
import { NO_USAGE, totalTokens } from "../../agents/usage.ts";
import type { Failure } from "../../common/errors.ts";
import { count } from "../../common/text.ts";
import type { OwnLimits } from "../call/system-prompt.ts";
import type { RunContext } from "../context.ts";
import type { Account, Amounts, Ask, Holder, Permit } from "./ledger.ts";
import { amountsOf, describeAmount, hasPrice, listPriceOf, priceRequest, shortageFailure } from "./pricing.ts";

/** OpenAI's Responses API raises a lower cap to this. */
const RESPONSES_MIN_OUTPUT = 16;

/** The most that a probe of the provider can use. */
const PROBE = { inputTokens: 32, output: RESPONSES_MIN_OUTPUT };

/** Holds one call to its own limits and to its budgets, request by request. */
export class Meter {
  readonly #context: RunContext;
  readonly #accounts: Account[];
  readonly #model: Model<Api>;
  readonly #own: OwnLimits;
  #holder: Holder | undefined;
  #tokens = 0;
  #turns = 0;
  /** How far the provider's count of input has been above our estimate. */
  #underestimate = 1;
  /** A probe has no `request`. */
  #last: { request?: EventOf<"request">; ask: Ask; permit: Permit } | undefined;
  /** The permit whose cap cut the last reply, if one did. */
  #cutBy: Permit | undefined;

  constructor(context: RunContext, accounts: Account[], model: Model<Api>, own: OwnLimits) {
    this.#context = context;
    this.#accounts = accounts;
    this.#model = model;
    this.#own = own;
  }

  get isMetered(): boolean {
    return this.#accounts.length > 0 || this.#own.maxTokens !== undefined;
  }

  /** Reserves a new attempt's quanta, or says why it cannot start. */
  open(): Failure | undefined {
    this.#turns = 0;
    this.#cutBy = undefined;
    if (!hasPrice(this.#model) && this.#accounts.some((account) => account.limits.cost !== undefined)) {
      this.#context.recorder.warn(`${modelName(this.#model)} has no price, so a dollar cap does not limit it.`);
    }
    const opened = this.#context.ledger.open(this.#accounts, {
      tokens: this.#own.maxTokens,
      output: this.#own.maxTokens,
    });
    if ("measure" in opened) return shortageFailure(opened);
    this.#holder = opened;
    return undefined;
  }

  close(): void {
    if (this.#holder) this.#context.ledger.close(this.#holder);
    this.#holder = undefined;
  }

  /** Answers with the request's output cap (null for none), or with why it may not be sent. It may take a while. */
  admit(request: EventOf<"request">, answer: (verdict: { cap: number | null } | Failure) => void): void {
    const { maxTokens = Number.POSITIVE_INFINITY, maxTurns = Number.POSITIVE_INFINITY } = this.#own;
    const inputTokens = Math.ceil(request.inputTokens * this.#underestimate);
    const ask: Ask = {
      ...priceRequest(this.#model, inputTokens),
      maxOutput: Math.min(this.#model.maxTokens, maxTokens - this.#tokens - inputTokens),
      minOutput: Math.max(
        (this.#cutBy?.cap ?? 0) + 1,
        this.#model.api.includes("responses") ? RESPONSES_MIN_OUTPUT : 1,
      ),
      wantsAll: this.#cutBy !== undefined,
    };
    const ownLimit = (limit: string): Failure => ({
      kind: "agent_limit",
      message: `The agent met its limit of ${limit}.`,
    });
    if (request.purpose === "turn" && this.#turns >= maxTurns)
      answer(ownLimit(`${count(maxTurns, "turn")} (maxTurns)`));
    else if (this.isMetered && ask.maxOutput < ask.minOutput) {
      // If a budget cut the reply, it is the budget that the user must hear of.
      const shortage = this.#cutBy?.limitedBy;
      answer(shortage ? shortageFailure(shortage) : ownLimit(`${count(maxTokens, "token")} (maxTokens)`));
    } else if (this.#holder) {
      this.#context.ledger.request(this.#holder, ask, (decision) => {
        if ("measure" in decision) return answer(shortageFailure(decision));
        this.#last = { request, ask, permit: decision };
        answer({ cap: this.isMetered ? decision.cap : null });
      });
    }
  }

  /** The same for the tiny request that tests a provider. It counts against the budgets, and not against the agent. */
  admitProbe(answer: (verdict: { cap: number } | Failure) => void): void {
    const { inputTokens, output } = PROBE;
    const ask = { ...priceRequest(this.#model, inputTokens), maxOutput: output, minOutput: output, wantsAll: false };
    if (!this.#holder) return;
    this.#context.ledger.request(this.#holder, ask, (decision) => {
      if ("measure" in decision) return answer(shortageFailure(decision));
      this.#last = { ask, permit: decision };
      answer({ cap: decision.cap });
    });
  }

  /** The request that was last admitted, if it is still open, was never sent. */
  refund(): void {
    if (this.#holder?.isInFlight) this.#context.ledger.settle(this.#holder, amountsOf(NO_USAGE));
  }

  /** A worker's own entry for the model may have no price, and a dollar cap would then never fill. */
  priced(reply: EventOf<"reply">): EventOf<"reply"> {
    const { usage } = reply;
    return { ...reply, usage: { ...usage, costUsd: usage.costUsd || listPriceOf(this.#model, usage) } };
  }

  /** Charges the reply to the request that was last admitted. */
  settle(reply: EventOf<"reply">): void {
    if (!this.#holder?.isInFlight || !this.#last) return;
    const { request, ask, permit } = this.#last;
    const { usage, unreportedOutput } = reply;
    const reported = amountsOf(usage);
    const used =
      unreportedOutput === undefined
        ? reported
        : higher(reported, estimateOf(ask, Math.min(permit.cap, unreportedOutput)));
    if (!request) {
      this.#context.ledger.settle(this.#holder, used);
      return;
    }
    const reportedInput = totalTokens(usage) - usage.output;
    if (request.inputTokens > 0 && reportedInput > 0)
      this.#underestimate = Math.max(1, reportedInput / request.inputTokens);
    // A request that overflowed the context has no fault, as the session compacts, but has no reply either.
    if (!reply.fault && (usage.output > 0 || unreportedOutput !== undefined)) {
      this.#cutBy = reply.wasCut ? permit : undefined;
      if (!reply.wasCut && request.purpose === "turn") this.#turns++;
    }
    this.#tokens += used.tokens;
    this.#context.ledger.settle(this.#holder, used);
    this.#reportOverruns(used, estimateOf(ask, permit.cap));
  }

  /** A provider that ignores caps, or an input far above its estimate, can pass a limit. That is never left unsaid. */
  #reportOverruns(used: Amounts, reserved: Amounts): void {
    const warn = (limit: string) =>
      this.#context.recorder.warn(`${limit} was passed: a request used more than was reserved.`);
    if (this.#tokens > (this.#own.maxTokens ?? Number.POSITIVE_INFINITY)) warn("An agent's maxTokens");
    for (const account of this.#accounts) {
      // Replays can take an account below zero too, and they spend nothing.
      const measure = account.measures.find((which) => account.left(which) < 0 && used[which] > reserved[which]);
      if (measure) warn(`The budget of ${account.name}, ${describeAmount(measure, account.limits[measure] ?? 0)},`);
    }
  }
}

const higher = (a: Amounts, b: Amounts): Amounts => ({
  output: Math.max(a.output, b.output),
  tokens: Math.max(a.tokens, b.tokens),
  cost: Math.max(a.cost, b.cost),
});

const estimateOf = ({ input, perOutputToken }: Ask, output: number): Amounts => ({
  output,
  tokens: input.tokens + output,
  cost: input.cost + output * perOutputToken.cost,
});
