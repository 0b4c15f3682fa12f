// What the scripted model is asked, and how it decides what to say.
import type { IncomingHttpHeaders } from "node:http";
import type { Wire } from "../lab/wire.ts";
import type { Trouble } from "./faults.ts";
import { type Schema, sampleOf } from "./sample.ts";

/** One reply. With nothing set, it is "ok". */
export interface Step {
  say?: string;
  tool?: string;
  args?: unknown;
  /** More calls in the same reply, on the completions wire only. */
  also?: { tool?: string; args?: unknown }[];
  /** A message before the answer, on the Responses wire only. */
  commentary?: string;
  /** Sent in place of `args`, JSON or not. Gemini sends no broken JSON: it ends with MALFORMED_FUNCTION_CALL. */
  rawArgs?: string;
  /** Says the result of the last tool call. */
  echoTool?: boolean;
  /** Says this many tokens, or as many as the request's cap allows. */
  words?: number;
  /** Says it all, as a provider that takes no cap does. */
  ignoresCap?: boolean;
  /** Fails with this HTTP status: always, or the first `times` times. */
  status?: number;
  times?: number;
  error?: string;
  headers?: Record<string, string>;
  /** Fails as a fault would, in the service's own words. It obeys `times`. */
  trouble?: Trouble;
  /** Waits this long first, before the headers. A request that is aborted meanwhile is not billed. */
  ms?: number;
  /** Thinks this many tokens first, if the request lets it, within its thinking budget and its cap. */
  think?: number;
  /** Shows none of the thinking. The default on the Responses wire. */
  hidesThinking?: boolean;
  /** Sends only pings for this long once the reply has begun. Hidden thinking is billed evenly over this time. */
  silentMs?: number;
  /** Sends the visible thinking and the answer in this many pieces each: 1, or 8 with `streamMs`. */
  deltas?: number;
  /** Spreads the pieces over this long. */
  streamMs?: number;
}

/** `input` leaves out the cached tokens, and `output` includes thinking. */
export type Tokens = Record<"input" | "output" | "cacheRead" | "cacheWrite", number>;

export const NO_TOKENS: Tokens = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };

/** Refused: before any reply, for nothing. Broken: by the provider, in mid-stream. Aborted: by the client. */
export type Outcome = "served" | "refused" | "broken" | "aborted";

/** What a request says, on whichever wire. */
export interface Conversation {
  model: string;
  /** The roles are system (or developer), user, assistant and tool. */
  messages: { role: string; text: string }[];
  /** Each offered tool's parameters, by name. */
  tools: Record<string, Schema>;
  cap: number | undefined;
  /** Undefined if the model will not think. With neither field, it thinks as the provider sees fit. */
  thinking: { budget?: number; level?: string } | undefined;
}

export interface ModelRequest extends Conversation {
  /** pi's name for the wire. */
  api: string;
  system: string;
  /** The first message of the user. */
  prompt: string;
  /** How many replies the conversation has had. */
  turn: number;
  lastToolResult: string | undefined;
  /** The request as it came. */
  body: Wire;
  headers: IncomingHttpHeaders;
  authorization: string | undefined;
  receivedAt: number;
  /** "flex" if it asks for that, and "batch" if it came in one. */
  tier: string | undefined;
  /** The size of the input, cached or not. */
  inputTokens: number;
  billed: Tokens;
  /** Undefined while it is open. */
  outcome?: Outcome;
  /** Why the service would not take the request as it was written. */
  invalid?: string;
}

export const tokensIn = (text: string) => Math.ceil(text.length / 4);

/** Put into a prompt, it scripts the replies that follow: one step each, and the last for all the rest. */
export const plan = (...steps: Step[]): string => `<plan>${JSON.stringify(steps)}</plan>`;

function plannedSteps(text: string): Step[] | undefined {
  const [start, end] = [text.indexOf("<plan>"), text.lastIndexOf("</plan>")];
  try {
    return start < 0 ? undefined : JSON.parse(text.slice(start + "<plan>".length, end));
  } catch {
    // A plan that is only quoted, as in a result.
    return undefined;
  }
}

/** The latest plan's next step. With no plan: a sample of the schema, if there is one, or "ok". */
export function defaultStep({ messages, tools }: ModelRequest): Step {
  for (let at = messages.length - 1; at >= 0; at--) {
    const steps = messages[at]?.role === "user" ? plannedSteps(messages[at]?.text ?? "") : undefined;
    if (!steps) continue;
    const played = messages.slice(at).filter(({ role }) => role === "assistant").length;
    return steps[Math.min(played, steps.length - 1)] ?? {};
  }
  return tools.StructuredOutput ? { tool: "StructuredOutput", args: sampleOf(tools.StructuredOutput) } : {};
}

interface Turns {
  /** The file that each turn reads. It should exist. */
  path?: string;
  /** Added to every reply, such as `ms`, `streamMs` and `think`. */
  each?: Step;
  /** The last reply: by default a sample of the schema, or "re" and the prompt. */
  answer?: (request: ModelRequest) => Step;
}

/** A responder whose agents call `read` in each of `turns` streamed turns, and answer in the next. */
export const manyTurns =
  (turns: number, { path = "README.md", each, answer }: Turns = {}) =>
  (request: ModelRequest): Step | undefined => {
    const { tools, turn, prompt } = request;
    if (tools.workflow_run) return undefined;
    const streamed = { streamMs: 40, deltas: 4, ...each };
    // The limit differs so that no two turns make the same call.
    if (turn < turns) return { ...streamed, tool: "read", args: { path, limit: 2000 + turn } };
    return {
      ...streamed,
      ...(answer?.(request) ?? (tools.StructuredOutput ? defaultStep(request) : { say: `re ${prompt}` })),
    };
  };
