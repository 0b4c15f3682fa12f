// Budgets that act before a request is sent. Pure: no clock and no I/O.
//
// Two rules decide whether a request goes:
// - It reserves the most that it can cost, so a budget is never passed.
// - It leaves what older attempts and items are likely to need, so a budget buys whole ones. One can always go on.
import { type Account, type Funds, findShortage, outputRoom, type Shortage } from "./account.ts";
import { type Amounts, costOf, higher, MEASURES, nothing, type Quote, sum } from "./amounts.ts";
import { ModelCounts } from "./estimates.ts";
import { type Forecast, LikeCalls } from "./forecast.ts";
import { type Item, Items } from "./items.ts";
import { Shortfall } from "./shortfall.ts";

/** `limitedBy` is set if a budget has made the cap lower than the model and the agent's own limits allow. */
export type Permit = { cap: number; limitedBy?: Shortage | undefined };
export type Decision = Permit | Shortage;

/** One attempt, as the ledger sees it. */
export interface Spender {
  readonly accounts: readonly Account[];
  readonly forecast: Forecast;
  readonly item?: Item | undefined;
  /** The output that a budget should still have room for at the attempt's end. */
  outputHeadroom: number;
  /** Of its request in flight. */
  reservation?: Amounts | undefined;
  waiting?: { quote: Quote; answer(decision: Decision): void } | undefined;
}

/** What the attempts so far in line are likely to need of an account. They can use the same headroom in turn. */
interface Demand {
  rest: Amounts;
  headroom: Amounts;
}

/**
 * Only batches make so long a line, and to judge all of it for each request would take quadratic time. So once all in it
 * are likely to finish, a few more are taken to be so too.
 */
const LONG_LINE = { length: 512, unjudgedShare: 1 / 32 };

const unreserved: Funds = (account, measure) => account.left(measure) - account.reserved[measure];

function reserve(spender: Spender, reservation: Amounts | undefined): void {
  for (const account of spender.accounts) {
    account.requestsInFlight += (reservation ? 1 : 0) - (spender.reservation ? 1 : 0);
    for (const measure of MEASURES)
      account.reserved[measure] += (reservation?.[measure] ?? 0) - (spender.reservation?.[measure] ?? 0);
  }
  spender.reservation = reservation;
}

/** Adds an attempt's needs to those of the older ones. False if the budgets are not likely to cover them all. */
function addDemand(demands: Map<Account, Demand>, spender: Spender, quote: Quote): boolean {
  const { accounts, forecast, outputHeadroom } = spender;
  const [rest, headroom] = [forecast.rest(quote), forecast.headroom(quote, outputHeadroom)];
  const totals = accounts.map((account) => {
    const older = demands.get(account);
    const total = older
      ? { rest: sum(older.rest, rest), headroom: higher(older.headroom, headroom) }
      : { rest, headroom };
    const exceeds = account.measures.some((which) => total.rest[which] + total.headroom[which] > account.left(which));
    return { account, total, isShort: older !== undefined && exceeds };
  });
  const short = totals.filter(({ isShort }) => isShort);
  // An attempt that its phase holds back needs nothing of its run for now.
  for (const { account, total } of short.length > 0 ? short : totals) demands.set(account, total);
  return short.length === 0;
}

export class Ledger {
  readonly items = new Items();
  readonly #isStuck: () => boolean;
  readonly #models = new Map<string, ModelCounts>();
  readonly #quantum: Funds;
  /** The attempts that have asked, each with its latest. */
  readonly #line = new Map<Spender, Quote>();
  readonly #kinds = new Map<string, LikeCalls>();
  /** How many more requests need only their reservation. */
  #unjudged = 0;
  readonly shortfall = new Shortfall(this.#kinds);

  /** `isStuck` says that nothing else will happen in the run unless a request goes. */
  constructor(concurrency: number, isStuck = () => true) {
    this.#isStuck = isStuck;
    // Half of an even share, so that requests which got theirs when more was left do not crowd out the next.
    this.#quantum = (account, measure) => account.left(measure) / (2 * concurrency);
  }

  likeCalls(kind: string): LikeCalls {
    const known = this.#kinds.get(kind) ?? new LikeCalls();
    this.#kinds.set(kind, known);
    return known;
  }

  countsOf(model: string): ModelCounts {
    const known = this.#models.get(model) ?? new ModelCounts();
    this.#models.set(model, known);
    return known;
  }

  /** Takes a new attempt, or says which account has nothing left. */
  open(spender: Spender): Shortage | undefined {
    const shortage = findShortage(spender.accounts, (account, measure) => account.left(measure) <= 0);
    if (!shortage) for (const account of spender.accounts) account.openAttempts++;
    return shortage;
  }

  /** Answers once the request is covered or can never be. Until then it reserves nothing. */
  request(spender: Spender, quote: Quote, answer: (decision: Decision) => void): void {
    if (spender.accounts.length === 0) {
      answer(this.#decide(spender, quote, { cap: quote.maxOutput }));
      return;
    }
    if (!quote.isProbe || !this.#line.has(spender)) this.#line.set(spender, quote);
    const wanted = this.#unjudged-- > 0 && this.#wanted(spender, quote);
    if (wanted && outputRoom(spender.accounts, quote, unreserved).tokens >= wanted.cap) {
      answer(this.#decide(spender, quote, wanted));
      return;
    }
    spender.waiting = { quote, answer };
    this.serve();
  }

  /** Charges what an attempt has used, and gives back its reservation. */
  settle(spender: Spender, used: Amounts): void {
    reserve(spender, undefined);
    this.charge(spender.accounts, used);
    if (used.tokens > 0) spender.item?.charge(used);
    this.serve();
  }

  /** `lost` is the charge for a request that is still in flight. */
  close(spender: Spender, lost: Amounts): void {
    for (const account of spender.accounts) account.openAttempts--;
    this.#line.delete(spender);
    this.settle(spender, lost);
  }

  charge(accounts: readonly Account[], used: Amounts): void {
    for (const account of accounts) for (const measure of MEASURES) account.spent[measure] += used[measure];
  }

  /** Answers the requests that need wait no longer. */
  serve(): void {
    if (!this.#line.keys().some(({ waiting }) => waiting)) return;
    const answers: (() => void)[] = [];
    const demands = new Map<Account, Demand>();
    const queuedFor = new Set<Account>();
    const uncovered = new Map<object, number>();
    const line = [...this.#line].sort(([a], [b]) =>
      a.item && b.item ? a.item.compare(b.item) : Number(!b.item) - Number(!a.item),
    );
    // What those behind the last waiter need is of no concern to anyone.
    for (const [spender, latest] of line.slice(0, line.findLastIndex(([{ waiting }]) => waiting) + 1)) {
      const { accounts, waiting } = spender;
      const isFirst = accounts.every((account) => !demands.has(account));
      const isLikelyToFinish = addDemand(demands, spender, latest);
      if (!waiting || !isLikelyToFinish || accounts.some((account) => queuedFor.has(account))) continue;
      // An older item may have no call in line, and be waiting for this one's slot.
      if (spender.item?.isCovered(uncovered) === false && !(isFirst && this.#isStuck())) continue;
      const { quote, answer } = waiting;
      const wanted = this.#wanted(spender, quote);
      // Only these are waited for, so that one tight phase does not hold up the rest of its run.
      const short = accounts.filter((account) => outputRoom([account], quote, unreserved).tokens < wanted.cap);
      if (short.some((account) => account.requestsInFlight > 0)) {
        for (const account of short) queuedFor.add(account);
        continue;
      }
      const decision = this.#decide(spender, quote, wanted);
      spender.waiting = undefined;
      answers.push(() => answer(decision));
    }
    const isLong = line.length > LONG_LINE.length && line.every(([{ waiting }]) => !waiting);
    this.#unjudged = isLong ? line.length * LONG_LINE.unjudgedShare : 0;
    // Last, as an answer may call back into the ledger.
    for (const answer of answers) answer();
  }

  #wanted({ accounts, forecast }: Spender, quote: Quote): Permit {
    const isAlone = accounts.every((account) => account.openAttempts === 1);
    const quantum = outputRoom(accounts, quote, this.#quantum);
    const cap = Math.max(quantum.tokens, forecast.safeCap(quote));
    if (quote.wantsAll || quote.isUncapped || isAlone || cap >= quote.maxOutput) return { cap: quote.maxOutput };
    return { cap, limitedBy: quantum.tightest };
  }

  /** No wait would bring more room than there is now. */
  #decide(spender: Spender, quote: Quote, wanted: Permit): Decision {
    const { tokens, tightest } = outputRoom(spender.accounts, quote, unreserved);
    if (tightest && tokens < quote.minOutput) return tightest;
    const permit = tokens < wanted.cap ? { cap: tokens, limitedBy: tightest } : wanted;
    reserve(spender, costOf(quote, permit.cap));
    spender.item?.charge(nothing());
    return permit;
  }
}
