// Times, intervals and cron lines.
import { Cron } from "croner";
import { parseDuration, UNITS } from "../common/duration.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";

export interface Repeat {
  intervalMs?: number | undefined;
  cron?: string | undefined;
  /** The zone of the cron line. cron itself often starts pi with another TZ than the user's shell has. */
  timeZone?: string | undefined;
}

export const MAX_INTERVAL_MS = 3660 * UNITS.d;
const INTERVAL = /^(?:\d+(?:\.\d+)?\s?[wdhms]\s?)+$/i;
const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d(?::?\d\d)?)?)?$/i;

export const localZone = (): string => Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";

/** An ISO time, which is local if it has no zone. Undefined for anything else, and for a day that does not exist. */
export function parseTime(text: string): Date | undefined {
  const [, day = "", clock = "00:00", zone = ""] = ISO_TIME.exec(text.trim()) ?? [];
  // Date takes a bare day for UTC, wants the minutes of an offset, and makes 30 February a day in March.
  const time = new Date(`${day}T${clock}${zone.toUpperCase().replace(/^[+-]\d\d$/, "$&:00")}`);
  return day && !Number.isNaN(time.getTime()) && new Date(day).toISOString().startsWith(day) ? time : undefined;
}

/** Throws croner's own error if the line or the zone is malformed. */
export function nextCronTime({ cron = "", timeZone }: Repeat, after: Date): Date | undefined {
  // croner would take it for a date.
  if (cron.includes(":")) throw new Error('a cron line has no ":"');
  return new Cron(cron.trim(), { timezone: timeZone, mode: "5-or-6-parts" }).nextRun(after) ?? undefined;
}

/** The first time after `now`, however many were missed. An interval keeps its rhythm, and a single time has none. */
export function nextTime(repeat: Repeat, due: Date, now: Date): Date | undefined {
  const { intervalMs, cron } = repeat;
  if (cron !== undefined) return nextCronTime(repeat, now);
  if (intervalMs === undefined) return undefined;
  return new Date(due.getTime() + (Math.floor((now.getTime() - due.getTime()) / intervalMs) + 1) * intervalMs);
}

const mistake = (typed: string, why: string) => new WorkflowError("usage", `<when> is "${typed}", ${why}`);

function parseInterval(typed: string): number {
  if (typed.includes("M")) throw mistake(typed, 'and "M" may mean months. Write "m" for minutes, or use a cron line.');
  const total = parseDuration(typed) ?? 0;
  if (total < UNITS.s || total > MAX_INTERVAL_MS) throw mistake(typed, "but an interval is from 1s to ten years.");
  return total;
}

function parseCron(typed: string, now: Date): Repeat & { first: Date } {
  const repeat = { cron: typed.replace(/\s+/g, " "), timeZone: localZone() };
  let first: Date | undefined;
  try {
    first = nextCronTime(repeat, now);
  } catch (error) {
    throw mistake(typed, `which is no cron line: ${messageOf(error)}`);
  }
  if (!first) throw mistake(typed, "a time that never comes.");
  return { ...repeat, first };
}

/** `args` is what was typed after it, where the rest of an unquoted time would silently end up. */
export function parseWhen(when: string, now: Date, args = ""): Repeat & { first: Date } {
  const typed = when.trim();
  const isCut = ISO_TIME.test(typed)
    ? /^(\d\d?:\d\d|[ap]m|utc|z|[+-]\d\d:?\d\d)(:\d\d)?(\s|$)/i.test(args)
    : INTERVAL.test(typed) && INTERVAL.test(args);
  if (isCut)
    throw mistake(typed, "and the args look like the rest of it. Write it as one word: 2030-01-31T09:00, 1h30m.");
  const time = parseTime(typed);
  if (time) return { first: time };
  if (ISO_TIME.test(typed)) throw mistake(typed, "but there is no such day or time.");
  if (INTERVAL.test(typed)) {
    const intervalMs = parseInterval(typed);
    return { first: new Date(now.getTime() + intervalMs), intervalMs };
  }
  if (typed.startsWith("@") || typed.split(/\s+/).length > 3) return parseCron(typed, now);
  throw mistake(
    typed,
    'but must be an ISO time (2030-01-31T09:00), an interval (6h) or a cron line in quotes ("0 9 * * 1-5").',
  );
}

/** In the local zone, which it names: "2030-01-31 09:00 Europe/Berlin (GMT+1)". */
export function describeTime(time: Date): string {
  const parts = new Intl.DateTimeFormat("en-US", { timeZoneName: "shortOffset" }).formatToParts(time);
  const clock = new Date(time.getTime() - time.getTimezoneOffset() * UNITS.m).toISOString().slice(0, 19);
  return `${clock.replace("T", " ").replace(/:00$/, "")} ${localZone()} (${parts.at(-1)?.value})`;
}

export function describeRepeat({ intervalMs, cron, timeZone }: Repeat): string {
  if (cron !== undefined) return `cron "${cron}" in ${timeZone ?? localZone()}`;
  if (intervalMs === undefined) return "once";
  const [unit, length] = Object.entries(UNITS).find(([, size]) => intervalMs % size === 0) ?? ["ms", UNITS.ms];
  return `every ${intervalMs / length}${unit}`;
}
