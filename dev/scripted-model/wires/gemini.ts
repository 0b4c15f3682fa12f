// Google's Gemini API.
import type { Wire } from "../../lab/wire.ts";
import { CONTEXT_WINDOW, modelOn } from "../models.ts";
import type { ModelRequest } from "../script.ts";
import { data, type HttpError, type Protocol, signatureOf, textOf, wholeSeconds } from "./protocol.ts";

const API = "google-generative-ai";
const PATH = /\/models\/(.+):streamGenerateContent$/;
const BUDGETS = { least: 128, most: 32_768, dynamic: -1 };
/** The error for a daily quota names a delay of under a minute too, however far off the reset is. */
const DAILY_RETRY_MS = 47_000;
const QUOTA =
  "You exceeded your current quota, please check your plan and billing details. For more information on this error, head to: https://ai.google.dev/gemini-api/docs/rate-limits.";
const STATUSES: Record<number, string> = {
  400: "INVALID_ARGUMENT",
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  429: "RESOURCE_EXHAUSTED",
  503: "UNAVAILABLE",
  504: "DEADLINE_EXCEEDED",
};

const plainError = (code: number, message: string, details?: object[]): HttpError => ({
  status: code,
  body: { error: { code, message, status: STATUSES[code] ?? "INTERNAL", details } },
});

const detail = (type: string, fields: object) => ({ "@type": `type.googleapis.com/google.rpc.${type}`, ...fields });

/** A limit for a minute and one for a day have the same words. */
const quotaError = (period: "Minute" | "Day", waitMs: number) =>
  plainError(429, `${QUOTA}\nPlease retry in ${waitMs / 1000}s.`, [
    detail("QuotaFailure", {
      violations: [{ quotaId: `GenerateRequestsPer${period}PerProjectPerModel`, quotaValue: "150" }],
    }),
    detail("RetryInfo", { retryDelay: `${wholeSeconds(waitMs)}s` }),
  ]);

function messagesIn({ role, parts }: Wire) {
  const results = parts.flatMap((part: Wire) => part.functionResponse?.response ?? []);
  if (results.length) return results.map(({ output, error }: Wire) => ({ role: "tool", text: output ?? error }));
  return [{ role: role === "model" ? "assistant" : "user", text: textOf(parts.filter((part: Wire) => !part.thought)) }];
}

function* errorsIn({ body: { contents, generationConfig }, model, inputTokens }: ModelRequest) {
  if (inputTokens > CONTEXT_WINDOW)
    yield `The input token count (${inputTokens}) exceeds the maximum number of tokens allowed (${CONTEXT_WINDOW}).`;
  const budget = generationConfig?.thinkingConfig?.thinkingBudget ?? BUDGETS.dynamic;
  if (modelOn(API, model)?.reasoning && budget !== BUDGETS.dynamic) {
    if (budget === 0) yield "Budget 0 is invalid. This model only works in thinking mode.";
    if (budget < BUDGETS.least || budget > BUDGETS.most)
      yield `The thinking budget ${budget} is invalid. Please choose a value between ${BUDGETS.least} and ${BUDGETS.most}.`;
  }
  const count = (content: Wire, kind: string) => content?.parts.filter((part: Wire) => part[kind]).length ?? 0;
  for (const [index, content] of contents.entries()) {
    if (count(content, "functionResponse") !== count(contents[index - 1], "functionCall"))
      yield "Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn.";
    if (content.parts.some(({ thoughtSignature }: Wire) => thoughtSignature && thoughtSignature !== signatureOf(model)))
      yield "Corrupted thought signature.";
  }
}

function parsed(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

export const gemini: Protocol = {
  api: API,
  path: PATH,

  read({ systemInstruction, contents, tools = [], generationConfig = {} }, path) {
    const model = PATH.exec(path)?.[1] ?? "";
    const { maxOutputTokens, thinkingConfig } = generationConfig;
    const { thinkingBudget, thinkingLevel } = thinkingConfig ?? {};
    const thinks = thinkingConfig ? thinkingBudget !== 0 : modelOn(API, model)?.reasoning;
    const declared = tools.flatMap((tool: Wire) => tool.functionDeclarations);
    return {
      model,
      messages: [{ role: "system", text: textOf(systemInstruction?.parts) }, ...contents.flatMap(messagesIn)],
      tools: Object.fromEntries(
        declared.map((tool: Wire) => [tool.name, tool.parametersJsonSchema ?? tool.parameters]),
      ),
      cap: maxOutputTokens,
      thinking: thinks ? { budget: thinkingBudget > 0 ? thinkingBudget : undefined, level: thinkingLevel } : undefined,
    };
  },

  invalid: (request) => [...errorsIn(request)][0],
  plainError,

  errorOf({ kind, waitMs = 1000 }) {
    switch (kind) {
      case "overloaded":
        return plainError(503, "The model is overloaded. Please try again later.");
      case "server-error":
        return plainError(
          500,
          "An internal error has occurred. Please retry or report in https://developers.generativeai.google/guide/troubleshooting",
        );
      case "too-wide":
        return plainError(429, "Resource has been exhausted (e.g. check quota).");
      case "rate-limit":
        return quotaError("Minute", waitMs);
      case "usage-limit":
        return quotaError("Day", Math.min(waitMs, DAILY_RETRY_MS));
      case "bad-key":
        return plainError(400, "API key not valid. Please pass a valid API key.", [
          detail("ErrorInfo", { reason: "API_KEY_INVALID", domain: "googleapis.com" }),
        ]);
      case "spent":
        return plainError(
          429,
          "Your prepayment credits are depleted. Please go to AI Studio at https://ai.studio/projects to manage your project and billing.",
        );
    }
  },

  // Bare JSON, and no event.
  errorFrame: ({ body }) => JSON.stringify(body),

  frames({ serial, model, thinkingTokens, tool, text, isCut, usage, tier = "standard" }) {
    const chunk = (parts: object[], finishReason?: string, usageMetadata: object = { promptTokenCount: usage.input }) =>
      data({
        responseId: `resp_${serial}`,
        candidates: [{ content: { role: "model", parts }, finishReason }],
        usageMetadata,
      });
    const thoughtSignature = thinkingTokens ? signatureOf(model) : undefined;
    // A call comes whole or not at all.
    const args = tool ? parsed(text) : undefined;
    const last = args ? [{ functionCall: { name: tool, args }, thoughtSignature }] : [];
    return {
      opening: "",
      ping: "",
      thinking: { open: "", delta: (text) => chunk([{ text, thought: true }]), close: "" },
      answer: { open: "", delta: (text) => (tool ? "" : chunk([{ text, thoughtSignature }])), close: "" },
      closing: chunk(last, isCut ? "MAX_TOKENS" : tool && !args ? "MALFORMED_FUNCTION_CALL" : "STOP", {
        promptTokenCount: usage.input,
        candidatesTokenCount: usage.output - thinkingTokens,
        thoughtsTokenCount: thinkingTokens,
        totalTokenCount: usage.input + usage.output,
        serviceTier: tier,
      }),
    };
  },
};
