// The flex tier of OpenAI and Gemini: how a request asks for it, and what its reply or its refusal says of it.
import type { StreamFn } from "@earendil-works/pi-agent-core";
import type { Api, Model } from "@earendil-works/pi-ai";
import { isAtSeller } from "../discounts.ts";
import type { RequestFault } from "../executor.ts";
import { type Fields, isFields, type ProviderError } from "./provider-error.ts";

type Request = Parameters<StreamFn>;

const NAMES_THE_TIER = /\bflex\b|service.?tier/i;
const NO_CAPACITY =
  /resources?.?(unavailable|exhausted)|flex.?unavailable|capacity|overloaded|high demand|processing too many/i;

/** pi drops the option, so it goes in the payload. That is the SDK's arguments on Gemini's older wire. */
export function onFlex([model, context, options = {}]: Request): Request {
  const onPayload: typeof options.onPayload = async (built, asking) => {
    const payload = built as Fields;
    if (model.api === "google-generative-ai") payload.config = { ...Object(payload.config), serviceTier: "flex" };
    else payload.service_tier = "flex";
    return (await options.onPayload?.(payload, asking)) ?? payload;
  };
  return [model, context, { ...options, onPayload }];
}

/** The tier that an event of a stream names, on any of the wires. */
export function tierIn(event: unknown): unknown {
  if (!isFields(event)) return undefined;
  const { service_tier, serviceTier } = Object(event.response ?? event.interaction ?? event.usageMetadata ?? event);
  return service_tier ?? serviceTier;
}

/** Google never moves a flex request to another tier. A proxy that names none may have dropped the field. */
export const wasFlex = (model: Model<Api>, named: unknown): boolean =>
  named === undefined ? model.api.startsWith("google") && isAtSeller(model) : String(named).toLowerCase() === "flex";

/** For a request that has asked for flex. A limit of the account states a wait or names its quota, and a full tier does not. */
export function flexRefusalIn({ status, codes, wording, parts }: ProviderError, fault: RequestFault) {
  const said = `${codes} ${wording}`;
  if (fault.cause === "permanent") return NAMES_THE_TIER.test(fault.message) ? "ever" : undefined;
  if (/resource.unavailable|flex.unavailable/i.test(said) || status === 503 || status === 408) return "now";
  const isLimit = fault.retryAfterMs !== undefined || parts.some(({ violations }) => violations);
  return fault.cause === "rate_limit" && !isLimit && NO_CAPACITY.test(said) ? "now" : undefined;
}
