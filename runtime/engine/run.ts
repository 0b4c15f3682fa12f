import { type Failure, failureOf, messageOf, WorkflowError } from "../common/errors.ts";
import { duration } from "../common/text.ts";
import type { JournalEvent } from "../store/events.ts";
import type { RunFolder } from "../store/folder.ts";
import type { Outcome } from "../store/outcome.ts";
import type { Owner, RunRecord } from "../store/record.ts";
import { isOpen, type RunState } from "../store/state.ts";
import { limitReached, THE_RUN } from "./budget/pricing.ts";
import { cancellationFor, type Ending, endingOf, handOver, storeEnding } from "./ending.ts";
import { requireCapabilities } from "./executor-factory.ts";
import { parseCommand, type RunCommand, type RunHandle } from "./handle.ts";
import { moveOf, newOwnerFor } from "./launch/detach.ts";
import { handleOf } from "./open.ts";
import { createStages, type RunParts } from "./stages.ts";

const ABORTED: Ending = { status: "cancelled", error: { kind: "cancelled", message: "The run was aborted." } };

/** One launch of a run, live in this process. It ends exactly once, and the first reason wins. */
export class Run implements RunHandle {
  readonly folder: RunFolder;
  readonly record: RunRecord;
  readonly state: RunState;
  readonly released: Promise<Outcome>;
  isSuperseded = false;
  readonly #parts: RunParts;
  readonly #stages: ReturnType<typeof createStages>;
  readonly #ending = new AbortController();
  readonly #ended = Promise.withResolvers<Ending>();
  /** Settles when the script has nothing more to record. */
  #scriptEnded: Promise<unknown> | undefined;
  #storageFailure: Failure | undefined;
  /** Set while the launch is ending for the run to go on there. */
  #newOwner: Owner | undefined;
  #wasHandedOver = false;
  #done: Promise<Outcome> | undefined;

  constructor(parts: RunParts) {
    const { folder, record, recorder } = parts.files;
    this.folder = folder;
    this.record = record;
    this.state = recorder.state;
    this.#parts = parts;
    this.#stages = createStages(parts, {
      ending: this.#ending.signal,
      fail: (error) => this.#fail(error),
      halt: (error) => this.#end({ status: "failed", error }, "calls"),
      cancel: (error) => this.#end({ status: "cancelled", error }, "turns"),
    });
    this.released = this.#ended.promise.then((ending) => this.#close(ending));
  }

  get isLiveHere(): boolean {
    return isOpen(this.state.status) && !this.#wasHandedOver;
  }

  /** A process that exists for the run alone has no more use for it once another has it. */
  get done(): Promise<Outcome> {
    this.#done ??= this.released.then((outcome) =>
      this.#wasHandedOver && !this.#parts.env.isDetached ? handleOf(this.folder.dir).done : outcome,
    );
    return this.#done;
  }

  begin(): void {
    const { plan, env, files } = this.#parts;
    const { timeoutMs } = plan.limits;
    env.scheduler.setLimit(env.settings.globalMaxConcurrent);
    files.recorder.onFailure = (error) => this.#fail(error);
    void files.ownership.lost.then(() => this.#interrupt("The run's lock was taken away or removed."));
    const timeIsUp = limitReached(THE_RUN, "maxTimeMs", `The run's time, ${duration(timeoutMs)}, is up.`);
    this.#stages.waits.stopwatch.after(timeoutMs, () => this.#end({ status: "budget_exhausted", error: timeIsUp }));
    this.#stages.economy?.begin();
    this.#scriptEnded = this.#stages.runner
      .run()
      .then((end) => end && endingOf(end, files.recorder))
      .then((ending) => ending && this.#end({ ...ending, error: ending.error && this.#stages.advise(ending.error) }))
      .catch((error) => this.#fail(failureOf(error)));
  }

  events(from?: number): AsyncIterable<JournalEvent> {
    return this.#parts.files.recorder.events(from);
  }

  async send(given: RunCommand): Promise<void> {
    const command = parseCommand(given, "The command is malformed");
    if (this.#wasHandedOver) return this.#forward(command);
    switch (command.type) {
      case "pause":
      case "unpause":
        return this.#setPaused(command.type === "pause");
      case "steer":
        return this.#steer(command.callId, command.text);
      case "skip":
        return this.#stages.openCalls.find(command.callId).stop({ kind: "skipped", message: "The call was skipped." });
      case "answer":
        return this.#answer(command.callId, command.value);
      case "abort":
        return this.#abort(command.isSuperseded === true);
      case "detach":
        return this.#detach();
      case "hand_over":
        return this.#handOver(command.owner, command.isMove);
      case "interrupt":
        this.#interrupt(command.message);
        return void (await this.released);
    }
  }

  /** An interrupt is about this process. To abort a run that has ended is no error here, wherever it did. */
  async #forward(command: RunCommand): Promise<void> {
    if (command.type === "interrupt") return;
    const run = handleOf(this.folder.dir);
    if (command.type !== "abort" || isOpen(run.state.status)) await run.send(command);
  }

  async #abort(isSuperseded: boolean): Promise<void> {
    if (!this.isLiveHere) return void (await this.released);
    this.isSuperseded ||= isSuperseded;
    this.#newOwner = undefined;
    this.#end(ABORTED);
    await this.released;
    if (this.#wasHandedOver)
      throw new WorkflowError("wrong_state", `The run ${this.record.runId} has just changed hands. Abort it again.`);
  }

  /** The run goes on undisturbed until the new process has checked all that it needs, and asks for the hand-over. */
  async #detach(): Promise<void> {
    const { plan, env, spawnOwner, runsUnasked } = this.#parts;
    if (env.isDetached) throw new WorkflowError("wrong_state", `The run ${this.record.runId} is detached already.`);
    requireCapabilities(env.executorFactory, { detaching: true });
    this.#refuseIfEnding();
    const owner = await newOwnerFor(spawnOwner);
    try {
      this.#refuseIfEnding();
      await owner.take(moveOf(this, plan, env, runsUnasked));
    } finally {
      owner.dismiss();
    }
  }

  async #handOver(owner: Owner, isMove: boolean): Promise<void> {
    this.#refuseIfEnding();
    this.#newOwner = owner;
    const sparing = this.#parts.env.executorFactory.capabilities.storedTurns ? "turns" : "calls";
    this.#end(ABORTED, isMove ? sparing : undefined);
    const { error } = await this.released;
    if (!this.#wasHandedOver) throw new WorkflowError("wrong_state", error?.message ?? "The run has ended.");
  }

  #refuseIfEnding(): void {
    if (this.#ending.signal.aborted) throw new WorkflowError("wrong_state", `The run ${this.record.runId} is ending.`);
  }

  async #setPaused(isPaused: boolean): Promise<void> {
    const { lane, waits } = this.#stages;
    this.#refuseIfEnding();
    if (isPaused === (this.state.status === "paused")) return;
    this.#parts.files.recorder.commit({ type: isPaused ? "paused" : "unpaused" });
    waits.setPaused(isPaused);
    lane.setPaused(isPaused);
    await this.folder.writeRecord(Object.assign(this.record, { status: isPaused ? "paused" : "running" }));
  }

  /** The message is in the journal before the agent has it, so a resume never replays a steered answer. */
  #steer(callId: string, text: string): void {
    requireCapabilities(this.#parts.env.executorFactory, { steering: true });
    const { work } = this.#stages.openCalls.find(callId);
    if (!work.steer) throw new WorkflowError("wrong_state", `The call ${callId} is no agent, so it cannot be steered.`);
    this.#parts.files.recorder.commit({ type: "call_steered", callId, text });
    work.steer(text);
  }

  /** Settles when the answer is in the journal. */
  async #answer(callId: string, value: unknown): Promise<void> {
    if (this.#newOwner) this.#refuseIfEnding();
    if (this.#ending.signal.aborted)
      throw new WorkflowError(
        "wrong_state",
        `The run ${this.record.runId} has already ended: ${(await this.released).status}.`,
      );
    this.#stages.questions.answer(callId, value);
    await this.#stages.openCalls.settled(callId);
  }

  #interrupt(message: string): void {
    this.#end({ status: "interrupted", error: { kind: "interrupted", message } });
  }

  #fail(error: Failure): void {
    if (error.kind === "storage") this.#storageFailure ??= error;
    this.#end({ status: "failed", error });
  }

  #end(ending: Ending, sparing?: "calls" | "turns"): void {
    this.#ended.resolve(ending);
    this.#ending.abort(cancellationFor(ending));
    this.#stages.lane.setPaused(true);
    // A later reason changes no status, but still stops the agents that the first one spared.
    if (sparing === "turns") this.#stages.openCalls.stopAfterTurns(cancellationFor(ending));
    else this.#stages.openCalls.stopAll(cancellationFor(ending), { sparingThoseAtWork: sparing === "calls" });
  }

  /** Never rejects: a step that throws becomes a warning, and the next one is taken. */
  async #close(ending: Ending): Promise<Outcome> {
    const { env, files, executor, workspace } = this.#parts;
    const { waits, lane, providers } = this.#stages;
    const steps = [
      () => this.#scriptEnded,
      () => this.#stages.openCalls.settled(),
      () => ending.status === "completed" && this.#stages.calls.warnOfUnsentFollowUps(),
      () => this.#stages.economy?.close(ending.status === "interrupted" || this.#newOwner !== undefined),
      () => executor.close(),
      () => ending.status !== "interrupted" && this.#stages.answers.close(),
      () => workspace?.close(),
      () => waits.close(),
      () => providers.close(),
      () => env.scheduler.closeLane(lane),
    ];
    for (const step of steps) {
      try {
        await step();
      } catch (error) {
        files.recorder.warn(messageOf(error));
      }
    }
    if (!this.#newOwner || this.#storageFailure) return storeEnding(files, ending, this.#storageFailure);
    try {
      const outcome = await handOver(files, this.#newOwner);
      this.#wasHandedOver = this.isSuperseded = true;
      return outcome;
    } catch (error) {
      return storeEnding(files, { status: "failed", error: failureOf(error) }, failureOf(error));
    }
  }
}
