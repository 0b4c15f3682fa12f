// An agent's Markdown, made safe to show: no raw HTML, no image, and links only to the web.
import { Marked, type Token } from "marked";
import { runWithin } from "../../common/time-limit.ts";
import { printable } from "../text.ts";
import { Html, html, pre } from "./html.ts";

const PARSE_TIMEOUT_MS = 3000;

const isWebAddress = (href: string) => /^https?:\/\//i.test(href);

/** Some texts take the parser hours, or nest deeper than its stack. Those give undefined. */
function bounded(work: () => string): string | undefined {
  try {
    return runWithin(PARSE_TIMEOUT_MS, work);
  } catch {
    return undefined;
  }
}

const toHtml = new Marked({
  breaks: true,
  // What would be a tag is then text.
  tokenizer: {
    html: () => undefined,
    tag: () => undefined,
  },
  renderer: {
    link({ href, tokens }) {
      const label = new Html(this.parser.parseInline(tokens));
      return (isWebAddress(href) ? html`<a href="${href}" rel="noreferrer">${label}</a>` : html`${label} (${href})`)
        .markup;
    },
    image: ({ href, text }) => html`[image: ${text}] (${href})`.markup,
  },
});

export function markdownAsHtml(text: string): Html {
  const markup = bounded(() => toHtml.parse(printable(text), { async: false }));
  return markup === undefined ? pre(text) : html`<div class="card prose">${new Html(markup)}</div>`;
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
