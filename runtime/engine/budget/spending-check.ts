// The one question of a run that has no cap, and is heading for more than the setting askAboveUsd.
import { isDeepStrictEqual } from "node:util";
import type { Failure } from "../../common/errors.ts";
import { projectionOf } from "../../store/projection.ts";
import { nextCallId } from "../../store/state.ts";
import type { Questions } from "../call/questions.ts";
import type { Environment } from "../environment.ts";
import type { Plan } from "../launch/plan.ts";
import type { Recorder } from "../recorder.ts";
import type { Lane } from "../traffic/scheduler.ts";
import type { Waits } from "../traffic/waits.ts";

const LABEL = "Spend more than askAboveUsd?";

interface SpendingCheckParts {
  plan: Plan;
  env: Environment;
  runId: string;
  recorder: Recorder;
  lane: Lane;
  waits: Waits;
  questions: Questions;
  ending: AbortSignal;
  /** Ends the run as cancelled once the agents that are at work have finished. */
  cancel(failure: Failure): void;
}

/** A person said yes in the run that this one resumes, as when it is detached, and the job is the same. */
function wasAgreed({ from, script, args }: Plan): boolean {
  if (from?.kind !== "resume") return false;
  const { record, state } = from.run;
  const isYes = state.calls.values().some(({ kind, label, note }) => kind && label === LABEL && note === "true");
  return isYes && record.sourceHash === script.hash && isDeepStrictEqual(record.args, args);
}

export class SpendingCheck {
  readonly #parts: SpendingCheckParts;
  /** Null once there is nothing to ask. */
  #limitUsd: number | null;

  constructor(parts: SpendingCheckParts) {
    const { plan, env } = parts;
    const hasCap = Object.values(plan.limits.budget).some((cap) => cap !== undefined);
    this.#parts = parts;
    this.#limitUsd = hasCap || wasAgreed(plan) ? null : env.settings.askAboveUsd;
  }

  /** To be called before calls may start, and while none is being admitted: its question takes the next call's id. */
  check(): void {
    const { recorder, env } = this.#parts;
    const { state } = recorder;
    const projected = projectionOf(state) ?? state.usage.costUsd;
    if (this.#limitUsd === null || projected <= this.#limitUsd || state.tally.queued === 0) return;
    const news =
      `This run has no cap, has spent $${state.usage.costUsd.toFixed(2)}, and is heading for about ` +
      `$${projected.toFixed(2)}. That is above the setting askAboveUsd, $${this.#limitUsd}.`;
    this.#limitUsd = null;
    if (env.isAttended) {
      void this.#ask(news);
      return;
    }
    const message = `${news} Nobody can be asked, so it goes on. --max-cost sets a cap.`;
    recorder.warn(message);
    // A warning is printed only at the end, when the money has gone.
    recorder.record({ type: "log", workflow: 0, level: "warn", message });
  }

  async #ask(news: string): Promise<void> {
    const { runId, recorder, lane, waits, questions, ending, cancel } = this.#parts;
    const how = `/workflow answer ${runId} ${nextCallId(recorder.state)}`;
    lane.hold(true, "spending");
    waits.set(this, { reason: `new calls are held, as the cost passes askAboveUsd. To answer: ${how}` });
    const question = `${news} Go on? With no, the agents at work finish, and you can resume with --max-cost.`;
    const agrees = await questions.confirm(LABEL, question, ending);
    if (ending.aborted) return;
    waits.set(this, undefined);
    if (agrees) lane.hold(false, "spending");
    else cancel({ kind: "cancelled", message: "The run was stopped, as it was heading for more than askAboveUsd." });
  }
}
