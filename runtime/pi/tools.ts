import { failureOf, WorkflowError } from "../../policy/support/errors.ts";
import { Library } from "../library/discovery.ts";
import { AUTHORING_GUIDE } from "../library/places.ts";
import { parseScript, type Script } from "../script/parse.ts";
import { outcomeOf } from "../store/outcome.ts";
import { resultMessageOf } from "../ui/result.ts";
import { describeProgress } from "../ui/status-text.ts";
import type { Session } from "./desk.ts";
import { type LaunchIntent, launch, waitFor } from "./launch.ts";
import { writeStderr } from "./output.ts";
import { findLiveRun, findRun } from "./runs.ts";
import { placesOf } from "./startup.ts";
import type { RunInput, StatusInput, ToolAnswer } from "./tool-definitions.ts";

const say = (text: string) => [{ type: "text" as const, text }];

function scriptOf({ scriptPath, script, name }: Partial<RunInput>, { ctx }: Session): Script | undefined {
  const library = new Library(placesOf(ctx));
  if (scriptPath?.trim()) return library.read(scriptPath);
  if (script?.trim()) return parseScript(script, "workflow.js");
  return name?.trim() ? library.find(name) : undefined;
}

/** Models fill fields that they do not mean with "", so that counts as absent. A cap is never guessed at. */
function intentOf(input: Partial<RunInput>, session: Session): LaunchIntent {
  const { budget, maxCostUsd, resumeFromRunId } = input;
  if (budget !== undefined && !(Number.isSafeInteger(budget) && budget > 0)) {
    throw new WorkflowError("usage", "budget must be a whole number above 0. Leave it out for no cap.");
  }
  if (maxCostUsd !== undefined && !(maxCostUsd > 0))
    throw new WorkflowError("usage", "maxCostUsd must be above 0. Leave it out for no cap.");
  return {
    by: "model",
    script: scriptOf(input, session),
    args: input.args === "" || input.args === null ? undefined : input.args,
    caps: { outputTokens: budget, maxCostUsd },
    from: resumeFromRunId?.trim() ? { kind: "resume", reference: resumeFromRunId } : undefined,
  };
}

function refuse(error: unknown, { ctx }: Session): never {
  const { kind, message } = failureOf(error);
  if (!ctx.hasUI) {
    writeStderr(message);
    process.exitCode = 2;
  }
  const isScriptFault = kind === "invalid_script" || kind === "invalid_call";
  const advice = isScriptFault
    ? `\nNothing has run. Correct the script and launch it again. The guide: ${AUTHORING_GUIDE}`
    : "";
  throw new Error(`Refused (${kind}): ${message}${advice}`);
}

export async function runTool(input: RunInput, session: Session, signal: AbortSignal | undefined): Promise<ToolAnswer> {
  const start = async () => {
    if (input.confirmRun !== true) throw new WorkflowError("usage", "Set confirmRun to true to launch the workflow.");
    return launch(intentOf(input, session), session, signal);
  };
  const run = await start().catch((error) => refuse(error, session));
  if (!session.ctx.hasUI) {
    const { content, details } = resultMessageOf(await waitFor(run, signal));
    return { content: say(content), details };
  }
  const { runId, name, scriptPath } = run.record;
  const lines = [
    `Started the workflow ${name}.`,
    `Run: ${runId}`,
    `Script: ${scriptPath}`,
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

export async function statusTool({ runId, action }: StatusInput, session: Session): Promise<ToolAnswer> {
  const live = action && findLiveRun(runId, session);
  if (action === "abort") await live?.abort();
  else live?.setPaused(action === "pause");
  const view = live ?? findRun(runId, session).view;
  const { content, details } = resultMessageOf(outcomeOf(view), describeProgress(view));
  return { content: say(content), details };
}
