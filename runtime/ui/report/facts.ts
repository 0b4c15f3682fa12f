// What a report says of a run, in either format.
import { readFile } from "node:fs/promises";
import { addUsage, NO_USAGE, totalTokens } from "../../agents/usage.ts";
import { count, headline } from "../../common/text.ts";
import { eventsOfCall } from "../../store/call-events.ts";
import { startOf } from "../../store/conversations.ts";
import { type CallState, type RunState, totalUsageOf } from "../../store/state.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import { storedText } from "../call-texts.ts";
import { joinFacts } from "../text.ts";

export const MAX_TEXT = 1_000_000;
const MAX_TOOL_CALLS = 200;
const MAX_TOOL_CALL_LENGTH = 200;

/** By call id, a line for each tool that the agent called, but for the one that gives its answer. */
type ToolCalls = ReadonlyMap<string, string[]>;

export function statusOf({ status, failures }: RunState): string {
  const hasFailures = status === "completed" && failures.length > 0;
  return status.replace("_", " ") + (hasFailures ? ` with ${count(failures.length, "failure")}` : "");
}

export function originOf({ record, events }: StoredRun): string {
  const commit = events.find((event) => event.type === "workspace_opened")?.commit ?? record.commit;
  return joinFacts([
    `Run ${record.runId}`,
    record.resumedFrom && `goes on from ${record.resumedFrom}`,
    commit && `commit ${commit.slice(0, 12)}`,
    record.model,
  ]);
}

/** A string is taken for Markdown, and anything else is JSON. */
export function resultOf({ folder, state }: StoredRun): { text: string; isMarkdown: boolean } | undefined {
  if (!state.result) return undefined;
  const text = storedText(folder, state.result, MAX_TEXT);
  try {
    return { text, isMarkdown: typeof folder.get(state.result) === "string" };
  } catch {
    // The text says why it cannot be read.
    return { text, isMarkdown: false };
  }
}

export function costsBy(state: RunState, nameOf: (call: CallState) => string) {
  // In cents, the parts of a small sum would not add up to it.
  const digits = totalUsageOf(state).costUsd < 1 ? 4 : 2;
  const paidEarlier = state.earlier.values().filter(({ totalUsage }) => totalTokens(totalUsage) > 0);
  return [...Map.groupBy([...state.calls.values(), ...paidEarlier], nameOf)].map(([name, calls]) => {
    const usage = calls.reduce((sum, call) => addUsage(sum, call.totalUsage), NO_USAGE);
    return { name, calls: calls.length, usage, cost: `$${usage.costUsd.toFixed(digits)}` };
  });
}

function toolCallsIn(line: string): string[] {
  if (!line.includes('"toolCall"')) return [];
  try {
    const parts: { type: string; name: string; arguments: unknown }[] = JSON.parse(line).content;
    return parts
      .filter(({ type, name }) => type === "toolCall" && name !== "StructuredOutput")
      .map((call) => headline(`${call.name} ${JSON.stringify(call.arguments ?? {})}`, MAX_TOOL_CALL_LENGTH));
  } catch {
    // A kill can tear the last line.
    return [];
  }
}

/** Each attempt's transcript, after those of earlier launches that it took its answer or its turns from. */
export function transcriptsOf(latest: CallState, { folder, events }: StoredRun): string[] {
  const call = latest.origin ?? latest;
  const { replayed, continued } = eventsOfCall(call, events);
  const earlier = new Set<string>();
  for (let name = replayed?.answer?.conversation ?? continued?.unfinished?.conversation; name && !earlier.has(name); ) {
    earlier.add(name);
    const start = startOf(folder, name);
    name = start?.goesOn ? start.follows?.name : undefined;
  }
  const own = Array.from({ length: call.attempts }, (_, index) => folder.conversationName(call, index + 1));
  return [...[...earlier].reverse(), ...own].map((name) => folder.conversationPath(name));
}

export async function readToolCalls(run: StoredRun): Promise<ToolCalls> {
  const byCall = new Map<string, string[]>();
  for (const call of run.state.calls.values()) {
    // An attempt that never had a reply has no transcript.
    const texts = await Promise.all(transcriptsOf(call, run).map((path) => readFile(path, "utf8").catch(() => "")));
    const lines = texts.flatMap((text) => text.split("\n").flatMap(toolCallsIn));
    const more = lines.splice(MAX_TOOL_CALLS).length;
    if (more > 0) lines.push(`… ${count(more, "more tool call")} in the run's agents/`);
    if (lines.length > 0) byCall.set(call.callId, lines);
  }
  return byCall;
}
