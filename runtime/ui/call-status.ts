// What one call is doing, and where its time went, in words.
import { stripVTControlCharacters } from "node:util";
import { sum } from "../common/numbers.ts";
import { clip, count, duration, headline, localTime } from "../common/text.ts";
import type { TurnTimes } from "../store/turn-times.ts";
import type { CallView } from "../views/call.ts";
import { resultTextOf } from "./result.ts";
import { dollars, joinFacts, printable, printableLine } from "./text.ts";

const TAIL_LINES = 15;
const LAST_TURNS = 20;
const MAX_TOOLS = 4;
const MAX_ANSWER_LENGTH = 4000;

/** Indented, so that no line of a command or a model can pose as one of ours, or as a command to a CI runner. */
const quotedLines = (lines: string[]) => lines.map((line) => `  | ${printable(line)}`);

/** As a terminal would show it: without colours, and with only the last state of a progress bar. */
function tailLines(tail: string): string[] {
  const lines = stripVTControlCharacters(tail).trimEnd().split(/\r?\n/).slice(-TAIL_LINES);
  return lines.map((line) => clip(line.split("\r").findLast(Boolean) ?? "", 300));
}

export function describeDoing({ doing, tail }: CallView): string[] {
  const since = ({ since: at, forMs }: CallView["doing"][number]) =>
    `for ${duration(forMs)}, since ${localTime(Date.parse(at ?? ""))}`;
  return [
    ...doing.map((each) => `Now: ${printableLine(each.text)} (${since(each)})`),
    ...(tail ? quotedLines(tailLines(tail)) : []),
  ];
}

function describeTurn({ waitedMs, requests, modelMs, tools }: TurnTimes): string {
  const slowest = tools.toSorted((a, b) => b.ms - a.ms).slice(0, MAX_TOOLS);
  return joinFacts([
    ...Object.entries(waitedMs).map(([reason, ms]) => `waited ${duration(ms)} (${reason})`),
    requests > 0 && `model ${duration(modelMs)}${requests > 1 ? ` in ${count(requests, "request")}` : ""}`,
    ...tools.filter((tool) => slowest.includes(tool)).map(({ text, ms }) => `${headline(text, 50)} ${duration(ms)}`),
    tools.length > MAX_TOOLS && `${count(tools.length - MAX_TOOLS, "quicker tool")}`,
  ]);
}

function describeTurns({ turns }: CallView): string[] {
  if (turns.length === 0) return [];
  const waited = sum(turns.flatMap(({ waitedMs }) => Object.values(waitedMs)));
  const tools = sum(turns.flatMap((turn) => turn.tools.map(({ ms }) => ms)));
  const model = sum(turns.map(({ modelMs }) => modelMs));
  const first = Math.max(0, turns.length - LAST_TURNS);
  return [
    `${count(turns.length, "turn")}: waited ${duration(waited)} · model ${duration(model)} · tools ${duration(tools)}`,
    ...(first > 0 ? ["  … --json has the earlier ones"] : []),
    ...turns.slice(first).map((turn, nth) => `  ${first + nth + 1}. ${printableLine(describeTurn(turn))}`),
  ];
}

export function describeCallView(view: CallView): string {
  const { callId, label, runId, status, model, attempts, usage, saved, failure, answer } = view;
  const facts: (string | false)[] = [
    status.replace("_", " "),
    model ?? false,
    attempts > 1 && count(attempts, "attempt"),
    saved ? "reused from an earlier run" : model !== null && dollars(usage.costUsd),
  ];
  const said = status === "completed" ? clip(resultTextOf(answer), MAX_ANSWER_LENGTH) : undefined;
  return [
    printableLine(`Call ${callId} (${headline(label, 100)}) of run ${runId}: ${joinFacts(facts)}`),
    ...describeDoing(view),
    ...describeTurns(view),
    ...(failure ? [`Error (${failure.kind}):`, ...quotedLines(clip(failure.message, 4000).split(/\r?\n/))] : []),
    ...(said === undefined ? [] : ["Answer:", ...quotedLines(said.split(/\r?\n/))]),
  ].join("\n");
}
