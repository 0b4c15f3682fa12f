// Which call of one run did the same item as which call of another.
import { hashJson } from "../common/hash.ts";
import { eventsOfCall } from "../store/call-events.ts";
import type { Stored } from "../store/events.ts";
import type { CallState } from "../store/state.ts";
import type { StoredRun } from "../store/stored-run.ts";

export interface Side {
  call: CallState;
  answer: Stored | undefined;
  /** What could tell its item, the surest first. */
  keys: (string | undefined)[];
}

export function sidesOf({ state, events }: StoredRun): Side[] {
  return [...state.calls.values()]
    .filter(({ kind }) => kind === undefined)
    .map((call) => {
      const { queued, prompt, ended, replayed } = eventsOfCall(call, events);
      const { title } = call.phase;
      const position = queued?.position;
      return {
        call,
        answer: call.status === "completed" ? (ended?.value ?? replayed?.answer?.value) : undefined,
        keys: [
          prompt && hashJson([call.label, prompt]),
          position === undefined ? JSON.stringify([title, call.label]) : undefined,
          prompt && hashJson(prompt),
          position && JSON.stringify([title, position]),
        ],
      };
    });
}

/** Calls with one key pair in their order, if both runs have as many. The pairs are in the first run's order. */
export function pairsOf(first: Side[], second: Side[]): [Side, Side][] {
  const partners = new Map<Side, Side>();
  const taken = new Set<Side>();
  for (const pass of first[0]?.keys.keys() ?? []) {
    const grouped = (sides: Side[]) =>
      Map.groupBy(
        sides.filter((side) => !partners.has(side) && !taken.has(side)),
        ({ keys }) => keys[pass],
      );
    const theirs = grouped(second);
    for (const [key, mine] of grouped(first)) {
      const others = theirs.get(key);
      if (key === undefined || others?.length !== mine.length) continue;
      for (const [nth, other] of others.entries()) {
        partners.set(mine[nth] as Side, other);
        taken.add(other);
      }
    }
  }
  return first.flatMap((side) => (partners.has(side) ? [[side, partners.get(side)] as [Side, Side]] : []));
}
