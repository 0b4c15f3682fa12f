// How a workflow looks in the transcript: the tool's call, the launch and the result.
import { getMarkdownTheme, keyText, type Theme, type ThemeColor } from "@earendil-works/pi-coding-agent";
import { Box, type Component, Markdown, Spacer, Text, truncateToWidth } from "@earendil-works/pi-tui";
import { count, headline } from "../common/text.ts";
import type { Outcome } from "../store/outcome.ts";
import { dollars, joinFacts, printable, printableLine, RESULT_HEADING } from "./text.ts";

const COLLAPSED_LINES = 16;

/** What a session keeps of a launch. */
export interface Launch {
  runId: string;
  name: string;
  description: string;
  phases: string;
  model: string;
  resumedFrom: string | undefined;
}

/** Text that takes its colours again after a change of theme. */
function themed(paint: () => string): Component {
  let text: Text | undefined;
  return {
    render(width) {
      text ??= new Text(paint(), 0, 0);
      return text.render(width);
    },
    invalidate() {
      text = undefined;
    },
  };
}

function collapsed(inner: Component, theme: Theme): Component {
  return {
    invalidate: () => inner.invalidate(),
    render(width) {
      const lines = inner.render(width);
      if (lines.length <= COLLAPSED_LINES + 1) return lines;
      const hint = `… ${lines.length - COLLAPSED_LINES} more lines (${keyText("app.tools.expand")} to expand)`;
      return [...lines.slice(0, COLLAPSED_LINES), truncateToWidth(theme.fg("dim", hint), width)];
    },
  };
}

function boxed(theme: Theme, ...children: Component[]): Component {
  const card = new Box(1, 1, (text) => theme.bg("customMessageBg", text));
  for (const child of children) card.addChild(child);
  return card;
}

export function launchCard({ runId, name, description, phases, model, resumedFrom }: Launch, theme: Theme): Component {
  const facts = joinFacts([`Run ${runId}`, resumedFrom && `goes on from ${resumedFrom}`, model]);
  const paint = () => [
    theme.bold(theme.fg("accent", `▶ ${printableLine(name)}`)),
    printableLine(description),
    ...(phases ? [theme.fg("muted", printableLine(phases))] : []),
    theme.fg("dim", `${printableLine(facts)} · /workflows to watch and steer`),
  ];
  return boxed(
    theme,
    themed(() => paint().join("\n")),
  );
}

/** The model is told to use its tool; a person has the command. */
const forPerson = (text: string) =>
  printable(text)
    .replace(/(?<=resumeFromRunId "\w+") and that script/, " --script <path>")
    .replace(/workflow_run with resumeFromRunId "(\w+)"(, if the user agrees)?/, "/workflow resume $1")
    .replace(/(?<=a higher )(?:\w+ \(the user's (--[\w-]+)\)|(--[\w-]+) \(only the user can pass it\))/g, "$1$2")
    .replace(/(?<=a higher limit in the script's meta\.pi)(?!,)/, ", and --script <path>")
    .replace(/^The user can have(?= the agents resolve)/m, "To have")
    .replace(/^Only the user can answer:/gm, "To answer:");

export function resultCard(
  { content, details }: { content: unknown; details?: unknown },
  { expanded }: { expanded: boolean },
  theme: Theme,
): Component {
  const { status, failures = [], result, lineColors }: Partial<Outcome> & { lineColors?: ThemeColor[] } = details ?? {};
  const [summary = "", ...rest] = String(content).split(RESULT_HEADING);
  const [title = "", ...lines] = forPerson(summary).split("\n");
  const isClean = status === "completed" && failures.length === 0;
  const color = isClean ? "success" : status === "failed" ? "error" : "warning";
  const mark = { success: "✓", error: "✗", warning: "!" }[color];
  const tint = (line: string, index: number) => theme.fg(lineColors?.[index + 1] ?? "muted", line);
  const heading = () => theme.bold(theme.fg(color, `${mark} ${title}`));
  if (rest.length === 0)
    return boxed(
      theme,
      themed(() => [heading(), ...lines.map(tint)].join("\n")),
    );
  const text = printable(rest.join(RESULT_HEADING));
  const body = typeof result === "string" ? new Markdown(text, 0, 0, getMarkdownTheme()) : new Text(text, 0, 0);
  // The result comes first. How the run went follows it, and is never collapsed.
  const account = themed(() => lines.map(tint).join("\n"));
  return boxed(theme, themed(heading), new Spacer(1), expanded ? body : collapsed(body, theme), new Spacer(1), account);
}

/** The input may be half there, or not what the schema says: pi draws it as the model writes it. */
export function toolCallCard(input: Record<string, unknown> | undefined, isExpanded: boolean, theme: Theme): Component {
  const { scriptPath, script, name, resumeFromRunId, args, budget, maxCostUsd } = input ?? {};
  const source = typeof script === "string" ? script : "";
  const subject = joinFacts([
    String(scriptPath || (source && `a script of ${count(source.split("\n").length, "line")}`) || name || ""),
    Boolean(resumeFromRunId) && `${input?.replay === "rerun" ? "rerun" : "resume"} ${resumeFromRunId}`,
    Boolean(args) && headline(JSON.stringify(args), 80),
    typeof budget === "number" && count(budget, "output token"),
    typeof maxCostUsd === "number" && dollars(maxCostUsd),
  ]);
  const title = () => `${theme.fg("toolTitle", theme.bold("workflow"))} ${theme.fg("accent", printableLine(subject))}`;
  return themed(() => title() + (isExpanded && source ? `\n\n${printable(source)}` : ""));
}

export function toolAnswerCard(
  { content, details }: { content: { type: string; text?: string }[]; details?: unknown },
  isExpanded: boolean,
  theme: Theme,
): Component {
  const { status, runId }: { status?: string; runId?: string } = details ?? {};
  // The launch has a card of its own.
  const isBrief = status === "async_launched" && !isExpanded;
  const text = isBrief ? `Started run ${runId}` : content.map((part) => part.text ?? "").join("\n");
  const body = themed(() => theme.fg("toolOutput", forPerson(text)));
  return isExpanded ? body : collapsed(body, theme);
}
