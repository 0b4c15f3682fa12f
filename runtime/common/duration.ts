export const UNITS = { w: 604_800_000, d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

const PART = /(\d+(?:\.\d+)?)\s?(ms|[wdhms])\s?/gi;

/** "90s", "1.5h" or "1h 30m" in milliseconds. Undefined for anything else, such as a number with no unit. */
export function parseDuration(typed: string): number | undefined {
  const text = typed.trim();
  if (!text || text.length > 100 || text.replace(PART, "")) return undefined;
  const parts = [...text.toLowerCase().matchAll(PART)];
  return Math.round(
    parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * UNITS[unit as keyof typeof UNITS], 0),
  );
}
