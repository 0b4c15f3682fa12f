// The ledger's units. Whole numbers only, so that sums are exact.

export const MEASURES = ["output", "tokens", "cost"] as const;
export type Measure = (typeof MEASURES)[number];
/** Output tokens, all tokens, and billionths of a dollar. */
export type Amounts = Record<Measure, number>;

export const amountsBy = (amountOf: (measure: Measure) => number): Amounts => ({
  output: amountOf("output"),
  tokens: amountOf("tokens"),
  cost: amountOf("cost"),
});

export const nothing = (): Amounts => amountsBy(() => 0);
export const sum = (a: Amounts, b: Amounts): Amounts => amountsBy((measure) => a[measure] + b[measure]);
export const higher = (a: Amounts, b: Amounts): Amounts => amountsBy((measure) => Math.max(a[measure], b[measure]));

/** What a request costs at most. */
export interface Price {
  input: Amounts;
  perOutputToken: Amounts;
}

export const costOf = ({ input, perOutputToken }: Price, outputTokens: number): Amounts =>
  amountsBy((measure) => input[measure] + outputTokens * perOutputToken[measure]);

/** A request that wants to be sent: its price, and the output caps that would do. */
export interface Quote extends Price {
  /** A smaller cap is of no use. */
  minOutput: number;
  /** The most that the model and the agent's own limits allow. */
  maxOutput: number;
  /** How much of the reply may be thinking. */
  thinkingTokens: number;
  /** A reply was cut, and is asked for again with all the room that there is. */
  wantsAll: boolean;
  /** The provider takes no cap, so the reply may have all of `maxOutput`. */
  isUncapped?: boolean;
  /** It tests the provider, and says nothing of what its attempt needs. */
  isProbe?: boolean;
}
