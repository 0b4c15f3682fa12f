// The life of a call that no model answers, and that no earlier run can: wait for a slot ▶ work ▶ answer or failure.
import type { AgentExecutor, AttemptEnd, AttemptEvent, AttemptSpec } from "../../agents/executor.ts";
import { type Failure, failureOf, WorkflowError } from "../../common/errors.ts";
import { lazy } from "../../common/lazy.ts";
import type { RunFolder } from "../../store/folder.ts";
import type { Base } from "../../workspace/base.ts";
import type { ProjectFiles } from "../../workspace/project-files.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { Environment } from "../environment.ts";
import type { Recorder } from "../recorder.ts";
import { type Lane, Scheduler } from "../traffic/scheduler.ts";
import { Slots } from "../traffic/slots.ts";
import type { AdmittedCall, OpenCall } from "./open-call.ts";
import type { PlainSpec, SpecOf } from "./plain-spec.ts";
import type { Questions } from "./questions.ts";

const loadProjectFiles = lazy(() => import("../../workspace/project-files.ts"));

/** A read keeps its slot until the script has its text, so this also bounds the text in memory. */
const READS_AT_ONCE = 8;
const PULSE_MS = 10_000;

/** Settles soon after the signal aborts. */
type Work = (signal: AbortSignal) => Promise<AttemptEnd>;

class PlainCall implements OpenCall {
  isAtWork = false;
  readonly isFreeToRepeat: boolean;
  readonly #call: AdmittedCall;
  readonly #slots: Slots;
  readonly #work: Work;
  readonly #stopped = new AbortController();

  constructor(call: AdmittedCall, lanes: Lane[], work: Work, { isFreeToRepeat = false } = {}) {
    this.isFreeToRepeat = isFreeToRepeat;
    this.#call = call;
    this.#slots = new Slots(lanes);
    this.#work = work;
  }

  async run(): Promise<AttemptEnd> {
    const { allowances, priority } = this.#call;
    const { signal } = this.#stopped;
    const stop = (failure: Failure) => this.stop(failure);
    for (const allowance of allowances) {
      allowance.openCalls.add(stop);
      if (allowance.expiry) stop(allowance.expiry);
    }
    if (!signal.aborted) await this.#slots.take(priority);
    this.isAtWork = !signal.aborted;
    const end: AttemptEnd = signal.aborted
      ? {}
      : await this.#work(signal).catch((error) => ({ failure: failureOf(error) }));
    for (const allowance of allowances) allowance.openCalls.delete(stop);
    // Work that crossed with the order to stop is done, so it is kept.
    if (end.answer && signal.reason?.kind !== "skipped") return end;
    const failure = signal.reason ?? end.failure ?? { kind: "internal", message: "The call ended without a result." };
    return { ...end, answer: undefined, failure };
  }

  stop(failure: Failure): void {
    this.#stopped.abort(failure);
    this.#slots.release();
  }

  stopAfterTurn(failure: Failure): void {
    if (!this.isAtWork) this.stop(failure);
  }

  leave(): void {
    this.#slots.release();
  }
}

/** In a dry run, it takes the place of whoever would be asked. */
export type AnswerForPerson = (callId: string, question: SpecOf<"askUser">) => AttemptEnd;

interface PlainServices {
  env: Environment;
  executor: AgentExecutor;
  recorder: Recorder;
  folder: RunFolder;
  base: Base | undefined;
  workspace: Workspace | undefined;
  questions: Questions;
  answerForPerson: AnswerForPerson | undefined;
  /** Ends the run as failed once the agents that are at work have finished. */
  halt(failure: Failure): void;
}

/** Makes one run's live calls of these kinds. */
export class PlainCalls {
  readonly #services: PlainServices;
  /** Apart from the agents' lane: a file is not kept waiting for a model. */
  readonly #readLane = new Scheduler().openLane(READS_AT_ONCE);
  #files: Promise<ProjectFiles> | undefined;

  constructor(services: PlainServices) {
    this.#services = services;
  }

  create(call: AdmittedCall, spec: PlainSpec): OpenCall {
    const { recorder, questions, answerForPerson } = this.#services;
    if (spec.kind === "askUser" && answerForPerson)
      return new PlainCall(call, [], async () => answerForPerson(call.callId, spec), { isFreeToRepeat: true });
    if (spec.kind === "askUser") return questions.create(call.callId, spec);
    const work: Work = (signal) => {
      recorder.record({ type: "attempt_started", callId: call.callId, attempt: 1 });
      return spec.kind === "exec" ? this.#runCommand(call, spec, signal) : this.#look(call, spec);
    };
    if (spec.kind === "exec") return new PlainCall(call, call.frame.lanes, work);
    return new PlainCall(call, [this.#readLane], work, { isFreeToRepeat: true });
  }

  async #look({ tree }: AdmittedCall, spec: SpecOf<"files" | "read">): Promise<AttemptEnd> {
    const { env, folder, base, workspace } = this.#services;
    this.#files ??= loadProjectFiles().then(({ ProjectFiles }) => new ProjectFiles(env, folder, base, workspace));
    const files = await this.#files;
    const value = await (spec.kind === "read"
      ? files.read(spec, tree)
      : files.list(spec, tree, (message) => this.#services.recorder.warn(message)));
    return { answer: { value } };
  }

  /** An attempt like an agent's, so that it gets the same worktree, worker and shell. */
  async #runCommand(call: AdmittedCall, spec: SpecOf<"exec">, signal: AbortSignal): Promise<AttemptEnd> {
    const { env, executor, recorder, halt } = this.#services;
    const { callId, tree, frame, allowances } = call;
    const { argv, timeoutMs, discardChanges, cwd, grant } = spec;
    if (!grant.shell) throw new WorkflowError("policy_denied", "A command needs the shell permission.");
    for (const allowance of allowances) allowance.startClock();
    const { provider, id } = frame.defaultsOf(undefined).model.model;
    const attemptSpec: AttemptSpec = {
      command: { argv, timeoutMs, discardChanges },
      shell: grant.shell,
      hosts: grant.hosts,
      files: env.ceiling.files,
      workspace: tree === undefined ? undefined : { callId, tree, isWriter: true, runsCommands: true },
      root: env.project,
      cwd,
      pulseMs: PULSE_MS,
      prompt: "",
      systemPrompt: "",
      contextFiles: [],
      model: { provider, id },
      thinking: "off",
      tools: [],
      borrowed: {},
      isMetered: false,
      stallMs: 0,
    };
    const end = await new Promise<AttemptEnd>((resolve) => {
      const onEvent = (event: AttemptEvent) => {
        if (event.type === "ended") resolve(event);
        else if (event.type === "queued" || event.type === "taken") {
          const text = event.type === "taken" ? `on ${event.worker}` : "waiting for a worker";
          recorder.record({ type: "call_activity", callId, text });
        }
      };
      const attempt = executor.start(attemptSpec, onEvent, { callId });
      signal.addEventListener("abort", () => attempt.send({ type: "cancel" }));
    });
    for (const warning of end.warnings ?? []) recorder.warn(warning);
    if (end.failure?.kind === "cluster") halt(end.failure);
    return end;
  }
}
