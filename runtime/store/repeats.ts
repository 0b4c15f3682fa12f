// Each launch runs the script from the top, and so does again, in the same order, most of what the launch before did.
// The journal says that in one line: `repeat` names a stretch of earlier steps. Readers get the events themselves.
import type { Fact, FactOf, JournalEvent, Repeat } from "./events.ts";

/** With `call_queued`, the events that follow from the script alone. Stored lines count by this list, so it never changes. */
const STEPS = new Set<Fact["type"]>([
  "call_replayed",
  "call_delivered",
  "phase",
  "log",
  "warning",
  "work_lost",
  "child_known",
  "child_started",
  "child_ended",
  "changes_merged",
  "changes_conflicted",
  "changes_replaced",
]);

export const replayOf = ({ callId, workflow, label, phase }: FactOf<"call_queued">): FactOf<"call_replayed"> => ({
  type: "call_replayed",
  callId,
  workflow,
  label,
  phase,
});

/** The fact that a later launch would record for it, if it is a step. */
function stepOf(event: JournalEvent): Fact | undefined {
  if (event.type === "call_queued") return replayOf(event);
  if (!STEPS.has(event.type)) return undefined;
  const { at: _at, formatVersion: _version, ...fact } = event;
  return fact;
}

/** Turns a journal's lines, in order, into its events. */
export class RepeatExpander {
  readonly #steps: Fact[] = [];

  /** Undefined if it repeats what no earlier line holds. */
  eventsOf(line: JournalEvent | Repeat): JournalEvent[] | undefined {
    if (line.type !== "repeat") {
      const step = stepOf(line);
      if (step) this.#steps.push(step);
      return [line];
    }
    const steps = this.#steps.slice(line.from, line.from + line.count);
    if (steps.length < line.count) return undefined;
    for (const step of steps) this.#steps.push(step);
    return steps.map((step) => ({ ...step, at: line.at }));
  }
}

/** Finds a launch's events among the steps of the launches before it. */
export class RepeatFinder {
  readonly #keys: string[] = [];
  readonly #latest = new Map<string, number>();
  #expected = 0;

  constructor(earlier: readonly JournalEvent[]) {
    for (const event of earlier) {
      if (event.type === "run_continued") this.#expected = this.#keys.length;
      const key = JSON.stringify(stepOf(event));
      if (key) this.#latest.set(key, this.#keys.push(key) - 1);
    }
  }

  /** The number of the step that it repeats, if any. */
  find(event: JournalEvent): number | undefined {
    if (this.#keys.length === 0 || !STEPS.has(event.type)) return undefined;
    const key = JSON.stringify(stepOf(event));
    const step = this.#keys[this.#expected] === key ? this.#expected : this.#latest.get(key);
    if (step !== undefined) this.#expected = step + 1;
    return step;
  }
}
