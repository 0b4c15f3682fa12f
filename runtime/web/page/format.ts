import { duration } from "../../common/text.ts";

export { count } from "../../common/text.ts";
export { dollars, joinFacts, tokens } from "../../ui/text.ts";

export const number = (amount: number) => amount.toLocaleString("en-US");

/** For amounts that stand in a column, most of which are below a cent or two. */
export const fineDollars = (amount: number) => `$${amount.toFixed(amount < 1 ? 4 : 2)}`;

export const span = (milliseconds: number) =>
  milliseconds >= 1000 && milliseconds < 10_000 ? `${(milliseconds / 1000).toFixed(1)}s` : duration(milliseconds);

export const percent = (part: number, whole: number) => `${whole > 0 ? Math.min(100, (part / whole) * 100) : 0}%`;

export const folderName = (path: string) => path.split(/[\\/]/).findLast(Boolean) ?? path;

const moments = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
export const moment = (at: number) => (at > 0 ? moments.format(at) : "");

export function ago(at: number, now: number): string {
  const minutes = Math.floor((now - at) / 60_000);
  if (!at) return "";
  if (minutes < 60) return minutes < 1 ? "just now" : `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

export const textOf = (value: unknown, indent?: number): string =>
  typeof value === "string" ? value : (JSON.stringify(value, null, indent) ?? "");

/** Whether a text has all the words of a search. */
export function searchFor(query: string): (text: string) => boolean {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.length === 0 || words.every((word) => text.toLowerCase().includes(word));
}

export const classes = (...names: (string | false | undefined)[]) => names.filter(Boolean).join(" ");
