// The errors that OpenAI's two wires share.
import { type HttpError, type Refusal, wholeSeconds } from "./protocol.ts";

export const openAiError = (status: number, type: string, code: string | null, message: string): HttpError => ({
  status,
  body: { error: { message, type, param: null, code } },
});

export function openAiErrorOf({ kind, waitMs = 1000 }: Refusal, now: number): HttpError {
  switch (kind) {
    case "overloaded":
      return openAiError(
        503,
        "service_unavailable_error",
        "server_is_overloaded",
        "Our servers are currently overloaded. Please try again later.",
      );
    case "server-error":
      return openAiError(
        500,
        "server_error",
        "server_error",
        "The server had an error while processing your request. Sorry about that!",
      );
    case "too-wide":
      return openAiError(429, "requests", "rate_limit_exceeded", "Too many concurrent requests.");
    case "rate-limit": {
      const wait = waitMs < 1000 ? `${waitMs}ms` : `${waitMs / 1000}s`;
      const message = `Rate limit reached for this model in organization org-test on tokens per min (TPM): Limit 30000, Used 29500, Requested 2750. Please try again in ${wait}. Visit https://platform.openai.com/account/rate-limits to learn more.`;
      return {
        ...openAiError(429, "tokens", "rate_limit_exceeded", message),
        headers: { "retry-after": String(wholeSeconds(waitMs)), "retry-after-ms": String(waitMs) },
      };
    }
    case "usage-limit": {
      const error = {
        type: "usage_limit_reached",
        message: "The usage limit has been reached",
        plan_type: "plus",
        resets_at: wholeSeconds(now + waitMs),
        resets_in_seconds: wholeSeconds(waitMs),
      };
      return { status: 429, body: { error } };
    }
    case "bad-key":
      return openAiError(
        401,
        "invalid_request_error",
        "invalid_api_key",
        "Incorrect API key provided: none. You can find your API key at https://platform.openai.com/account/api-keys.",
      );
    case "spent":
      return openAiError(
        429,
        "insufficient_quota",
        "insufficient_quota",
        "You exceeded your current quota, please check your plan and billing details.",
      );
  }
}
