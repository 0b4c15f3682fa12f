// The tools as a client sees them. Unknown fields are refused: a misspelt cap must not be dropped in silence.
import { fromJsonSchema } from "@modelcontextprotocol/server";

/** @param {string} description */
const text = (description) => /** @type {const} */ ({ type: "string", description });

export const RUN_TOOL = {
  description:
    "Run a workflow: a JavaScript script that fans a job too big for one conversation out over many agents. " +
    "It costs many tokens, so use it only when the user wants that scale. Give scriptPath, script or name. " +
    "Before you write a script, call workflow_guide. The run goes on in a process of its own, and this returns its " +
    "runId. Get the result from workflow_status, with waitSeconds.",
  inputSchema: fromJsonSchema({
    type: "object",
    properties: {
      scriptPath: text("A script file"),
      script: text("The source"),
      name: text("A saved workflow, such as audit or review-changes"),
      args: { description: "JSON or text" },
      resumeFromRunId: text("Reuse that run's finished calls"),
      replay: {
        type: "string",
        enum: ["content", "prefix", "rerun"],
        description:
          "With resumeFromRunId. prefix: redo all from the first call that differs. rerun: redo calls whose files changed",
      },
      budget: { type: "integer", description: "Cap on output tokens" },
      maxCostUsd: { type: "number", description: "Cap on dollars" },
    },
    additionalProperties: false,
  }),
};

export const STATUS_TOOL = {
  description:
    "See a workflow run's progress or outcome, wait for it, or control it. Only the user can answer a run's question.",
  inputSchema: fromJsonSchema({
    type: "object",
    properties: {
      runId: text("Default: the project's latest"),
      waitSeconds: {
        type: "number",
        minimum: 0,
        maximum: 3600,
        description: "Wait up to this long for the run to end or ask. Many clients give up on a call after 60 seconds",
      },
      call: text("A call's id or label, to get its answer"),
      action: {
        type: "string",
        enum: ["pause", "unpause", "abort", "list"],
        description: "list gives the saved workflows, and the permissions that the user allows",
      },
    },
    additionalProperties: false,
  }),
};

export const GUIDE_TOOL = {
  description: "The guide to writing workflow scripts. Read it before you write one.",
  annotations: { readOnlyHint: true },
};
