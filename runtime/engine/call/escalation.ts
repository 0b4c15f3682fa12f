// escalateTo: a call whose agent cannot meet its schema or gate starts afresh on another model, once.
import { modelName } from "../../agents/models.ts";
import { headline } from "../../common/text.ts";
import type { Recorder } from "../recorder.ts";
import type { AgentWork } from "./agent-work.ts";
import { ESCALATES } from "./history.ts";
import type { AgentCall, CallEnd, LiveCall, Work } from "./live-call.ts";

/** The work of one agent, and then perhaps of another. All else of the call's life is the same for both. */
export class EscalatingWork implements Work {
  readonly #live: LiveCall;
  readonly #escalated: AgentCall;
  readonly #workOf: (call: AgentCall) => AgentWork;
  readonly #recorder: Recorder;
  readonly #steering: string[] = [];
  #work: AgentWork;
  #hasEscalated: boolean;

  constructor(live: LiveCall, call: AgentCall, recorder: Recorder, workOf: (call: AgentCall) => AgentWork) {
    this.#live = live;
    this.#escalated = { ...call, spec: { ...call.spec, ...call.spec.escalation } };
    this.#workOf = workOf;
    this.#recorder = recorder;
    this.#hasEscalated = call.escalates === true;
    if (this.#hasEscalated) this.#record(undefined);
    this.#work = workOf(this.#hasEscalated ? this.#escalated : call);
  }

  get lanes() {
    return this.#work.lanes;
  }

  get limiter() {
    return this.#work.limiter;
  }

  get timeoutMs() {
    return this.#work.timeoutMs;
  }

  isWorthFinishing = () => this.#work.isWorthFinishing();
  lookUp = () => this.#work.lookUp();
  prepare = () => this.#work.prepare();
  afterLoss = () => this.#work.afterLoss();
  onStop = () => this.#work.onStop();

  steer(text: string): void {
    this.#steering.push(text);
    this.#work.steer(text);
  }

  async attempt(): Promise<CallEnd> {
    const end = await this.#work.attempt();
    const { failure } = end;
    if (this.#hasEscalated) return { ...end, escalatedTo: modelName(this.#escalated.spec.model) };
    if (!failure || !ESCALATES.includes(failure.kind) || this.#live.stopped || this.#live.stopsAfterTurn) return end;
    this.#hasEscalated = true;
    this.#record(headline(failure.message, 300));
    this.#work = this.#workOf({ ...this.#escalated, unfinished: undefined });
    for (const text of this.#steering) this.#work.steer(text);
    await this.#work.prepare();
    const second = await this.attempt();
    return { ...second, rejectedTries: (end.rejectedTries ?? 0) + (second.rejectedTries ?? 0) || undefined };
  }

  #record(why: string | undefined): void {
    const { callId, spec } = this.#escalated;
    this.#recorder.commit({ type: "call_escalated", callId, model: modelName(spec.model), why });
  }
}
