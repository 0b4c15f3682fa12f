import { type AssistantMessage, isRetryableAssistantError, type ProviderResponse } from "@earendil-works/pi-ai";
import { clip } from "../../common/text.ts";
import type { RequestFault } from "../executor.ts";

/** Phrases, as an error may quote the caller's own words, such as a schema's field "billing". */
const OUT_OF_CREDIT =
  /insufficient.quota|credit balance|billing.(hard|not|details|error)|(enable|and) billing|out of budget|usage.?limit|exceeded your current quota/i;
const BAD_CREDENTIALS = /no api key|invalid.{0,8}api.?key|unauthori[sz]ed|authentication|oauth|not configured/i;
const REFUSED_CONTENT = /moderat|flagged|content.policy/i;

/** A provider that asks for a longer wait has a plan's limit in mind, and no retry will outlast that. */
const LONGEST_RATE_LIMIT_MS = 10 * 60_000;

/** Retry-After holds seconds or a date. */
function retryAfterOf({ "retry-after": after = "", "retry-after-ms": exact }: Record<string, string>) {
  const milliseconds = Number(exact ?? (/[a-z]/i.test(after) ? Date.parse(after) - Date.now() : Number(after) * 1000));
  return milliseconds > 0 && Number.isFinite(milliseconds) ? milliseconds : undefined;
}

function causeOf(reply: AssistantMessage, text: string, status: number | undefined): RequestFault["cause"] {
  // pi calls an error retryable unless its text tells of a spent allowance, whatever the status.
  const isAllowanceSpent = () => !isRetryableAssistantError({ ...reply, errorMessage: `429 ${text}` });
  if (status === 401 || (status === 403 && !REFUSED_CONTENT.test(text))) return "auth";
  if (status === 429) return isAllowanceSpent() || OUT_OF_CREDIT.test(text) ? "quota" : "rate_limit";
  if (status === 402 || OUT_OF_CREDIT.test(text)) return "quota";
  if (status !== undefined) return status === 408 || status >= 500 ? "transient" : "permanent";
  if (isRetryableAssistantError(reply)) return /rate.?limit|too many requests/i.test(text) ? "rate_limit" : "transient";
  return BAD_CREDENTIALS.test(text) ? "auth" : "permanent";
}

/** pi quotes the body of the response. Its sentence is enough, unless a gateway has put the cause beside it. */
function readable(text: string): string {
  const [, status, json = ""] = /^(\d{3}):? (\{.*\})$/s.exec(text) ?? [];
  try {
    const body = JSON.parse(json);
    const { message, metadata } = body.error ?? body;
    return typeof message === "string" && message && !metadata ? `${status} ${message}` : text;
  } catch {
    return text;
  }
}

/** The one place where a provider's error gets its cause. */
export function faultOf(reply: AssistantMessage, response: ProviderResponse | undefined): RequestFault {
  const text = reply.errorMessage ?? "The request failed";
  const stated = Number(/^([45]\d\d)\b/.exec(text)?.[1]) || undefined;
  const status = response && response.status >= 400 ? response.status : stated;
  const cause = causeOf(reply, text, status);
  const retryAfterMs = response && retryAfterOf(response.headers);
  return {
    cause: cause === "rate_limit" && (retryAfterMs ?? 0) > LONGEST_RATE_LIMIT_MS ? "quota" : cause,
    message: clip(status && !text.includes(String(status)) ? `${status} ${text}` : readable(text), 2000),
    retryAfterMs,
  };
}
