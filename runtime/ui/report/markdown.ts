// An agent's Markdown, made safe to show: no raw HTML, no image, and links only to the web.
import { Marked, type Token } from "marked";
import { runWithin } from "../../common/time-limit.ts";
import { printable } from "../text.ts";

const PARSE_TIMEOUT_MS = 3000;

export const isWebAddress = (href: string) => /^https?:\/\//i.test(href);

/** Some texts take the parser hours, or nest deeper than its stack. Those give undefined. */
export function bounded<T>(work: () => T): T | undefined {
  try {
    return runWithin(PARSE_TIMEOUT_MS, work);
  } catch {
    return undefined;
  }
}

/** A code block that nothing in the text can close. */
export function fenced(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}\n${printable(text)}\n${fence}`;
}

const reader = new Marked();

function safeBlock(block: Token): string {
  // It may have been left open.
  if (block.type === "code") return `\n${fenced(block.text)}\n\n`;
  let isSafe = true;
  reader.walkTokens([block], (token) => {
    if (token.type === "html" || token.type === "image") isSafe = false;
    if ((token.type === "link" || token.type === "def") && !isWebAddress(token.href)) isSafe = false;
  });
  return isSafe ? block.raw : `\n${fenced(block.raw.trimEnd())}\n\n`;
}

/** For a viewer that we do not control: a block with HTML, an image or another kind of link becomes code. */
export const safeMarkdown = (text: string): string =>
  bounded(() => reader.lexer(printable(text)).map(safeBlock).join("").trim()) ?? fenced(text);
