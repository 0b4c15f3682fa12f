import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Audience, Session } from "../commands/session.ts";
import { messageOf } from "../common/errors.ts";
import type { RunHandle } from "../engine/handle.ts";
import { notificationsSent } from "../engine/live-runs.ts";
import { handleOf } from "../engine/open.ts";
import { recoverRun } from "../engine/recovery.ts";
import type { Outcome } from "../store/outcome.ts";
import { isOpen } from "../store/state.ts";
import { launchOf } from "../ui/result.ts";
import { Widget } from "../ui/widget.ts";
import { announceEnd, announceEvent, announceStart, type Emit } from "../views/events.ts";
import { type Binding, bind } from "./binding.ts";
import { offerToDetach } from "./detach/quit.ts";
import { shared } from "./local-agents.ts";
import { LAUNCH_ENTRY } from "./names.ts";
import { usageReporter } from "./usage-report.ts";
import { afterSessionStart } from "./workarounds.ts";

type Act = (binding: Binding) => void;

/** Shows the user's conversation the runs that it launched. It outlives /reload and /new, and goes from session to session. */
export class RunTracker {
  readonly widget = new Widget();
  /** The last launch, whether or not it has ended. Each is a new object, also for the same run. */
  latest: { runId: string } | undefined;
  readonly servers: NonNullable<Session["servers"]> = new Map();
  /** Each with the promise that settles when its end has been told. */
  readonly #runs = new Map<RunHandle, Promise<void>>();
  readonly #watched = new Set<string>();
  #binding: Binding | undefined;
  /** What could not be done between two sessions. */
  readonly #backlog: Act[] = [];
  readonly #shutdownTasks: (() => Promise<void>)[] = [];
  #isShuttingDown = false;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext) {
    this.attach(pi, ctx);
  }

  get hasWork(): boolean {
    return this.#runs.size > 0 || this.#watched.size > 0 || this.#backlog.length > 0 || this.servers.size > 0;
  }

  attach(pi: ExtensionAPI, ctx: ExtensionContext): void {
    this.#binding = bind(pi, ctx, this.widget);
    this.#binding.io.showWidget();
    afterSessionStart(() => {
      for (const act of this.#backlog.splice(0)) this.#withSession(act);
    });
  }

  detach(): this {
    this.widget.detach();
    this.#binding = undefined;
    return this;
  }

  /** Gives a function that acts in this session while it lasts, and later in whichever has taken its place. */
  following(session: Binding): (act: Act) => void {
    const attached = this.#binding;
    return (act) => this.#withSession((current) => act(current === attached ? session : current));
  }

  track(run: RunHandle, audience: Audience): void {
    this.#show(run);
    this.#runs.set(run, this.#follow(run, audience));
  }

  /** Shows a run that another process owns, and tells of its end if this pi lasts that long. */
  watch(run: RunHandle, audience: Audience, onEnd?: (outcome: Outcome) => void): void {
    const { runId } = run.record;
    if (this.#watched.has(runId) || this.#runs.has(run)) return;
    this.#watched.add(runId);
    this.#show(run);
    this.#followElsewhere(run, audience, onEnd)
      .catch((error) => this.#withSession(({ io }) => io.warn(messageOf(error))))
      .finally(() => this.#watched.delete(runId));
  }

  #show(run: RunHandle): void {
    this.latest = { runId: run.record.runId };
    this.widget.show(run);
    // An entry is for the eye alone: the model is not sent it.
    this.#withSession(({ pi, ctx }) => ctx.mode === "tui" && pi.appendEntry(LAUNCH_ENTRY, launchOf(run)));
  }

  /** pi does not exit before the task is done. */
  beforeShutDown(task: () => Promise<void>): void {
    this.#shutdownTasks.push(task);
  }

  async shutDown(): Promise<void> {
    this.#isShuttingDown = true;
    for (const server of this.servers.values()) await server.close();
    for (const task of this.#shutdownTasks) await task();
    if (this.#binding) await offerToDetach([...this.#runs.keys()], this.#binding.ctx);
    const interrupt = { type: "interrupt", message: "pi was closed while the run was going." } as const;
    await Promise.all([...this.#runs].flatMap(([run, told]) => [run.send(interrupt), told]));
    await notificationsSent();
    this.detach();
    await shared().pool.stopIdle();
  }

  async #follow(run: RunHandle, audience: Audience): Promise<void> {
    const emit: Emit = (channel, payload) => this.#withSession(({ pi }) => pi.events.emit(channel, payload));
    const reportUsage = usageReporter(run, (act) => this.#withSession(act));
    const events = run.events();
    announceStart(run, emit);
    for await (const event of events) {
      this.widget.touch(event.type === "run_ended");
      announceEvent(event, run, emit);
      reportUsage(event);
    }
    await run.released;
    this.#runs.delete(run);
    if (isOpen(run.state.status)) return this.#followHandedOver(run, audience, emit);
    const outcome = await run.done;
    const startsTurn = audience === "model" && !this.#isShuttingDown;
    if (!run.isSuperseded) this.#withSession(({ io }) => io.deliver(outcome, startsTurn));
    announceEnd(outcome, run, emit);
  }

  /** The extensions that heard of its start hear of its end. A launch in this process is tracked by whoever made it. */
  #followHandedOver({ record, folder }: RunHandle, audience: Audience, emit: Emit): void {
    if (record.owner.pid === process.pid || this.#isShuttingDown) return;
    this.#withSession(({ io }) => {
      if (!io.isAttended) return;
      const run = handleOf(folder.dir);
      this.watch(run, audience, (outcome) => announceEnd(outcome, run, emit));
    });
  }

  /** Other extensions hear of it in its owner. */
  async #followElsewhere(run: RunHandle, audience: Audience, onEnd?: (outcome: Outcome) => void): Promise<void> {
    for await (const event of run.events()) {
      // This process has taken it over.
      if (this.#isShuttingDown || (event.type === "run_continued" && run.record.owner.pid === process.pid)) return;
      this.widget.touch(event.type === "run_ended");
    }
    const outcome = await run.done;
    this.#withSession(({ io }) => io.deliver(outcome, audience === "model"));
    onEnd?.(outcome);
    await recoverRun(run.folder.dir, (message) => this.#withSession(({ io }) => io.warn(message)));
  }

  /** Now, or as soon as there is a session again. Trouble in pi's side never reaches the run. */
  #withSession(act: Act): void {
    try {
      // Nothing overtakes the backlog, so that events keep their order.
      if (this.#binding && this.#backlog.length === 0) act(this.#binding);
      else this.#backlog.push(act);
    } catch {
      // The session went stale without a word. What was to be told is in the run's folder.
    }
  }
}
