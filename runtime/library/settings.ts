import { type Static, Type } from "typebox";
import { messageOf } from "../../policy/support/errors.ts";
import { Format, Nullable, PositiveInteger } from "../../policy/support/format.ts";
import { didYouMean } from "../../policy/support/text.ts";
import { DEFAULT_RETENTION_DAYS, type Places, projectSettingsPath, userSettingsPath } from "./places.ts";

export const MAX_CONCURRENCY = 256;
const Positive = Type.Number({ exclusiveMinimum: 0 });

export const SETTINGS_SCHEMA = Type.Object({
  enabled: Type.Boolean(),
  maxConcurrent: PositiveInteger(MAX_CONCURRENCY),
  globalMaxConcurrent: Nullable(PositiveInteger()),
  maxAgents: PositiveInteger(100_000),
  timeoutMinutes: Positive,
  stallMinutes: Positive,
  retentionDays: Type.Number({ minimum: 0 }),
  agentsPerProcess: PositiveInteger(MAX_CONCURRENCY),
  modelAliases: Type.Record(Type.String(), Type.String({ minLength: 1 })),
});
export type Settings = Static<typeof SETTINGS_SCHEMA>;
type Field = keyof Settings;

export const DEFAULT_SETTINGS: Settings = {
  enabled: true,
  maxConcurrent: 16,
  globalMaxConcurrent: null,
  maxAgents: 1000,
  timeoutMinutes: 60,
  stallMinutes: 5,
  retentionDays: DEFAULT_RETENTION_DAYS,
  agentsPerProcess: 32,
  modelAliases: {},
};

export const USER_ONLY: Field[] = ["retentionDays", "agentsPerProcess", "modelAliases"];
const fileFormat = new Format(Type.Object({}));
const fieldsFormat = new Format(Type.Partial(SETTINGS_SCHEMA));

/** The file's good fields. Each bad one is a warning, and falls back alone. */
function readFields(path: string, warnings: string[]): Partial<Settings> {
  let entries: [string, unknown][] = [];
  try {
    entries = Object.entries(fileFormat.read(path) ?? {}).filter(([field]) => field !== "$schema");
  } catch (error) {
    warnings.push(`${messageOf(error).replace(/\.?$/, ".")} Its settings are ignored.`);
  }
  const isGood = ([field, value]: [string, unknown]) => {
    const [problem] = Object.hasOwn(DEFAULT_SETTINGS, field)
      ? fieldsFormat.problems({ [field]: value })
      : [`there is no setting "${field}".${didYouMean(field, Object.keys(DEFAULT_SETTINGS))}`];
    if (problem) warnings.push(`${path}: ${problem} It is ignored.`);
    return !problem;
  };
  return Object.fromEntries(entries.filter(isGood));
}

/** false is below true, and null is no limit. */
const rank = (value: unknown) => (value === null ? Number.POSITIVE_INFINITY : Number(value));

export function loadSettings(places: Places): { settings: Settings; warnings: string[] } {
  const warnings: string[] = [];
  const settings = { ...DEFAULT_SETTINGS, ...readFields(userSettingsPath(places), warnings) };
  const path = projectSettingsPath(places);
  for (const [field, value] of Object.entries(places.isTrusted ? readFields(path, warnings) : {}) as [
    Field,
    unknown,
  ][]) {
    const refuse = (why: string) =>
      warnings.push(`${path}: ${field} is ignored, as ${why}. Set it in ${userSettingsPath(places)}.`);
    if (USER_ONLY.includes(field)) refuse("a project cannot set it");
    else if (rank(value) > rank(settings[field])) refuse(`a project can only lower it from ${settings[field]}`);
    else Object.assign(settings, { [field]: value });
  }
  return { settings, warnings };
}
