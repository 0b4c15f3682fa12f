// All that was said in one call, turn by turn.
import { readFile } from "node:fs/promises";
import { type Static, Type } from "typebox";
import { Format } from "../common/format.ts";
import { count } from "../common/text.ts";
import { changeIdOf } from "../store/changes.ts";
import { type Stored, WAIT_REASONS } from "../store/events.ts";
import { type CallState, callOf, isOpen, triesOf } from "../store/state.ts";
import type { StoredRun } from "../store/stored-run.ts";
import { excerpt, storedText, textsOf } from "../ui/call-texts.ts";
import { transcriptsOf } from "../ui/report/facts.ts";
import { callViewOf } from "./call.ts";
import { callRowOf, type Timeline } from "./timeline.ts";

export interface ToolUse {
  name: string;
  input: string;
  output?: string | undefined;
  isError?: boolean | undefined;
  ms?: number | undefined;
}

interface Turn {
  type: "turn";
  number: number;
  /** From its request to its reply. */
  ms: number | undefined;
  tokens: number;
  costUsd: number;
  thinking: string;
  text: string;
  error: string | undefined;
  tools: ToolUse[];
}

export type Entry =
  Turn | { type: "message"; title: string; text: string; isCode?: boolean } | { type: "note"; text: string };

export interface Extent {
  /** Of one text. */
  maxLength: number;
  /** Without what tools gave, what the agent thought, and the rest of long tool calls. For what is passed on to others. */
  isBrief?: boolean;
}

const BRIEF_INPUT_LENGTH = 200;

const Some = <Fields extends Parameters<typeof Type.Object>[0]>(fields: Fields) => Type.Partial(Type.Object(fields));
const [Text, Amount] = [Type.String(), Type.Number()];
/** As much of pi's messages as is shown. */
const MessageSchema = Type.Object({
  role: Text,
  content: Type.Union([
    Text,
    Type.Array(Some({ text: Text, thinking: Text, id: Text, name: Text, arguments: Type.Unknown() })),
  ]),
  ...Some({
    goesOn: Type.Boolean(),
    timestamp: Amount,
    toolCallId: Text,
    isError: Type.Boolean(),
    errorMessage: Text,
    usage: Some({ totalTokens: Amount }),
    mark: Some({ steers: Amount }),
  }).properties,
});
type Message = Static<typeof MessageSchema>;
const format = new Format(MessageSchema);

/** An attempt that never had a reply has no transcript, and a last line may be torn. */
async function messagesIn(path: string): Promise<(Message | "damaged")[]> {
  const lines = (await readFile(path, "utf8").catch(() => "")).split("\n").slice(0, -1);
  return lines.filter(Boolean).map((line) => {
    try {
      return format.parse(JSON.parse(line), "invalid_file", path);
    } catch {
      return "damaged";
    }
  });
}

const partsOf = ({ content }: Message) =>
  (typeof content === "string" ? [{ text: content }] : content) as Exclude<Message["content"], string>;
const joined = (message: Message, key: "text" | "thinking") =>
  partsOf(message)
    .flatMap((part) => part[key] || [])
    .join("\n\n")
    .trim();

/** JSON would hide a file's lines, and a command's quotes, behind escapes. */
function inputText(input: unknown): string {
  const fields = Object.entries(Object(input)).map(([name, value]) => [
    name,
    typeof value === "string" ? value : JSON.stringify(value),
  ]);
  return fields
    .map(([name, text = ""]) => (fields.length === 1 ? text : `${name}:${text.includes("\n") ? "\n" : " "}${text}`))
    .join("\n");
}

async function transcriptEntries(
  run: StoredRun,
  call: CallState,
  timeline: Timeline,
  { maxLength, isBrief }: Extent,
): Promise<Entry[]> {
  const cut = (text: string, length = maxLength) => excerpt(text, length, "the run's agents folder");
  const { replies } = timeline.trackOf(call.callId);
  const entries: Entry[] = [];
  const asked = new Map<string | undefined, { use: ToolUse; at: number | undefined }>();
  let number = 0;

  function addTurn(message: Message, next: Message | undefined): void {
    const { timestamp: sentAt = Number.NaN, errorMessage, usage } = message;
    // The journal has when the reply came, and what the run was charged for it.
    const reply = replies.find(({ at }) => at >= sentAt && at <= (next?.timestamp ?? Number.POSITIVE_INFINITY));
    const tools = partsOf(message).flatMap(({ id, name, arguments: input }) => {
      if (!name) return [];
      const text = inputText(input);
      const use = { name, input: isBrief ? text.slice(0, BRIEF_INPUT_LENGTH) : cut(text) };
      asked.set(id, { use, at: reply?.at });
      return use;
    });
    entries.push({
      type: "turn",
      number: errorMessage ? number + 1 : ++number,
      ms: reply && reply.at - (reply.sentAt ?? sentAt),
      tokens: usage?.totalTokens ?? 0,
      costUsd: reply?.costUsd ?? 0,
      thinking: isBrief ? "" : cut(joined(message, "thinking")),
      text: cut(joined(message, "text")),
      error: errorMessage && cut(errorMessage),
      tools,
    });
  }

  const parts = await Promise.all(transcriptsOf(call, run).map(messagesIn));
  const whole = parts.map((lines) => lines.filter((line) => line !== "damaged"));
  const replied = whole.flat().filter(({ role }) => role === "assistant");
  for (const [nth, messages] of whole.entries()) {
    // The prompt has its own place.
    const prompt = messages[0]?.goesOn ? undefined : messages.find(({ role }) => role === "user");
    if (prompt && entries.length > 0) {
      entries.push({ type: "note", text: "It started again from its prompt." });
      number = 0;
    }
    for (const message of messages) {
      const { role, timestamp, isError, mark } = message;
      const tool = role === "toolResult" ? asked.get(message.toolCallId) : undefined;
      if (role === "assistant") addTurn(message, replied[replied.indexOf(message) + 1]);
      else if (role === "user" && message !== prompt)
        entries.push({
          type: "message",
          title: mark?.steers ? "Your message" : "Message",
          text: cut(joined(message, "text")),
        });
      else if (role.startsWith("compact"))
        entries.push({ type: "note", text: "The conversation was summed up, to fit the model." });
      else if (tool) {
        const ms = timestamp && tool.at && Math.max(0, timestamp - tool.at);
        Object.assign(tool.use, { isError, ms, output: isBrief ? undefined : cut(joined(message, "text")) });
      }
    }
    const damaged = (parts[nth]?.length ?? 0) - messages.length;
    if (damaged > 0) entries.push({ type: "note", text: `Its transcript has ${count(damaged, "damaged line")}.` });
  }
  return entries;
}

export async function conversationViewOf(
  run: StoredRun,
  callId: string,
  timeline: Timeline,
  extent: Extent = { maxLength: 100_000 },
) {
  const { folder, state, events } = run;
  const call = callOf(state, callId);
  if (!call) return undefined;
  const { failure } = call.origin ?? call;
  const { prompt, answer, steering, replaced } = textsOf(call, events);
  const said = call.kind ? [] : await transcriptEntries(run, call, timeline, extent);
  const stored = (title: string, value: Stored | undefined): (Entry & { text: string })[] => {
    const isCode = value && !("value" in value && typeof value.value === "string");
    return value ? [{ type: "message", title, text: storedText(folder, value, extent.maxLength), isCode }] : [];
  };
  const isNew = ({ text }: { text: string }) => !said.some((entry) => entry.text.includes(text.trim()));

  const answered = stored((call.origin ?? call).saved ? "Answer, reused from another run" : "Answer", answer);
  const last = said.at(-1);
  // An answer in words is the last turn's text, and is shown once.
  if (last?.type === "turn" && last.text === answered[0]?.text.trim()) last.text = "";
  const row = callRowOf(run, call, timeline);
  const { doing = [], tail = null } = isOpen(call.status) ? callViewOf(run, callId) : {};
  const late = isOpen(call.status) ? "Your message, on its way" : "Your message";
  const entries: Entry[] = [
    ...stored(call.kind ? `agent.${call.kind}` : "Prompt", prompt),
    ...replaced.flatMap((earlier) => stored("Earlier answer, since replaced", earlier)).filter(isNew),
    ...(call.why ? [{ type: "note", text: `It ran live: ${call.why}.` } as const] : []),
    ...said,
    ...steering.flatMap((value) => stored(late, { value })).filter(isNew),
    ...answered,
    ...stored(
      "What it had said",
      failure?.lastValue ?? (failure?.partial ? { value: failure.partial } : undefined),
    ).filter(isNew),
  ];
  return {
    ...row,
    model: call.model,
    attempts: triesOf(call.origin ?? call),
    doing: doing.map(({ text, forMs }) => ({ text, forMs })),
    tail,
    waitingFor: row.wait && WAIT_REASONS[row.wait],
    lastRetry: timeline.trackOf(callId).lastRetry,
    failure: failure && { kind: failure.kind, message: failure.message },
    changeId: state.changes.byId.get(changeIdOf(callId))?.changeId,
    entries,
  };
}
