// What a script's items are likely to need, so that a budget buys whole ones. Pure: no clock and no I/O.
//
// Scripts spell an item in many ways, so it is found from cause and effect. The calls that a script makes in one go are
// siblings, and each begins an item. The calls that it makes on hearing of one belong to that item,
// but for the first call of a combinator's next item, which has only waited for its turn.
import { type Account, findShortage, type Shortage } from "./account.ts";
import { type Amounts, amountsBy, higher, nothing, sum } from "./amounts.ts";
import { EXCESS_FACTOR, LikeCalls } from "./forecast.ts";

/** Cheap items finish first. So after n have, the others are taken to need 1 + this / n times as much. */
const EARLY_DOUBT = 3;
/** What a phase that cannot finish leaves to later ones. Those of the first may be as many, and then there is a report. */
const SHARES_LEFT = { first: 1 / 2, later: 1 / 10 };

class Siblings {
  readonly parent: Item | undefined;
  readonly finished = new LikeCalls();
  /** Those that are not over, and the ones among them that have begun to spend. */
  open = 0;
  readonly begun = new Set<Item>();
  dearestCall = nothing();
  /** Those that all their calls fall under. */
  accounts: readonly Account[] | undefined;
  /** Those of them that a later phase needs too, as long as no item has had a second call. */
  awaitedAccounts: readonly Account[] | undefined;
  /** How much of each stays for that, once they are known not to finish. */
  kept: { account: Account; amounts: Amounts } | undefined;
  spent = nothing();
  readonly run: { hasKeptBack: boolean };

  constructor(parent: Item | undefined, run: Siblings["run"]) {
    this.parent = parent;
    this.run = run;
  }
}

/** A call, with all that has followed from it. */
export class Item {
  /** How many calls have led to it. */
  readonly depth: number;
  /** Itself and the items that it lies in, the outermost first. */
  readonly path: readonly Item[];
  readonly siblings: Siblings;
  readonly serial: number;
  spent = nothing();
  /** A budget has refused one of its calls, so its cost says nothing. */
  wasCut = false;
  #ownCost = nothing();
  /** Its own call until the script has heard of it, and the open items within it. */
  #open = 1;

  constructor(siblings: Siblings, serial: number, depth: number, accounts: readonly Account[]) {
    this.siblings = siblings;
    this.serial = serial;
    this.depth = depth;
    this.path = [...(siblings.parent?.path ?? []), this];
    siblings.open++;
    if (siblings.parent) siblings.parent.#open++;
    if (siblings.parent) siblings.parent.siblings.awaitedAccounts = [];
    for (const { siblings: each } of this.path)
      each.accounts = each.accounts?.filter((account) => accounts.includes(account)) ?? accounts;
  }

  /** Below 0 if it comes before the other in the script's order. */
  compare({ path }: Item): number {
    const index = this.path.findIndex((item, at) => item !== path[at]);
    return (this.path[index]?.serial ?? 0) - (path[index]?.serial ?? 0);
  }

  /** What its own call has used, or is about to. */
  charge(used: Amounts): void {
    this.#ownCost = sum(this.#ownCost, used);
    for (const item of this.path) {
      item.spent = sum(item.spent, used);
      item.siblings.spent = sum(item.siblings.spent, used);
      item.siblings.begun.add(item);
      item.siblings.dearestCall = higher(item.siblings.dearestCall, this.#ownCost);
    }
  }

  /**
   * Whether the budgets are likely to finish it, and each item that it lies in, after their older siblings. `uncovered` has
   * what one pass over many has found: an item that has begun and is not covered leaves nothing to its younger siblings.
   */
  isCovered(uncovered: Map<object, number>): boolean {
    return this.path.every((item) => {
      const { siblings, serial } = item;
      if (serial >= (uncovered.get(siblings) ?? Number.POSITIVE_INFINITY)) return false;
      const line = item.#line;
      if (line.length === 1) return true;
      const needed = line.reduce((total, each) => sum(total, sum(each.#rest, each.#doubt)), nothing());
      const isCovered = siblings.accounts?.every((account) => account.covers(needed));
      if (!isCovered && siblings.begun.has(item)) uncovered.set(siblings, serial);
      return isCovered;
    });
  }

  /**
   * A script that awaits all its items' first calls before any second one would spend everything on those. So if they
   * cannot all finish, they leave some for the phases to come. Gives the limit that this one would then meet.
   */
  get shortageForLaterPhases(): Shortage | undefined {
    const { siblings } = this;
    const { finished, awaitedAccounts = [], open, begun, spent, run } = siblings;
    if (!finished.hasFinished || awaitedAccounts.length === 0) return undefined;
    const restOf = (items: Item[]) => items.reduce((total, item) => sum(total, item.#rest), nothing());
    const [mean, ofBegun] = [finished.restAfter(nothing()), restOf([...begun])];
    const all = amountsBy((measure) => ofBegun[measure] + mean[measure] * (open - begun.size));
    const account = awaitedAccounts.find((each) => !each.covers(all));
    if (account && !siblings.kept) {
      const share = run.hasKeptBack ? SHARES_LEFT.later : SHARES_LEFT.first;
      siblings.kept = { account, amounts: amountsBy((measure) => share * (account.left(measure) + spent[measure])) };
      run.hasKeptBack = true;
    }
    const [{ kept }, needed] = [siblings, restOf(this.#line)];
    return (
      kept &&
      findShortage([kept.account], (each, measure) => needed[measure] + kept.amounts[measure] > each.left(measure))
    );
  }

  /** Its older siblings that have begun, and itself. */
  get #line(): Item[] {
    return [...this.siblings.begun.values().filter(({ serial }) => serial < this.serial), this];
  }

  get #rest(): Amounts {
    const { finished, dearestCall } = this.siblings;
    if (finished.hasFinished) return finished.restAfter(this.spent);
    return amountsBy((measure) => Math.max(0, EXCESS_FACTOR * dearestCall[measure] - this.spent[measure]));
  }

  get #doubt(): Amounts {
    const { finished } = this.siblings;
    const mean = finished.restAfter(nothing());
    return amountsBy((measure) => (mean[measure] * EARLY_DOUBT) / Math.max(1, finished.count));
  }

  /** Its own call, or an item within it, is over. */
  closeOne(): void {
    if (--this.#open > 0) return;
    const { siblings } = this;
    // What follows the last of them may belong to none, so it was not counted to that one.
    if (--siblings.open > 0 && siblings.begun.has(this) && !this.wasCut) siblings.finished.noteFinished(this.spent);
    siblings.begun.delete(this);
    siblings.parent?.closeOne();
  }
}

/** A combinator that is at work. Its items have the branches from `first` on. */
interface Fork {
  first: number;
  count: number;
  /** The branches that have made a call, and where the first of those calls stood. */
  called: Set<number>;
  start?: { siblings: Siblings; depth: number };
}

/** One run's items. */
export class Items {
  readonly #undelivered = new Map<string, Item>();
  #siblings = new Siblings(undefined, { hasKeptBack: false });
  /** The call that the script has last heard of, until it has made those that follow. */
  #cause: Item | undefined;
  #depth = 0;
  #serial = 0;
  readonly #forks: Fork[] = [];
  /** Where the call that comes next stands, if not with its cause. */
  #turn: Fork["start"];
  #steps = 0;
  #latestStep: Siblings | undefined;

  /** For an agent that is about to be added: how many times the script has begun agents that belong to no earlier item. */
  countStep(): number {
    if (this.#siblings.parent || this.#siblings === this.#latestStep) return this.#steps;
    this.#latestStep = this.#siblings;
    return ++this.#steps;
  }

  /** `awaitedAccounts` are those of its `accounts` that a later phase of its script falls under too. */
  add(callId: string, accounts: readonly Account[], awaitedAccounts: readonly Account[]): Item {
    const { siblings, depth } = this.#turn ?? { siblings: this.#siblings, depth: this.#depth };
    siblings.awaitedAccounts ??= awaitedAccounts;
    const item = new Item(siblings, ++this.#serial, depth, accounts);
    this.#undelivered.set(callId, item);
    return item;
  }

  noteFork({ first, count }: Pick<Fork, "first" | "count">): void {
    this.#forks.push({ first, count, called: new Set() });
  }

  noteJoin({ first, count }: Pick<Fork, "first" | "count">): void {
    const at = this.#forks.findLastIndex((fork) => fork.first === first && fork.count === count);
    if (at >= 0) this.#forks.splice(at, 1);
  }

  /** The script makes a call on this branch, which is added next. */
  noteCall(branch: number): void {
    const fork = this.#forks.findLast(({ first, count }) => branch >= first && branch < first + count);
    this.#turn = undefined;
    if (!fork || fork.called.has(branch)) return;
    fork.called.add(branch);
    if (fork.start?.siblings.open) this.#turn = fork.start;
    else fork.start = { siblings: this.#siblings, depth: this.#depth };
  }

  /** The script is about to hear of this call. */
  noteDelivery(callId: string): void {
    this.noteScriptIdle();
    this.#cause = this.#undelivered.get(callId);
    this.#undelivered.delete(callId);
    this.#depth = (this.#cause?.depth ?? 0) + 1;
    // The last of its siblings may be what the script awaited with all the others.
    this.#siblings = new Siblings(
      this.#cause?.path.findLast(({ siblings }) => siblings.open > 1),
      this.#siblings.run,
    );
  }

  /** The script has made all the calls that it can for now. */
  noteScriptIdle(): void {
    this.#cause?.closeOne();
    this.#cause = undefined;
  }
}
