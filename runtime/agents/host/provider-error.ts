// Reads a provider's error out of the many shapes that wires and gateways give it.
import { STATUS_CODES } from "node:http";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import { headline } from "../../common/text.ts";

/** What was seen of a request beside pi's account of it. */
export interface Evidence {
  status?: number;
  headers?: Record<string, string>;
  /** The body of a refusal, or the event that ended a stream. */
  body?: unknown;
  /** The credentials that the request carried. */
  secrets?: string[];
  /** An estimate. */
  inputTokens?: number;
  askedForFlex?: boolean;
}

export interface ProviderError {
  status: number | undefined;
  headers: Record<string, string>;
  /** Its types, codes and reasons, and those of the errors that it wraps. */
  codes: string;
  /** Its sentences without what they quote, which may be the user's own words. */
  wording: string;
  /** The error objects, outermost first, and Google's details. */
  parts: Fields[];
  /** For the user. */
  message: string;
}

export type Fields = Record<string, unknown>;

const MAX_LENGTH = 2000;
const MAX_PARTS = 24;
const MIN_SECRET_LENGTH = 8;

/** pi's ways to put the status first: "429 …", "429: …" and "OpenAI API error (429): …". */
const STATUS_PREFIX = /^(?:[\w .-]{1,60} API error \(([45]\d\d)\)|([45]\d\d)\b):? ?/;
const QUOTATION = /(?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`|“[^”]*”|‘[^’]*’)(?!\w)/g;
const KEY =
  /\b(?:sk-|gsk_|xai-|hf_|gh[opus]_|AIza|AKIA|ASIA|ya29\.|eyJ)[\w.*-]{12,}|(?<=\bBearer |[?&](?:api.?)?key=)[\w.~+/=-]{16,}/g;
const TERMINAL_CODES = /\p{Cc}/gu;

export const isFields = (value: unknown): value is Fields => typeof value === "object" && value !== null;
const isText = (value: unknown): value is string => typeof value === "string" && value.trim() !== "";

function parsed(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/** A text may be JSON, or end in the JSON of an error that a gateway passes on. */
function split(text: string): [words: string, json: unknown] {
  const start = /^\s*[[{]/.test(text) ? 0 : text.search(/(?:\[\s*)?\{\s*"(?:error|type"\s*:\s*"error)"/);
  const end = Math.max(text.lastIndexOf("}"), text.lastIndexOf("]")) + 1;
  const json = start < 0 ? undefined : parsed(text.slice(start, end));
  return isFields(json) ? [text.slice(0, start), json] : [text, undefined];
}

/** A proxy's page says it all in its title. */
function withoutMarkup(text: string): string {
  if (!/^\s*<(!doctype|html|head|body)/i.test(text)) return text;
  return /<(?:title|h1)[^<>]*>([^<]+)/i.exec(text)?.[1] ?? "";
}

/** Goes down through the fields that hold an error, and never through those that echo the request. */
function unwrap(body: unknown): { parts: Fields[]; sentences: string[] } {
  const parts: Fields[] = [];
  const sentences = new Set<string>();
  const queue = [body];
  for (const value of queue) {
    if (parts.length >= MAX_PARTS) break;
    if (Array.isArray(value)) {
      queue.push(...value.slice(0, MAX_PARTS));
    } else if (isFields(value)) {
      parts.push(value);
      const { error, errors, message, Message, msg, error_description, detail, details, response, metadata } = value;
      queue.push(message, Message, msg, error, error_description, detail, errors, details);
      if (isFields(response)) queue.push(response.error);
      if (isFields(metadata)) queue.push(metadata.raw, { headers: metadata.headers });
    } else if (isText(value)) {
      const [words, json] = split(value);
      sentences.add(withoutMarkup(words).trim());
      queue.push(json);
    }
  }
  return { parts, sentences: [...sentences].filter(isText) };
}

function statusOf(...candidates: unknown[]): number | undefined {
  const numbers = candidates.filter((value) => typeof value !== "object").map(Number);
  return numbers.find((status) => Number.isInteger(status) && status >= 400 && status < 600);
}

/** OpenRouter, and Codex on a websocket, put the headers in the error. */
function headersOf({ status = 0, headers }: Evidence, parts: Fields[]): Record<string, string> {
  const all = [...parts.map((part) => part.headers), status >= 400 && headers].filter(isFields).flatMap(Object.entries);
  return Object.fromEntries(
    all.flatMap(([name, value]) => (isFields(value) ? [] : [[name.toLowerCase(), `${value}`]])),
  );
}

export function withoutKeys(text: string, secrets: string[] = []): string {
  const known = secrets.filter((secret) => secret.length >= MIN_SECRET_LENGTH);
  return known.reduce((rest, secret) => rest.replaceAll(secret, "[key]"), text).replace(KEY, "[key]");
}

/** The credentials among a request's headers. */
export const secretsIn = (headers: Iterable<[string, string | null]>): string[] =>
  [...headers].flatMap(([name, value]) =>
    value && /authorization|key|token|secret/i.test(name) ? value.replace(/^\w+ /, "") : [],
  );

export function readError(reply: AssistantMessage, evidence: Evidence): ProviderError {
  const account = reply.errorMessage ?? "";
  const [prefix = "", ...prefixed] = STATUS_PREFIX.exec(account) ?? [];
  const told = account.slice(prefix.length).replace(/^status code \(no body\)$/, "");
  const fromBody = unwrap(evidence.body);
  const { parts, sentences } = fromBody.sentences.length > 0 ? fromBody : unwrap([evidence.body, told]);
  // Bedrock's client shows its response to nobody.
  const aws = reply.diagnostics?.findLast(({ type }) => type === "bedrock_response_failure")?.details;

  const stated = parts.flatMap((part) => [part.status_code, part.status, part.code]);
  const status = statusOf(evidence.status, aws?.status, ...prefixed, ...stated);
  const codes = [aws?.errorCode, ...parts.flatMap((part) => [part.type, part.code, part.status, part.reason])];
  const said = sentences.reduce((all, next) => (all ? `${all}${/[.:!?-]$/.test(all) ? "" : ":"} ${next}` : next), "");
  // pi's account is the better one where it only adds advice.
  const text = (!/[{<]/.test(told) && said && told.startsWith(said) ? told : said) || STATUS_CODES[status ?? 0];
  const message = [text?.startsWith(`${status} `) ? "" : status, text ?? "The request failed."].join(" ");
  return {
    status,
    headers: headersOf(evidence, parts),
    codes: codes.filter((code) => typeof code === "number" || isText(code)).join(" "),
    wording: headline(said, MAX_LENGTH).replace(QUOTATION, "…"),
    parts,
    message: headline(withoutKeys(message, evidence.secrets).replace(TERMINAL_CODES, " "), MAX_LENGTH),
  };
}
