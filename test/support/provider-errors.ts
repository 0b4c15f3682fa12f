// Errors in the shapes and words that providers are reported to send, each with how it must be sorted.

/** A Wednesday: 14:00 in Paris, 05:00 in Los Angeles, 20:00 in Beijing. */
export const NOW = Date.parse("2026-06-10T12:00:00Z");
const [MINUTE, HOUR] = [60_000, 3_600_000];

export const openai = (message: string, code?: string | number, more = {}) => ({ error: { message, code, ...more } });
export const anthropic = (type: string, message: string) => ({ type: "error", error: { type, message } });
export const google = (code: number, status: string, message: string, ...details: object[]) => ({
  error: { code, message, status, details },
});

const OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details.";
export const googleQuota = (quotaId: string, quotaValue = "10") =>
  google(429, "RESOURCE_EXHAUSTED", OVER_QUOTA, { violations: [{ quotaId, quotaValue }] }, { retryDelay: "21s" });
const page = (title: string) => `<html>\r\n<head><title>${title}</title></head><body><hr>nginx</body></html>`;
const invalid = (message: string) => anthropic("invalid_request_error", message);
const limit = (message: string) => anthropic("rate_limit_error", message);

type Case = [name: string, status: number, body: unknown, more?: { waitMs?: number; headers?: object }];

export const ERRORS: Record<string, Case[]> = {
  rate_limit: [
    ["Anthropic overloaded", 529, anthropic("overloaded_error", "Overloaded")],
    ["Retry-After in seconds", 429, limit("Slow"), { headers: { "retry-after": "7" }, waitMs: 7000 }],
    ["Retry-After of hours", 429, limit("Slow"), { headers: { "retry-after": "14400" }, waitMs: 4 * HOUR }],
    ["Retry-After as a date", 429, "", { headers: { "retry-after": "Wed, 10 Jun 2026 12:00:30 GMT" }, waitMs: 30_000 }],
    ["Retry-After that says nothing", 429, "", { headers: { "retry-after": "soon" } }],
    ["retry-after-ms", 429, "", { headers: { "retry-after": "1", "retry-after-ms": "400" }, waitMs: 400 }],
    ["a 403 with a wait", 403, openai("Secondary limit"), { headers: { "retry-after": "60" }, waitMs: MINUTE }],
    ["a 503 with a wait", 503, "", { headers: { "retry-after": "5" }, waitMs: 5000 }],
    [
      "Claude's subscription",
      429,
      limit("This request would exceed your account's rate limit."),
      {
        headers: {
          "anthropic-ratelimit-unified-status": "rejected",
          "anthropic-ratelimit-unified-reset": `${(NOW + 2 * HOUR) / 1000}`,
          "anthropic-ratelimit-unified-7d-reset": `${(NOW + 99 * HOUR) / 1000}`,
        },
        waitMs: 2 * HOUR,
      },
    ],
    [
      "only the limit that is used up counts",
      429,
      openai("Rate limit reached"),
      {
        headers: {
          "x-ratelimit-remaining-requests": "0",
          "x-ratelimit-reset-requests": "1.5s",
          "x-ratelimit-remaining-tokens": "900",
          "x-ratelimit-reset-tokens": "6m0s",
        },
        waitMs: 1500,
      },
    ],
    ["a time of day", 429, limit("You've hit your limit · resets 3pm (Europe/Paris)"), { waitMs: HOUR }],
    ["a time tomorrow", 429, limit("Usage limit reached, resets 1:30pm (Europe/Paris)"), { waitMs: 23.5 * HOUR }],
    ["a time just passed", 429, limit("Usage limit reached, resets 11:59am (UTC)"), { waitMs: MINUTE }],
    ["a day and a time", 429, limit("Your limit will reset at Jun 11, 12am (UTC+2)."), { waitMs: 10 * HOUR }],
    [
      "Anthropic's monthly limit",
      400,
      invalid("You have reached your specified API usage limits. You will regain access on 2026-06-11 at 00:00 UTC."),
      { waitMs: 12 * HOUR },
    ],
    [
      "Z.ai's plan",
      429,
      openai("Usage limit reached for 5 hour. Your limit will reset at 2026-06-10 21:00:00", "1308"),
      { waitMs: HOUR },
    ],
    [
      "ChatGPT's plan",
      429,
      openai("The usage limit has been reached", undefined, {
        type: "usage_limit_reached",
        resets_at: NOW / 1000 + 90,
      }),
      { waitMs: 90_000 },
    ],
    ["resets_in_seconds", 429, openai("Usage limit", undefined, { resets_in_seconds: 600 }), { waitMs: 10 * MINUTE }],
    [
      "OpenAI's tokens per minute",
      429,
      openai("Limit 30000, Used 29000, Requested 3000. Please try again in 4.5s.", "rate_limit_exceeded"),
      { waitMs: 4500 },
    ],
    ["milliseconds", 429, openai("Please try again in 20ms."), { waitMs: 20 }],
    ["Groq's day", 429, openai("Tokens per day (TPD). Please try again in 9m38.5s. See billing"), { waitMs: 578_500 }],
    ["Azure", 429, openai("Exceeded token rate limit. Please retry after 6 seconds.", "429"), { waitMs: 6000 }],
    ["Copilot", 429, "Sorry, please wait 2 hours 30 minutes before trying again.", { waitMs: 2.5 * HOUR }],
    ["Cerebras", 429, { message: "Tokens per minute limit exceeded - too many tokens", code: "token_quota_exceeded" }],
    [
      "OpenRouter's day",
      429,
      openai("Rate limit exceeded: free-models-per-day. Add 10 credits to unlock more", 429, {
        metadata: { headers: { "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": `${NOW + 12 * HOUR}` } },
      }),
      { waitMs: 12 * HOUR },
    ],
    ["a plain limit in a plan's words", 429, openai("You have reached your rate limit.")],
    ["a usage limit of a minute", 429, openai("Usage limit of 20 requests per minute exceeded")],
    ["Gemini's minute", 429, googleQuota("GenerateRequestsPerMinutePerProjectPerModel"), { waitMs: 21_000 }],
    ["Gemini's day", 429, googleQuota("GenerateRequestsPerDayPerProjectPerModel"), { waitMs: 19 * HOUR }],
    ["Gemini in a list", 429, [googleQuota("GenerateRequestsPerMinute")], { waitMs: 21_000 }],
    [
      "Gemini through a gateway",
      429,
      openai(`Upstream: ${JSON.stringify(googleQuota("PerMinute"))}`),
      { waitMs: 21_000 },
    ],
    ["Gemini with no details", 429, google(429, "RESOURCE_EXHAUSTED", OVER_QUOTA)],
    ["Gemini overloaded", 503, google(503, "UNAVAILABLE", "The model is overloaded. Please try again later.")],
    [
      "a request whose output cap is above the whole limit",
      429,
      openai("Request too large on tokens per min (TPM): Limit 30000, Requested 131000.", "rate_limit_exceeded"),
    ],
    ["Bedrock's quota", 400, openai("Your request exceeds the service quota", "ServiceQuotaExceededException")],
    ["Ollama", 503, { error: "server busy, please try again.  maximum pending requests exceeded" }],
    ["llama.cpp with no slot", 503, openai("no slot available", 503, { type: "unavailable_error" })],
    ["nginx's limiter", 429, page("429 Too Many Requests")],
  ],
  quota: [
    ["Anthropic's credit", 400, invalid("Your credit balance is too low to access the Anthropic API.")],
    ["Anthropic's extra usage", 400, invalid("You're out of extra usage. Add more and keep going.")],
    ["OpenAI", 429, openai(OVER_QUOTA, "insufficient_quota"), { headers: { "x-ratelimit-reset-tokens": "1s" } }],
    ["OpenAI's words alone", 429, openai(OVER_QUOTA)],
    ["a plan with no reset", 429, openai("The usage limit has been reached", "usage_limit_reached")],
    ["Gemini's zero quota", 429, googleQuota("GenerateRequestsPerMinute-FreeTier", "0")],
    [
      "Gemini's zero in words",
      429,
      openai("Quota exceeded for metric: x, limit: 0, model: y. Please retry in 20.04s."),
    ],
    ["Gemini's credit", 429, google(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted.")],
    [
      "Google's monthly plan, with its stock wait",
      429,
      openai("You've reached your monthly Google AI Ultra allowance in third-party apps."),
      { headers: { "retry-after": "30" } },
    ],
    ["Qwen's minute, which only time tells apart", 429, openai("Allocated quota exceeded", "insufficient_quota")],
    ["a path with a word of billing", 400, invalid("tools.0.input_schema.properties.usage_limit: schema is invalid")],
    ["DeepSeek", 402, openai("Insufficient Balance")],
    ["Z.ai", 429, anthropic("1113", "Insufficient balance or no resource package. Please recharge.")],
    ["OpenRouter's key", 403, openai("Key limit exceeded (total limit).", 403)],
    ["LiteLLM", 400, openai("Budget has been exceeded! Current cost: 10.2, Max budget: 10.0")],
  ],
  auth: [
    ["Anthropic", 401, anthropic("authentication_error", "invalid x-api-key")],
    ["Gemini", 400, google(400, "INVALID_ARGUMENT", "Please pass a valid key.", { reason: "API_KEY_INVALID" })],
    ["xAI", 400, { code: "Client specified an invalid argument", error: "Incorrect API key provided: xa***yz." }],
    ["a closed account", 400, invalid("This organization has been disabled.")],
    ["vLLM", 401, { error: "Unauthorized" }],
    ["a guardrail, which only a probe tells apart", 403, openai("Request blocked", 403)],
    ["a proxy", 403, page("403 Forbidden")],
  ],
  transient: [
    ["Anthropic", 500, anthropic("api_error", "Internal server error")],
    ["a time-out", 408, ""],
    ["nginx", 502, page("502 Bad Gateway")],
    ["a 502 with a wait", 502, "", { headers: { "retry-after": "60" }, waitMs: MINUTE }],
    ["llama.cpp loading", 503, openai("Loading model", 503, { type: "unavailable_error" })],
    ["a billing service that is down", 500, openai("Could not check the credit balance")],
  ],
  permanent: [
    ["an unknown model", 404, openai("The model `x` does not exist", "model_not_found")],
    ["a name that is not quoted", 400, openai("Unknown tool get_rate_limit")],
    ["billing in a schema", 400, openai("Invalid schema for function 'f': 'insufficient_quota' has no type")],
    ["a request that is echoed", 422, { detail: [{ msg: "Field required", input: { message: "invalid api key" } }] }],
    [
      "Azure's filter",
      400,
      openai("The response was filtered. Please modify your prompt and retry.", "content_filter"),
    ],
  ],
};
