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

/** Anthropic caches no shorter start. */
const MIN_CACHED_TOKENS = 1024;
/** The range that Anthropic gives for a batch's hits. */
const HITS = { least: 0.3, most: 0.98 };
/** So many requests tell the hits. They are risked once twice as many have been in doubt. */
const PILOTS = 10;
/** A scout pays the full price, so it must stand for many. A first request risks little, and needs one less. */
const SCOUTS = { standsFor: 250, most: 3, amongFirstRequests: 60, amongLater: 4 };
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
  #doubted = 0;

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
    const unknown = shapes.filter((shape) => under.mayHold && shape.hasTools && this.#longerThan(shape).length === 0);
    for (const [kind, alike] of Map.groupBy(unknown, (shape) => shape.kind)) {
      const isFirst = alike.every(({ replies }) => replies === 0);
      const isScouted = under.scouting.has(kind);
      if (!isScouted && alike.length < (isFirst ? SCOUTS.amongFirstRequests : SCOUTS.amongLater)) continue;
      const scouts = isScouted ? 0 : Math.min(SCOUTS.most, Math.ceil(alike.length / SCOUTS.standsFor));
      // The oldest, as a budget serves those first.
      for (const [nth, shape] of alike.entries()) choices.set(shape, nth < scouts ? "scout" : "hold");
    }
    const doubtful: RequestShape[] = [];
    for (const shape of shapes) {
      const choice = choices.get(shape) ?? this.#cheaper(this.refined(shape));
      if (choice) choices.set(shape, choice);
      else doubtful.push(shape);
    }
    const sent = [...under.inBatches, ...shapes.filter((shape) => choices.get(shape) === "batch")];
    const isPilot = (shape: RequestShape) =>
      this.#pilots.has(shape) || this.refined(shape).cachedTokens >= MIN_CACHED_TOKENS;
    const pilots = sent.filter(isPilot).length;
    const isWorthKnowing = under.mayHold && (pilots >= PILOTS || this.#doubted + doubtful.length >= 2 * PILOTS);
    if (!isWorthKnowing) this.#doubted += doubtful.length;
    // A pilot may need some turns until it has enough in the cache to tell, so those that have begun go on.
    for (const [nth, shape] of doubtful.sort((a, b) => b.replies - a.replies).entries()) {
      const choice = !isWorthKnowing ? this.#bet(shape) : pilots + nth < PILOTS ? "batch" : "hold";
      if (isWorthKnowing && choice === "batch") this.#pilots.add(shape);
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

  /** Live, a first request is sure to cost no more. A later one would pay for a miss either way. */
  #bet(shape: RequestShape): Choice {
    return (shape.replies > 0 && this.#cheaper(shape, (HITS.least + HITS.most) / 2)) || "live";
  }

  /** Undefined if that depends on hits which are not known. */
  #cheaper(shape: RequestShape, assumedHits?: number): "batch" | "live" | undefined {
    const longer = this.#longerThan(shape);
    // A call that is like none before it is taken to have a third of its way behind it.
    const guess = shape.hasTools ? Math.max(1, 2 * shape.replies) : 1;
    const rests = longer.length > 0 ? longer.map((length) => length - shape.replies) : [guess];
    const outlook = this.#outlookOf(shape);
    const costAt = (hits: number, firstHits?: number) =>
      rests.reduce((sum, turns) => sum + costOfRest(shape, { ...outlook, turns }, hits, firstHits), 0);
    // After a batch, the cache has forgotten the conversation.
    const live = costAt(1, shape.replies > 0 ? 0 : 1);
    const isCheaperAt = (hits: number) => costAt(hits) * TIER_PRICE <= live;
    const hits = this.learnt.hits[modelName(shape.model)];
    const known = hits && hits.count >= PILOTS / 2 ? meanOf(hits) : assumedHits;
    if (known !== undefined) return isCheaperAt(known) ? "batch" : "live";
    if (isCheaperAt(HITS.least)) return "batch";
    return isCheaperAt(HITS.most) ? undefined : "live";
  }
}
