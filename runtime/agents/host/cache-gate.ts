// A provider can serve a prompt's start from its cache only once a reply to it has begun. So of the agents that share
// a long start, one goes first.
import type { Api, Message, Model } from "@earendil-works/pi-ai";

/** A shorter start is not cached at all, or saves less than the wait is worth. */
const MIN_SHARED_CHARACTERS = 8192;
/** Providers keep a cache for five minutes. */
const CACHE_LIFE_MS = 4 * 60_000;
const MAX_WAIT_MS = 5000;

interface Leader {
  begun: Promise<void>;
  at: number;
}

const leaders = new Map<string, Leader>();

export interface CacheTurn {
  /** Settles when the request should go. Absent if it may go now. */
  wait?: Promise<void>;
  /** To be called when its reply begins, or never will. */
  begin(): void;
}

export function cacheTurnFor(model: Model<Api>, [first]: readonly Message[]): CacheTurn | undefined {
  if (first?.role !== "system" || !(model.cost.cacheRead > 0 && model.cost.cacheRead < model.cost.input))
    return undefined;
  const shared = JSON.stringify([model.provider, model.id, { ...first, timestamp: 0 }]);
  if (shared.length < MIN_SHARED_CHARACTERS) return undefined;

  const now = performance.now();
  for (const [key, { at }] of leaders) if (now - at > CACHE_LIFE_MS) leaders.delete(key);
  const leader = leaders.get(shared);
  if (leader) {
    leader.at = now;
    return { wait: leader.begun, begin() {} };
  }
  const { promise: begun, resolve: begin } = Promise.withResolvers<void>();
  leaders.set(shared, { begun, at: now });
  setTimeout(begin, MAX_WAIT_MS).unref();
  return { begin };
}
