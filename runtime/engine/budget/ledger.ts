// Budgets that act before a request is sent. Pure: no clock, no I/O, and whole numbers only.

export const MEASURES = ["output", "tokens", "cost"] as const;
export type Measure = (typeof MEASURES)[number];
/** Output tokens, all tokens, and billionths of a dollar. */
export type Amounts = Record<Measure, number>;

/** No request gets a smaller cap than this while the budget could give it. */
const USEFUL_CAP = 8192;

const nothing = (): Amounts => ({ output: 0, tokens: 0, cost: 0 });

/** The budget of one run, phase or child. */
export class Account {
  readonly name: string;
  readonly limits: Partial<Amounts>;
  readonly measures: Measure[];
  readonly spent = nothing();
  readonly reserved = nothing();
  readonly holders = new Set<Holder>();

  constructor(name: string, limits: Partial<Amounts>) {
    this.name = name;
    this.limits = limits;
    this.measures = MEASURES.filter((measure) => limits[measure] !== undefined);
  }

  left(measure: Measure): number {
    return (this.limits[measure] ?? Number.POSITIVE_INFINITY) - this.spent[measure];
  }
}

/** What one request would cost. */
export interface Ask {
  input: Amounts;
  perOutputToken: Amounts;
  /** The most that the model and the agent's own limits allow. */
  maxOutput: number;
  /** A smaller cap is of no use. */
  minOutput: number;
  /** A reply was cut, and is asked for again with all the room that there is. */
  wantsAll: boolean;
}

export type Shortage = { account: Account; measure: Measure };
/** `limitedBy` is set if a budget has made the cap lower than the request asked for. */
export type Permit = { cap: number; limitedBy?: Shortage };
export type Decision = Permit | Shortage;

/** One attempt's claim on its accounts. */
export interface Holder {
  readonly age: number;
  readonly accounts: readonly Account[];
  readonly held: Map<Account, Amounts>;
  isInFlight: boolean;
  waiting: { ask: Ask; answer: (decision: Decision) => void } | undefined;
}

type Allowance = (account: Account, measure: Measure) => number;
const left: Allowance = (account, measure) => account.left(measure);
const unreserved: Allowance = (account, measure) => account.left(measure) - account.reserved[measure];

/** How many output tokens the allowance buys after the input, and which limit is the tightest. */
function room(accounts: readonly Account[], ask: Ask, allowance: Allowance): { cap: number; tightest: Shortage } {
  let least = {
    cap: Number.POSITIVE_INFINITY,
    tightest: { account: accounts[0] as Account, measure: "output" as Measure },
  };
  for (const account of accounts) {
    for (const measure of account.measures) {
      const spare = allowance(account, measure) - ask.input[measure];
      const price = ask.perOutputToken[measure];
      const cap = spare < 0 ? 0 : price > 0 ? Math.floor(spare / price) : Number.POSITIVE_INFINITY;
      if (cap < least.cap) least = { cap, tightest: { account, measure } };
    }
  }
  return least;
}

function hold(holder: Holder, amountOf: Allowance): void {
  for (const account of holder.accounts) {
    const amounts = holder.held.get(account) ?? nothing();
    for (const measure of account.measures) {
      const amount = amountOf(account, measure);
      account.reserved[measure] += amount - amounts[measure];
      amounts[measure] = amount;
    }
    holder.held.set(account, amounts);
  }
}

const release = (holder: Holder) => hold(holder, () => 0);

const holdersOf = (accounts: readonly Account[]) => accounts.flatMap((account) => [...account.holders]);

/** In the `short` accounts only unused quanta stand in the way. Their attempts may be far from asking, so they yield. */
function grant(holder: Holder, ask: Ask, wanted: Permit, short: readonly Account[]): Decision {
  for (const other of holdersOf(short)) release(other);
  const remains = room(short, ask, left);
  if (remains.cap < ask.minOutput) return remains.tightest;
  const permit = remains.cap < wanted.cap ? { cap: remains.cap, limitedBy: remains.tightest } : wanted;
  holder.isInFlight = true;
  hold(holder, (_account, measure) => ask.input[measure] + permit.cap * ask.perOutputToken[measure]);
  return permit;
}

export class Ledger {
  readonly #quantum: Allowance;
  /** The oldest attempt first. */
  readonly #waiting: Holder[] = [];
  #nextAge = 0;

  constructor(concurrency: number) {
    this.#quantum = (account, measure) =>
      Math.max(1, Math.floor((account.limits[measure] ?? 0) / Math.max(2, concurrency)));
  }

  /** Reserves a quantum of each account for a new attempt, or says which account has nothing left. */
  open(accounts: readonly Account[], ownLimits: Partial<Amounts> = {}): Holder | Shortage {
    for (const account of accounts) {
      const measure = account.measures.find((candidate) => account.left(candidate) <= 0);
      if (measure) return { account, measure };
    }
    const holder: Holder = { age: this.#nextAge++, accounts, held: new Map(), isInFlight: false, waiting: undefined };
    for (const account of accounts) account.holders.add(holder);
    hold(holder, (account, measure) => {
      const own = ownLimits[measure] ?? Number.POSITIVE_INFINITY;
      return Math.max(0, Math.min(this.#quantum(account, measure), unreserved(account, measure), own));
    });
    return holder;
  }

  /** Answers once the request is covered or can never be. Until then the attempt holds nothing. */
  request(holder: Holder, ask: Ask, answer: (decision: Decision) => void): void {
    release(holder);
    holder.waiting = { ask, answer };
    const younger = this.#waiting.findIndex((other) => other.age > holder.age);
    this.#waiting.splice(younger < 0 ? this.#waiting.length : younger, 0, holder);
    this.#serve();
  }

  /** Charges the request in flight, and gives back the rest of its reservation. */
  settle(holder: Holder, used: Amounts): void {
    holder.isInFlight = false;
    release(holder);
    this.charge(holder.accounts, used);
    this.#serve();
  }

  /** A request still in flight was lost with its usage, and is charged all that it might have cost. */
  close(holder: Holder): void {
    for (const account of holder.accounts) {
      if (holder.isInFlight) this.charge([account], holder.held.get(account) ?? nothing());
      account.holders.delete(holder);
    }
    holder.isInFlight = false;
    release(holder);
    if (holder.waiting) this.#waiting.splice(this.#waiting.indexOf(holder), 1);
    holder.waiting = undefined;
    this.#serve();
  }

  charge(accounts: readonly Account[], used: Amounts): void {
    for (const account of accounts) for (const measure of MEASURES) account.spent[measure] += used[measure];
  }

  #serve(): void {
    const answers: (() => void)[] = [];
    const queuedFor = new Set<Account>();
    for (const holder of [...this.#waiting]) {
      if (holder.accounts.some((account) => queuedFor.has(account))) continue;
      const { ask, answer } = holder.waiting as NonNullable<Holder["waiting"]>;
      const wanted = this.#wanted(holder, ask);
      // Only these are waited for, so that one tight phase does not hold up the rest of its run.
      const short = holder.accounts.filter((account) => room([account], ask, unreserved).cap < wanted.cap);
      if (holdersOf(short).some((other) => other.isInFlight)) {
        for (const account of short) queuedFor.add(account);
        continue;
      }
      const decision = grant(holder, ask, wanted, short);
      this.#waiting.splice(this.#waiting.indexOf(holder), 1);
      holder.waiting = undefined;
      answers.push(() => answer(decision));
    }
    // Last, as an answer may call back into the ledger.
    for (const answer of answers) answer();
  }

  #wanted({ accounts }: Holder, ask: Ask): Permit {
    const isAlone = accounts.every((account) => account.holders.size === 1);
    const share = room(accounts, ask, this.#quantum);
    const cap = Math.max(share.cap, USEFUL_CAP);
    return ask.wantsAll || isAlone || cap >= ask.maxOutput
      ? { cap: ask.maxOutput }
      : { cap, limitedBy: share.tightest };
  }
}
