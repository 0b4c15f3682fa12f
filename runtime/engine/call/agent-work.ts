// An agent's work: where each attempt begins, what it stores, and whether it is alive. Its requests are in permits.ts.
import { isReadOnly } from "../../../policy/tools.ts";
import type { Attempt, AttemptEvent } from "../../agents/executor.ts";
import { Deadline } from "../../common/deadline.ts";
import { type Failure, failureOf } from "../../common/errors.ts";
import { duration } from "../../common/text.ts";
import type { Batches } from "../economy/batches.ts";
import type { Recorder } from "../recorder.ts";
import type { StoredAnswers } from "../reuse/stored-answers.ts";
import type { Limiter } from "../wait/limiter.ts";
import type { Lane } from "../wait/scheduler.ts";
import { attemptSpecOf, type Project } from "./attempt-spec.ts";
import type { SourceEnd } from "./forks.ts";
import type { AgentCall, CallEnd, LiveCall, LookUp, Work } from "./live-call.ts";
import { type PermitServices, Permits } from "./permits.ts";
import type { Beginning, Progress } from "./progress.ts";
import type { Transcript } from "./transcript.ts";

/** A host may take this long to boot before its silence counts as a stall. */
const BOOT_ALLOWANCE_MS = 60_000;

export interface AgentServices extends PermitServices {
  project: Project;
  recorder: Recorder;
  progress: Progress;
  answers: Pick<StoredAnswers, "lookUp">;
  batches?: Pick<Batches, "earlier"> | undefined;
  storesTurns: boolean;
  stallMs: number;
}

export class AgentWork implements Work {
  readonly lanes: readonly Lane[];
  readonly limiter: Limiter;
  readonly timeoutMs: number | undefined;
  readonly #live: LiveCall;
  readonly #call: AgentCall;
  readonly #services: AgentServices;
  readonly #permits: Permits;
  readonly #steering: string[] = [];
  #source: Exclude<SourceEnd, { failure: Failure }> | undefined;
  /** Of the attempt that is under way or next. */
  #beginning: Beginning | undefined;
  #agent: Attempt | undefined;
  #silence: Deadline | undefined;
  #stall: { failure: Failure } | undefined;
  #rejectedTries = 0;
  #steersGiven = 0;
  /** Until the agent has made the request that a batch may have answered. */
  #holdsSteering = false;

  constructor(live: LiveCall, call: AgentCall, services: AgentServices) {
    this.#live = live;
    this.#call = call;
    this.#services = services;
    this.#permits = new Permits(live, call, services);
    this.lanes = call.frame.lanes;
    this.limiter = services.provider.limiter;
    this.timeoutMs = call.spec.limits.timeoutMs;
  }

  isWorthFinishing(): boolean {
    return this.#permits.isGettingOn;
  }

  lookUp(): Promise<LookUp> | undefined {
    return this.#services.answers.lookUp(this.#call);
  }

  prepare(): Promise<void> | undefined {
    const { source } = this.#call;
    const batches = this.#services.batches?.earlier;
    if (batches) return this.#live.wait("batch", batches).then(() => (this.#live.stopped ? undefined : this.prepare()));
    if (!source) return void this.#permits.expectProvider();
    return this.#live.wait("source", source.end).then((end) => {
      if (end && "failure" in end) this.#live.stop(end.failure);
      else this.#source = end;
      if (!this.#live.stopped) this.#permits.expectProvider();
    });
  }

  async attempt(): Promise<CallEnd> {
    const { progress } = this.#services;
    const [live, permits] = [this.#live, this.#permits];
    permits.withdraw();
    const asking = permits.checkSpending("attempt");
    if (asking) await asking;
    if (asking && !live.stopped) await live.takeFirstSlot({ hasHadIt: true });
    this.#beginning ??= await progress.beginning(this.#source?.conversation);
    const { replies: storedReplies } = this.#beginning;
    const failure = live.stopped ?? permits.open(this.#beginning);
    if (failure) return { failure };

    let { end, replies } = await this.#runSession(this.#beginning);
    while (permits.isAway) {
      // Thousands are away at once, and none needs its conversation meanwhile.
      this.#beginning = undefined;
      await permits.comeBack();
      const stop = (error: unknown) => void live.stop(failureOf(error));
      if (!live.stopped) this.#beginning = await progress.beginning(this.#source?.conversation).catch(stop);
      if (this.#beginning && !live.stopped) ({ end, replies } = await this.#runSession(this.#beginning, true));
      else permits.close({});
    }
    return {
      ...end,
      isDeadEnd: (permits.wasTurnedDown && storedReplies > 0 && replies === storedReplies) || undefined,
    };
  }

  /** Until the agent ends, or leaves its session to wait. Gives how many replies the call has had by then. */
  async #runSession(beginning: Beginning, isReturn?: true): Promise<{ end: CallEnd; replies: number }> {
    const { project, progress, sharedStart, storesTurns, stallMs, batch } = this.#services;
    const { spec, frame, tree } = this.#call;
    const transcript = progress.openTranscript(this.#live.noteAttempt(beginning.replies || undefined, isReturn));
    const limits = frame.agentLimitsOf(spec);
    const attemptSpec = {
      ...attemptSpecOf({ ...this.#call, tree: this.#source?.files?.tree ?? tree }, beginning, limits, project),
      ...{ storesTurns, stallMs, pulseMs: Math.min(5000, stallMs / 4) },
      cacheMarks: sharedStart.chooseMarks(),
      mayBatch: batch && true,
    };
    const identity = { isNamed: spec.as !== undefined, maxTurns: limits.maxTurns };
    const { attempt, ended } = this.#live.execute(attemptSpec, (event) => this.#onEvent(event, transcript), identity);
    [this.#agent, this.#stall, this.#steersGiven] = [attempt, undefined, beginning.steers];
    this.#expectLife(BOOT_ALLOWANCE_MS);
    this.#holdsSteering = batch?.expectsReply === true;
    this.#passOnSteering();

    const end = await ended;
    await transcript.close();
    this.#rejectedTries += end.rejectedTries ?? 0;
    const { steeringDelivered } = end;
    return {
      replies: beginning.replies + transcript.replies,
      end: {
        ...end,
        ...(end.answer ? {} : this.#stall),
        conversation: progress.conversation,
        rejectedTries: this.#rejectedTries || undefined,
        steeringDelivered: steeringDelivered === undefined ? undefined : steeringDelivered + beginning.steers,
      },
    };
  }

  async afterLoss(): Promise<"final" | "repeat" | "progressed"> {
    const { isWriter, tools } = this.#call.spec;
    const before = this.#beginning?.replies ?? 0;
    this.#beginning = await this.#services.progress.beginning(this.#source?.conversation);
    // Starting over repeats the agent's tools, which is safe only if they change nothing.
    const repeatsEffects = this.#beginning.hasLostTurns && (isWriter || !tools.every(isReadOnly));
    if ((repeatsEffects && this.#permits.hasSent) || !this.#permits.countLoss()) return "final";
    return this.#beginning.replies > before ? "progressed" : "repeat";
  }

  onStop(): void {
    this.#permits.shut();
  }

  steer(text: string): void {
    this.#steering.push(text);
    this.#passOnSteering();
  }

  #passOnSteering(): void {
    if (this.#holdsSteering || !this.#agent) return;
    for (const text of this.#steering.slice(this.#steersGiven)) this.#agent.send({ type: "steer", text });
    this.#steersGiven = this.#steering.length;
  }

  #onEvent(event: AttemptEvent, transcript: Transcript): void {
    const agent = this.#agent as Attempt;
    const { batch } = this.#services;
    this.#expectLife(event.type === "taken" ? BOOT_ALLOWANCE_MS : 0);
    switch (event.type) {
      case "request":
        transcript.flush();
        this.#holdsSteering = false;
        this.#passOnSteering();
        void this.#permits.obtain(event, transcript.isSaveDue ? this.#save(transcript) : undefined, (command) => {
          this.#expectLife();
          agent.send(command);
        });
        break;
      case "batched":
        this.#permits.noteBatched(event);
        break;
      case "reply":
        // The only other copy of a batch's reply is about to go.
        if (batch) transcript.flush();
        this.#services.progress.notePaid(this.#permits.noteReply(event));
        break;
      case "activity":
        if (event.isReplying) this.#permits.noteReplying();
        break;
      case "transcript":
        transcript.add(event.message);
        break;
      case "files":
        transcript.addFiles({ tree: event.tree, ignored: event.ignored });
        if (batch) batch.hasUnstoredFiles = !event.tree || event.ignored !== undefined;
        break;
      case "save":
        void this.#save(transcript).then(() => agent.send({ type: "saved" }));
        break;
      case "gate":
        agent.send({ type: "gate_noted", note: undefined });
        break;
      case "queued":
        // With no worker at all, it is the executor that gives up.
        this.#silence?.cancel();
        break;
      case "ended":
        this.#silence?.cancel();
        this.#agent = undefined;
        if (!this.#permits.isAway) this.#permits.close(event);
    }
  }

  /** The journal too, as it leads to the transcript. */
  #save(transcript: Transcript): Promise<unknown> {
    return Promise.all([transcript.save(), this.#services.recorder.save()]);
  }

  #expectLife(allowanceMs = 0): void {
    const { stallMs, clock } = this.#services;
    this.#silence?.cancel();
    this.#silence = new Deadline(stallMs + allowanceMs, () => this.#onSilence(), clock);
  }

  /** A silent request is given up and can be repeated. Silence anywhere else costs the attempt. */
  #onSilence(): void {
    const { state } = this.#permits;
    if (state === "waiting" || state === "shut") return;
    if (state === "sent") {
      if (!this.#services.flex?.mayBeQueued) {
        this.#permits.state = "interrupted";
        this.#agent?.send({ type: "interrupt" });
      }
      this.#expectLife();
      return;
    }
    const limit = this.#call.spec.stallMs ? "stallMs" : "stallMinutes";
    const message = `The agent did nothing for ${duration(this.#services.stallMs)} (${limit}).`;
    this.#stall = { failure: { kind: "stalled", message } };
    this.#agent?.send({ type: "cancel" });
    this.#permits.shut();
  }
}
