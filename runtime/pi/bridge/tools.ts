// The model's tools, for a client that cannot be sent a result later: its runs are detached, and it waits for them.
import { setTimeout as sleep } from "node:timers/promises";
import type { Reply } from "../../bridge/protocol.ts";
import { findRun, launch, type Session } from "../../commands/session.ts";
import { describeRefusal, requestOf, type StatusInput, statusFor } from "../../commands/tools.ts";
import { Declined, failureOf } from "../../common/errors.ts";
import { answerQuestion } from "../../engine/answer.ts";
import type { RunHandle } from "../../engine/handle.ts";
import { isOpen } from "../../store/state.ts";
import { RESULT_HEADING } from "../../ui/text.ts";

/** Some clients give their model only the text and others only the data, so each says everything, and the result once. */
function replyOf(text: string, data: object): Reply {
  const message = "result" in data ? text.split(RESULT_HEADING)[0] : text;
  return { text, data: { message, ...data, lineColors: undefined } };
}

export async function runDetached(input: object, session: Session): Promise<Reply> {
  try {
    const { record, state } = await launch({ ...(await requestOf(input, session)), detach: true }, session);
    const { runId, name, scriptPath } = record;
    return replyOf(
      `Started the workflow ${name}.\nRun: ${runId}\nScript: ${scriptPath}\nGet its result from workflow_status.`,
      { runId, name, status: state.status, scriptPath },
    );
  } catch (error) {
    const { kind, message } = failureOf(error);
    if (kind !== "not_approved" || error instanceof Declined) throw new Error(describeRefusal(error));
    const advice = "For this server, the flag goes on its own command line: pi-workflow mcp --approve-workflows.";
    return { text: `Refused (${kind}): ${message} ${advice}`, isError: true };
  }
}

async function untilItEndsOrAsks(run: RunHandle): Promise<void> {
  if (run.state.questions.size > 0) return;
  for await (const _event of run.events()) if (run.state.questions.size > 0) return;
}

/** The person is asked a question that ends the wait. The client has no way to answer it. */
async function wait(run: RunHandle, seconds: number, session: Session): Promise<void> {
  await Promise.race([untilItEndsOrAsks(run), sleep(seconds * 1000, undefined, { ref: false })]);
  const [callId] = run.state.questions.keys();
  if (callId && isOpen(run.state.status)) await answerQuestion(run, callId, undefined, session);
}

async function status(input: StatusInput, session: Session): Promise<Reply> {
  const { text, details } = await statusFor(input, session);
  return replyOf(text, details);
}

export async function waitForStatus(input: StatusInput & { waitSeconds?: number }, session: Session): Promise<Reply> {
  if (input.action === "list") return status(input, session);
  const run = findRun(input.runId, session);
  if (input.action) await run.send({ type: input.action });
  if (input.waitSeconds) await wait(run, input.waitSeconds, session);
  return status({ runId: run.record.runId, call: input.call }, session);
}
