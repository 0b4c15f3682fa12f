// The one question of a run that has no cap, and is heading for more than the setting askAboveUsd.
import { type Failure, messageOf } from "../../common/errors.ts";
import { projectionOf } from "../../store/projection.ts";
import { nextCallId, type RunState, totalUsageOf } from "../../store/state.ts";
import type { Questions } from "../call/questions.ts";
import type { Environment } from "../environment.ts";
import type { RunFiles } from "../launch/create.ts";
import type { Plan } from "../launch/plan.ts";
import type { Lane } from "../traffic/scheduler.ts";
import type { Waits } from "../traffic/waits.ts";

const LABEL = "Spend more than askAboveUsd?";

interface SpendingCheckParts {
  plan: Plan;
  env: Environment;
  files: RunFiles;
  lane: Lane;
  waits: Waits;
  questions: Questions;
  ending: AbortSignal;
  /** Ends the run as cancelled once the agents that are at work have finished. */
  cancel(failure: Failure): void;
}

/** Without one, a no would save nothing. */
const hasQueuedAgent = ({ phases }: RunState) => phases.values().some(({ spending }) => spending.queued.agents > 0);

export class SpendingCheck {
  readonly #parts: SpendingCheckParts;
  /** Null once there is nothing to ask. */
  #limitUsd: number | null;

  constructor(parts: SpendingCheckParts) {
    const { plan, env, files } = parts;
    const hasCap = Object.values(plan.limits.budget).some((cap) => cap !== undefined);
    this.#parts = parts;
    this.#limitUsd = hasCap || files.record.isSpendingAgreed ? null : env.settings.askAboveUsd;
  }

  /** To be called before calls may start, and while none is being admitted: its question takes the next call's id. */
  check(): void {
    const { files, env } = this.#parts;
    const { recorder } = files;
    const { state } = recorder;
    const spent = totalUsageOf(state).costUsd;
    const projected = projectionOf(state) ?? spent;
    if (this.#limitUsd === null || projected <= this.#limitUsd || !hasQueuedAgent(state)) return;
    const news =
      `This run has no cap, has spent $${spent.toFixed(2)}, and is heading for about ` +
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
    const { files, lane, waits, questions, ending, cancel } = this.#parts;
    const { folder, record, recorder } = files;
    const how = `/workflow answer ${record.runId} ${nextCallId(recorder.state)}`;
    lane.hold(true, "spending");
    waits.set(this, { reason: `new calls are held, as the cost passes askAboveUsd. To answer: ${how}` });
    const question = `${news} Go on? With no, the agents at work finish, and you can resume with --max-cost.`;
    const agrees = await questions.confirm(LABEL, question, ending);
    if (agrees) {
      record.isSpendingAgreed = true;
      await folder.writeRecord(record).catch((error) => recorder.warn(messageOf(error)));
    }
    if (ending.aborted) return;
    waits.set(this, undefined);
    if (agrees) lane.hold(false, "spending");
    else cancel({ kind: "cancelled", message: "The run was stopped, as it was heading for more than askAboveUsd." });
  }
}
