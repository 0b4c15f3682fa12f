// These words go with every request of the main agent, so they are few. The guide has the rest.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Component } from "@earendil-works/pi-tui";
import { type Static, Type } from "typebox";
import type { StatusInput } from "../commands/tools.ts";
import { AUTHORING_GUIDE } from "../library/places.ts";

export type Cards = typeof import("../ui/cards.ts");

const Text = (description?: string) => Type.Optional(Type.String(description ? { description } : {}));
/** As `enum`, which every provider takes. */
const OneOf = <const Word extends string>(words: Word[], description: string) =>
  Type.Optional(Type.Unsafe<Word>({ type: "string", enum: words, description }));

export const RunParameters = Type.Object({
  scriptPath: Text(),
  script: Text(),
  name: Text("A saved workflow"),
  args: Type.Optional(Type.Unknown({ description: "JSON or text" })),
  resumeFromRunId: Text("Reuse that run's finished calls"),
  replay: OneOf(["content", "prefix", "rerun"], "On resume. rerun: redo calls whose files changed"),
  reuse: Type.Optional(Type.Boolean({ description: "Other runs' answers. Omit for the default" })),
  sample: Type.Optional(Type.Integer({ description: "Items to try first" })),
  economy: Text('Slow, half price: "yes" or "8h"'),
  budget: Type.Optional(Type.Integer({ description: "Cap on output tokens" })),
  maxCostUsd: Type.Optional(Type.Number()),
  confirmRun: Type.Boolean({ description: "Must be true" }),
});
export type RunInput = Static<typeof RunParameters>;

const StatusParameters = Type.Object({
  runId: Text("Default: the latest"),
  call: Text("Id or label: get its answer"),
  action: OneOf(["pause", "unpause", "abort", "list"], "list: saved workflows, permissions"),
});

interface Opened<Session> {
  session: Session;
  app: {
    runTool(input: RunInput, session: Session, signal: AbortSignal | undefined): Promise<ToolAnswer>;
    statusTool(input: StatusInput, session: Session): Promise<ToolAnswer>;
  };
}

export interface ToolAnswer {
  content: { type: "text"; text: string }[];
  details: object;
  terminate?: boolean;
}

export function registerTools<Session>(
  pi: ExtensionAPI,
  open: (ctx: ExtensionContext, needsAgents?: boolean) => Promise<Opened<Session>>,
  card: (draw: (cards: Cards) => Component) => Component,
): void {
  pi.registerTool({
    name: "workflow_run",
    label: "Workflow",
    description:
      "Run a workflow: JavaScript that fans a job too big for one conversation out over many agents. " +
      "It is costly: use it only if the user wants that scale. Give scriptPath, script or name. " +
      `Before you write a script, read ${AUTHORING_GUIDE}. ` +
      "The result comes by itself; do not poll.",
    parameters: RunParameters,
    renderCall: (input, theme, { expanded }) => card(({ toolCallCard }) => toolCallCard(input, expanded, theme)),
    renderResult: (result, { expanded }, theme) =>
      card(({ toolAnswerCard }) => toolAnswerCard(result, expanded, theme)),
    async execute(_id, input, signal, _onUpdate, ctx) {
      // A resume may only replay.
      const { app, session } = await open(ctx, !input.resumeFromRunId);
      return app.runTool(input, session, signal);
    },
  });
  pi.registerTool({
    name: "workflow_status",
    label: "Workflow status",
    description: "See or control a workflow run.",
    parameters: StatusParameters,
    renderResult: (result, { expanded }, theme) =>
      card(({ toolAnswerCard }) => toolAnswerCard(result, expanded, theme)),
    async execute(_id, input, _signal, _onUpdate, ctx) {
      const { app, session } = await open(ctx);
      return app.statusTool(input, session);
    },
  });
}
