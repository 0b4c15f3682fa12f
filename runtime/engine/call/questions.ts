// The open questions of a live run. Whatever ends one first wins: an answer from anywhere, its time, or the run's end.

import { messageOf, WorkflowError } from "../../common/errors.ts";
import { duration, headline } from "../../common/text.ts";
import { checkAnswer, readAnswer } from "../../script/answer.ts";
import type { RunRecord } from "../../store/record.ts";
import { nextCallId } from "../../store/state.ts";
import type { Ask, UserQuestion } from "../host.ts";
import type { Recorder } from "../recorder.ts";
import { RunClock } from "../traffic/clock.ts";
import type { Waits } from "../traffic/waits.ts";
import type { CallEnd } from "./live-call.ts";
import type { OpenCall } from "./open-call.ts";
import type { SpecOf } from "./plain-spec.ts";

interface LiveQuestion {
  spec: SpecOf<"askUser">;
  /** Aborts when the question ends. */
  signal: AbortSignal;
  end(end: CallEnd): void;
}

interface QuestionsParts {
  record: RunRecord;
  recorder: Recorder;
  waits: Waits;
  ask: Ask;
  /** Somebody can answer while the run lasts: in a dialog, or from another process. */
  isAttended: boolean;
}

export class Questions {
  readonly #parts: QuestionsParts;
  readonly #open = new Map<string, LiveQuestion>();
  /** Never held: a question's own time passes while the run's stands still. */
  readonly #clock = new RunClock();
  /** One dialog at a time, in the order of asking. */
  #dialogs = Promise.resolve();

  constructor(parts: QuestionsParts) {
    this.#parts = parts;
  }

  get count(): number {
    return this.#open.size;
  }

  create(callId: string, spec: SpecOf<"askUser">): OpenCall {
    const { promise: ended, resolve } = Promise.withResolvers<CallEnd>();
    const closed = new AbortController();
    const end = (how: CallEnd) => {
      if (this.#open.delete(callId)) this.#parts.waits.set(this, undefined);
      closed.abort();
      resolve(how);
    };
    return {
      isAtWork: false,
      run: () => {
        if (!closed.signal.aborted) this.#put(callId, { spec, signal: closed.signal, end });
        return ended;
      },
      stop: (failure) => end({ failure }),
      stopAfterTurn: (failure) => end({ failure }),
      leave() {},
    };
  }

  /** A yes or no that the run itself needs. Its call has no fingerprint, so no resume replays the answer. */
  async confirm(label: string, question: string, ending: AbortSignal): Promise<boolean> {
    const { recorder } = this.#parts;
    const kind = "askUser";
    if (ending.aborted) return false;
    const callId = nextCallId(recorder.state);
    recorder.record({ type: "call_queued", callId, workflow: 0, kind, label, prompt: { value: question } });
    const schema = { type: "boolean" };
    const call = this.create(callId, { kind, question, schema, fallback: undefined, timeoutMs: undefined });
    const stop = () => call.stop(ending.reason);
    ending.addEventListener("abort", stop);
    const { answer, failure } = await call.run();
    ending.removeEventListener("abort", stop);
    recorder.commit({ type: "call_ended", callId, status: answer ? "completed" : "cancelled", value: answer, failure });
    return answer?.value === true;
  }

  /** Throws if the question is not open or the value does not fit it. */
  answer(callId: string, value: unknown): void {
    const question = this.#open.get(callId);
    if (!question) throw new WorkflowError("wrong_state", `The call ${callId} is not waiting for an answer.`);
    checkAnswer(value, question.spec.schema);
    question.end({ answer: { value } });
  }

  /**
   * For when nothing but these can move the script on. Stops the run's clock until one of them ends.
   * False if nobody can answer: the questions then end with no answer and no failure, and the run must end too.
   */
  waitForAnswer(): boolean {
    const { isAttended, waits, record } = this.#parts;
    const [first] = this.#open.keys();
    const others = this.count > 1 ? ` (and ${this.count - 1} more)` : "";
    if (isAttended)
      waits.set(this, { reason: `a question${others} is open. To answer: /workflow answer ${record.runId} ${first}` });
    else for (const question of [...this.#open.values()]) question.end({ isUnanswered: true });
    return isAttended;
  }

  #nameOf(callId: string): string {
    return `${callId}, "${headline(this.#parts.recorder.state.calls.get(callId)?.label ?? "", 80)}"`;
  }

  #put(callId: string, open: LiveQuestion): void {
    const { recorder, isAttended } = this.#parts;
    const { question, schema, fallback, timeoutMs } = open.spec;
    const giveUp = (why: string) => {
      if (fallback) recorder.warn(`${why} ${this.#nameOf(callId)}, so its default was used.`);
      open.end(fallback ? { answer: fallback } : { failure: { kind: "timeout", message: `${why} the question.` } });
    };
    recorder.record({ type: "attempt_started", callId, attempt: 1 });
    if (!isAttended && fallback) {
      giveUp("Nobody was there to answer");
      return;
    }
    this.#open.set(callId, open);
    recorder.commit({ type: "question_asked", callId, question, schema });
    if (!isAttended) return;
    if (timeoutMs !== undefined) {
      const cancel = this.#clock.after(timeoutMs, () => giveUp(`For ${duration(timeoutMs)} nobody answered`));
      open.signal.addEventListener("abort", cancel);
    }
    this.#dialogs = this.#dialogs
      .then(() => this.#showDialog(callId, open))
      .catch((error) => (open.signal.aborted ? undefined : recorder.warn(`A dialog failed: ${messageOf(error)}`)));
  }

  /** A dialog that is dismissed leaves the question open. */
  async #showDialog(callId: string, { spec, signal, end }: LiveQuestion): Promise<void> {
    const { record, ask } = this.#parts;
    const { question, schema } = spec;
    const asked = { runId: record.runId, workflow: record.name, callId, question, schema };
    const answer = signal.aborted ? undefined : await askUntilItFits(asked, ask, signal);
    if (answer) end({ answer });
  }
}

/** Null if the dialog is closed, and undefined if there is nobody to ask. */
export async function askUntilItFits(
  asked: Omit<UserQuestion, "type">,
  ask: Ask,
  signal?: AbortSignal,
): Promise<{ value: unknown } | null | undefined> {
  let refused: UserQuestion["refused"];
  for (;;) {
    const text = await ask({ ...asked, type: "ask_user", refused }, signal);
    if (typeof text !== "string") return text;
    if (signal?.aborted) return null;
    try {
      return { value: readAnswer(text, asked.schema) };
    } catch (error) {
      refused = { text, problem: messageOf(error) };
    }
  }
}
