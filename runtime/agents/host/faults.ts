// The one place where a provider's error gets its cause. docs/reference/providers.md states the rules.
import { type AssistantMessage, isRetryableAssistantError } from "@earendil-works/pi-ai";
import type { RequestFault } from "../executor.ts";
import { type Evidence, isFields, type ProviderError, readError } from "./provider-error.ts";
import { googleDayEndMs, limitResetMs, statedWaitMs } from "./stated-wait.ts";

type Verdict = Pick<RequestFault, "cause" | "retryAfterMs" | "isOwn">;

const anyOf = (...patterns: RegExp[]) => new RegExp(patterns.map(({ source }) => source).join("|"), "i");

// These are tried on an error's codes and its wording. They are phrases, as one word may well be the user's.
const MODEL_SLIP = anyOf(
  /malformed_(function_call|response|tool_use|model_output)|unexpected_tool_call|too_many_tool_calls/,
  /tool_use_failed|output_parse_failed|(failed to parse|error parsing) (tool call|input at pos)|unfinished tool call/,
);
const REFUSING_STOP = /refusal|sensitive|safety|content_filter|guardrail|recitation|prohibited|blocklist|spii/i;
const REFUSED_CONTENT = /moderation|flagged|content.(policy|filter|management)|usage polic|prompt blocked/i;
const BAD_REQUEST = anyOf(
  /schema|grammar|invalid (json )?(payload|value)|(unknown|unsupported|unrecognized) (name|parameter|field)/,
  /\b(tools|messages|contents|input)(\.\d|\[\d)/,
);
const SPENT_ACCOUNT = anyOf(
  /insufficient.(quota|balance|credits?|funds)|credit balance|requires more credits|extra usage/,
  /out of (budget|credits)|credits are depleted|used all available credits|(have|has no) any credits/,
  /billing.(hard|not|error|disabled)|(enable|requires) billing|payment required|arrearage/,
  /spend(ing)? (limit|cap)|budget.(has been )?exceeded|key limit exceeded|usage_not_included|not available on the .* plan/,
);
const USAGE_LIMIT = anyOf(
  /usage.?limit|(hit|reached) your (session |plan |daily )?limit/,
  /(monthly|weekly) .{0,30}(limit|allowance|quota)/,
);
const SHORT_WINDOW = /(per|\/).?(sec|min)|concurren/i;
/** Google says this of every limit, and others of an account that is spent. */
const OVER_QUOTA = /exceeded your current quota|quota.exceeded/i;
const RENEWING = /resource.?exhausted|(per|\/).?(sec|min|hour|day)|rate.?limit(?!_error)/i;
const BAD_CREDENTIALS = anyOf(
  /api.?key.(not valid|invalid|expired|not found)|(invalid|incorrect|expired|missing).(x-)?api.?key/,
  /authentication_error|unauthenticated|invalid_grant|token.(is |has )?expired/,
  /(organization|account) (has been|is) (disabled|deactivated|suspended)|location is not supported/,
);
/** What pi and the clouds' clients say when they cannot even send a request. */
const NO_CREDENTIALS =
  /no (api key|credentials)|not configured|oauth|unauthori[sz]ed|authentication|auth failed|load .{0,20}credentials|accountId from token|sso session/i;
const THROTTLED = /rate.?limit|too many (concurrent )?requests|throttl|resource.?exhausted|slow.?down|too quickly/i;
const BUSY = anyOf(
  /overloaded|(server|service|model)s?.(is |are )?(currently |too )?busy|no (available |free )?slots?|slots? (un|not )available/,
  /high demand|(at|over|no|insufficient) capacity|capacity.exceeded|queue is full|admission ceiling/,
  /too many (connections|tokens, please)|concurrency limit|insufficient_system_resource/,
);
const SERVER_TROUBLE = /api_error|server_error|internal|unavailable|timeout|ModelStreamError/i;
const CONNECTION_TROUBLE = /unable to connect|\bE(HOST|NET)(UNREACH|DOWN)\b|NGHTTP2_|^aborted/i;

/** Words of crowding in such a refusal are likelier the user's, and waiting on them would never end. */
const NEVER_A_LIMIT = [400, 401, 404, 413, 422];

/** A wait below this is Google's stock answer, which it also gives when a day's or a month's quota is gone. */
const GOOGLE_STOCK_WAIT_MS = 5 * 60_000;

/** The request alone is more than a minute's allowance, so it would be refused for ever. */
function exceedsWholeLimit({ wording }: ProviderError): boolean {
  const [, limit, requested] = /\bLimit:? (\d+), (?:Used:? \d+, )?Requested:? ~?(\d+)/.exec(wording) ?? [];
  return Number(requested) > Number(limit);
}

/** Google's wording and `retryDelay` are the same for every quota. Only the violations tell them apart. */
function googleQuota({ parts, wording }: ProviderError, wait: number | undefined, now: number): Verdict | undefined {
  const violations = parts.flatMap((part) => part.violations).filter(isFields);
  const quotas = [wording, ...violations.map(({ quotaId }) => quotaId).filter((id) => typeof id === "string")].join();
  const isZero = violations.some(({ quotaValue }) => quotaValue === "0") || /\blimit: 0\b(?!\.\d)/.test(wording);
  if (isZero) return { cause: "quota" };
  if (wait !== undefined && wait >= GOOGLE_STOCK_WAIT_MS) return undefined;
  if (/PerMonth|Per30Days|PerWeek|reached your monthly .* allowance/.test(quotas)) return { cause: "quota" };
  const isDaily = /PerDay/.test(quotas) || /quota metric .* per.day/i.test(quotas);
  return isDaily ? { cause: "rate_limit", retryAfterMs: googleDayEndMs(now) } : undefined;
}

function judge(reply: AssistantMessage, error: ProviderError, hasBegun: boolean, now: number): Verdict {
  const { status, codes, wording } = error;
  const stop = reply.rawStopReason ?? "";
  const says = (pattern: RegExp) => pattern.test(wording) || pattern.test(codes);
  const isServerError = status !== undefined && (status >= 500 || status === 408 || status === 499);
  const wait = statedWaitMs(error, now);
  const limited: Verdict = { cause: "rate_limit", retryAfterMs: wait ?? limitResetMs(error, now) };

  // First what concerns this request alone: only such an error has reason to repeat the user's words.
  if (REFUSING_STOP.test(stop) || exceedsWholeLimit(error)) return { cause: "permanent" };
  if (MODEL_SLIP.test(stop) || says(MODEL_SLIP)) return { cause: "transient", isOwn: true };
  const mayBeRefused = !isServerError && status !== 401 && status !== 402 && status !== 429;
  if (mayBeRefused && (says(REFUSED_CONTENT) || says(BAD_REQUEST))) return { cause: "permanent" };

  const google = status === 429 ? googleQuota(error, wait, now) : undefined;
  if (google) return google;
  const isCrowded = (says(THROTTLED) || says(BUSY)) && !says(BAD_REQUEST);
  if (isServerError) {
    const isBusy = status === 529 || isCrowded || (status === 503 && wait !== undefined);
    return isBusy ? limited : { cause: "transient", retryAfterMs: wait };
  }
  if (wait !== undefined) return limited;
  if (status === 402 || says(SPENT_ACCOUNT)) return { cause: "quota" };
  if (says(USAGE_LIMIT)) return limited.retryAfterMs || says(SHORT_WINDOW) ? limited : { cause: "quota" };
  if (says(OVER_QUOTA)) return says(RENEWING) ? limited : { cause: "quota" };
  if (status === 429 || (isCrowded && !NEVER_A_LIMIT.includes(status ?? 0))) return limited;
  if (status === 401 || status === 403 || says(BAD_CREDENTIALS)) return { cause: "auth" };
  if (status !== undefined) return { cause: "permanent" };

  const isPassing = isRetryableAssistantError({ ...reply, errorMessage: wording }) || says(CONNECTION_TROUBLE);
  if (isPassing || SERVER_TROUBLE.test(codes)) return { cause: "transient" };
  if (!hasBegun) return { cause: says(NO_CREDENTIALS) ? "auth" : "permanent" };
  // With no word from the provider on why it ended, the stream broke.
  return { cause: stop || error.parts.length > 0 ? "permanent" : "transient" };
}

export function faultOf(reply: AssistantMessage, evidence: Evidence = {}, now = Date.now()): RequestFault {
  const error = readError(reply, evidence);
  const { retryAfterMs, ...verdict } = judge(reply, error, evidence.status !== undefined, now);
  const fault: RequestFault = { ...verdict, message: error.message };
  if (error.status !== undefined) fault.status = error.status;
  if (retryAfterMs !== undefined) fault.retryAfterMs = Math.ceil(retryAfterMs);
  return fault;
}
