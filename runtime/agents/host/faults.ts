// The one place where a provider's error gets its cause. docs/reference/providers.md states the rules.
import { type AssistantMessage, isRetryableAssistantError } from "@earendil-works/pi-ai";
import type { RequestFault } from "../executor.ts";
import { flexRefusalIn } from "./flex.ts";
import { type Evidence, isFields, type ProviderError, readError } from "./provider-error.ts";
import { googleDayEndMs, limitResetMs, statedWaitMs } from "./stated-wait.ts";

type Verdict = Pick<RequestFault, "cause" | "retryAfterMs" | "isSlip">;

const anyOf = (...patterns: RegExp[]) => new RegExp(patterns.map(({ source }) => source).join("|"), "i");

// These are tried on an error's codes and its wording. They are short cuts: a probe decides whose trouble it is.
const MODEL_SLIP = anyOf(
  /malformed_(function_call|response|tool_use|model_output)|unexpected_tool_call|too_many_tool_calls|schema_enforcement/,
  /tool_use_failed|output_parse_failed|(failed to parse|error parsing) (tool call|input at pos)|unfinished tool call/,
);
const REFUSING_STOP = /refusal|sensitive|safety|content_filter|guardrail|recitation|prohibited|blocklist|spii/i;
const SPENT_ACCOUNT = anyOf(
  /credit|balance|funds|budget|billing|payment|arrearage|extra usage|not.(included|available on)/,
  /(usage|spend(ing)?|key|session|plan|daily|weekly|monthly|your).?limit|quota|allowance/,
);
const RENEWING = /(per|\/).?(sec|min|hour|day)|concurren|rate.?limit(?!_error)|ServiceQuota/i;
const BAD_CREDENTIALS = anyOf(
  /api.?key|credentials|authenticat|unauthori[sz]ed|auth failed|invalid_grant|token.(is |has )?expired/,
  /(organization|account) (has been|is) (disabled|deactivated|suspended)|location is not supported/,
);
/** What pi and the clouds' clients also say when they cannot even send a request. */
const NO_CREDENTIALS = /not configured|oauth|accountId from token|sso session/i;
const CROWDED = anyOf(
  /rate.?limit|too many (concurrent )?(requests|connections)|throttl|resource.?exhausted|slow.?down|too quickly/,
  /overloaded|busy|\bslots?\b|high demand|capacity|queue is full|admission ceiling|concurrency limit|system_resource/,
);
const SERVER_TROUBLE = /api_error|server_error|internal|unavailable|timeout|ModelStreamError/i;
const CONNECTION_TROUBLE = /unable to connect|\bE(HOST|NET)(UNREACH|DOWN)\b|NGHTTP2_|^aborted/i;

/** Words of crowding in such a refusal are likelier the user's. */
const NEVER_A_LIMIT = [400, 401, 404, 413, 422];
/** Our estimate of a request's input can be this far above the provider's count. */
const OVERESTIMATE = 1.25;

/** A wait below this is Google's stock answer, which it also gives when a day's or a month's quota is gone. */
const GOOGLE_STOCK_WAIT_MS = 5 * 60_000;

const violationsOf = ({ parts }: ProviderError) => parts.flatMap((part) => part.violations).filter(isFields);

/** The input alone is more than a minute's allowance, so it would be refused for ever. */
function exceedsWholeLimit(error: ProviderError, inputTokens = 0): boolean {
  const ofGoogle = violationsOf(error).find(({ quotaId }) =>
    /Tokens/.test(String(JSON.stringify(quotaId))),
  )?.quotaValue;
  const limit = /\bLimit:? (\d+), (?:Used:? \d+, )?Requested/.exec(error.wording)?.[1] ?? ofGoogle;
  return typeof limit === "string" && Number(limit) > 0 && inputTokens > Number(limit) * OVERESTIMATE;
}

/** Google's wording and `retryDelay` are the same for every quota. Only the violations tell them apart. */
function googleQuota(error: ProviderError, wait: number | undefined, now: number): Verdict | undefined {
  const [{ wording }, violations] = [error, violationsOf(error)];
  const quotas = [wording, ...violations.map(({ quotaId }) => quotaId).filter((id) => typeof id === "string")].join();
  const isZero = violations.some(({ quotaValue }) => quotaValue === "0") || /\blimit: 0\b(?!\.\d)/.test(wording);
  if (isZero) return { cause: "quota" };
  if (wait !== undefined && wait >= GOOGLE_STOCK_WAIT_MS) return undefined;
  if (/PerMonth|Per30Days|PerWeek|reached your monthly .* allowance/.test(quotas)) return { cause: "quota" };
  const isDaily = /PerDay/.test(quotas) || /quota metric .* per.day/i.test(quotas);
  return isDaily ? { cause: "rate_limit", retryAfterMs: googleDayEndMs(now) } : undefined;
}

function judge(reply: AssistantMessage, error: ProviderError, evidence: Evidence, now: number): Verdict {
  const { status, codes, wording } = error;
  const stop = reply.rawStopReason ?? "";
  const says = (pattern: RegExp) => pattern.test(wording) || pattern.test(codes);
  const isServerError = status !== undefined && (status >= 500 || status === 408 || status === 499);
  const wait = statedWaitMs(error, now);
  const limited: Verdict = { cause: "rate_limit", retryAfterMs: wait ?? limitResetMs(error, now) };

  // First what concerns this request alone: only such an error has reason to repeat the user's words.
  if (REFUSING_STOP.test(stop) || says(/prompt blocked/i) || exceedsWholeLimit(error, evidence.inputTokens))
    return { cause: "permanent" };
  if (MODEL_SLIP.test(stop) || says(MODEL_SLIP)) return { cause: "transient", isSlip: true };

  const google = status === 429 ? googleQuota(error, wait, now) : undefined;
  if (google) return google;
  if (isServerError) {
    const isBusy = status === 529 || says(CROWDED) || (status === 503 && wait !== undefined);
    return isBusy ? limited : { cause: "transient", retryAfterMs: wait };
  }
  if (wait !== undefined) return limited;
  const mayBeCrowded = !NEVER_A_LIMIT.includes(status ?? 0);
  if (status === 402) return { cause: "quota" };
  const renews = says(RENEWING) || (says(/resource.?exhausted/i) && !says(/credit/i));
  if (says(SPENT_ACCOUNT) && status !== 401) return renews ? limited : { cause: "quota" };
  if (status === 429 || (mayBeCrowded && says(CROWDED))) return limited;
  if (status === 401 || status === 403) return { cause: "auth" };
  if (status !== undefined) return { cause: says(BAD_CREDENTIALS) ? "auth" : "permanent" };

  const isPassing = isRetryableAssistantError({ ...reply, errorMessage: wording }) || says(CONNECTION_TROUBLE);
  if (isPassing || SERVER_TROUBLE.test(codes)) return { cause: "transient" };
  if (says(BAD_CREDENTIALS)) return { cause: "auth" };
  if (evidence.status === undefined) return { cause: says(NO_CREDENTIALS) ? "auth" : "permanent" };
  // A stream that broke, or OpenAI's `response.failed`, unless that blames the request.
  const isBroken = error.parts.some(({ type }) => type === "response.failed")
    ? !/invalid|policy/.test(codes)
    : !stop && error.parts.length === 0;
  return { cause: isBroken ? "transient" : "permanent" };
}

export function faultOf(reply: AssistantMessage, evidence: Evidence = {}, now = Date.now()): RequestFault {
  const error = readError(reply, evidence);
  const { retryAfterMs, ...verdict } = judge(reply, error, evidence, now);
  const fault: RequestFault = { ...verdict, message: error.message };
  if (error.status !== undefined) fault.status = error.status;
  if (retryAfterMs !== undefined) fault.retryAfterMs = Math.ceil(retryAfterMs);
  const noFlex = evidence.askedForFlex && flexRefusalIn(error, fault);
  if (noFlex) fault.noFlex = noFlex;
  return fault;
}
