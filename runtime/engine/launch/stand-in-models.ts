// Lets a launch that sends no request be planned in a pi that has no provider.

import type { Api, Model } from "@earendil-works/pi-ai";
import type { ModelChoice } from "../../agents/model-match.ts";
import { ModelCatalog, modelName } from "../../agents/models.ts";
import type { Environment } from "../environment.ts";

const STAND_IN_API = "stand-in";
/** One that has its real price. */
const PRICED_API = "keyless";
/** In dollars for a million tokens. */
export const STAND_IN_PRICE = { input: 3, output: 15, cacheRead: 0, cacheWrite: 0 };

export const isStandIn = ({ api }: Model<Api>): boolean => api === STAND_IN_API;

function standInFor(name: string): Model<Api> {
  const [, provider = "unknown", id = name] = /^([^/]+)\/(.+)$/.exec(name) ?? [];
  return {
    provider,
    id,
    name: id,
    api: STAND_IN_API,
    baseUrl: "",
    reasoning: true,
    input: ["text"],
    cost: STAND_IN_PRICE,
    contextWindow: 200_000,
    maxTokens: 32_000,
  };
}

/** Has a model for every name: with pi's price where the name is exact. */
class OpenCatalog extends ModelCatalog {
  override exactly(name: string): Model<Api> {
    const known = this.keyless.find((model) => modelName(model) === name);
    return { ...standInFor(name), ...(known && { api: PRICED_API, cost: known.cost }) };
  }

  override choose(name: string): ModelChoice {
    return { model: this.exactly(name.trim()) };
  }
}

/** With any provider, names are held to its models as in a real launch. */
export function withStandInModels(env: Environment): Environment {
  if (env.allModels.names.length > 0) return env;
  const models = new OpenCatalog([], {}, "", undefined, env.allModels.keyless);
  return {
    ...env,
    models,
    allModels: models,
    model: env.model ?? "unknown/unknown",
    warnings: [...env.warnings, "pi has no provider, so the names of models are not checked. A real run needs /login."],
  };
}
