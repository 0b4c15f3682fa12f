// The model's tools, and the requests of other extensions.
import { Type } from "typebox";
import { findRun, launch } from "../commands/session.ts";
import { describeRefusal, requestOf, type StatusInput, statusFor } from "../commands/tools.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { Format, Options } from "../common/format.ts";
import { exitCodeOf, fullStatusOf, outcomeOf } from "../store/outcome.ts";
import { isOpen } from "../store/state.ts";
import { resultMessageOf } from "../ui/result.ts";
import type { PiSession } from "./session.ts";
import { type RunInput, RunParameters, type ToolAnswer } from "./tool-definitions.ts";

const say = (text: string) => [{ type: "text" as const, text }];

const LIKE_A_CAP = /^max|budget|cost|limit|timeout/i;

function refuse(error: unknown, { io }: PiSession): never {
  io.log(messageOf(error));
  io.setExitCode(2);
  throw new Error(describeRefusal(error));
}

export async function runTool(
  input: RunInput,
  session: PiSession,
  signal: AbortSignal | undefined,
): Promise<ToolAnswer> {
  const start = async () => {
    if (input.confirmRun !== true) throw new WorkflowError("usage", "Set confirmRun to true to launch the workflow.");
    // Models add fields of their own, which do no harm unless one was meant as a cap.
    const cap = Object.keys(input).find((key) => !(key in RunParameters.properties) && LIKE_A_CAP.test(key));
    if (cap) throw new WorkflowError("usage", `There is no parameter "${cap}". The caps are budget and maxCostUsd.`);
    return launch(await requestOf(input, session), session, { signal });
  };
  const run = await start().catch((error) => refuse(error, session));
  const outcome = await session.io.waitFor(run, signal);
  if (outcome) {
    session.io.setExitCode(exitCodeOf(outcome));
    const { content, details } = resultMessageOf(outcome);
    return { content: say(content), details };
  }
  const { runId, name, scriptPath } = run.record;
  const lines = [
    `Started the workflow ${name}.`,
    `Run: ${runId}`,
    `Script: ${scriptPath}`,
    ...outcomeOf(run).warnings.map((warning) => `Warning: ${warning}`),
    "Its result will come as a message.",
  ];
  return {
    content: say(lines.join("\n")),
    details: {
      status: "async_launched",
      runId,
      taskId: `workflow-task-${runId}`,
      scriptPath,
      summary: run.state.description,
    },
    terminate: true,
  };
}

export async function statusTool(input: StatusInput, session: PiSession): Promise<ToolAnswer> {
  const { text, details } = await statusFor(input, session);
  return { content: say(text), details };
}

// A misspelt cap must not be dropped in silence, so unknown fields are refused.
const runRequest = new Format(Options(RunParameters.properties));
const runReference = new Format(Type.Object({ runId: Type.String({ minLength: 1 }) }));

/** What other extensions may ask on pi.events. They have a model's authority, and no more. */
export const REQUESTS = {
  async run(request: object, session: PiSession) {
    const input = runRequest.parse(request, "usage", "workflows:rpc:run");
    if (input.confirmRun === false) throw new WorkflowError("usage", "confirmRun is false, so nothing was launched.");
    // The model did not ask for it, so its result starts no turn.
    const run = await launch(await requestOf(input, session), session, { audience: "person" });
    return { runId: run.record.runId };
  },
  status(request: object, session: PiSession) {
    const { runId } = runReference.parse(request, "usage", "workflows:rpc:status");
    return structuredClone(fullStatusOf(findRun(runId, session)));
  },
  async stop(request: object, session: PiSession) {
    const run = findRun(runReference.parse(request, "usage", "workflows:rpc:stop").runId, session);
    const wasOpen = isOpen(run.state.status) || run.state.status === "waiting";
    if (wasOpen) await run.send({ type: "abort" });
    return { runId: run.record.runId, stopped: wasOpen && run.state.status === "cancelled" };
  },
};
