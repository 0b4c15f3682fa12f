import { type Static, Type } from "typebox";
import type { Cluster } from "../cluster/server.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { readText } from "../common/files.ts";
import { Format, Nullable, PositiveInteger } from "../common/format.ts";
import { didYouMean } from "../common/text.ts";
import { DEFAULT_RETENTION_DAYS, type Places, projectSettingsPath, userSettingsPath } from "./places.ts";

export const MAX_CONCURRENCY = 256;
export const MAX_AGENTS = 100_000;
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
  maxAgents: Nullable(PositiveInteger(MAX_AGENTS)),
  timeoutMinutes: Nullable(Positive),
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
  maxAgents: null,
  timeoutMinutes: null,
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

/** What null means for these two, in a run that no person has capped in dollars or tokens. */
export const WITHOUT_A_CAP = { maxAgents: 1000, timeoutMinutes: 60 };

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

/** Problems reach the journal and the model, so they quote nothing that may be the cluster's password. */
export function problemWith(field: string, value: unknown): string | undefined {
  const [problem] = fieldsFormat.problems({ [field]: value });
  if (field === "notify") return problem && "notify must be a shell command in one string, or null.";
  if (field !== "cluster") return problem;
  return problem?.replace(/(?<=^cluster\.url )must match.*/s, `${URL_FORM}.`).replace(/, but is .*/s, ".");
}

const FIELDS = Object.keys(DEFAULT_SETTINGS) as Field[];
const bare = (key: string) => key.toLowerCase().replace(/[\s_-]/g, "");
/** JSON has no comments, so people write them as keys. "$schema" is for editors. */
const COMMENT = /^([$_#]|\/\/|comments?$)/i;

/** The setting that a key means, in whatever case and with whatever separators. */
export const fieldOf = (key: string): Field | undefined =>
  COMMENT.test(key) ? undefined : FIELDS.find((field) => bare(field) === bare(key));

/** A number or a word in quotes, or in capitals, is that number or word. "1.000" may be one or a thousand. */
function meantBy(field: Field, written: unknown): unknown {
  if (typeof written !== "string" || field === "notify") return written;
  const word = written.trim().toLowerCase();
  if (field === "executor") return word;
  return /^(true|false|null|0(\.\d+)?|[1-9]\d*(\.(?!\d{3}$)\d+)?)$/.test(word) ? JSON.parse(word) : written;
}

/** Throws if the file is there and cannot be read. */
function readEntries(path: string): [key: string, value: unknown][] {
  const fields = fileFormat.read(path);
  // Of two values, JSON keeps the last and says nothing.
  const keys = [...(readText(path) ?? "").matchAll(/"([\w -]+)"\s*:/g)].flatMap(([, key]) => fieldOf(key ?? "") ?? []);
  const twice = keys.find((key, index) => keys.indexOf(key) < index);
  if (twice) throw new Error(`${path} has ${twice} twice. Keep one.`);
  return Object.entries(fields ?? {}).filter(([key]) => !COMMENT.test(key));
}

/** The file's good fields. What is wrong with the others is added to `problems`. */
function readFields(path: string, problems: string[]): Partial<Settings> {
  const good: Partial<Settings> = {};
  try {
    for (const [key, written] of readEntries(path)) {
      const field = fieldOf(key);
      const problem = field
        ? problemWith(field, meantBy(field, written))
        : `there is no setting "${key}".${didYouMean(key, FIELDS)}`;
      if (problem) problems.push(`${path}: ${problem}`);
      else if (field) Object.assign(good, { [field]: meantBy(field, written) });
    }
  } catch (error) {
    problems.push(messageOf(error).replace(/\.?$/, "."));
  }
  return good;
}

/** false is below true, and null is no limit. */
const rank = (value: unknown) => (value === null ? Number.POSITIVE_INFINITY : Number(value));

/** Why a project cannot give a field this value over the user's settings, if it cannot. */
export function objectionToProject(field: Field, value: unknown, settings: Settings): string | undefined {
  if (USER_ONLY.includes(field)) return `a project cannot set ${field}`;
  const ceiling = settings[field] ?? Reflect.get(WITHOUT_A_CAP, field) ?? null;
  if (value === settings[field] || rank(value) <= rank(ceiling)) return undefined;
  return `a project can only lower ${field} from ${ceiling}`;
}

/** For showing. While there are `problems`, the settings may be looser than the user meant, so nothing may act on them. */
export function inspectSettings(places: Places): { settings: Settings; warnings: string[]; problems: string[] } {
  const [warnings, problems]: [string[], string[]] = [[], []];
  const settings = { ...DEFAULT_SETTINGS, ...readFields(userSettingsPath(places), problems) };
  const path = projectSettingsPath(places);
  const ofProject = places.isTrusted ? readFields(path, problems) : {};
  for (const [field, value] of Object.entries(ofProject) as [Field, unknown][]) {
    const why = objectionToProject(field, value, settings);
    if (why) warnings.push(`${path}: ${field} is ignored, as ${why}. Set it in ${userSettingsPath(places)}.`);
    else Object.assign(settings, { [field]: value });
  }
  return { settings, warnings, problems };
}

/** Throws, with the file and the cause, unless every setting could be read. */
export function loadSettings(places: Places): { settings: Settings; warnings: string[] } {
  const { problems, ...loaded } = inspectSettings(places);
  if (problems.length === 0) return loaded;
  throw new WorkflowError("invalid_file", `${problems.join(" ")} No workflow runs until that is corrected.`);
}
