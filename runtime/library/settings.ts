import { type Static, Type } from "typebox";
import type { Cluster } from "../cluster/server.ts";
import { messageOf } from "../common/errors.ts";
import { Format, Nullable, PositiveInteger } from "../common/format.ts";
import { didYouMean } from "../common/text.ts";
import { DEFAULT_RETENTION_DAYS, type Places, projectSettingsPath, userSettingsPath } from "./places.ts";

export const MAX_CONCURRENCY = 256;
/** A year. */
export const MAX_DURATION_MS = 365 * 86_400_000;
const Positive = Type.Number({ exclusiveMinimum: 0 });

const ClusterSchema = Type.Object(
  {
    url: Type.String({ pattern: "^\\s*[Rr][Ee][Dd][Ii][Ss]{1,2}://([^/?#\\s]*@)?[^/?#@\\s]+(/\\d*)?\\s*$" }),
    queue: Type.Optional(Type.String({ pattern: "^\\s*[\\w.-]{1,100}\\s*$" })),
    waitSeconds: Type.Optional(Type.Number({ minimum: 1 })),
  },
  { additionalProperties: false },
);
const URL_FORM =
  "must look like redis://host:6379 or rediss://user:password@host:6380/0, with any / ? # in a password percent-encoded";

export const SETTINGS_SCHEMA = Type.Object({
  enabled: Type.Boolean(),
  maxConcurrent: PositiveInteger(MAX_CONCURRENCY),
  globalMaxConcurrent: Nullable(PositiveInteger()),
  maxAgents: PositiveInteger(100_000),
  timeoutMinutes: Positive,
  stallMinutes: Positive,
  askAboveUsd: Nullable(Type.Number({ minimum: 0 })),
  providerWaitMinutes: Nullable(Type.Number({ minimum: 0, maximum: MAX_DURATION_MS / 60_000 })),
  retentionDays: Type.Number({ minimum: 0 }),
  agentsPerProcess: PositiveInteger(MAX_CONCURRENCY),
  modelAliases: Type.Record(Type.String(), Type.String({ minLength: 1 })),
  executor: Type.Enum(["subprocess", "pi-subagents"]),
  cluster: Nullable(ClusterSchema),
  notify: Nullable(Type.String({ pattern: "\\S" })),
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
  askAboveUsd: 20,
  providerWaitMinutes: null,
  retentionDays: DEFAULT_RETENTION_DAYS,
  agentsPerProcess: 32,
  modelAliases: {},
  executor: "subprocess",
  cluster: null,
  notify: null,
};

export const USER_ONLY: Field[] = [
  "retentionDays",
  "agentsPerProcess",
  "modelAliases",
  "executor",
  "cluster",
  "notify",
];
const fileFormat = new Format(Type.Object({}));
const fieldsFormat = new Format(Type.Partial(SETTINGS_SCHEMA));

export function clusterOf({ cluster }: Settings): Cluster | undefined {
  if (!cluster) return undefined;
  const { url, queue = "agents", waitSeconds = 30 } = cluster;
  return { url, address: url.trim().replace(/\/\/.*@/, "//"), queue: queue.trim(), waitSeconds };
}

/** Warnings reach the journal and the model, so they quote nothing that may be the cluster's password. */
export function problemWith(field: string, value: unknown): string | undefined {
  const [problem] = fieldsFormat.problems({ [field]: value });
  if (field === "notify") return problem && "notify must be a shell command in one string, or null.";
  if (field !== "cluster") return problem;
  return problem?.replace(/(?<=^cluster\.url )must match.*/s, `${URL_FORM}.`).replace(/, but is .*/s, ".");
}

const withoutExcerpt = (message: string) => message.replace(/, (\.{3})?".*"(\.{3})? is not valid JSON$/s, "");

/** The file's good fields. Each bad one is a warning, and falls back alone. */
function readFields(path: string, warnings: string[]): Partial<Settings> {
  let entries: [string, unknown][] = [];
  try {
    entries = Object.entries(fileFormat.read(path) ?? {}).filter(([field]) => field !== "$schema");
  } catch (error) {
    warnings.push(`${withoutExcerpt(messageOf(error)).replace(/\.?$/, ".")} Its settings are ignored.`);
  }
  const isGood = ([field, value]: [string, unknown]) => {
    const problem = Object.hasOwn(DEFAULT_SETTINGS, field)
      ? problemWith(field, value)
      : `there is no setting "${field}".${didYouMean(field, Object.keys(DEFAULT_SETTINGS))}`;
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
