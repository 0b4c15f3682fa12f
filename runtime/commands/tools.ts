// The model's tools, as pi, its extensions and MCP clients all have them.
import { failureOf, WorkflowError } from "../common/errors.ts";
import { continuationAskedBy } from "../engine/launch/continuation.ts";
import type { StartRequest } from "../engine/start.ts";
import { AUTHORING_GUIDE } from "../library/places.ts";
import { parseScript, type Script } from "../script/parse.ts";
import { outcomeOf } from "../store/outcome.ts";
import { openRun } from "../store/stored-run.ts";
import { describeAvailable, describeCall } from "../ui/model-text.ts";
import { resultMessageOf } from "../ui/result.ts";
import { describeProgress } from "../ui/status-text.ts";
import { economyOf } from "./flags.ts";
import { environmentOf, findRun, type Session } from "./session.ts";

export interface RunInput {
  scriptPath?: string;
  script?: string;
  name?: string;
  args?: unknown;
  resumeFromRunId?: string;
  replay?: "content" | "prefix" | "rerun";
  reuse?: boolean;
  sample?: number;
  economy?: boolean | string;
  budget?: number;
  maxCostUsd?: number;
}

export interface StatusInput {
  runId?: string;
  call?: string;
  action?: "pause" | "unpause" | "abort" | "list";
}

async function scriptOf({ scriptPath, script, name }: RunInput, session: Session): Promise<Script | undefined> {
  const library = async () => (await environmentOf(session)).library;
  if (scriptPath?.trim()) return (await library()).read(scriptPath);
  if (script?.trim()) return parseScript(script, "workflow.js");
  return name?.trim() ? (await library()).find(name) : undefined;
}

/** A run that is continued has args of its own, which an empty object would replace. */
const isEmpty = (args: unknown, continues: boolean) =>
  args === "" || args === null || (continues && typeof args === "object" && Object.keys(args).length === 0);

function economyAskedBy({ economy = "" }: RunInput): StartRequest["economy"] {
  const typed = String(economy).trim().toLowerCase();
  if (["", "no", "false"].includes(typed)) return undefined;
  return economyOf(new Map([["economy", ["yes", "true"].includes(typed) ? "" : typed]]));
}

/** Models fill fields that they do not mean with "", so that counts as absent. A cap is never guessed at. */
export async function requestOf(input: RunInput, session: Session): Promise<StartRequest> {
  const { budget, maxCostUsd, resumeFromRunId } = input;
  if (budget !== undefined && !(Number.isSafeInteger(budget) && budget > 0)) {
    throw new WorkflowError("usage", "budget must be a whole number above 0. Leave it out for no cap.");
  }
  if (maxCostUsd !== undefined && !(maxCostUsd > 0))
    throw new WorkflowError("usage", "maxCostUsd must be above 0. Leave it out for no cap.");
  if (input.sample && !(Number.isSafeInteger(input.sample) && input.sample > 0))
    throw new WorkflowError("usage", "sample must be a whole number above 0. Leave it out to run every item.");
  return {
    by: "model",
    script: await scriptOf(input, session),
    args: isEmpty(input.args, Boolean(resumeFromRunId?.trim())) ? undefined : input.args,
    caps: { outputTokens: budget, maxCostUsd },
    reuse: typeof input.reuse === "boolean" ? input.reuse : undefined,
    sample: input.sample || undefined,
    economy: economyAskedBy(input),
    from: continuationAskedBy(resumeFromRunId, input.replay),
  };
}

export function describeRefusal(error: unknown): string {
  const { kind, message } = failureOf(error);
  const isScriptFault = kind === "invalid_script" || kind === "invalid_call";
  const advice = isScriptFault
    ? `\nNothing has run. Correct the script and launch it again. The guide: ${AUTHORING_GUIDE}`
    : "";
  return `Refused (${kind}): ${message}${advice}`;
}

export async function statusFor(
  { runId, action, call }: StatusInput,
  session: Session,
): Promise<{ text: string; details: object }> {
  if (action === "list") return { text: describeAvailable(await environmentOf(session)), details: {} };
  const run = findRun(runId, session);
  if (action) await run.send({ type: action });
  if (call?.trim()) return describeCall(openRun(run.folder.dir), call.trim());
  const { content, details } = resultMessageOf(outcomeOf(run), describeProgress(run));
  return { text: content, details };
}
