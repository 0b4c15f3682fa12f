import type { JournalEvent } from "../store/events.ts";
import type { Outcome, RunView } from "../store/outcome.ts";

export type RunCommand =
  /** New calls are held back and the clock stands still. The open calls go on to their end. */
  | { type: "pause" }
  | { type: "unpause" }
  /** `isSuperseded`: a new run is about to go on from its journal. */
  | { type: "abort"; isSuperseded?: boolean }
  /** Like abort, for a reason that nobody chose. */
  | { type: "interrupt"; message: string }
  /** Lets the turns under way finish, and goes on in a process of its own, as the run that `record.detachedAs` names. */
  | { type: "detach" }
  | { type: "steer"; callId: string; text: string }
  | { type: "skip"; callId: string }
  /** A person's answer to agent.askUser(). Front ends send it through `answerQuestion`, which also serves an ended run. */
  | { type: "answer"; callId: string; value: unknown };

/** All that a front end has of a run, be it live in this process, live in another, or ended. */
export interface RunHandle extends RunView {
  /** It is going in this process, so its `state` is always current. Any other's is as of its last read or command. */
  readonly isLiveHere: boolean;
  /** It was aborted in favour of a new run, which will bring the result. */
  readonly isSuperseded: boolean;
  /** For a run that this process started it never rejects, and settles when its files are complete and its agents have stopped. */
  readonly done: Promise<Outcome>;
  /** Reaches the owner in any process, as JSON. Settles when the command has taken effect: for abort, interrupt and detach, with `done`. Rejects if the run cannot take it. */
  send(command: RunCommand): Promise<void>;
  /**
   * The journal from this position to the run's end; by default, what `state` does not hold yet.
   * `state` may be ahead of the event that is being read.
   */
  events(from?: number): AsyncIterable<JournalEvent>;
}
