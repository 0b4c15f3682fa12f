import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Run } from "../engine/run.ts";
import type { Outcome } from "../store/outcome.ts";
import { isOpen } from "../store/state.ts";
import { launchOf, resultMessageOf } from "../ui/result.ts";
import { Widget } from "../ui/widget.ts";
import { shared } from "./environment.ts";
import { announceEnd, announceProgress, type Emit } from "./events.ts";
import type { WorkflowMode } from "./mode.ts";
import { LAUNCH_ENTRY, RESULT_MESSAGE } from "./names.ts";
import type { Binding } from "./output.ts";
import { reportUsage } from "./usage-report.ts";

/** What a command or a tool is given. */
export interface Session extends Binding {
  desk: Desk;
  mode: WorkflowMode;
}

/** Who is told when a run ends: the model, which then takes a turn; only the person; or nobody, as the launcher waits. */
export type Audience = "model" | "person" | "launcher";

/** The runs of the user's conversation. It outlives /reload and /new, and is handed from session to session. */
export class Desk {
  readonly widget = new Widget();
  /** The run that was launched last, whether or not it has ended. */
  latestRunId: string | undefined;
  readonly #runs = new Map<string, { run: Run; audience: Audience }>();
  #binding: Binding | undefined;
  /** What could not be done between two sessions. */
  readonly #backlog: ((binding: Binding) => void)[] = [];
  readonly #lastDuties: (() => Promise<void>)[] = [];
  #isShuttingDown = false;

  constructor(binding: Binding) {
    this.attach(binding);
  }

  get hasWork(): boolean {
    return this.#runs.size > 0 || this.#backlog.length > 0;
  }

  get liveRuns(): Run[] {
    return [...this.#runs.values()].map(({ run }) => run);
  }

  liveRun(runId: string): Run | undefined {
    return this.#runs.get(runId)?.run;
  }

  attach(binding: Binding): void {
    this.#binding = binding;
    this.widget.attach(binding.ctx);
    // pi takes no message while it is still starting the session.
    setImmediate(() => {
      for (const act of this.#backlog.splice(0)) this.withSession(act);
    });
  }

  detach(): this {
    this.widget.detach();
    this.#binding = undefined;
    return this;
  }

  /** Now, or as soon as there is a session again. Trouble in pi's side never reaches the run. */
  withSession(act: (binding: Binding) => void): void {
    try {
      // Nothing overtakes the backlog, so that events keep their order.
      if (this.#binding && this.#backlog.length === 0) act(this.#binding);
      else this.#backlog.push(act);
    } catch {
      // The session went stale without a word. What was to be told is in the run's folder.
    }
  }

  /** The context of whichever session is current once there is one. */
  currentContext(): Promise<ExtensionContext> {
    return new Promise((resolve) => this.withSession(({ ctx }) => resolve(ctx)));
  }

  adopt(run: Run, audience: Audience): void {
    const { runId } = run.record;
    const entry = { run, audience };
    this.#runs.set(runId, entry);
    this.latestRunId = runId;
    this.widget.show(run);
    run.subscribe(({ type }) => this.widget.touch(type === "run_ended"));
    // An entry is for the eye alone: the model is not sent it.
    this.withSession(({ pi, ctx }) => ctx.mode === "tui" && pi.appendEntry(LAUNCH_ENTRY, launchOf(run)));
    const emit: Emit = (channel, payload) => this.withSession(({ pi }) => pi.events.emit(channel, payload));
    announceProgress(run, emit);
    reportUsage(run, (act) => this.withSession(act));
    void run.done.then((outcome) => {
      this.#runs.delete(runId);
      if (entry.audience !== "launcher") this.deliver(outcome, entry.audience === "model" && !this.#isShuttingDown);
      announceEnd(outcome, emit);
    });
  }

  /** Changes who is told when the run ends. */
  redirect(run: Run, audience: Audience): void {
    Object.assign(this.#runs.get(run.record.runId) ?? {}, { audience });
  }

  /** Ends a run whose successor will bring the result. */
  async supersede(run: Run): Promise<void> {
    this.redirect(run, "launcher");
    await run.abort();
  }

  deliver(outcome: Outcome, startsTurn: boolean): void {
    const message = { customType: RESULT_MESSAGE, display: true, ...resultMessageOf(outcome) };
    this.withSession(({ pi }) => pi.sendMessage(message, { triggerTurn: startsTurn, deliverAs: "followUp" }));
  }

  /** pi does not exit before the duty is done. */
  beforeShutDown(duty: () => Promise<void>): void {
    this.#lastDuties.push(duty);
  }

  async shutDown(): Promise<void> {
    this.#isShuttingDown = true;
    for (const duty of this.#lastDuties) await duty();
    const open = [...this.#runs.values()].filter(({ run }) => isOpen(run.state.status));
    await Promise.all(open.map(({ run }) => run.interrupt("pi was closed while the run was going.")));
    this.detach();
    await shared().pool.stopIdle();
  }
}
