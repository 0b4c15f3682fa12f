// The open questions of a live run. Whatever ends one first wins: an answer from anywhere, its time, or the run's end.

import type { Clock } from "../../common/clock.ts";
import { messageOf, WorkflowError } from "../../common/errors.ts";
import { duration, headline } from "../../common/text.ts";
import { checkAnswer, readAnswer } from "../../script/answer.ts";
import type { RunRecord } from "../../store/record.ts";
import type { Ask, UserQuestion } from "../front-end.ts";
import type { Recorder } from "../recorder.ts";
import { Stopwatch } from "../wait/stopwatch.ts";
import type { Waits } from "../wait/waits.ts";
import type { CallEnd, LiveCall, Work } from "./live-call.ts";
import type { SpecOf } from "./plain-spec.ts";

interface LiveQuestion {
  spec: SpecOf<"askUser">;
  /** Aborts when the question ends. */
  signal: AbortSignal;
  end(end: CallEnd): void;
}

interface QuestionsParts {
  clock: Clock;
  record: RunRecord;
  recorder: Recorder;
  waits: Waits;
  ask: Ask;
  onAsked(): void;
  /** Somebody can answer while the run lasts: in a dialog, or from another process. */
  isAttended: boolean;
}

export class Questions {
  readonly #parts: QuestionsParts;
  readonly #open = new Map<string, LiveQuestion>();
  /** Never stopped: a question's own time passes while the run's stands still. */
  readonly #stopwatch: Stopwatch;
  /** One dialog at a time, in the order of asking. */
  #dialogs = Promise.resolve();

  constructor(parts: QuestionsParts) {
    this.#parts = parts;
    this.#stopwatch = new Stopwatch(parts.clock);
  }

  get count(): number {
    return this.#open.size;
  }

  workOf(live: LiveCall, callId: string, spec: SpecOf<"askUser">): Work {
    const { promise: ended, resolve } = Promise.withResolvers<CallEnd>();
    const closed = new AbortController();
    const end = (how: CallEnd) => {
      if (this.#open.delete(callId)) this.#noteObstacle();
      closed.abort();
      resolve(how);
    };
    return {
      lanes: [],
      attempt: () => {
        live.noteAttempt();
        live.beginWait("person");
        this.#put(callId, { spec, signal: closed.signal, end });
        return ended;
      },
      onStop: () => end({}),
    };
  }

  /** Throws if the question is not open or the value does not fit it. */
  answer(callId: string, value: unknown): void {
    const question = this.#open.get(callId);
    if (!question) throw new WorkflowError("wrong_state", `The call ${callId} is not waiting for an answer.`);
    checkAnswer(value, question.spec.schema);
    question.end({ answer: { value } });
  }

  /**
   * For when nothing but these can move the script on. True if nobody can answer: the questions then end with no answer
   * and no failure, and the run must end too.
   */
  leaveUnanswered(): boolean {
    if (this.#parts.isAttended) return false;
    for (const question of [...this.#open.values()]) question.end({ isUnanswered: true });
    return true;
  }

  #noteObstacle(): void {
    const { isAttended, waits, record } = this.#parts;
    const [first] = this.#open.keys();
    const others = this.count > 1 ? ` (and ${this.count - 1} more)` : "";
    const reason = `a question${others} is open. To answer: /workflow answer ${record.runId} ${first}`;
    if (isAttended) waits.setObstacle(this, first ? { reason } : undefined);
  }

  #put(callId: string, open: LiveQuestion): void {
    const { recorder, isAttended } = this.#parts;
    const { question, schema, fallback, timeoutMs } = open.spec;
    const giveUp = (why: string) => {
      const label = headline(recorder.state.calls.get(callId)?.label ?? "", 80);
      if (fallback) recorder.warn(`${why} ${callId}, "${label}", so its default was used.`);
      open.end(fallback ? { answer: fallback } : { failure: { kind: "timeout", message: `${why} the question.` } });
    };
    if (!isAttended && fallback) {
      giveUp("Nobody was there to answer");
      return;
    }
    this.#open.set(callId, open);
    this.#noteObstacle();
    recorder.commit({ type: "question_asked", callId, question, schema });
    this.#parts.onAsked();
    if (!isAttended) return;
    if (timeoutMs !== undefined) {
      const cancel = this.#stopwatch.after(timeoutMs, () => giveUp(`For ${duration(timeoutMs)} nobody answered`));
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
