import { DEFAULT_MAX_BYTES, truncateHead } from "@earendil-works/pi-coding-agent";

/** So many characters fit a page, whatever they are. */
export const LONGEST_LINE = Math.floor(DEFAULT_MAX_BYTES / 4);
const PIECE = new RegExp(`.{1,${LONGEST_LINE}}`, "gsu");

/** One page of a long output, which says how to get the next as pi's read does. A line too long for a page is broken. */
export function pageOf(output: string, offset = 1): string {
  const lines = output.split("\n").flatMap((line) => (line.length > LONGEST_LINE ? (line.match(PIECE) ?? []) : line));
  if (offset > lines.length) throw new Error(`Offset ${offset} is beyond the end (${lines.length} lines in all).`);
  const { content, truncated, outputLines } = truncateHead(lines.slice(offset - 1).join("\n"));
  if (!truncated) return content;
  const next = offset + outputLines;
  return `${content}\n\n[Showing lines ${offset}-${next - 1} of ${lines.length}. Use offset=${next} to continue.]`;
}
