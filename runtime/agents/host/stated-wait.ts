// How long a provider says to wait, in its headers, its fields or its words.
import type { ProviderError } from "./provider-error.ts";

const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;
const UNIT_MS = { ms: 1, s: 1000, m: MINUTE, h: 60 * MINUTE, d: DAY, w: 7 * DAY };
/** A time of day that has only just passed is today's: clocks differ, and providers round. */
const JUST_PASSED_MS = 10 * MINUTE;
const MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

const SPAN = String.raw`(\d+(?:\.\d+)?) ?(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|weeks?)(?![a-z])`;
const LEAD = String.raw`\b(?:try again|retry(?:ing)?|wait|resets?|regain access|available again)(?: (?:in|after|for|at|on|about|approximately|until))*:? ~?`;
const SPOKEN_SPAN = new RegExp(`${LEAD}((?:${SPAN},? ?(?:and )?)+)`, "i");
const DATE = String.raw`(?<year>\d{4})-(?<month>\d\d)-(?<day>\d\d)(?:T| at | )|(?<monthName>${MONTHS.join("|")})[a-z]* (?<dayOfMonth>\d\d?)(?:st|nd|rd|th)?,? (?:(?<yearAfter>\d{4}),? )?(?:at )?`;
const TIME = String.raw`(?<hour>\d\d?)(?=:\d\d| ?[ap]m)(?::(?<minute>\d\d)(?::(?<second>\d\d)(?:\.\d+)?)?)? ?(?<half>[ap]m)?`;
const ZONE = String.raw` ?\(?(?:(?:UTC|GMT)?(?<offset>[+-]\d\d?(?::?\d\d)?)|(?<zone>[a-z]+(?:/[\w+-]+)+|(?:UTC|GMT|Z|[PMCE][SD]T)\b))`;
const SPOKEN_TIME = new RegExp(`${LEAD}(?:${DATE})?${TIME}(?:${ZONE})?`, "i");
const NAMED_ZONES: Record<string, string> = {
  Z: "UTC",
  PDT: "America/Los_Angeles",
  MDT: "America/Denver",
  CDT: "America/Chicago",
  EDT: "America/New_York",
};

/** "4.5s", "9m38.016s", "587 hours 33 minutes". */
function spanMs(text: string): number {
  const spans = [...text.toLowerCase().matchAll(new RegExp(SPAN, "g"))];
  const unitOf = (word: string) => (/^(ms|milli)/.test(word) ? "ms" : word[0]) as keyof typeof UNIT_MS;
  return spans.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * UNIT_MS[unitOf(unit)], 0);
}

/** A field or header may hold seconds, a Unix time in seconds or milliseconds, a span or a date. */
function untilMs(value: unknown, now: number): number {
  if (typeof value !== "number" && typeof value !== "string") return 0;
  const amount = Number(value);
  if (amount > 1e12) return amount - now;
  if (amount > 1e9) return amount * 1000 - now;
  return Number.isNaN(amount) ? spanMs(String(value)) || Date.parse(String(value)) - now : amount * 1000;
}

/** "+2", "-0530" or "+05:30". */
function offsetMs(offset: string): number {
  const [, sign, hours = 0, minutes = 0] = /([+-])(\d\d?):?(\d\d)?$/.exec(offset) ?? [];
  return (sign === "-" ? -MINUTE : MINUTE) * (Number(hours) * 60 + Number(minutes));
}

/** How far a zone's clocks are ahead of UTC at a moment. With no zone it is this machine's; NaN for an unknown one. */
function aheadMs(timeZone: string | undefined, moment: number): number {
  try {
    return offsetMs(new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" }).format(moment));
  } catch {
    return Number.NaN;
  }
}

/** The next moment at which a zone's clocks show the time, on the date if there is one. */
function momentOf(time: Record<string, string | undefined>, now: number): number {
  const { monthName, half, offset, zone } = time;
  const ahead = (moment: number) => (offset ? offsetMs(offset) : aheadMs(NAMED_ZONES[zone ?? ""] ?? zone, moment));
  const today = new Date(now + ahead(now));
  const statedYear = time.year ?? time.yearAfter;
  const statedDay = time.day ?? time.dayOfMonth;
  const year = Number(statedYear ?? today.getUTCFullYear());
  const month = monthName ? MONTHS.indexOf(monthName.toLowerCase()) : Number(time.month ?? today.getUTCMonth() + 1) - 1;
  const day = Number(statedDay ?? today.getUTCDate());
  const hour = half ? (Number(time.hour) % 12) + (/p/i.test(half) ? 12 : 0) : Number(time.hour);
  const on = (inYear: number, onDay: number) => {
    const shown = Date.UTC(inYear, month, onDay, hour, Number(time.minute ?? 0), Number(time.second ?? 0));
    // Twice, as the clocks may change between now and then.
    return shown - ahead(shown - ahead(shown));
  };
  const moment = on(year, day);
  if (statedYear || moment > now - JUST_PASSED_MS) return moment;
  return statedDay ? on(year + 1, day) : on(year, day + 1);
}

function spokenMs({ wording, codes }: ProviderError, now: number): number {
  const time = SPOKEN_TIME.exec(wording)?.groups;
  if (!time) return spanMs(SPOKEN_SPAN.exec(wording)?.[1] ?? "");
  // Z.ai gives Beijing's time without saying so.
  const zone = time.zone ?? (/\b13(08|10)\b/.test(codes) ? "Asia/Shanghai" : undefined);
  const wait = momentOf({ ...time, zone }, now) - now;
  return wait <= 0 && wait > -JUST_PASSED_MS ? MINUTE : wait;
}

const isWait = (milliseconds: number) => milliseconds > 0 && milliseconds < 400 * DAY;

/** A wait that the provider asks of this very request. */
export function statedWaitMs(error: ProviderError, now: number): number | undefined {
  const { headers, parts } = error;
  const fields = parts.flatMap((part) => [part.resets_in_seconds, part.resets_at, part.retryDelay, part.retry_after]);
  const given = [headers["retry-after"], ...fields].map((value) => untilMs(value, now));
  return [Number(headers["retry-after-ms"]), ...given, spokenMs(error, now)].find(isWait);
}

/** When the last of the used-up limits resets. Any response may have these headers, so they never prove a limit. */
export function limitResetMs({ headers }: ProviderError, now: number): number | undefined {
  const isUsedUp = (name: string) => {
    const left = headers[name.replace("reset", "remaining")] ?? headers[name.replace("reset", "status")];
    return left === undefined || left === "0" || left === "rejected";
  };
  const names = Object.keys(headers).filter((name) => /rate-?limit.*-reset/.test(name) && isUsedUp(name));
  // Anthropic sums up a subscription's windows in one header.
  const unified = names.filter((name) => name.endsWith("-unified-reset"));
  const waits = (unified.length > 0 ? unified : names).map((name) => untilMs(headers[name], now)).filter(isWait);
  return waits.length > 0 ? Math.max(...waits) : undefined;
}

/** Google's daily quotas start again at midnight, Pacific time. */
export function googleDayEndMs(now: number): number {
  return momentOf({ hour: "24", zone: "America/Los_Angeles" }, now) - now;
}
