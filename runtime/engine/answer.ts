// Answers a run's question, wherever the run is: live here, live in another process, or ended and waiting.
import { AGENT_HOST_MARK } from "../agents/host-protocol.ts";
import { failureOf, WorkflowError } from "../common/errors.ts";
import { someOf } from "../common/text.ts";
import { readAnswer } from "../script/answer.ts";
import type { RunView } from "../store/outcome.ts";
import { findCall, isOpen, type OpenQuestion } from "../store/state.ts";
import { askUntilItFits } from "./call/questions.ts";
import type { FrontEnd } from "./front-end.ts";
import type { RunHandle } from "./handle.ts";
import type { ContinuationRequest } from "./launch/continuation.ts";
import { open } from "./open.ts";

const CHECK_EVERY_MS = 500;

function questionOf({ record: { runId }, state }: RunView, call: string): OpenQuestion {
  const { callId } = findCall(state, call);
  const question = state.questions.get(callId);
  if (question) return question;
  const open = state.questions.size > 0 ? ` It waits for ${someOf([...state.questions.keys()])}.` : "";
  const why = state.error ? ` ${state.error.message}` : "";
  throw new WorkflowError("wrong_state", `The run ${runId} is not waiting for an answer to ${callId}.${open || why}`);
}

/** The dialog closes if a live run gets its answer elsewhere. */
async function askWhileOpen(question: OpenQuestion, { record, state }: RunView, { ask, places }: FrontEnd) {
  const closed = new AbortController();
  const check = () => {
    try {
      if (!open(record.runId, places).state.questions.has(question.callId)) closed.abort();
    } catch {
      closed.abort();
    }
  };
  const timer = isOpen(state.status) ? setInterval(check, CHECK_EVERY_MS) : undefined;
  const asked = { ...question, runId: record.runId, workflow: record.name };
  return askUntilItFits(asked, ask, closed.signal).finally(() => clearInterval(timer));
}

async function valueFor(question: OpenQuestion, text: string | undefined, run: RunView, frontEnd: FrontEnd) {
  if (text === undefined) return askWhileOpen(question, run, frontEnd);
  try {
    return { value: readAnswer(text, question.schema) };
  } catch (error) {
    const { kind, message } = failureOf(error);
    throw new WorkflowError(kind, `${message} The question ${question.callId} stays open.`, { cause: error });
  }
}

/**
 * With no `text`, the person is asked. Gives "answered" if a live run has taken the answer, or why there is
 * none. For a run that has ended it gives the resume to `start`, and until that has started the question stays.
 */
export async function answerQuestion(
  run: RunHandle,
  call: string,
  text: string | undefined,
  frontEnd: FrontEnd,
): Promise<"answered" | "dismissed" | "nobody to ask" | ContinuationRequest> {
  if (process.env[AGENT_HOST_MARK])
    throw new WorkflowError("policy_denied", "A workflow's agent cannot answer a question.");
  const question = questionOf(run, call);
  const given = await valueFor(question, text, run, frontEnd);
  if (!given) return given === null ? "dismissed" : "nobody to ask";
  const answer = { callId: question.callId, value: given.value };
  if (isOpen(run.state.status)) {
    try {
      await run.send({ type: "answer", ...answer });
      return "answered";
    } catch (error) {
      // A run with no UI may have ended just then, to wait for this very answer.
      if (run.state.status !== "waiting") throw error;
    }
  }
  return { kind: "resume", reference: run.record.runId, answer };
}
