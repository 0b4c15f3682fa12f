export function clip(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength - 1).toWellFormed()}…`;
}

/** The start of a text on one line, as a label or a preview. */
export function headline(text: string, maxLength: number): string {
  const start = text.trimStart().slice(0, maxLength * 8);
  return clip(start.replace(/\s+/g, " ").trimEnd(), maxLength);
}

export const count = (amount: number, noun: string): string =>
  `${amount.toLocaleString("en-US")} ${noun}${amount === 1 ? "" : "s"}`;

/** The first few of a list, and how many more there are. */
export function someOf(names: readonly string[], shown = 5): string {
  const more = names.length > shown ? ` and ${names.length - shown} more` : "";
  return names.slice(0, shown).join(", ") + more;
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      const replaced = (row[j] as number) + (a[i] === b[j] ? 0 : 1);
      next.push(Math.min(replaced, (row[j + 1] as number) + 1, (next[j] as number) + 1));
    }
    row = next;
  }
  return row[b.length] as number;
}

/** A sentence, with its leading space, that offers the nearest known word; nothing if none is near. */
export function didYouMean(word: string, known: Iterable<string>): string {
  const typed = word.slice(0, 100).toLowerCase();
  const [nearest] = [...known]
    .map((name) => ({ name, distance: editDistance(typed, name.toLowerCase()) }))
    .filter(({ distance }) => distance <= Math.max(2, typed.length / 3) && distance < typed.length)
    .sort((a, b) => a.distance - b.distance);
  return nearest ? ` Did you mean "${nearest.name}"?` : "";
}

export function duration(milliseconds: number): string {
  if (milliseconds < 1000) return `${Math.round(milliseconds)}ms`;
  const seconds = Math.floor(milliseconds / 1000);
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const rest = (amount: number, unit: string) => (amount > 0 ? `${String(amount).padStart(2, "0")}${unit}` : "");
  if (hours > 0) return `${hours}h${rest(minutes, "m")}`;
  return minutes > 0 ? `${minutes}m${rest(seconds % 60, "s")}` : `${seconds}s`;
}

/** "14:32:05" in the user's time zone, with the date unless it is today. */
export function localTime(at: number): string {
  // Sweden writes dates in the ISO order.
  const [date, time = ""] = new Date(at).toLocaleString("sv-SE").split(" ");
  return date === new Date().toLocaleDateString("sv-SE") ? time : `${date} ${time}`;
}
