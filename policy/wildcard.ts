/** Whether the text is these pieces in order, with anything between two of them. It never backtracks. */
export function matchesPieces([first = "", ...middle]: readonly string[], text: string): boolean {
  const last = middle.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let at = first.length;
  for (const piece of middle) {
    const found = text.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return text.length - last.length >= at && text.endsWith(last);
}

/** In a pattern, "*" stands for any text. */
export const isCovered = (name: string, patterns: readonly string[] = []): boolean =>
  patterns.some((pattern) => matchesPieces(pattern.split("*"), name));
