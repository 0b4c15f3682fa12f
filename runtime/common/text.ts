import { distance as distanceOf } from "fastest-levenshtein";

export function clip(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength - 1).toWellFormed()}…`;
}

/** The start of a text on one line, as a label or a preview. */
export function headline(text: string, maxLength: number): string {
  const start = text.trimStart().slice(0, maxLength * 8);
  return clip(start.replace(/\s+/g, " ").trimEnd(), maxLength);
}

/** The first use of Intl costs a process 20 ms, which most counts can spare it. */
export const count = (amount: number, noun: string): string =>
  `${Math.abs(amount) < 1000 && Number.isInteger(amount) ? amount : amount.toLocaleString("en-US")} ${noun}${amount === 1 ? "" : noun.endsWith("ch") ? "es" : "s"}`;

/** The first few of a list, and how many more there are. */
export function someOf(names: readonly string[], shown = 5): string {
  const more = names.length > shown ? ` and ${names.length - shown} more` : "";
  return names.slice(0, shown).join(", ") + more;
}

/** A sentence, with its leading space, that offers the nearest known word; nothing if none is near. */
export function didYouMean(word: string, known: Iterable<string>): string {
  const typed = word.slice(0, 100).toLowerCase();
  const [nearest] = [...known]
    .map((name) => ({ name, distance: distanceOf(typed, name.toLowerCase()) }))
    .filter(({ distance }) => distance <= Math.max(2, typed.length / 3) && distance < typed.length)
    .sort((a, b) => a.distance - b.distance);
  return nearest ? ` Did you mean "${nearest.name}"?` : "";
}

/** The known key that this one is a slip for: in another case, with other separators, or a letter or two off. */
export function slipFor(key: string, known: readonly string[]): string | undefined {
  const bare = (name: string) =>
    name
      .slice(0, 100)
      .toLowerCase()
      .replace(/[\s_-]/g, "");
  return known.find((name) => distanceOf(bare(key), bare(name)) <= (name.length > 6 ? 2 : 1));
}

export function duration(milliseconds: number): string {
  if (milliseconds < 1000) return `${Math.round(milliseconds)}ms`;
  const seconds = Math.floor(milliseconds / 1000);
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const rest = (amount: number, unit: string) => (amount > 0 ? `${String(amount).padStart(2, "0")}${unit}` : "");
  if (hours > 0) return `${hours}h${rest(minutes, "m")}`;
  return minutes > 0 ? `${minutes}m${rest(seconds % 60, "s")}` : `${seconds}s`;
}

const localIso = (at: number) => new Date(at - new Date(at).getTimezoneOffset() * 60_000).toJSON() ?? "unknown";

/** "2025-03-09" in the user's time zone. */
export const localDate = (at: number): string => localIso(at).slice(0, 10);

/** "14:32:05" in the user's time zone, with the date unless it is today. */
export function localTime(at: number): string {
  const [date, time = ""] = localIso(at).split(/[T.]/);
  return date === localDate(Date.now()) ? time : `${date} ${time}`;
}

/** A long list of names, written with spaces between them. */
export const words = (...lines: string[]): string[] => lines.join(" ").split(" ");

export const dollars = (amount: number): string => `$${amount.toFixed(amount > 0 && amount < 0.01 ? 4 : 2)}`;

/** "$1.20", or "$1.20 + ~$0.30" with what providers did not report. */
export const cost = ({ costUsd = 0, estimatedUsd = 0 }: { costUsd?: number; estimatedUsd?: number }): string =>
  dollars(costUsd) + (estimatedUsd >= 0.0001 ? ` + ~${dollars(estimatedUsd)}` : "");

/** The source of a regular expression that matches just this text. */
export const literally = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
