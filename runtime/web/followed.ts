// The runs that pages have open. Reading one again costs only what its journal has gained.
import { WorkflowError } from "../common/errors.ts";
import type { JournalEvent } from "../store/events.ts";
import { RunReader, type StoredRun } from "../store/run-reader.ts";
import { Timeline } from "../views/timeline.ts";

const MAX_FOLLOWED = 6;

export type FollowedRun = StoredRun & { timeline: Timeline };

interface Follower {
  reader: RunReader;
  events: JournalEvent[];
  timeline: Timeline;
}

export class FollowedRuns {
  readonly #dirOf: (runId: string) => string | undefined;
  /** The least recently read comes first. */
  readonly #followers = new Map<string, Follower>();

  constructor(dirOf: (runId: string) => string | undefined) {
    this.#dirOf = dirOf;
  }

  read(runId: string): FollowedRun {
    const dir = this.#dirOf(runId);
    if (!dir) throw new WorkflowError("not_found", `There is no run "${runId}". It may have expired.`);
    const follower = this.#followers.get(dir) ?? { reader: new RunReader(dir), events: [], timeline: new Timeline() };
    this.#followers.delete(dir);
    const update = follower.reader.read();
    this.#followers.set(dir, follower);
    for (const stale of [...this.#followers.keys()].slice(0, -MAX_FOLLOWED)) this.#followers.delete(stale);
    if (update.from === 0) Object.assign(follower, { events: [], timeline: new Timeline() });
    for (const event of update.events) follower.events.push(event);
    return { ...update, events: follower.events, timeline: follower.timeline.add(update.events) };
  }
}
