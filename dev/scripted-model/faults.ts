// How a provider falters. Nothing here knows HTTP or reads a clock, so a test with no server can use it too:
//
//   const faults = new Faults<MyRequest>();
//   const switchOff = faults.add(widthLimit(4));
//   const trouble = faults.admit(request, now);   // if there is none, serve it and then faults.release(request)
//
// A fault's `ms` counts from the first request that meets it, since pi takes seconds to start.

import { hash } from "node:crypto";

/** What befalls one request. `errorOf` of each wire puts it in that service's words. */
export interface Trouble {
  kind: "overloaded" | "server-error" | "too-wide" | "rate-limit" | "usage-limit" | "bad-key" | "spent" | "dropped";
  /** With another status than the service's usual one, it is a gateway's bare error, which states no wait. */
  status?: number;
  /** How long until a limit lets a request through. */
  waitMs?: number;
  /** Inside a 200 stream: as its first event, or halfway through the answer, which is then billed. */
  at?: "stream-start" | "mid-stream";
}

/** `open` has the other requests that are being served. */
export type Fault<R = unknown> = (arrival: { request: R; now: number; open: Iterable<R> }) => Trouble | undefined;

/** The faults that are switched on. The first one that troubles a request decides. */
export class Faults<R> {
  readonly #on = new Set<Fault<R>>();
  readonly #open = new Set<R>();

  /** Gives the function that switches them off. */
  add(...faults: Fault<R>[]): () => void {
    for (const fault of faults) this.#on.add(fault);
    return () => {
      for (const fault of faults) this.#on.delete(fault);
    };
  }

  clear(): void {
    this.#on.clear();
  }

  /** Unless it is refused, the request counts as open until `release`. Trouble in mid-stream is no refusal. */
  admit(request: R, now: number): Trouble | undefined {
    const trouble = this.#on
      .values()
      .map((fault) => fault({ request, now, open: this.#open }))
      .find(Boolean);
    if (!trouble || trouble.at === "mid-stream") this.#open.add(request);
    return trouble;
  }

  release(request: R): void {
    this.#open.delete(request);
  }
}

/** A fault of some requests alone, such as one model's. */
export const only =
  <R>(matches: (request: R) => boolean, fault: Fault<R>): Fault<R> =>
  ({ request, now, open }) =>
    matches(request) ? fault({ request, now, open: Iterator.from(open).filter(matches) }) : undefined;

/** A fault that begins once `count` requests have passed. */
export function afterRequests<R>(count: number, fault: Fault<R>): Fault<R> {
  let seen = 0;
  return (arrival) => (++seen > count ? fault(arrival) : undefined);
}

/** A fault that ends by itself. */
export function lasting<R>(ms: number, fault: Fault<R>): Fault<R> {
  let end: number | undefined;
  return (arrival) => {
    end ??= arrival.now + ms;
    return arrival.now < end ? fault(arrival) : undefined;
  };
}

/** Nobody is served: overloaded (529 or 503) unless `kind` is "server-error" (500) or "dropped" (a reset). */
export const outage = ({ ms = Infinity, ...trouble }: Partial<Trouble> & { ms?: number } = {}): Fault =>
  lasting(ms, () => ({ kind: "overloaded", ...trouble }));

/** Cuts a share of the connections, before the reply unless `at` says where. A seed always picks the same arrivals. */
export function drops({ share = 1, seed = 1, at }: { share?: number; seed?: number; at?: Trouble["at"] } = {}): Fault {
  let arrivals = 0;
  return () => {
    const draw = hash("sha1", `${seed} ${arrivals++}`, "buffer").readUInt32BE() / 2 ** 32;
    return draw < share ? { kind: "dropped", at } : undefined;
  };
}

/** Refuses a request while `width` others are open, and states no wait. */
export const widthLimit =
  (width: number, { status = 429 } = {}): Fault =>
  ({ open }) =>
    [...open].length >= width ? { kind: "too-wide", status } : undefined;

interface Bucket<R> {
  size: number;
  perSecond: number;
  /** Then the first request is refused, however slowly they come. */
  startsEmpty?: boolean;
  /** What a request takes from the bucket: 1 by default. */
  cost?: (request: R) => number;
  /** "stream-start" is how OpenAI's Responses API reports it. */
  at?: Trouble["at"];
}

/** A refusal states the wait until there is enough for that one request. */
export function tokenBucket<R>({ size, perSecond, startsEmpty, cost = () => 1, at }: Bucket<R>): Fault<R> {
  let level = startsEmpty ? 0 : size;
  let filledAt: number | undefined;
  return ({ request, now }) => {
    level = Math.min(size, level + ((now - (filledAt ?? now)) / 1000) * perSecond);
    filledAt = now;
    const lack = cost(request) - level;
    // Rounding must not refuse a request that waited as long as it was told to.
    if (lack > 1e-9) return { kind: "rate-limit", waitMs: Math.ceil((lack / perSecond) * 1000), at };
    level -= cost(request);
    return undefined;
  };
}

/** A subscription's limit or a daily quota: nobody is served until the reset, which all wires but Gemini's state. */
export function usageLimit({ resetsInMs }: { resetsInMs: number }): Fault {
  let resetsAt: number | undefined;
  return ({ now }) => {
    resetsAt ??= now + resetsInMs;
    return now < resetsAt ? { kind: "usage-limit", waitMs: resetsAt - now } : undefined;
  };
}

export const badKey = (): Fault => () => ({ kind: "bad-key" });

export const spentAccount = (): Fault => () => ({ kind: "spent" });
