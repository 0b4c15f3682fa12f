// What a run's calls have in common at their start, so that a provider's cache is written once and then read.
// A provider stores a start only once a reply to it has begun, so one request goes first and its siblings wait.
import { hash } from "node:crypto";
import type { Clock } from "../../common/clock.ts";

/** In characters. Prompts are compared piece by piece, so up to one piece of a shared start goes unnoticed. */
const PIECE = 512;
/** In characters, for each piece. */
const DIGEST = 8;
/** A mark that adds less to the cached start is not worth one of the few that a request may have. */
const MIN_GAIN = 2048;
const MAX_MARKS = 2;
/** Providers keep a cache for five minutes. */
const CACHE_LIFE_MS = 4 * 60_000;
/** The more there is to save, the longer a reply is waited for. */
const WAIT_MS_PER_CHARACTER = 2;
const MAX_WAIT_MS = 120_000;

/** All that precedes a call's prompt. */
export interface Preamble {
  /** The same for calls that send the same. */
  key: string;
  /** In characters, roughly. */
  length: number;
  /** The shortest start that is worth waiting for. */
  minLength: number;
  /** It ends with a stored conversation, whose end needs a mark as a prompt's start does. */
  hasConversation?: boolean;
}

/** A start at which a prompt ends, or two part. */
interface Prefix {
  calls: number;
  /** How much of the prompt it covers. */
  end: number;
  shorter?: Prefix;
  /** The digests of the pieces that it adds to the shorter one. */
  added: string;
  /** By the first digest that each adds. */
  longer?: Map<string, Prefix>;
  /** When a reply to it last began. */
  storedAt?: number;
  /** Settles when the request that is to store it has begun its reply, or never will. */
  storing?: Promise<void> | undefined;
}

function digestsOf(prompt: string): string {
  const pieces = Array.from({ length: Math.ceil(prompt.length / PIECE) }, (_, index) =>
    hash("sha1", prompt.slice(index * PIECE, (index + 1) * PIECE), "buffer").subarray(0, DIGEST),
  );
  return Buffer.concat(pieces).toString("latin1");
}

function link(shorter: Prefix, prefix: Prefix): Prefix {
  prefix.shorter = shorter;
  shorter.longer ??= new Map();
  shorter.longer.set(prefix.added.slice(0, DIGEST), prefix);
  return prefix;
}

/** The next start after `prefix` of a prompt that goes on with `rest` and ends at `end`. It is made if there is none. */
function nextPrefix(prefix: Prefix, rest: string, end: number): Prefix {
  const known = prefix.longer?.get(rest.slice(0, DIGEST));
  if (!known) return link(prefix, { calls: 0, end, added: rest });
  if (rest.startsWith(known.added)) return known;
  let same = DIGEST;
  while (rest.startsWith(known.added.slice(same, same + DIGEST), same)) same += DIGEST;
  const parting = { calls: known.calls, end: prefix.end + (same / DIGEST) * PIECE, added: known.added.slice(0, same) };
  known.added = known.added.slice(same);
  link(link(prefix, parting), known);
  return parting;
}

/** A provider may see two blocks of text as two paragraphs, so a mark goes after a line or a word if it can. */
function boundaryBefore(prompt: string, end: number, isWhole: boolean): number {
  if (isWhole || end === 0) return end;
  const start = Math.max(0, end - MIN_GAIN / 2);
  const last = prompt.slice(start, end);
  const length = last.lastIndexOf("\n") + 1 || last.lastIndexOf(" ") + 1 || last.replace(/\p{Cs}$/u, "").length;
  return start + length;
}

/** One call's part in that. */
export class SharedStart {
  readonly #prompt: string;
  readonly #preamble: Preamble;
  readonly #whole: Prefix;
  readonly #clock: Clock;
  /** Those that the provider will store, and that are worth a wait. */
  #awaited: Prefix[] = [];
  #release: (() => void) | undefined;

  constructor(prompt: string, preamble: Preamble, whole: Prefix, clock: Clock) {
    this.#clock = clock;
    this.#prompt = prompt;
    this.#preamble = preamble;
    this.#whole = whole;
  }

  /** For a new attempt: the offsets in its prompt up to which it is the same as others that are known by now. */
  chooseMarks(): number[] {
    const { length, minLength, hasConversation } = this.#preamble;
    const path = [this.#whole];
    for (let prefix = this.#whole.shorter; prefix; prefix = prefix.shorter) path.push(prefix);
    const [root] = path.reverse() as [Prefix];
    const branches: { prefix: Prefix; gain: number }[] = [];
    for (const [index, prefix] of path.entries()) {
      const gain = prefix.end - (branches.at(-1)?.prefix.end ?? 0);
      const isBranch = prefix.calls > Math.max(1, path[index + 1]?.calls ?? 0);
      if (isBranch && gain >= MIN_GAIN) branches.push({ prefix, gain });
    }
    const best = branches.toSorted((a, b) => b.gain - a.gain).slice(0, MAX_MARKS - (hasConversation ? 1 : 0));
    const marked = branches.filter((branch) => best.includes(branch)).map(({ prefix }) => prefix);
    this.#awaited = [root, ...marked].filter(({ end }) => length + end >= minLength);
    // A whole piece may be the end of one prompt and the middle of another, and both must be cut alike.
    const offsets = marked.map(({ end }) => boundaryBefore(this.#prompt, end, end % PIECE !== 0));
    return hasConversation ? [0, ...offsets] : offsets;
  }

  /** In characters: how much of its first request is likely to be in the cache from other calls'. */
  get sharedLength(): number {
    const longest = this.#awaited.findLast(({ calls }) => calls > 1);
    return longest ? this.#preamble.length + longest.end : 0;
  }

  /** Present while a sibling's request is in flight that will store some of this start. */
  get wait(): Promise<void> | undefined {
    return this.#awaited.find(({ storing }) => storing)?.storing;
  }

  /** Only a request in flight is waited for, so a sibling that stands at a limiter or backs off holds up nobody. */
  noteSent(): void {
    const now = this.#clock.now();
    const missing = this.#awaited.filter(({ storedAt = Number.NEGATIVE_INFINITY }) => now - storedAt > CACHE_LIFE_MS);
    const longest = missing.at(-1);
    if (!longest) return;
    const { promise, resolve } = Promise.withResolvers<void>();
    const waitMs = Math.min(MAX_WAIT_MS, (this.#preamble.length + longest.end) * WAIT_MS_PER_CHARACTER);
    // All go then, or each in turn would wait as long for the next.
    const cancel = this.#clock.after(waitMs, () => this.noteStored());
    for (const prefix of missing) prefix.storing = promise;
    this.#release = () => {
      cancel();
      for (const prefix of missing) prefix.storing = undefined;
      resolve();
    };
  }

  noteStored(): void {
    for (const prefix of this.#awaited) prefix.storedAt = this.#clock.now();
    this.release();
  }

  /** Its request is over. If that stored nothing, the next sibling goes first. */
  release(): void {
    this.#release?.();
    this.#release = undefined;
  }
}

/** A radix tree of the run's prompts. Each is read once, and only its digests are kept. */
export class SharedStarts {
  readonly #roots = new Map<string, Prefix>();
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  add(prompt: string, preamble: Preamble): SharedStart {
    let prefix = this.#roots.get(preamble.key) ?? { calls: 0, end: 0, added: "" };
    this.#roots.set(preamble.key, prefix);
    prefix.calls++;
    for (let rest = digestsOf(prompt); rest; rest = rest.slice(prefix.added.length)) {
      prefix = nextPrefix(prefix, rest, prompt.length);
      prefix.calls++;
    }
    return new SharedStart(prompt, preamble, prefix, this.#clock);
  }
}
