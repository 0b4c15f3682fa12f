import { parseDuration } from "../common/duration.ts";
import { WorkflowError } from "../common/errors.ts";
import { describeSpend } from "../ui/list-text.ts";
import { spendOf } from "../views/spend.ts";
import type { Reply } from "./io.ts";
import type { ParsedLine } from "./line.ts";
import type { Session } from "./session.ts";

/** A date means the start of that day here. */
function startOf(typed: string): number {
  const ago = parseDuration(typed);
  if (ago !== undefined) return Math.max(0, Date.now() - ago);
  const [year, month, day] = /^(\d{4})-(\d\d?)-(\d\d?)$/.exec(typed.trim())?.slice(1).map(Number) ?? [];
  const date = new Date(year ?? Number.NaN, (month ?? 0) - 1, day);
  if (date.getDate() === day && date.getMonth() + 1 === month) return date.getTime();
  throw new WorkflowError(
    "usage",
    `--since takes a time such as 7d or 12h, or a date such as 2026-03-01, but is "${typed}".`,
  );
}

export async function spend({ flags }: ParsedLine, { places }: Session): Promise<Reply> {
  const since = flags.get("since");
  const view = spendOf(places.agentDir, since === undefined ? undefined : startOf(since));
  return { text: describeSpend(view), view };
}
