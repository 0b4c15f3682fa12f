// Where a finding is, in terms that outlast edits: short hashes of its line and of the code around it.
// Baselines and pull requests hold these for good, so a change to how a line is hashed makes every finding new.
import { crc32 } from "node:zlib";
import { sha256 } from "../common/hash.ts";

const NEIGHBOURS = 4;
/** In a long function, a dismissal rests on this many lines on each side. */
const JUDGED_LINES = 20;
/** With more copies of a line than this, only those nearest to its old place are tried. */
const MAX_COPIES = 1000;

const COMMENT = /^(\/\/|\/\*|\*(\s|$)|#(\s|$)|--\s|<!--)/;
const CONTROL = /^\W*(if|else|elif|elsif|for|foreach|while|do|switch|match|case|try|catch|except|finally|with)\b/;
const FUNCTION = /\b(function|def|fn|func|fun|sub)\b|=>|\)[^;()]{0,80}[{:]$/;

export interface Anchor {
  /** The nearest first, and without comments. */
  before: string[];
  line: string;
  after: string[];
  /** The first line of its function. */
  scope: string;
  /** The last line above that the file has only once, and which copy since then this is. It tells apart a table's rows. */
  landmark: string;
  /** All that a person is taken to have read, to dismiss it. */
  judged: string;
  /** Which of the file's equal lines it is, and how many there are. */
  nth: number;
  copies: number;
  /** The line was named by its text, and not only by its number. */
  isQuoted: boolean;
}

export const textOfAnchor = ({ before, line, after, scope, landmark, judged, nth, copies, isQuoted }: Anchor): string =>
  [before.join(""), line, after.join(""), scope, landmark, judged, nth, copies, isQuoted ? "q" : ""].join(":");

export function parseAnchor(text: string): Anchor {
  const [before = "", line = "", after = "", scope = "", landmark = "", judged = "", nth, copies, quoted] =
    text.split(":");
  const [above, below] = [before.match(/.{6}/g) ?? [], after.match(/.{6}/g) ?? []];
  return {
    before: above,
    line,
    after: below,
    scope,
    landmark,
    judged,
    nth: Number(nth),
    copies: Number(copies),
    isQuoted: !!quoted,
  };
}

/** Without what a formatter changes. */
const bare = (text: string) => text.replace(/\s+/g, "").replaceAll("'", '"').replace(/[,;]$/, "");
const shortHash = (text: string) => (crc32(text) >>> 8).toString(16).padStart(6, "0");

const shared = (a: string[], b: string[]) => a.filter((hash) => b.includes(hash)).length;
const sharedStart = (a: string[], b: string[]) => [...a, ""].findIndex((hash, index) => hash !== b[index]);
const sharedNeighbours = (a: Anchor, b: Anchor) => shared(a.before, b.before) + shared(a.after, b.after);
const hasHalfOfItsNeighbours = (old: Anchor, now: Anchor) =>
  sharedNeighbours(old, now) * 2 >= old.before.length + old.after.length;

/** How well an equal line's surroundings agree. 0 if it is another place. */
function likeness(old: Anchor, now: Anchor): number {
  const isInScope = old.scope === now.scope;
  const neighbours = sharedNeighbours(old, now);
  const isAlone = old.copies === 1 && now.copies === 1;
  const isSame =
    hasHalfOfItsNeighbours(old, now) || (isAlone ? isInScope || neighbours > 0 : isInScope && neighbours > 1);
  const marks =
    sharedStart(old.before, now.before) * 2 +
    sharedStart(old.after, now.after) +
    (old.landmark === now.landmark ? NEIGHBOURS * 4 : 0) +
    Number(isInScope) +
    Number(old.judged === now.judged);
  return isSame || (isInScope && old.landmark === now.landmark) ? 1 + neighbours + marks : 0;
}

/** In another file, an equal line alone proves nothing. */
export const isMovedCode = (old: Anchor, now: Anchor): boolean =>
  old.judged === now.judged || (sharedNeighbours(old, now) > 1 && hasHalfOfItsNeighbours(old, now));

/** For when neither file is at hand: how likely two anchors are to mean one place. 0 if they do not. */
export function nearness(old: Anchor, now: Anchor): number {
  if (old.line === now.line) return likeness(old, now) * 100;
  const isBeside = (a: Anchor, b: Anchor) =>
    a.after.slice(0, reachOf(a, b)).includes(b.line) && b.before.slice(0, reachOf(a, b)).includes(a.line);
  return Number(isBeside(old, now) || isBeside(now, old));
}

/** How many lines apart two reports of one defect may be. Two bare numbers can each be off by one. */
export const reachOf = (a: { isQuoted: boolean }, b: { isQuoted: boolean }): number =>
  a.isQuoted || b.isQuoted ? 1 : 2;

interface Line {
  number: number;
  text: string;
  hash: string;
  isComment: boolean;
  opensFunction: boolean;
  /** The line that it is indented under. */
  parent: Line | undefined;
  /** Among the lines of code. A comment has the place of the next. */
  at: number;
  /** Where the lines that are indented under it end. */
  end: number;
  anchor?: Anchor;
}

/** One version of a file. A _place_ counts its lines that say something: not blank ones, nor lone brackets. */
export class Code {
  readonly texts: string[];
  readonly #lines: Line[] = [];
  readonly #code: Line[] = [];
  readonly #places: Map<string, number[]>;
  readonly #landmarks: string[];

  constructor(source: string) {
    const texts = source.replace(/\n$/, "").split("\n");
    this.texts = texts;
    const open: { line: Line; indent: number }[] = [];
    for (const [index, raw] of texts.entries()) {
      // An empty file still has a first line to report on.
      if (!/[\p{L}\p{N}]/u.test(raw) && (this.#lines.length > 0 || index < texts.length - 1)) continue;
      const [start, text, indent] = [raw.trim().slice(0, 300), bare(raw), raw.search(/\S/)];
      const [isComment, at] = [COMMENT.test(start), this.#code.length];
      while (!isComment && (open.at(-1)?.indent ?? -2) >= indent) open.pop();
      const opensFunction = FUNCTION.test(start) && !CONTROL.test(start);
      const parent = isComment ? undefined : open.at(-1)?.line;
      const line = { number: index + 1, text, hash: shortHash(text), isComment, opensFunction, parent, at, end: at };
      this.#lines.push(line);
      if (isComment) continue;
      this.#code.push(line);
      open.push({ line, indent });
      for (const outer of open) outer.line.end = at + 1;
    }
    this.#places = Map.groupBy(this.#lines.keys(), (place) => this.#line(place).hash);
    let [landmark, since] = ["", new Map<string, number>()];
    this.#landmarks = this.#lines.map(({ hash, isComment }) => {
      const nth = (since.get(hash) ?? 0) + 1;
      const mark = `${landmark} ${nth}`;
      if (!isComment && this.#places.get(hash)?.length === 1) [landmark, since] = [hash, new Map()];
      else since.set(hash, nth);
      return mark;
    });
  }

  numberAt(place: number): number {
    return this.#line(place).number;
  }

  hashAt(place: number): string | undefined {
    return this.#lines[place]?.hash;
  }

  placeOf(number: number): number {
    let [low, high] = [0, this.#lines.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.numberAt(middle) < number) low = middle + 1;
      else high = middle;
    }
    return low > 0 && number - this.numberAt(low - 1) <= this.numberAt(low) - number ? low - 1 : low;
  }

  /** Models miscount lines, but copy them well. Far from its number, only a quote that fits one line is believed. */
  placeOfQuote(quote: string, number: number): number | undefined {
    const wanted = bare(quote.split("\n").find((line) => /[\p{L}\p{N}]/u.test(line)) ?? "");
    if (wanted.length < 4) return undefined;
    const fits = (place: number) => this.#lines[place]?.text.includes(wanted);
    const near = [0, -1, 1, -2, 2, -3, 3].map((step) => this.placeOf(number) + step).find(fits);
    if (near !== undefined) return near;
    const all = [...this.#lines.keys()].filter(fits);
    return all.length === 1 && wanted.length >= 8 ? all[0] : undefined;
  }

  anchorAt(place: number): Anchor {
    const line = this.#line(place);
    if (line.anchor) return line.anchor;
    const next = line.isComment ? line.at : line.at + 1;
    const between = (from: number, to: number) => this.#code.slice(Math.max(from, 0), to);
    let scope = line;
    while (scope.parent && !(scope.opensFunction && scope.end > scope.at + 1)) scope = scope.parent;
    const judged = between(Math.max(scope.at, line.at - JUDGED_LINES), Math.min(scope.end, next + JUDGED_LINES));
    const copies = this.#places.get(line.hash) ?? [];
    line.anchor = {
      before: between(line.at - NEIGHBOURS, line.at)
        .map(({ hash }) => hash)
        .reverse(),
      line: line.hash,
      after: between(next, next + NEIGHBOURS).map(({ hash }) => hash),
      scope: scope === line ? "" : scope.hash,
      landmark: shortHash(this.#landmarks[place] ?? ""),
      judged: sha256([line, ...judged].map(({ text }) => text).join("\n")).slice(0, 12),
      nth: copies.indexOf(place),
      copies: copies.length,
      isQuoted: false,
    };
    return line.anchor;
  }

  /** Where an anchor's line is now. Several places if copies of it cannot be told apart, the likeliest first. */
  locate(old: Anchor): number[] {
    const copies = this.#places.get(old.line) ?? [];
    const from = Math.max(0, Math.min(old.nth - MAX_COPIES / 2, copies.length - MAX_COPIES));
    const scored = copies.slice(from, from + MAX_COPIES).map((place, index) => ({
      place,
      score: likeness(old, this.anchorAt(place)) * (this.#touchesItsOwn(old, place) ? 3 : 1),
      shift: Math.abs(from + index - old.nth),
    }));
    const best = Math.max(1, ...scored.map(({ score }) => score));
    const ties = scored.filter(({ score }) => score === best).sort((a, b) => a.shift - b.shift);
    return (copies.length === old.copies ? ties.slice(0, 1) : ties).map(({ place }) => place);
  }

  /** A line that the file has only once, right above or below, is worth more than all else that agrees. */
  #touchesItsOwn({ before, after }: Anchor, place: number): boolean {
    return [before[0], after[0]].some((hash, side) => {
      const [only = -1, other] = this.#places.get(hash ?? "") ?? [];
      return other === undefined && only >= 0 && this.numberAt(only) - this.numberAt(place) === (side ? 1 : -1);
    });
  }

  #line(place: number): Line {
    return this.#lines[place] as Line;
  }
}
