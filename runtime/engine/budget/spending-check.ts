// What bounds a run that has no cap: the setting askAboveUsd. A person is asked once, and with nobody to ask it stops.
import { type Failure, messageOf } from "../../common/errors.ts";
import { projectionOf } from "../../store/projection.ts";
import { totalEstimateOf, totalUsageOf } from "../../store/state.ts";
import type { Environment } from "../environment.ts";
import type { RunFiles } from "../launch/create.ts";
import { hasCap } from "../launch/limits.ts";
import type { Plan } from "../launch/plan.ts";
import { limitReached, THE_RUN } from "./pricing.ts";

const LABEL = "Spend more than askAboveUsd?";

interface SpendingCheckParts {
  plan: Plan;
  env: Environment;
  files: RunFiles;
  confirm(label: string, question: string): Promise<boolean | undefined>;
  /** Ends the run as cancelled once the turns that are under way are over. */
  cancel(failure: Failure): void;
}

export class SpendingCheck {
  readonly #parts: SpendingCheckParts;
  /** Null if there is nothing to check. */
  #limitUsd: number | null;
  #asking: Promise<void> | undefined;
  #hasWarned = false;
  /** The batches that are under way, whose cost is not known until they end. */
  readonly #batches = new Map<Promise<unknown>, number>();

  constructor(parts: SpendingCheckParts) {
    const { plan, env, files } = parts;
    // The main model's cap only ever lowers, also in a script that it launches, as it may have written that.
    // Else a run that has stopped here would tell the model how to get past.
    const hasPersonsCap =
      hasCap(plan.caps.person) || (plan.by === "person" && hasCap(plan.script.meta.pi.budgets?.run));
    const isLower = (plan.limits.budget.maxCostUsd ?? Number.POSITIVE_INFINITY) <= (env.settings.askAboveUsd ?? 0);
    this.#parts = parts;
    this.#limitUsd = hasPersonsCap || isLower || files.record.isSpendingAgreed ? null : env.settings.askAboveUsd;
  }

  /** What the run may spend until it asks or stops, beside what its batches are expected to. */
  get roomUsd(): number {
    const limitUsd = this.#limitUsd ?? Number.POSITIVE_INFINITY;
    return this.#batches.values().reduce((room, usd) => room - usd, limitUsd - this.#spentUsd);
  }

  /** What a live request waits for, if batches may take all the room that is left. */
  get nextBatchEnd(): Promise<unknown> | undefined {
    return this.#batches.size > 0 && this.roomUsd <= 0 ? Promise.race(this.#batches.keys()) : undefined;
  }

  /** `billed` settles once the batch is in the run's bill. */
  noteBatch(billed: Promise<unknown>, expectedUsd: number): void {
    const ended: Promise<unknown> = billed.then(() => this.#batches.delete(ended));
    this.#batches.set(ended, expectedUsd);
  }

  get #spentUsd(): number {
    const { state } = this.#parts.files.recorder;
    return totalUsageOf(state).costUsd + totalEstimateOf(state).costUsd;
  }

  /**
   * Before an attempt or a request: why it may not go, or the answer that it must wait for. An agent that is at work goes
   * on while the run is only heading past the setting, as a wait would cost it the provider's cache.
   */
  check(before: "attempt" | "request"): Failure | Promise<void> | undefined {
    const limitUsd = this.#limitUsd;
    if (limitUsd === null) return undefined;
    const { plan, files, env } = this.#parts;
    const { state } = files.recorder;
    const spent = this.#spentUsd;
    const projected = Math.max(spent, projectionOf(state) ?? 0);
    const isSpent = spent > 0 && spent >= limitUsd;
    if (!isSpent && (before === "request" || (projected <= limitUsd && !this.#asking))) return undefined;

    const noCap = hasCap(plan.limits.budget) ? "no cap but the model's" : "no cap";
    const heading = projected - spent >= 0.01 ? `, and is heading for about $${projected.toFixed(2)}` : "";
    const news = `This run has ${noCap}, has spent $${spent.toFixed(2)}${heading}. The setting askAboveUsd is $${limitUsd}.`;
    if (env.isAttended) {
      this.#asking ??= this.#ask(news);
      return this.#asking;
    }
    if (isSpent) {
      const message = `The run has ${noCap}, and has spent the $${limitUsd} of the setting askAboveUsd with nobody to ask. To spend more, set a cap with --max-cost.`;
      return limitReached(THE_RUN, "maxCostUsd", message);
    }
    if (this.#hasWarned) return undefined;
    this.#hasWarned = true;
    const message = `${news} Nobody can be asked, so it will stop there. --max-cost sets a cap in its place.`;
    files.recorder.record({ type: "log", workflow: 0, level: "warn", message });
    return undefined;
  }

  async #ask(news: string): Promise<void> {
    const { files, confirm, cancel } = this.#parts;
    const { folder, record, recorder } = files;
    const agrees = await confirm(
      LABEL,
      `${news} Go on? With no, the run stops, and you can resume it with --max-cost.`,
    );
    if (!agrees) return cancel({ kind: "cancelled", message: "The run was stopped, so as not to pass askAboveUsd." });
    this.#limitUsd = null;
    record.isSpendingAgreed = true;
    await folder.writeRecord(record).catch((error) => recorder.warn(messageOf(error)));
  }
}
