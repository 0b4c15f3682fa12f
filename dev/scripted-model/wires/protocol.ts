// What a wire has to say for itself. All else is the same on every wire.
import { hash } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import type { Wire } from "../../lab/wire.ts";
import type { Trouble } from "../faults.ts";
import { type Conversation, type ModelRequest, NO_TOKENS, type Step, type Tokens, tokensIn } from "../script.ts";

export interface Protocol {
  api: string;
  path: RegExp;
  read(body: Wire, path: string): Conversation;
  /** Why the service would answer this request with a 400, if it would. */
  invalid(request: ModelRequest): string | undefined;
  /** An error with a message of our own. */
  plainError(status: number, message: string): HttpError;
  errorOf(trouble: Refusal, now: number): HttpError;
  /** The same error, inside a 200 stream. */
  errorFrame(error: HttpError): string;
  frames(reply: Reply): Frames;
}

/** Trouble that has words. */
export type Refusal = Trouble & { kind: Exclude<Trouble["kind"], "dropped"> };

export interface HttpError {
  status: number;
  headers?: Record<string, string>;
  body: Wire;
}

export interface Reply extends Pick<Step, "also" | "commentary"> {
  /** Makes its ids differ from those of other replies. */
  serial: number;
  model: string;
  thinkingTokens: number;
  /** What is shown of the thinking. */
  thought: string;
  tool: string | undefined;
  /** The answer, or the tool's arguments. */
  text: string;
  isCut: boolean;
  tier: string | undefined;
  usage: Tokens;
}

interface Block {
  open: string;
  delta(piece: string): string;
  close: string;
}

/** A reply as server-sent events. */
export interface Frames {
  opening: string;
  ping: string;
  thinking: Block;
  answer: Block;
  closing: string;
}

export function readRequest(protocol: Protocol, path: string, raw: string, headers: IncomingHttpHeaders): ModelRequest {
  const body = JSON.parse(raw);
  const conversation = protocol.read(body, path);
  const { messages } = conversation;
  return {
    ...conversation,
    api: protocol.api,
    system: messages.find(({ role }) => role === "system" || role === "developer")?.text ?? "",
    prompt: messages.find(({ role }) => role === "user")?.text ?? "",
    turn: messages.filter(({ role }) => role === "assistant").length,
    lastToolResult: messages.findLast(({ role }) => role === "tool")?.text,
    body,
    headers,
    authorization: headers.authorization,
    receivedAt: Date.now(),
    tier: body.service_tier ?? body.serviceTier,
    inputTokens: tokensIn(raw),
    billed: { ...NO_TOKENS },
  };
}

export const data = (value: object) => `data: ${JSON.stringify(value)}\n\n`;

export const event = (type: string, fields: object = {}) => `event: ${type}\n${data({ type, ...fields })}`;

export const textOf = (content: string | { text?: string }[] | null | undefined) =>
  typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join("");

export const signatureOf = (thought: string) => hash("sha256", `signed ${thought}`, "base64");

export const wholeSeconds = (ms: number) => Math.ceil(ms / 1000);
