// Which of a run's claims the baseline already has, and what has become of the entries that nobody reported.
// Where it is in doubt, a finding is new: noise costs a minute, and a hidden defect may cost far more.
import { sha256 } from "../common/hash.ts";
import { type Anchor, type Code, isMovedCode, parseAnchor, reachOf, textOfAnchor } from "./anchor.ts";
import { byImportance, type Claim, type Entry, type Finding, type State } from "./finding.ts";

/** The places around a claim's that are within any reach. */
const STEPS = [-2, -1, 0, 1, 2];
const MAX_ROW = 20;

/** A claim at a line that exists. */
export interface Placed {
  claim: Claim & { kind: string; detail: string; verdict: "confirmed" | "unverified" };
  code: Code;
  place: number;
  isQuoted: boolean;
}

export interface Search {
  check: string;
  /** Undefined if there is no such file. */
  codeOf(file: string): Promise<Code | undefined>;
  /** Whether the search would have found this entry again, were it still there. */
  wouldFind(entry: Entry, now: Absence): boolean;
}

/** Code that has moved to another file keeps at least one of these. */
const keysOf = ({ line, before, after }: Anchor) => [`${before.slice(0, 2)}<${line}`, `${line}>${after.slice(0, 2)}`];

/** The baseline, as look-ups. A run makes it once, however many reports it asks for. */
export class Known {
  readonly ids: Set<string>;
  readonly byFile: Map<string, Entry[]>;
  readonly byKey: Map<string, { entry: Entry }[]>;

  constructor(entries: Entry[]) {
    this.ids = new Set(entries.map(({ id }) => id));
    this.byFile = Map.groupBy(entries, ({ file }) => file);
    const keyed = entries.flatMap((entry) => keysOf(parseAnchor(entry.anchor)).map((key) => ({ key, entry })));
    this.byKey = Map.groupBy(keyed, ({ key }) => key);
  }
}

interface Pair {
  claim: Placed["claim"];
  entry: Entry;
  /** Of the entry's own line, as it is now. */
  now: Anchor;
  /** The claim's own line is the entry's, or was beside it already and may be a wrong number for it. */
  isOldCode: boolean;
  /** Compared from the left. The lowest is taken first. */
  cost: number[];
}

/** Gives each of either side at most one partner, the cheapest pairs first. */
export function pairOff<P extends { cost: number[] }>(pairs: P[], sidesOf: (pair: P) => object[]): P[] {
  const taken = new Set<object>();
  const byCost = (a: P, b: P) => a.cost.map((part, index) => part - (b.cost[index] ?? 0)).find(Boolean) ?? 0;
  return pairs.toSorted(byCost).filter((pair) => {
    if (sidesOf(pair).some((side) => taken.has(side))) return false;
    for (const side of sidesOf(pair)) taken.add(side);
    return true;
  });
}

/**
 * Where defects stand on neighbouring lines, numbers that are off by one pair each with the next, and leave one over at
 * either end. This moves such a row along. Only old code takes part, so no added line can come to pass for known.
 */
function shiftRows(pairs: Map<Pair["claim"], Pair>, candidates: Pair[]): void {
  const options = Map.groupBy(
    candidates.filter(({ isOldCode }) => isOldCode),
    ({ claim }) => claim,
  );
  const holders = new Map([...pairs.values()].map(({ entry, claim }) => [entry, claim]));
  const seat = (claim: Pair["claim"], tried: Set<Entry>): boolean =>
    (options.get(claim) ?? []).some((pair) => {
      const holder = holders.get(pair.entry);
      if (tried.has(pair.entry) || tried.add(pair.entry).size > MAX_ROW || (holder && !seat(holder, tried)))
        return false;
      pairs.set(claim, pair);
      holders.set(pair.entry, claim);
      return true;
    });
  for (const claim of options.keys()) if (!pairs.has(claim)) seat(claim, new Set());
}

/** A quoted line that was not beside the entry's line before is other code, however near it is. */
function isWithinReach({ code, place: claimed, isQuoted }: Placed, old: Anchor, place: number): boolean {
  if (claimed === place) return true;
  const reach = reachOf(old, { isQuoted });
  if (Math.abs(claimed - place) > reach || Math.abs(code.numberAt(claimed) - code.numberAt(place)) > reach + 2)
    return false;
  return !isQuoted || (claimed < place ? old.before : old.after)[0] === code.hashAt(claimed);
}

/** The entries that may be about this file's code, by the places where their lines now are. */
async function spotsIn(file: string, claims: Placed[], known: Known, isStillThere: (entry: Entry) => Promise<boolean>) {
  const code = claims[0]?.code as Code;
  const near = claims.flatMap(({ place }) => STEPS.map((step) => place + step)).filter((place) => code.hashAt(place));
  const keys = new Set(near.flatMap((place) => keysOf(code.anchorAt(place))));
  const entries = new Set(known.byFile.get(file));
  for (const { entry } of [...keys].flatMap((key) => known.byKey.get(key) ?? []))
    if (entry.file !== file && !(await isStillThere(entry))) entries.add(entry);
  const spots = [...entries].flatMap((entry) => {
    const old = parseAnchor(entry.anchor);
    const places = code.locate(old).filter((place) => entry.file === file || isMovedCode(old, code.anchorAt(place)));
    return places.map((place, rank) => ({ entry, old, place, rank }));
  });
  return Map.groupBy(spots, ({ place }) => place);
}

function pairsOf(placed: Placed, spots: Awaited<ReturnType<typeof spotsIn>>): Pair[] {
  const { claim, code } = placed;
  return STEPS.flatMap((step) => spots.get(placed.place + step) ?? [])
    .filter(({ entry, old, place }) => entry.kind === claim.kind && isWithinReach(placed, old, place))
    .map(({ entry, old, place, rank }) => {
      const now = { ...code.anchorAt(place), isQuoted: old.isQuoted };
      const far = [entry.file !== claim.file, Math.abs(place - placed.place), old.judged !== now.judged, rank];
      // Words only settle which of two defects of one kind, on one line, is which.
      const ties = [entry.title !== claim.title, entry.severity !== claim.severity, entry.dismissal !== undefined];
      const side = placed.place < place ? old.before : old.after;
      const mayBeOff = !(placed.isQuoted && old.isQuoted) && side.slice(0, 2).includes(code.hashAt(placed.place) ?? "");
      const isOldCode = placed.place === place || mayBeOff;
      return { claim, entry, now, isOldCode, cost: [...far, ...ties].map(Number) };
    });
}

/** What today's file says of an entry that nobody has reported. */
interface Absence {
  hasFile: boolean;
  line?: number;
  isUnchanged: boolean;
}

function absenceOf({ anchor }: Entry, code: Code | undefined): Absence {
  const old = parseAnchor(anchor);
  const [place] = code?.locate(old) ?? [];
  if (!code || place === undefined) return { hasFile: code !== undefined, isUnchanged: false };
  return { hasFile: true, line: code.numberAt(place), isUnchanged: code.anchorAt(place).judged === old.judged };
}

function freshId({ file, kind }: Placed["claim"], { line, nth }: Anchor, isTaken: (id: string) => boolean): string {
  for (let turn = 0; ; turn++) {
    const id = sha256([file, kind, line, nth, turn].join("\0")).slice(0, 10);
    if (!isTaken(id)) return id;
  }
}

/** Every claim with its id and state, and those of `expected` that no claim stands for. It keeps no file in memory. */
export async function compare(
  claimsByFile: AsyncIterable<[string, Placed[]]>,
  known: Known,
  expected: Entry[],
  search: Search,
): Promise<Finding[]> {
  const absences = new Map<Entry, Absence>();
  const absence = async (entry: Entry) =>
    absences.get(entry) ??
    (absences.set(entry, absenceOf(entry, await search.codeOf(entry.file))).get(entry) as Absence);
  const anchors = new Map<Placed["claim"], Anchor>();
  const candidates: Pair[] = [];
  for await (const [file, claims] of claimsByFile) {
    const spots = await spotsIn(file, claims, known, async (entry) => (await absence(entry)).line !== undefined);
    for (const placed of claims) {
      anchors.set(placed.claim, { ...placed.code.anchorAt(placed.place), isQuoted: placed.isQuoted });
      for (const pair of pairsOf(placed, spots)) candidates.push(pair);
    }
  }
  const pairs = new Map(pairOff(candidates, ({ claim, entry }) => [claim, entry]).map((pair) => [pair.claim, pair]));
  shiftRows(pairs, candidates);

  const given = new Set<string>();
  const findings = [...anchors].map(([claim, anchor]): Finding => {
    const pair = pairs.get(claim);
    if (!pair) {
      const id = freshId(claim, anchor, (id) => known.ids.has(id) || given.has(id));
      given.add(id);
      return { id, state: "new", ...claim, check: search.check, anchor: textOfAnchor(anchor) };
    }
    // It keeps the line that it had, or numbers that are off by one would walk it away, a run at a time.
    const { id, dismissal, check, anchor: old } = pair.entry;
    const state = dismissal === undefined ? "known" : parseAnchor(old).judged === pair.now.judged ? "dismissed" : "new";
    return {
      id,
      state,
      ...claim,
      ...(dismissal !== undefined && { dismissal }),
      check,
      anchor: textOfAnchor(pair.now),
    };
  });

  const matched = new Set([...pairs.values()].map(({ entry }) => entry));
  for (const entry of expected.filter((each) => !matched.has(each))) {
    const { line = entry.line, ...now } = await absence(entry);
    const { isUnchanged } = now;
    const absent: State = search.wouldFind(entry, now) ? "fixed" : "unknown";
    findings.push({
      ...entry,
      state: entry.dismissal !== undefined && isUnchanged ? "dismissed" : absent,
      line,
      isUnchanged,
    });
  }
  return findings.sort(byImportance);
}
