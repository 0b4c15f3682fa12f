// Whether a request is cheaper in a batch or live. Pure: no clock and no I/O.
//
// A batch halves every price, but finds only some of its input in the cache, and an agent pays for its whole conversation
// at each miss. So the answer depends on how many turns are to come, and on the hits. Where one of those is not known, a
// few requests go first to find out: scouts run live to their end, and pilots go in a batch.
import type { Api, Model } from "@earendil-works/pi-ai";
import { type Static, Type } from "typebox";
import { TIER_PRICE } from "../../agents/discounts.ts";
import { modelName } from "../../agents/models.ts";
import type { Usage } from "../../agents/usage.ts";
import { sum } from "../../common/numbers.ts";

/** Anthropic caches no shorter start. */
const MIN_CACHED_TOKENS = 1024;
/** The range that Anthropic gives for a batch's hits. */
const HITS = { least: 0.3, most: 0.98 };
/** So many requests tell the hits. They are risked once twice as many have been in doubt. */
const PILOTS = 10;
/** What pilots may lose at the least hits, as a share of what the requests in doubt cost live. */
const PILOTS_RISK = 0.04;
/** A scout pays the full price, so it stands for many. A few requests that are too short to be cached need none. */
const SCOUTS = { standsFor: 250, most: 3, amongSafe: 60 };
const REMEMBERED_CALLS = 64;
/** Before a kind's first reply. */
const GUESSED_OUTPUT_TOKENS = 300;
/** What askAboveUsd reckons with until a call of the kind has finished. So much thinking is ordinary. */
const FEARED_OUTPUT_TOKENS = 10_000;

export interface RequestShape {
  /** Calls of one kind are expected to be about as long. */
  kind: string;
  model: Model<Api>;
  hasTools: boolean;
  /** How many replies its call has had. */
  replies: number;
  /** What a live request would find in the cache, and the rest of its input. */
  cachedTokens: number;
  newTokens: number;
}

const Mean = Type.Object({ sum: Type.Number(), weight: Type.Number(), count: Type.Integer() });
const Kind = Type.Object({
  /** How many replies its latest finished calls had. */
  lengths: Type.Array(Type.Integer()),
  output: Mean,
  growth: Mean,
  /** The most that a first request has read from the cache, which is then known better than by its size in bytes. */
  sharedTokens: Type.Number(),
  /** A first request was too short for the model's cache, as some models need more than the least. */
  wasUncached: Type.Optional(Type.Boolean()),
});
export const LearntSchema = Type.Object({
  kinds: Type.Record(Type.String(), Kind),
  /** By model. */
  hits: Type.Record(Type.String(), Mean),
});
export type Learnt = Static<typeof LearntSchema>;
type Mean = Static<typeof Mean>;

const noMean = (): Mean => ({ sum: 0, weight: 0, count: 0 });
const meanOf = ({ sum, weight }: Mean) => (weight > 0 ? sum / weight : undefined);

function addTo(mean: Mean, value: number, weight = 1): void {
  mean.sum += value * weight;
  mean.weight += weight;
  mean.count++;
}

interface Outlook {
  turns: number;
  growth: number;
  output: number;
}

/** Of the rest of a call, as a mean over the lengths that it may have. */
interface Costs {
  live: number;
  inBatches(hits: number): number;
  asPilot(): number;
}

/** In dollars for a million calls. `firstHits` is for the next request. */
function costOfRest(shape: RequestShape, { turns, growth, output }: Outlook, hits: number, firstHits = hits): number {
  const { input, cacheRead, cacheWrite, output: outputPrice } = shape.model.cost;
  let [{ cachedTokens, newTokens }, cost] = [shape, 0];
  for (let turn = 0; turn < turns; turn++) {
    const all = cachedTokens + newTokens;
    const read = cachedTokens < MIN_CACHED_TOKENS ? 0 : cachedTokens * (turn === 0 ? firstHits : hits);
    const unreadPrice = all < MIN_CACHED_TOKENS ? input : cacheWrite || input;
    cost += read * cacheRead + (all - read) * unreadPrice + output * outputPrice;
    [cachedTokens, newTokens] = [all, growth];
  }
  return cost;
}

export type Choice = "batch" | "live" | "scout" | "hold";

export class Chooser {
  readonly learnt: Learnt;
  readonly #pilots = new WeakSet<RequestShape>();
  /** The requests that went live for doubt. */
  #doubted = { count: 0, cost: 0 };

  constructor(learnt: Learnt = { kinds: {}, hits: {} }) {
    this.learnt = learnt;
  }

  #kindOf({ kind }: Pick<RequestShape, "kind">): Static<typeof Kind> {
    this.learnt.kinds[kind] ??= { lengths: [], output: noMean(), growth: noMean(), sharedTokens: 0 };
    return this.learnt.kinds[kind];
  }

  /** With what replies have shown of the start that first requests share. */
  refined(shape: RequestShape): RequestShape {
    const { sharedTokens, wasUncached } = this.#kindOf(shape);
    if (shape.replies > 0 || (sharedTokens === 0 && !wasUncached) || shape.cachedTokens === 0) return shape;
    const newTokens = Math.max(0, shape.cachedTokens + shape.newTokens - sharedTokens);
    return { ...shape, cachedTokens: sharedTokens, newTokens };
  }

  noteReply(shape: RequestShape, { output, cacheRead, cacheWrite }: Usage): void {
    const kind = this.#kindOf(shape);
    addTo(kind.output, output);
    if (shape.replies > 0) addTo(kind.growth, shape.newTokens);
    else kind.sharedTokens = Math.max(kind.sharedTokens, cacheRead);
    if (shape.replies === 0 && cacheRead + cacheWrite === 0) kind.wasUncached = true;
  }

  /** For a reply in a batch, after `noteReply` for all of that batch. */
  noteHit(shape: RequestShape, { cacheRead }: Usage): void {
    const { cachedTokens, model } = this.refined(shape);
    if (cachedTokens < MIN_CACHED_TOKENS) return;
    const hits = this.learnt.hits[modelName(model)] ?? noMean();
    this.learnt.hits[modelName(model)] = hits;
    addTo(hits, Math.min(1, cacheRead / cachedTokens), cachedTokens);
  }

  noteFinished(kind: string, replies: number): void {
    const { lengths } = this.#kindOf({ kind });
    if (lengths.push(replies) > REMEMBERED_CALLS) lengths.shift();
  }

  /** What the request may well cost in a batch. */
  expectedUsd(shape: RequestShape): number {
    const { growth, output: mean } = this.#outlookOf(shape);
    const isKnown = this.#kindOf(shape).lengths.length > 0;
    const output = isKnown ? mean : Math.max(mean, Math.min(FEARED_OUTPUT_TOKENS, shape.model.maxTokens));
    return (costOfRest(shape, { growth, output, turns: 1 }, HITS.least) * TIER_PRICE) / 1e6;
  }

  /**
   * `inBatches` are the requests that are under way, and `scouting` the kinds that have a scout out.
   * With `mayHold` false, nothing waits for what those will show.
   */
  choose(
    shapes: RequestShape[],
    under: { inBatches: RequestShape[]; scouting: Set<string>; mayHold: boolean },
  ): Choice[] {
    const choices = new Map<RequestShape, Choice>();
    const isUnknown = (shape: RequestShape) =>
      this.#longerThan(shape).length === 0 && (shape.hasTools || this.#losesIfTerse(shape));
    for (const [kind, alike] of Map.groupBy(under.mayHold ? shapes.filter(isUnknown) : [], (shape) => shape.kind)) {
      const isSafe = alike.every(({ cachedTokens, newTokens }) => cachedTokens + newTokens < MIN_CACHED_TOKENS);
      const isScouted = under.scouting.has(kind);
      if (!isScouted && isSafe && alike.length < SCOUTS.amongSafe) continue;
      const scouts = isScouted ? 0 : Math.min(SCOUTS.most, Math.ceil(alike.length / SCOUTS.standsFor));
      // The oldest, as a budget serves those first.
      for (const [nth, shape] of alike.entries()) choices.set(shape, nth < scouts ? "scout" : "hold");
    }
    const doubtful: { shape: RequestShape; costs: Costs }[] = [];
    for (const shape of shapes) {
      if (choices.has(shape)) continue;
      const costs = this.#costsOf(this.refined(shape));
      const choice = this.#cheaper(shape.model, costs);
      if (choice) choices.set(shape, choice);
      else doubtful.push({ shape, costs });
    }
    const sent = [...under.inBatches, ...shapes.filter((shape) => choices.get(shape) === "batch")];
    const isPilot = (shape: RequestShape) =>
      this.#pilots.has(shape) || this.refined(shape).cachedTokens >= MIN_CACHED_TOKENS;
    const pilots = sent.filter(isPilot).length;
    // A pilot may need some turns until it has enough in the cache to tell, so those that have begun go on.
    doubtful.sort((a, b) => b.shape.replies - a.shape.replies);
    const lacking = Math.max(0, PILOTS - pilots);
    const risked = sum(doubtful.slice(0, lacking).map(({ costs }) => costs.asPilot() - costs.live));
    const count = this.#doubted.count + doubtful.length;
    const cost = this.#doubted.cost + sum(doubtful.map(({ costs }) => costs.live));
    const isWorthKnowing = under.mayHold && (lacking === 0 || (count >= 2 * PILOTS && risked <= PILOTS_RISK * cost));
    if (!isWorthKnowing) this.#doubted = { count, cost };
    for (const [nth, { shape }] of doubtful.entries()) {
      const choice = !isWorthKnowing ? "live" : nth < lacking ? "batch" : "hold";
      if (choice === "batch") this.#pilots.add(shape);
      choices.set(shape, choice);
    }
    return shapes.map((shape) => choices.get(shape) as Choice);
  }

  #longerThan(shape: RequestShape): number[] {
    return this.#kindOf(shape).lengths.filter((length) => length > shape.replies);
  }

  #outlookOf(shape: RequestShape): Omit<Outlook, "turns"> {
    const { growth, output } = this.#kindOf(shape);
    const ownGrowth = shape.replies > 0 ? shape.newTokens : 0;
    return { growth: meanOf(growth) ?? ownGrowth, output: meanOf(output) ?? GUESSED_OUTPUT_TOKENS };
  }

  /** A missed start can cost more than a short reply saves, and no reply has shown yet how long they are. */
  #losesIfTerse(shape: RequestShape): boolean {
    if (this.#kindOf(shape).output.count > 0) return false;
    const costAt = (hits: number) => costOfRest(shape, { turns: 1, growth: 0, output: 0 }, hits);
    return costAt(HITS.least) * TIER_PRICE > costAt(1);
  }

  #costsOf(shape: RequestShape): Costs {
    const longer = this.#longerThan(shape);
    // A call that is like none before it is taken to have a third of its way behind it.
    const guess = shape.hasTools ? Math.max(1, 2 * shape.replies) : 1;
    const rests = longer.length > 0 ? longer.map((length) => length - shape.replies) : [guess];
    const outlook = this.#outlookOf(shape);
    const mean = (costOf: (turns: number) => number) => sum(rests.map(costOf)) / rests.length;
    const batched = (at: RequestShape, turns: number, hits: number) =>
      costOfRest(at, { ...outlook, turns }, hits) * TIER_PRICE;
    /** Its batches show that the hits are few, once it has enough in the cache to tell. Then it goes on live. */
    const asPilot = (at: RequestShape, turns: number): number => {
      if (turns === 0) return 0;
      const next = { ...at, cachedTokens: at.cachedTokens + at.newTokens, newTokens: outlook.growth };
      const hasTold = at.cachedTokens >= MIN_CACHED_TOKENS;
      const rest = hasTold ? costOfRest(next, { ...outlook, turns: turns - 1 }, 1, 0) : asPilot(next, turns - 1);
      return batched(at, 1, HITS.least) + rest;
    };
    return {
      // After a batch, the cache has forgotten the conversation.
      live: mean((turns) => costOfRest(shape, { ...outlook, turns }, 1, shape.replies > 0 ? 0 : 1)),
      inBatches: (hits: number) => mean((turns) => batched(shape, turns, hits)),
      asPilot: () => mean((turns) => asPilot(shape, turns)),
    };
  }

  /** Undefined if that depends on hits which are not known. */
  #cheaper(model: Model<Api>, { live, inBatches }: Costs): "batch" | "live" | undefined {
    const hits = this.learnt.hits[modelName(model)];
    const known = hits && hits.count >= PILOTS / 2 ? meanOf(hits) : undefined;
    if (known !== undefined) return inBatches(known) <= live ? "batch" : "live";
    if (inBatches(HITS.least) <= live) return "batch";
    return inBatches(HITS.most) <= live ? undefined : "live";
  }
}
