import { type Amounts, MEASURES, type Measure, nothing, type Price } from "./amounts.ts";

/** The budget of one run, phase or child. */
export class Account {
  readonly name: string;
  readonly limits: Partial<Amounts>;
  readonly measures: Measure[];
  readonly spent = nothing();
  /** By the requests in flight. */
  readonly reserved = nothing();
  openAttempts = 0;
  requestsInFlight = 0;

  constructor(name: string, limits: Partial<Amounts>) {
    this.name = name;
    this.limits = limits;
    this.measures = MEASURES.filter((measure) => limits[measure] !== undefined);
  }

  left(measure: Measure): number {
    return (this.limits[measure] ?? Number.POSITIVE_INFINITY) - this.spent[measure];
  }

  covers(needed: Amounts): boolean {
    return this.measures.every((measure) => needed[measure] <= this.left(measure));
  }
}

/** One limit of one account. */
export interface Shortage {
  account: Account;
  measure: Measure;
}

/** How much of an account may be used for some purpose. */
export type Funds = (account: Account, measure: Measure) => number;

export function findShortage(accounts: readonly Account[], isShort: (...limit: Parameters<Funds>) => boolean) {
  for (const account of accounts) {
    const measure = account.measures.find((candidate) => isShort(account, candidate));
    if (measure) return { account, measure } satisfies Shortage;
  }
  return undefined;
}

/** How many output tokens the funds buy after the input, and which limit is the tightest, if any is. */
export function outputRoom(accounts: readonly Account[], price: Price, funds: Funds) {
  let least: { tokens: number; tightest?: Shortage } = { tokens: Number.POSITIVE_INFINITY };
  for (const account of accounts) {
    for (const measure of account.measures) {
      const spare = funds(account, measure) - price.input[measure];
      const each = price.perOutputToken[measure];
      const tokens = spare < 0 ? 0 : each > 0 ? Math.floor(spare / each) : Number.POSITIVE_INFINITY;
      if (tokens < least.tokens) least = { tokens, tightest: { account, measure } };
    }
  }
  return least;
}
