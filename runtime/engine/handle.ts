import { Type } from "typebox";
import { type Tagged, taggedParser } from "../common/format.ts";
import type { JournalEvent } from "../store/events.ts";
import type { Outcome, RunView } from "../store/outcome.ts";
import { OwnerSchema } from "../store/record.ts";

const callId = Type.String();

const COMMANDS = {
  /** New calls are held back and the clock stands still. The open calls go on to their end. */
  pause: Type.Object({}),
  unpause: Type.Object({}),
  /** `isSuperseded`: a new run is about to go on from its journal. */
  abort: Type.Object({ isSuperseded: Type.Optional(Type.Boolean()) }),
  /** Like abort, for a reason that nobody chose. */
  interrupt: Type.Object({ message: Type.String() }),
  /** Lets the turns under way finish, and goes on in a process of its own. */
  detach: Type.Object({}),
  /** From a launch that is ready to continue the run, and holds the lock of `owner`. A move waits for the turns under way. */
  hand_over: Type.Object({ owner: OwnerSchema, isMove: Type.Boolean() }),
  steer: Type.Object({ callId, text: Type.String({ pattern: "\\S" }) }),
  skip: Type.Object({ callId }),
  /** A person's answer to agent.askUser(). Front ends send it through `answerQuestion`, which also serves an ended run. */
  answer: Type.Object({ callId, value: Type.Unknown() }),
};
export type RunCommand = Tagged<typeof COMMANDS>;

/** Commands come from other processes and from programs with no types, and parts of them go into the journal. */
export const parseCommand = taggedParser(COMMANDS, "usage");

/** All that a front end has of a run, be it live in this process, live in another, or ended. */
export interface RunHandle extends RunView {
  /** It is going in this process, so its `state` is always current. Any other's is as of its last read or command. */
  readonly isLiveHere: boolean;
  /** Another launch, of this run or of a new one, has taken the place of this one, and will bring the result. */
  readonly isSuperseded: boolean;
  /** Settles at the run's end, in whatever process that is. For a run that ends in this one it never rejects. */
  readonly done: Promise<Outcome>;
  /** Settles when this process has let go of the run: its agents have stopped, and it has ended or been handed over. */
  readonly released: Promise<unknown>;
  /** Reaches the owner in any process, as JSON. Settles when the command has taken effect: for abort, interrupt and detach, with `released`. Rejects if the run cannot take it. */
  send(command: RunCommand): Promise<void>;
  /**
   * The journal from this position to the run's end, or until this process hands the run over; by default, what `state` does not hold yet.
   * `state` may be ahead of the event that is being read. `signal` ends the reading of a run that another process has.
   */
  events(from?: number, signal?: AbortSignal): AsyncIterable<JournalEvent>;
}
