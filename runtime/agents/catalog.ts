// Things that scripts name and files define: agent types and skills.
import { passedOver } from "../../policy/trust.ts";

/** In the order in which they win. */
export interface Sources {
  leading: readonly string[];
  /** They come after what is built in, so that installing one replaces nothing. */
  packages?: () => string[];
  /** Those of a project that no person has trusted. They only add names. */
  yielding?: readonly string[];
}

interface Named {
  name: string;
  path?: string;
}

/** A broken definition is kept as its error, so that it never gives way to another of the same name. */
export type Entry<Thing> = { name: string; path?: string } & ({ thing: Thing } | { problem: string });

type Tier<Thing> = [key: string, Entry<Thing>][];

export const keyOf = (name: string) =>
  name
    .trim()
    .toLowerCase()
    .replace(/[\s_-]+/g, "-");

/** Each tier of folders is read once, on first use. */
export class Catalog<Thing extends Named> {
  /** What has been read, as JSON. Another process may put its own here, in place of today's files. */
  loaded: Partial<Record<keyof Sources, Tier<Thing>>> = {};
  readonly #sources: Sources;
  readonly #read: (folder: string) => Entry<Thing>[];
  readonly #builtIn: Entry<Thing>[];

  constructor(sources: Sources, read: (folder: string) => Entry<Thing>[], builtIn: Thing[] = []) {
    this.#sources = sources;
    this.#read = read;
    this.#builtIn = builtIn.map((thing) => ({ name: thing.name, thing }));
  }

  /** A "plugin:" prefix need not match. */
  find(name: string): (Entry<Thing> & { warnings: string[] }) | undefined {
    const keys = [name, name.slice(name.lastIndexOf(":") + 1)].map(keyOf);
    const among = (tier: keyof Sources) =>
      keys.map((key) => this.#tier(tier).find(([known]) => known === key)?.[1]).find(Boolean);
    const [leader, yielder] = [among("leading") ?? among("packages"), among("yielding")];
    const found = leader ?? yielder;
    const warnings =
      leader && yielder?.path ? [passedOver(yielder.path, leader.path ?? `the built-in ${leader.name}`)] : [];
    return found && { ...found, warnings };
  }

  get names(): string[] {
    const all = (["leading", "packages", "yielding"] as const).flatMap((tier) => this.#tier(tier));
    return [...new Set(all.flatMap(([, entry]) => ("thing" in entry ? entry.thing.name : [])))];
  }

  #tier(tier: keyof Sources): Tier<Thing> {
    const folders = () => (tier === "packages" ? this.#sources.packages?.() : this.#sources[tier]) ?? [];
    const entries = () => [...folders().flatMap(this.#read), ...(tier === "leading" ? this.#builtIn : [])];
    this.loaded[tier] ??= entries().map((entry) => [keyOf(entry.name), entry]);
    return this.loaded[tier];
  }
}
