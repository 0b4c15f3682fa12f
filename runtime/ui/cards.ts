// How a workflow's messages look in the transcript. pi loads this at start-up, to draw those of an old session.
import { getMarkdownTheme, keyText, type MessageRenderer } from "@earendil-works/pi-coding-agent";
import { Box, type Component, Markdown, Text, truncateToWidth } from "@earendil-works/pi-tui";
import type { Outcome } from "../store/outcome.ts";
import { printable } from "./text.ts";

export const RESULT_HEADING = "\n\nResult:\n";
const COLLAPSED_LINES = 16;

function collapsed(inner: Component, hint: (hidden: number) => string): Component {
  return {
    invalidate: () => inner.invalidate(),
    render(width) {
      const lines = inner.render(width);
      if (lines.length <= COLLAPSED_LINES + 1) return lines;
      return [...lines.slice(0, COLLAPSED_LINES), truncateToWidth(hint(lines.length - COLLAPSED_LINES), width)];
    },
  };
}

export const renderResultCard: MessageRenderer<Outcome> = ({ content, details }, { expanded }, theme) => {
  const [summary = "", ...rest] = printable(String(content)).split(RESULT_HEADING);
  const [title = "", ...lines] = summary.split("\n");
  const isClean = details?.status === "completed" && details.failures.length === 0;
  const [color, mark] = isClean
    ? (["success", "✓"] as const)
    : details?.status === "failed"
      ? (["error", "✗"] as const)
      : (["warning", "!"] as const);
  const tint = (line: string) =>
    theme.fg(/^(Error|Failed)/.test(line) ? "error" : line.startsWith("Warning") ? "warning" : "muted", line);
  // The model is told to use its tool; a person has the command.
  const forPerson = lines.map((line) =>
    line.replace(/workflow_run with resumeFromRunId "(\w+)"/, "/workflow resume $1"),
  );

  const card = new Box(1, 1, (text) => theme.bg("customMessageBg", text));
  card.addChild(
    new Text([theme.bold(theme.fg(color, `${mark} ${title}`)), ...forPerson.map(tint), ""].join("\n").trimEnd(), 0, 0),
  );
  if (rest.length === 0) return card;
  const result = rest.join(RESULT_HEADING);
  const body =
    typeof details?.result === "string" ? new Markdown(result, 0, 0, getMarkdownTheme()) : new Text(result, 0, 0);
  const hint = (hidden: number) => theme.fg("dim", `… ${hidden} more lines (${keyText("app.tools.expand")} to expand)`);
  card.addChild({ render: () => [""], invalidate() {} });
  card.addChild(expanded ? body : collapsed(body, hint));
  return card;
};
