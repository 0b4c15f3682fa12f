import { Type } from "typebox";
import { failureOf, WorkflowError } from "../common/errors.ts";
import { Format, Options } from "../common/format.ts";
import { continuationAskedBy } from "../engine/launch/continuation.ts";
import type { StartRequest } from "../engine/start.ts";
import { Library } from "../library/discovery.ts";
import { AUTHORING_GUIDE } from "../library/places.ts";
import { placesOf } from "../pi/startup.ts";
import { type RunInput, RunParameters, type StatusInput, type ToolAnswer } from "../pi/tool-definitions.ts";
import { parseScript, type Script } from "../script/parse.ts";
import { fullStatusOf, outcomeOf } from "../store/outcome.ts";
import { isOpen } from "../store/state.ts";
import { openRun } from "../store/stored-run.ts";
import { describeAvailable, describeCall } from "../ui/model-text.ts";
import { resultMessageOf } from "../ui/result.ts";
import { describeProgress } from "../ui/status-text.ts";
import { environmentOf } from "./environment.ts";
import { findRun, launch, type Session } from "./session.ts";

const LIKE_A_CAP = /^max|budget|cost|limit|timeout/i;

const say = (text: string) => [{ type: "text" as const, text }];

function scriptOf({ scriptPath, script, name }: Partial<RunInput>, { ctx }: Session): Script | undefined {
  const library = new Library(placesOf(ctx));
  if (scriptPath?.trim()) return library.read(scriptPath);
  if (script?.trim()) return parseScript(script, "workflow.js");
  return name?.trim() ? library.find(name) : undefined;
}

/** Models fill fields that they do not mean with "", so that counts as absent. A cap is never guessed at. */
export function requestOf(input: Partial<RunInput>, session: Session): StartRequest {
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
    from: continuationAskedBy(resumeFromRunId, input.replay),
  };
}

export function refuse(error: unknown, { io }: Session): never {
  const { kind, message } = failureOf(error);
  io.log(message);
  io.setExitCode(2);
  const isScriptFault = kind === "invalid_script" || kind === "invalid_call";
  const advice = isScriptFault
    ? `\nNothing has run. Correct the script and launch it again. The guide: ${AUTHORING_GUIDE}`
    : "";
  throw new Error(`Refused (${kind}): ${message}${advice}`);
}

export async function runTool(input: RunInput, session: Session, signal: AbortSignal | undefined): Promise<ToolAnswer> {
  const start = async () => {
    if (input.confirmRun !== true) throw new WorkflowError("usage", "Set confirmRun to true to launch the workflow.");
    // Models add fields of their own, which do no harm unless one was meant as a cap.
    const cap = Object.keys(input).find((key) => !(key in RunParameters.properties) && LIKE_A_CAP.test(key));
    if (cap) throw new WorkflowError("usage", `There is no parameter "${cap}". The caps are budget and maxCostUsd.`);
    return launch(requestOf(input, session), session, { signal });
  };
  const run = await start().catch((error) => refuse(error, session));
  const outcome = await session.io.waitFor(run, signal);
  if (outcome) {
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

export async function statusTool({ runId, action, call }: StatusInput, session: Session): Promise<ToolAnswer> {
  if (action === "list") return { content: say(describeAvailable(environmentOf(session))), details: {} };
  const run = findRun(runId, session);
  if (action) await run.send({ type: action });
  if (call?.trim()) {
    const { text, details } = describeCall(openRun(run.folder.dir), call.trim());
    return { content: say(text), details };
  }
  const { content, details } = resultMessageOf(outcomeOf(run), describeProgress(run));
  return { content: say(content), details };
}

// A misspelt cap must not be dropped in silence, so unknown fields are refused.
const runRequest = new Format(Options(RunParameters.properties));
const runReference = new Format(Type.Object({ runId: Type.String({ minLength: 1 }) }));

/** What other extensions may ask on pi.events. They have a model's authority, and no more. */
export const REQUESTS = {
  async run(request: object, session: Session) {
    const input = runRequest.parse(request, "usage", "workflows:rpc:run");
    if (input.confirmRun === false) throw new WorkflowError("usage", "confirmRun is false, so nothing was launched.");
    // The model did not ask for it, so its result starts no turn.
    const run = await launch(requestOf(input, session), session, { audience: "person" });
    return { runId: run.record.runId };
  },
  status(request: object, session: Session) {
    const { runId } = runReference.parse(request, "usage", "workflows:rpc:status");
    return structuredClone(fullStatusOf(findRun(runId, session)));
  },
  async stop(request: object, session: Session) {
    const run = findRun(runReference.parse(request, "usage", "workflows:rpc:stop").runId, session);
    const wasOpen = isOpen(run.state.status) || run.state.status === "waiting";
    if (wasOpen) await run.send({ type: "abort" });
    return { runId: run.record.runId, stopped: wasOpen && run.state.status === "cancelled" };
  },
};
