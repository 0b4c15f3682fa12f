import { Library } from "../library/discovery.ts";
import type { Places } from "../library/places.ts";
import { inspectSettings } from "../library/settings.ts";
import { type RunRow, runRowsOf } from "./runs.ts";

export const RECENT_RUNS = 10;

export interface Listing {
  workflows: {
    name: string;
    description: string;
    whenToUse: string | undefined;
    source: string;
    path: string;
    shadows: string[];
  }[];
  skipped: { path: string; reason: string }[];
  runs: RunRow[];
  warnings: string[];
}

export function listingOf(places: Places): Listing {
  const { workflows, skipped } = new Library(places).list();
  const { problems, warnings } = inspectSettings(places);
  return {
    workflows: workflows.map(({ script: { meta, path }, origin, shadows }) => {
      const { name, description, whenToUse } = meta;
      return { name, description, whenToUse, source: origin, path, shadows };
    }),
    skipped: skipped.map(({ path, failure }) => ({ path, reason: failure.message })),
    runs: runRowsOf(places, RECENT_RUNS),
    warnings: [...problems, ...warnings],
  };
}
