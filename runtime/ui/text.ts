import { dollars, duration } from "../common/text.ts";

export { cost, dollars } from "../common/text.ts";

// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is the point
const CONTROLS = /[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;

function spell(control: string): string {
  const code = control.charCodeAt(0);
  return code > 0xff ? `\\u${code.toString(16)}` : `\\x${code.toString(16).padStart(2, "0")}`;
}

/** Text that a terminal shows and does not obey. Newlines and tabs stay. */
export const printable = (text: string): string =>
  text.toWellFormed().replaceAll("\r\n", "\n").replace(CONTROLS, spell);

/** The same, on one line. */
export const printableLine = (text: string): string => printable(text).replace(/[\n\t]+/g, " ");

export function tokens(amount: number): string {
  if (amount < 1000) return String(amount);
  const [scaled, unit] = amount < 999_500 ? [amount / 1e3, "k"] : [amount / 1e6, "M"];
  return `${scaled < 9.95 ? scaled.toFixed(1).replace(/\.0$/, "") : Math.round(scaled)}${unit}`;
}

export const cacheSaving = (amount: number): string | false => amount >= 0.0001 && `the cache saved ${dollars(amount)}`;

/** It says so too if a run has paid more. */
export const economySaving = (amount: number | undefined): string | false =>
  amount !== undefined &&
  (amount < -0.0001 ? `economy cost ${dollars(-amount)} more` : `economy saved ${dollars(Math.max(0, amount))}`);

export const joinFacts = (facts: (string | false | undefined)[]): string => facts.filter(Boolean).join(" · ");

/** As one word of a /workflow line. */
export const quoted = (word: string): string =>
  /^[^\s"'-]\S*$/.test(word) ? word : word.includes('"') ? `'${word}'` : `"${word}"`;

export const RESULT_HEADING = "\n\nResult:\n";

/** Whole seconds, so that a clock on screen does not flicker. */
export const clock = (milliseconds: number): string => (milliseconds < 1000 ? "0s" : duration(milliseconds));

export const diffKindOf = (line: string) =>
  /^(diff |index |--- (a\/|"|\/dev)|\+\+\+ (b\/|"|\/dev))/.test(line)
    ? "file"
    : ({ "+": "added", "-": "removed", "@": "hunk" } as const)[line.charAt(0)] || "context";
