import { join } from "node:path";
import type { Api, Model } from "@earendil-works/pi-ai";
import stripJsonComments from "strip-json-comments";
import { readText } from "../common/files.ts";

interface Entry {
  id?: string;
  cost?: { input?: number; output?: number };
}
type Providers = Record<string, { models?: Entry[]; modelOverrides?: Record<string, Entry> }>;

/** pi lists a model with no price as one that costs nothing. Only models.json tells whether the user has said so. */
export function markFree(models: Model<Api>[], agentDir: string): (Model<Api> & { isFree?: boolean })[] {
  try {
    const text = stripJsonComments(readText(join(agentDir, "models.json")) ?? "{}", { trailingCommas: true });
    const providers: Providers = JSON.parse(text).providers ?? {};
    return models.map((model) => {
      const { models: own, modelOverrides } = providers[model.provider] ?? {};
      const cost = { ...own?.findLast(({ id }) => id === model.id)?.cost, ...modelOverrides?.[model.id]?.cost };
      return cost.input === 0 && cost.output === 0 ? { ...model, isFree: true } : model;
    });
  } catch {
    // pi reports a damaged file, and takes no price from it either.
    return models;
  }
}
