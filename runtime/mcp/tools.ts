// The tools as a client sees them. Unknown fields are refused: a misspelt cap must not be dropped in silence.
import { fromJsonSchema } from "@modelcontextprotocol/server";
import type { RunInput, StatusInput } from "../commands/tools.ts";

export type WaitInput = StatusInput & { waitSeconds?: number };

/** Some clients hide a server's tools behind a search, and show their model only this. */
export const INSTRUCTIONS =
  "Runs workflows: scripts that fan a job too big for one conversation out over many agents, on the user's pi models, " +
  "under a cost cap. Use it when the user asks for a workflow, or to audit, review, migrate or research across many " +
  "files or sources. workflow_list names the saved workflows, such as audit and review-changes. workflow_run starts " +
  "one, or a script that you write after reading workflow_guide. Then call workflow_wait until the run has ended: " +
  "no result comes by itself.";

const text = (description: string) => ({ type: "string", description }) as const;

const isEmpty = (value: unknown) => value === null || (typeof value === "string" && value.trim() === "");

/** Models fill the fields that they do not mean with "" or null, so those count as absent. */
function fieldsOf<Input>(properties: Record<string, object>) {
  const standard = fromJsonSchema<Input>({ type: "object", properties, additionalProperties: false })["~standard"];
  const given = (input: unknown) => Object.entries(input ?? {}).filter(([, value]) => !isEmpty(value));
  return {
    "~standard": { ...standard, validate: (input: unknown) => standard.validate(Object.fromEntries(given(input))) },
  };
}

export const RUN_TOOL = {
  description:
    "Run a workflow: a JavaScript script that fans a job too big for one conversation out over many agents. " +
    "It costs many tokens, so use it only when the user wants that scale. Give scriptPath, script or name. " +
    "Before you write a script, call workflow_guide. The run goes on in a process of its own, and this returns its " +
    "runId. Get the result from workflow_wait.",
  inputSchema: fieldsOf<RunInput>({
    scriptPath: text("A script file"),
    script: text("The source"),
    name: text("A saved workflow, such as audit or review-changes"),
    args: {
      description: "JSON or text",
      anyOf: [{ type: "string" }, { type: "object" }, { type: "array" }, { type: "number" }, { type: "boolean" }],
    },
    resumeFromRunId: text("Reuse that run's finished calls"),
    replay: {
      ...text(
        "With resumeFromRunId. prefix: redo all from the first call that differs. rerun: redo calls whose files changed",
      ),
      enum: ["content", "prefix", "rerun"],
    },
    reuse: {
      type: "boolean",
      description: "Take any earlier run's answers whose files are unchanged. Omit for the script's default",
    },
    sample: { type: "integer", description: "Try this many items, then ask the user whether to go on" },
    economy: {
      description: 'Half price for work that can wait for hours: true, or a deadline such as "8h"',
      anyOf: [{ type: "boolean" }, { type: "string" }],
    },
    budget: { type: "integer", description: "Cap on output tokens" },
    maxCostUsd: { type: "number", description: "Cap on dollars" },
  }),
};

export const DEFAULT_WAIT_SECONDS = 50;
const READ_ONLY = { readOnlyHint: true, openWorldHint: false };

const lookingFields = (waiting: string) => ({
  runId: text("Default: the repository's latest"),
  waitSeconds: {
    type: "number",
    minimum: 0,
    maximum: 3600,
    description: `Wait up to this long for the run to end or ask. ${waiting}`,
  },
  call: text("A call's id or label, to get its answer"),
});

export const WAIT_TOOL = {
  description:
    "Wait for a workflow run, and get its outcome, or its progress if it is still going. It changes nothing. " +
    "Only the user can answer a run's question.",
  inputSchema: fieldsOf<WaitInput>(lookingFields(`Default: ${DEFAULT_WAIT_SECONDS}. With 0, it only looks`)),
  annotations: READ_ONLY,
};

export const STATUS_TOOL = {
  description: "Pause, unpause or abort a workflow run, and see its status. To look or wait, use workflow_wait.",
  inputSchema: fieldsOf<WaitInput>({
    ...lookingFields("Default: 0"),
    action: { ...text("list is the same as workflow_list"), enum: ["pause", "unpause", "abort", "list"] },
  }),
};

export const LIST_TOOL = {
  description: "The saved workflows, the models, and the permissions that the user allows.",
  annotations: READ_ONLY,
};

export const GUIDE_TOOL = {
  description: "The guide to writing workflow scripts. Read it before you write one.",
  annotations: READ_ONLY,
};
