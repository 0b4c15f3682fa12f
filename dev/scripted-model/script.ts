// What the scripted model is asked, and how it decides what to say.
import { type Schema, sampleOf } from "./sample.ts";

/** One reply. With nothing set, it is "ok". */
export interface Step {
  say?: string;
  tool?: string;
  args?: unknown;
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
  /** Waits this long first. */
  ms?: number;
}

export interface ModelRequest {
  model: string;
  system: string;
  /** The first message of the user. */
  prompt: string;
  messages: { role: string; text: string }[];
  /** Each offered tool's parameters, by name. */
  tools: Record<string, Schema>;
  /** How many replies the conversation has had. */
  turn: number;
  lastToolResult: string | undefined;
  cap: number | undefined;
  /** The request as it came. */
  body: ChatBody;
  authorization: string | undefined;
  receivedAt: number;
}

export interface ChatBody {
  model: string;
  messages: { role: string; content?: string | { text?: string }[] | null }[];
  tools?: { function: { name: string; parameters: Schema } }[];
  max_tokens?: number;
  max_completion_tokens?: number;
  reasoning_effort?: string;
}

export function readRequest(body: ChatBody, authorization: string | undefined): ModelRequest {
  const messages = body.messages.map(({ role, content }) => ({
    role,
    text: typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join(""),
  }));
  return {
    ...{ body, messages, authorization, model: body.model, receivedAt: Date.now() },
    system: messages.find(({ role }) => role === "system" || role === "developer")?.text ?? "",
    prompt: messages.find(({ role }) => role === "user")?.text ?? "",
    tools: Object.fromEntries((body.tools ?? []).map((tool) => [tool.function.name, tool.function.parameters])),
    turn: messages.filter(({ role }) => role === "assistant").length,
    lastToolResult: messages.findLast(({ role }) => role === "tool")?.text,
    cap: body.max_completion_tokens ?? body.max_tokens,
  };
}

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
