import { isReadOnly } from "../../../policy/tools.ts";
import type { AttemptEnd, RequestFault } from "../../agents/executor.ts";
import { modelName } from "../../agents/models.ts";
import type { Failure } from "../../common/errors.ts";
import { duration } from "../../common/text.ts";
import type { Allowance } from "../budget/allowance.ts";
import { Meter } from "../budget/meter.ts";
import type { RunContext } from "../context.ts";
import { backoffMs } from "../traffic/backoff.ts";
import { RunClock } from "../traffic/clock.ts";
import { Seat } from "../traffic/seat.ts";
import type { Frame } from "../workflow/frame.ts";
import type { CallSpec } from "./call-spec.ts";
import { type SupervisedCall, Supervisor } from "./supervisor.ts";
import { systemPromptOf } from "./system-prompt.ts";

export interface Call {
  callId: string;
  prompt: string;
  spec: CallSpec;
  frame: Frame;
  allowances: Allowance[];
  priority: number;
  /** The code that it sees, in a run with a workspace. */
  tree: string | undefined;
}

/** A call that no earlier run can answer: its wait for a slot, its attempts, and its retries. */
export class LiveCall implements SupervisedCall {
  readonly callId: string;
  readonly meter: Meter;
  readonly #context: RunContext;
  readonly #call: Call;
  readonly #seat: Seat;
  readonly #steering: string[] = [];
  /** For timeoutMs. It stands still while the call waits for a worker. */
  readonly #clock = new RunClock();
  #supervisor: Supervisor | undefined;
  #stopped: Failure | undefined;
  #failuresInARow = 0;

  constructor(context: RunContext, call: Call) {
    const accounts = call.allowances.flatMap(({ account }) => account ?? []);
    this.callId = call.callId;
    this.meter = new Meter(context, accounts, call.spec.model, call.frame.ownLimitsOf(call.spec));
    this.#context = context;
    this.#call = call;
    this.#seat = new Seat(call.frame.lanes);
  }

  get isAtWork(): boolean {
    return this.#supervisor?.hasSpent === true && this.#failuresInARow === 0;
  }

  /** Gives an answer or a failure. The slot is kept until `leave`, so that the call that follows can compete for it. */
  async run(): Promise<AttemptEnd> {
    const { allowances, priority, spec } = this.#call;
    const { timeoutMs } = spec.limits;
    const stop = (failure: Failure) => this.stop(failure);
    for (const allowance of allowances) {
      allowance.openCalls.add(stop);
      if (allowance.expiry) stop(allowance.expiry);
    }
    await this.#seat.take(priority);
    if (!this.#stopped) for (const allowance of allowances) allowance.startClock();
    const timeOut = () =>
      stop({ kind: "timeout", message: `The agent took over ${duration(timeoutMs ?? 0)} (timeoutMs).` });
    const cancelTimer = timeoutMs === undefined ? undefined : this.#clock.after(timeoutMs, timeOut);

    const end = await this.#attemptUntilSettled();
    cancelTimer?.();
    for (const allowance of allowances) allowance.openCalls.delete(stop);
    // An answer that crossed with the order to stop is paid for, so it is kept.
    if (end.answer && this.#stopped?.kind !== "skipped") return end;
    const failure = this.#stopped ?? end.failure ?? { kind: "internal", message: "The agent ended without a result." };
    if (failure.kind === "auth" || failure.kind === "quota" || failure.kind === "cluster") this.#context.halt(failure);
    return { ...end, answer: undefined, failure };
  }

  leave(): void {
    this.#seat.giveUp();
  }

  stop(failure: Failure): void {
    if (this.#stopped) return;
    this.#stopped = failure;
    this.#supervisor?.cancel();
    this.#seat.giveUp();
  }

  steer(text: string): void {
    this.#steering.push(text);
    this.#supervisor?.steer(text);
  }

  setQueued(isQueued: boolean): void {
    if (isQueued) this.#clock.stop();
    else this.#clock.start();
  }

  noteSuccess(): void {
    this.#failuresInARow = 0;
  }

  async recover({ cause, message, retryAfterMs }: RequestFault): Promise<void> {
    if (cause === "auth" || cause === "quota") {
      const fix = cause === "auth" ? "refused the credentials. Use /login" : "has no quota left. Top up or wait";
      const worker = this.#supervisor?.worker;
      const where = worker === undefined ? "" : `On the worker ${worker}: `;
      const failure = {
        kind: cause,
        message: `${where}${modelName(this.#call.spec.model)} ${fix}, then resume. It said: ${message}`,
      };
      this.#failuresInARow++;
      this.#stopped ??= failure;
      this.#context.halt(failure);
      this.#supervisor?.cancel();
    } else if (cause === "permanent") {
      this.stop({ kind: "provider", message });
    } else {
      await this.#backOff(
        { kind: cause === "stalled" ? "stalled" : "provider", message },
        cause === "rate_limit",
        retryAfterMs,
      );
    }
  }

  /** Requests and attempts share one count, so that tries never multiply. */
  async #backOff(failure: Failure, slowsTheRun = false, retryAfterMs?: number): Promise<void> {
    const { retry } = this.#call.frame;
    const { recorder, throttle, ending } = this.#context;
    const tries = ++this.#failuresInARow;
    const delayMs = backoffMs(retry, tries, Math.random(), retryAfterMs);
    if (slowsTheRun) throttle.until = Math.max(throttle.until, Date.now() + delayMs);
    if (tries >= retry.maxAttempts || ending.aborted) {
      return this.stop(tries > 1 ? { ...failure, message: `${failure.message} (after ${tries} tries)` } : failure);
    }
    recorder.record({ type: "call_retrying", callId: this.callId, message: failure.message, delayMs });
    await this.#seat.stepAside(delayMs);
  }

  async #attemptUntilSettled(): Promise<AttemptEnd> {
    const { frame, spec } = this.#call;
    let end: AttemptEnd = {};
    for (let number = 1; !this.#stopped; number++) {
      end = await this.#attempt(number);
      const isTransient = end.failure?.kind === "host_lost" || end.failure?.kind === "stalled";
      // Starting over repeats the agent's tools, which is safe only if they change nothing.
      const mayRestart = (!spec.isWriter && spec.tools.every(isReadOnly)) || !this.#supervisor?.hasSpent;
      if (!end.failure || !isTransient || !mayRestart || number >= frame.retry.maxAttempts || this.#stopped) break;
      await this.#backOff(end.failure);
    }
    return end;
  }

  async #attempt(number: number): Promise<AttemptEnd> {
    const { env, recorder } = this.#context;
    const { callId, prompt, spec, frame, tree } = this.#call;
    const { tools, gate, isWriter, grant } = spec;
    const runsCommands = tools.includes("bash") || gate !== undefined;
    const shortage = this.meter.open();
    if (shortage) return { failure: shortage };
    recorder.record({ type: "attempt_started", callId, attempt: number });
    this.#supervisor = new Supervisor(this.#context, this, number, {
      prompt,
      systemPrompt: systemPromptOf(spec, frame.ownLimitsOf(spec)),
      contextFiles: env.contextFiles,
      model: { provider: spec.model.provider, id: spec.model.id },
      ...{ thinking: spec.thinking, schema: spec.schema, tools: spec.tools, root: env.project, cwd: spec.cwd },
      borrowed: Object.fromEntries([...env.installedTools].filter(([tool]) => tools.includes(tool))),
      ...{ gate, shell: runsCommands ? grant.shell : undefined, hosts: grant.hosts },
      workspace: tree === undefined ? undefined : { callId, tree, isWriter, runsCommands },
      isMetered: this.meter.isMetered,
    });
    for (const text of this.#steering) this.#supervisor.steer(text);
    const end = await this.#supervisor.ended;
    this.meter.close();
    for (const warning of end.warnings ?? []) recorder.warn(warning);
    return end;
  }
}
