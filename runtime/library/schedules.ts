// The schedules file. Each entry is checked by itself, so that a broken one stops no other and is never dropped.
import { type Static, Type } from "typebox";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { writeJson } from "../common/files.ts";
import { Format, PositiveInteger } from "../common/format.ts";
import { withLock } from "../common/lock.ts";
import { didYouMean } from "../common/text.ts";
import { keyOf } from "./discovery.ts";
import { schedulesPath } from "./places.ts";
import { MAX_INTERVAL_MS, nextCronTime, parseTime } from "./when.ts";

const Text = Type.String({ pattern: "\\S" });

const ScheduleSchema = Type.Object({
  schemaVersion: Type.Literal(1),
  scheduleId: Text,
  workflowName: Text,
  /** null is none. */
  args: Type.Optional(Type.Unknown()),
  nextRunAt: Type.String(),
  enabled: Type.Boolean(),
  intervalMs: Type.Optional(PositiveInteger(MAX_INTERVAL_MS)),
  cron: Type.Optional(Text),
  timeZone: Type.Optional(Text),
  cwd: Type.Optional(Text),
  /** The launch's flags, by name, as they were typed. */
  flags: Type.Optional(Type.Record(Type.String(), Type.String())),
  lastRunAt: Type.Optional(Type.String()),
  lastRunId: Type.Optional(Type.String()),
  /** Which pi is launching it, and since when. */
  claim: Type.Optional(Type.Object({ pid: PositiveInteger(), host: Type.String(), at: Type.String() })),
});
export type Schedule = Static<typeof ScheduleSchema>;

const fileFormat = new Format(Type.Array(Type.Unknown()));
const scheduleFormat = new Format(ScheduleSchema);

function timeProblems(schedule: Schedule, root: string): string[] {
  const { nextRunAt, cron, intervalMs } = schedule;
  if (!parseTime(nextRunAt)) return [`${root}.nextRunAt must be an ISO time, but is ${JSON.stringify(nextRunAt)}.`];
  if (cron === undefined) return [];
  if (intervalMs !== undefined) return [`${root} has both cron and intervalMs. Keep one.`];
  try {
    nextCronTime(schedule, new Date());
    return [];
  } catch (error) {
    return [`${root}.cron or its timeZone is not valid: ${messageOf(error)}`];
  }
}

/** Other keys are kept. A misspelt "intervalMs" or "flags" would silently end the repeats or lift a cap. */
function misspeltKeys(schedule: Schedule, root: string): string[] {
  const known = Object.keys(ScheduleSchema.properties);
  return Object.keys(schedule).flatMap((key) => {
    const nearest = known.includes(key) ? "" : didYouMean(key, known);
    return nearest ? `${root}.${key} is not a known key.${nearest}` : [];
  });
}

const idOf = (entry: unknown) => String((entry as Partial<Schedule> | null)?.scheduleId ?? "");

export const dueTimeOf = ({ nextRunAt }: Schedule): Date => parseTime(nextRunAt) as Date;
export const isDue = (schedule: Schedule): boolean => schedule.enabled && dueTimeOf(schedule) <= new Date();

/** The file as it was when this was made. Within `change`, its entries may be edited in place. */
export class Schedules {
  readonly valid: Schedule[] = [];
  /** What is wrong with each of the others. */
  readonly problems: string[] = [];
  #entries: unknown[];

  constructor(agentDir: string) {
    const path = schedulesPath(agentDir);
    this.#entries = fileFormat.read(path) ?? [];
    const seen = new Set<string>();
    for (const [index, entry] of this.#entries.entries()) {
      const [root, id] = [`[${index}]`, idOf(entry)];
      const problems = scheduleFormat.problems(entry, root);
      if (problems.length === 0)
        problems.push(...[timeProblems, misspeltKeys].flatMap((check) => check(entry as Schedule, root)));
      if (id && seen.has(keyOf(id))) problems.push(`${root}.scheduleId is that of an earlier entry.`);
      seen.add(keyOf(id));
      if (problems.length === 0) this.valid.push(entry as Schedule);
      else this.problems.push(`${path}${id && `, schedule ${id}`}: ${problems.join(" ")}`);
    }
  }

  /** Reads, edits and writes the file while no other pi can. */
  static change<T>(agentDir: string, edit: (schedules: Schedules) => T): Promise<T> {
    const path = schedulesPath(agentDir);
    return withLock(path, () => {
      const schedules = new Schedules(agentDir);
      const before = JSON.stringify(schedules.#entries);
      const result = edit(schedules);
      if (JSON.stringify(schedules.#entries) !== before) writeJson(path, schedules.#entries);
      return result;
    });
  }

  get(id: string): Schedule | undefined {
    return this.valid.find(({ scheduleId }) => keyOf(scheduleId) === keyOf(id));
  }

  /** Broken entries count too. */
  has(id: string): boolean {
    return this.#entries.some((entry) => keyOf(idOf(entry)) === keyOf(id));
  }

  add(schedule: Schedule): void {
    this.#entries.push(schedule);
  }

  remove(id: string): void {
    if (!this.has(id)) {
      throw new WorkflowError("not_found", `There is no schedule "${id}".${didYouMean(id, this.#entries.map(idOf))}`);
    }
    this.#entries = this.#entries.filter((entry) => keyOf(idOf(entry)) !== keyOf(id));
  }
}
