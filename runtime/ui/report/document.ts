// /workflow report to a .md name: a run as Markdown, for a pull request or an issue. It leaves out prompts and answers.
import { totalTokens } from "../../agents/usage.ts";
import { duration } from "../../common/text.ts";
import { changeList } from "../../store/changes.ts";
import { billOf } from "../../store/outcome.ts";
import { type CallState, callOf, elapsedMs, type RunState } from "../../store/state.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import { patchText } from "../call-texts.ts";
import { phaseName } from "../status-text.ts";
import { cost, dollars, joinFacts, printableLine, tokens } from "../text.ts";
import { costsBy, MAX_TEXT, originOf, readToolCalls, resultOf, statusOf } from "./facts.ts";
import { fenced, safeMarkdown } from "./markdown.ts";

/** How a report is told from a file of the user's. */
export const DOCUMENT_OPENING = "<!-- A pi-workflow-runtime report -->\n";

const plain = (text: string) => printableLine(text).replace(/[\\`*_[\]<>|~&#]/g, "\\$&");
const section = (title: string, blocks: string[]) => (blocks.length > 0 ? [`## ${title}`, ...blocks] : []);
const list = (items: string[]) => (items.length > 0 ? [items.map((item) => `- ${plain(item)}`).join("\n")] : []);

function costTable(title: string, state: RunState, nameOf: (call: CallState) => string): string {
  const rows = costsBy(state, nameOf).map(
    (row) => `| ${plain(row.name)} | ${row.calls} | ${tokens(totalTokens(row.usage))} | ${row.cost} |`,
  );
  return [`| ${title} | Calls | Tokens | Cost |`, "| --- | --: | --: | --: |", ...rows].join("\n");
}

export async function renderDocument(run: StoredRun): Promise<string> {
  const toolCalls = await readToolCalls(run);
  const { folder, record, state } = run;
  const { tally, error } = state;
  const usage = billOf(state);
  const result = resultOf(run);
  const totals = joinFacts([
    `${tally.completed} of ${tally.total} calls completed`,
    `${tokens(totalTokens(usage))} tokens`,
    cost(usage),
    duration(elapsedMs(state, state.updatedAt)),
  ]);
  const failures = [
    ...(error ? [`The run: ${error.message}`] : []),
    ...[...Map.groupBy(state.failures, ({ message }) => message)].map(
      ([message, same]) => `${message} (${same.map(({ label }) => label).join(", ")})`,
    ),
  ];
  const costs = [
    costTable("Phase", state, ({ phase }) => phaseName(state, phase)),
    costTable("Model", state, ({ model }) => model ?? "none"),
  ];
  const calls = [...state.calls.values()].flatMap(({ callId, label, status, isReplayed, totalUsage: usage }) => {
    const facts = joinFacts([
      callId,
      label,
      isReplayed ? "replayed" : status.replace("_", " "),
      dollars(usage.costUsd),
    ]);
    const lines = toolCalls.get(callId);
    return lines ? [plain(facts), fenced(lines.join("\n"))] : [plain(facts)];
  });
  const changes = changeList(state.changes).flatMap(({ changeId, callId, state: placement }) => [
    plain(joinFacts([changeId, callOf(state, callId)?.label, placement])),
    fenced(patchText(folder, changeId, MAX_TEXT)),
  ]);
  const blocks = [
    `# ${plain(record.name)}: ${statusOf(state)}`,
    ...list([state.description, originOf(run), totals]),
    ...section("Failures", list(failures)),
    ...section("Warnings", list([...state.warnings])),
    ...section("Result", result ? [result.isMarkdown ? safeMarkdown(result.text) : fenced(result.text)] : []),
    ...section("Cost", state.calls.size > 0 ? costs : []),
    ...section("Calls", calls),
    ...section("Changes", changes),
  ];
  return `${DOCUMENT_OPENING}\n${blocks.join("\n\n")}\n`;
}
