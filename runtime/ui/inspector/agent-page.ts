// One agent: its prompt, its transcript as it grows, its result and its cost.
import { type Static, Type } from "typebox";
import { totalTokens } from "../../agents/usage.ts";
import { Format } from "../../common/format.ts";
import { count, headline, someOf } from "../../common/text.ts";
import type { Stored } from "../../store/events.ts";
import { type CallState, isOpen, triesOf } from "../../store/state.ts";
import { excerpt, storedText } from "../call-texts.ts";
import { cut, flow, headlineOf, type Ink } from "../layout.ts";
import { type Block, GAP, heading } from "../pager.ts";
import { clock, tokens } from "../text.ts";
import { callActions } from "./controls.ts";
import { callLook, type OpenedRun } from "./opened-run.ts";
import { action, type TextPage, those } from "./page.ts";
import { MAX_TEXT } from "./records.ts";
import { Tail } from "./tail.ts";

const BRIEF = { lines: 4, length: 400 };

const Part = Type.Partial(
  Type.Object({ text: Type.String(), thinking: Type.String(), name: Type.String(), arguments: Type.Unknown() }),
);
/** As much of pi's messages as is shown. */
const MessageSchema = Type.Object({
  role: Type.String(),
  content: Type.Union([Type.String(), Type.Array(Part)]),
  goesOn: Type.Optional(Type.Boolean()),
  isError: Type.Optional(Type.Boolean()),
  errorMessage: Type.Optional(Type.String()),
});
type Message = Static<typeof MessageSchema>;
const messageFormat = new Format(MessageSchema);

function brief(text: string): string {
  const start = text.slice(0, BRIEF.length).split("\n").slice(0, BRIEF.lines).join("\n");
  return start.length < text.trimEnd().length ? `${start} …` : start.trimEnd();
}

function blocksOf({ role, content, isError, errorMessage }: Message, isWhole: boolean): Block[] {
  const whole = (text: string) => excerpt(text.trimEnd(), MAX_TEXT, "the run's agents folder");
  const aside = isWhole ? whole : brief;
  const parts: Static<typeof Part>[] = typeof content === "string" ? [{ text: content }] : content;
  const blocks = parts.flatMap(({ text, thinking, name, arguments: input }): Block[] => {
    if (name) return [{ lead: "→ ", text: `${name} ${aside(JSON.stringify(input ?? {}))}`, color: "accent" }];
    if (thinking) return [{ text: aside(thinking), color: "thinkingText" }];
    if (!text) return [];
    if (role === "toolResult") return [{ text: aside(text), color: isError ? "error" : "muted", lead: "  " }];
    if (role === "compaction") return [{ text: `Compacted: ${aside(text)}`, color: "dim" }];
    return [role === "user" ? { lead: "» ", text: whole(text), color: "warning" } : { text: whole(text) }];
  });
  return errorMessage ? [...blocks, { text: `✗ ${whole(errorMessage)}`, color: "error" }] : blocks;
}

function factsOf(call: CallState, ink: Ink, width: number): string[] {
  const { callId, status, model, totalUsage: usage, isReplayed, wasSteered } = call;
  const { mark, aside, cost } = callLook(call);
  const facts = those(
    callId,
    model,
    aside || undefined,
    cost || undefined,
    (!isReplayed || usage.output > 0) &&
      !call.kind &&
      `${tokens(totalTokens(usage) - usage.output)} in, ${tokens(usage.output)} out`,
    triesOf(call) > 1 && count(triesOf(call), "attempt"),
    wasSteered && "steered",
  ).map((fact) => ink.fg("muted", cut(fact, width)));
  return flow([ink.fg(mark[1], `${mark[0]} ${status.replace("_", " ")}`), ...facts], ink.fg("dim", " · "), width);
}

export function agentPage(run: OpenedRun, callId: string): TextPage {
  const { folder } = run.view;
  const transcripts = new Map<string, Tail<Message>>();
  const texts = new WeakMap<Stored, string>();
  let drawn = new WeakMap<Message, Block[]>();
  let isWhole = false;

  function textOf(stored: Stored): Block {
    if (!texts.has(stored)) texts.set(stored, storedText(folder, stored, MAX_TEXT));
    return { text: texts.get(stored) ?? "" };
  }

  function attemptBlocks(index: number, call: CallState): Block[] {
    const path = folder.conversationPath(folder.conversationName(call, index + 1));
    const tail =
      transcripts.get(path) ??
      new Tail(path, () => (value, where) => [messageFormat.parse(value, "invalid_file", where)]);
    transcripts.set(path, tail);
    // The first user message is the prompt, and an answer in words is the result. Both have their own place.
    const lines = tail.read();
    const promptAt = lines[0]?.goesOn ? -1 : lines.findIndex(({ role }) => role === "user");
    const messages = lines.filter(({ role, content }, at, all) => {
      const isLast = at === all.length - 1 && index === call.attempts - 1 && call.status === "completed";
      const isAnswer = isLast && role === "assistant" && [content].flat().every((part) => Object(part).text);
      return at !== promptAt && !isAnswer;
    });
    const blocks = messages.flatMap((message) => {
      if (!drawn.has(message)) drawn.set(message, blocksOf(message, isWhole));
      return drawn.get(message) ?? [];
    });
    if (tail.damaged.length > 0)
      blocks.push({ text: `Damaged lines in ${path}: ${someOf(tail.damaged.map(String))}`, color: "warning" });
    const title =
      call.attempts > 1 ? `Transcript${call.returns ? ", part" : " of attempt"} ${index + 1}` : "Transcript";
    return blocks.length > 0 ? [GAP, heading(title), ...blocks] : [];
  }

  function blocks(): Block[] {
    const call = run.call(callId);
    const made = call.origin ?? call;
    const { prompt, answer, steering, replaced } = run.textsOf(callId);
    const failures = run.view.state.failures.filter((failure) => failure.callId === callId);
    const section = (title: string, ...content: (Block | false | undefined)[]) =>
      content.some(Boolean) ? [GAP, heading(title), ...those(...content)] : [];
    const waiting =
      call.status === "queued"
        ? "○ Waiting for a free slot"
        : `● ${call.note || (call.kind ? "Running" : "Working")} · ${clock(Date.now() - (call.notedAt ?? call.startedAt ?? 0))}`;
    return [
      ...failures.flatMap(({ kind, message }) => section(`Failure (${kind})`, { text: message, color: "error" })),
      ...section(call.kind ? `agent.${call.kind}` : "Prompt", prompt && textOf(prompt)),
      ...replaced.flatMap((earlier) => section("Earlier result, since replaced", textOf(earlier))),
      ...section("Ran live because", call.why !== undefined && { text: call.why }),
      ...Array.from({ length: call.kind ? 0 : made.attempts }, (_, index) => attemptBlocks(index, made)).flat(),
      ...section("Your messages", ...steering.map((text): Block => ({ lead: "» ", text, color: "warning" }))),
      ...section(call.isReplayed ? "Result, replayed" : "Result", answer && textOf(answer)),
      ...failures.flatMap(({ partial, lastValue }) =>
        section("What it had said", partial !== undefined && { text: partial }, lastValue && textOf(lastValue)),
      ),
      ...(isOpen(call.status) ? [GAP, { text: waiting, color: "dim" } as const] : []),
    ].slice(1);
  }

  function toggle(): void {
    [isWhole, drawn] = [!isWhole, new WeakMap()];
  }

  return {
    title: headline(run.call(callId).label, 200),
    startsAtEnd: isOpen(run.call(callId).status),
    header: (ink, width) => [...headlineOf(run.view, ink, width), ...factsOf(run.call(callId), ink, width)],
    blocks,
    actions: () => [
      ...callActions(run, callId),
      action(
        "w",
        isWhole ? "brief" : "whole",
        `Show tool calls and thinking ${isWhole ? "in brief" : "whole"}`,
        toggle,
      ),
    ],
  };
}
