// The model's tools, for a client that cannot be sent a result later: its runs are detached, and it waits for them.
import { forShell, viewForShell } from "../commands/advice.ts";
import { findRun, launch, type Session } from "../commands/session.ts";
import { describeRefusal, type RunInput, requestOf, statusFor } from "../commands/tools.ts";
import { Declined, failureOf, WorkflowError } from "../common/errors.ts";
import { answerQuestion } from "../engine/answer.ts";
import type { RunHandle } from "../engine/handle.ts";
import { isOpen } from "../store/state.ts";
import { textOf, vitalsOf } from "../ui/status-text.ts";
import { joinFacts, RESULT_HEADING } from "../ui/text.ts";
import type { ClientIo } from "./client-io.ts";
import type { WaitInput } from "./tools.ts";

export interface Answer {
  text: string;
  data?: Record<string, unknown>;
  isError?: boolean;
}

/** One call of a tool. */
export interface Call {
  session: Session;
  io: ClientIo;
  /** What the notifications of progress say from now on. */
  showProgress(describe: () => string): void;
}

const HOW_TO_ALLOW =
  "Nothing has run. Only the user can allow it, in one of two ways. " +
  'For this script and these args: launch it once in a terminal with pi-workflow run, and choose "Always for this exact script". ' +
  "For every launch: start this server as pi-workflow mcp --approve-workflows.";

/** Some clients give their model only the text and others only the data, so each says everything, and the result once. */
function answerOf(text: string, data: object): Answer {
  const message = "result" in data ? text.split(RESULT_HEADING)[0] : text;
  return { text: forShell(text), data: viewForShell({ message, ...data, lineColors: undefined }) };
}

/** A person's no stands. Where no person was reached, the model can tell them the way. */
function explained(error: unknown, io: ClientIo): unknown {
  if (failureOf(error).kind !== "not_approved" || (error instanceof Declined && !io.wasDismissed())) return error;
  const why = io.wasDismissed()
    ? "The request for approval was dismissed or declined, which a client with no UI does by itself."
    : "The launch needs approval, and this client cannot ask for it.";
  return new WorkflowError("not_approved", `${why} ${HOW_TO_ALLOW}`);
}

export async function run(input: RunInput, { session, io }: Call): Promise<Answer> {
  try {
    const { record, state } = await launch({ ...(await requestOf(input, session)), detach: true }, session);
    const { runId, name, scriptPath } = record;
    const text = `Started the workflow ${name}.\nRun: ${runId}\nScript: ${scriptPath}\nGet its result from workflow_wait.`;
    return answerOf(text, { runId, name, status: state.status, scriptPath });
  } catch (error) {
    return { text: forShell(describeRefusal(explained(error, io))), isError: true };
  }
}

/** The person is asked a question that ends the wait. The client has no way to answer it. */
async function wait(handle: RunHandle, seconds: number, { session, showProgress }: Call): Promise<void> {
  showProgress(() => joinFacts(vitalsOf(handle.state, Date.now()).map(textOf)));
  const over = new AbortController();
  const timer = setTimeout(() => over.abort(), seconds * 1000);
  const signal = AbortSignal.any([over.signal, session.signal ?? over.signal]);
  if (handle.state.questions.size === 0)
    for await (const _event of handle.events(undefined, signal)) if (handle.state.questions.size > 0) break;
  clearTimeout(timer);
  const [callId] = handle.state.questions.keys();
  if (callId && isOpen(handle.state.status) && !session.signal?.aborted)
    await answerQuestion(handle, callId, undefined, session);
}

export async function status({ waitSeconds, ...input }: WaitInput, call: Call): Promise<Answer> {
  const { session } = call;
  if (input.action === "list") return answerOf((await statusFor(input, session)).text, {});
  const handle = findRun(input.runId, session);
  if (input.action) await handle.send({ type: input.action });
  if (waitSeconds) await wait(handle, waitSeconds, call);
  const { text, details } = await statusFor({ runId: handle.record.runId, call: input.call }, session);
  return answerOf(text, details);
}
