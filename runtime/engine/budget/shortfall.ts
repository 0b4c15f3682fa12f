// The cap that would finish a run which has run out. It errs on the high side, as what is not needed is not spent.
import type { Failure } from "../../common/errors.ts";
import type { Account } from "./account.ts";
import { type Amounts, amountsBy, higher, type Measure, nothing, sum } from "./amounts.ts";
import { EXCESS_FACTOR, type Forecast, type LikeCalls } from "./forecast.ts";
import type { Item } from "./items.ts";
import { describeAmount, LIMIT_NAMES } from "./pricing.ts";

/** Like calls differ, and what a call had cached is gone by the time it goes on. */
const MARGIN = 1.5;

export interface Refusal {
  forecast: Forecast;
  item: Item | undefined;
  /** What its next request would have had to reserve. Nothing if it had not got that far. */
  reservation: Amounts;
  /** What it is likely to cost, if that is better known than by the run's other calls. */
  guess?: Amounts | undefined;
}

export class Shortfall {
  /** Of all that have finished, in whatever launch. */
  dearestCall = nothing();
  readonly #refusals: Refusal[] = [];
  /** In the order in which the script first made them. */
  readonly #kinds: ReadonlyMap<string, LikeCalls>;

  constructor(kinds: ReadonlyMap<string, LikeCalls>) {
    this.#kinds = kinds;
  }

  noteFinished(cost: Amounts): void {
    this.dearestCall = higher(this.dearestCall, cost);
  }

  note(refusal: Refusal): void {
    this.#refusals.push(refusal);
    for (const item of refusal.item?.path ?? []) item.wasCut = true;
  }

  /** The error that ends the run, with that cap if it is the run's own `account` that has run out. */
  advise(error: Failure, account: Account | undefined): Failure {
    const measure = account?.measures.find((each) => LIMIT_NAMES[each] === error.limit);
    const limit = account && measure && this.#limitToFinish(account, measure);
    if (!limit) return error;
    const advice = `A cap of ${describeAmount(measure, limit)} should finish the work that the script has asked for.`;
    const isMuchLeft = account.left(measure) > account.spent[measure] / 10;
    const why = isMuchLeft ? " Some is left, as a request needs room for the most that it can cost." : "";
    return { ...error, message: `${error.message}${why} ${advice}` };
  }

  /** Undefined if nothing is known of what the refused calls cost. */
  #limitToFinish(account: Account, measure: Measure): number | undefined {
    const largest = this.#refusals.reduce((most, { reservation }) => higher(most, reservation), nothing());
    /** By the outermost item. */
    const rests = new Map<object, Amounts>();
    for (const refusal of this.#refusals) {
      const key = refusal.item?.path[0] ?? refusal;
      rests.set(key, sum(rests.get(key) ?? nothing(), this.#restOf(refusal, largest)));
    }
    let rest = 0;
    for (const [key, ofCalls] of rests) {
      const { siblings, spent } = key as Partial<Item>;
      rest += Math.max(ofCalls[measure], siblings && spent ? siblings.finished.dearest[measure] - spent[measure] : 0);
    }
    const headroom = Math.max(largest[measure], 2 * this.dearestCall[measure]);
    // The limit as it is has not done, whatever the figures say.
    const least = MARGIN * (account.limits[measure] ?? 0);
    return rest > 0 ? roundedUp(Math.max(least, account.spent[measure] + MARGIN * rest + headroom)) : undefined;
  }

  #restOf({ forecast: { like, spent }, guess }: Refusal, largest: Amounts): Amounts {
    if (like.hasFinished) return sum(higher(like.dearest, spent), this.#followingOn(like));
    const unusual = amountsBy((measure) => EXCESS_FACTOR * spent[measure]);
    return higher(unusual, guess ?? (this.dearestCall.tokens > 0 ? this.dearestCall : largest));
  }

  /** The script never makes the calls that would have followed a refused one. They are taken to be of the later kinds. */
  #followingOn(like: LikeCalls): Amounts {
    const kinds = [...this.#kinds.values()];
    return kinds
      .slice(kinds.indexOf(like) + 1)
      .map(({ dearest, count }) => amountsBy((measure) => (dearest[measure] * count) / like.count))
      .reduce(sum, nothing());
  }
}

/** To two digits. */
function roundedUp(amount: number): number {
  const step = 10 ** Math.max(0, Math.floor(Math.log10(amount)) - 1);
  return Math.ceil(amount / step) * step;
}
