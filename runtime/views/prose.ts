// An agent's Markdown as a tree of a few harmless elements: no raw HTML, no image, and links only to the web.
import { Marked, type MarkedToken, type Token, type Tokens } from "marked";
import { bounded, isWebAddress } from "../ui/report/markdown.ts";

type Tag = "p" | "h3" | "h4" | "ul" | "ol" | "li" | "blockquote" | "pre" | "code" | "em" | "strong" | "del";
type TableTag = "table" | "thead" | "tbody" | "tr" | "th" | "td";
export type Prose = string | { tag: Tag | TableTag | "a" | "br" | "hr"; href?: string; start?: number; has: Prose[] };

const MAX_DEPTH = 40;

// What would be a tag is then text.
const reader = new Marked({ breaks: true, tokenizer: { html: () => undefined, tag: () => undefined } });

function nodesOf(token: MarkedToken, depth: number): Prose[] {
  if (depth > MAX_DEPTH) return [token.raw];
  const all = (tokens: Token[] = []) => tokens.flatMap((inner) => nodesOf(inner as MarkedToken, depth + 1));
  const row = (cells: Tokens.TableCell[], tag: "th" | "td"): Prose => ({
    tag: "tr",
    has: cells.map((cell) => ({ tag, has: all(cell.tokens) })),
  });
  switch (token.type) {
    case "space":
    case "def":
      return [];
    case "paragraph":
      return [{ tag: "p", has: all(token.tokens) }];
    case "heading":
      return [{ tag: token.depth <= 2 ? "h3" : "h4", has: all(token.tokens) }];
    case "blockquote":
    case "em":
    case "strong":
    case "del":
      return [{ tag: token.type, has: all(token.tokens) }];
    case "br":
    case "hr":
      return [{ tag: token.type, has: [] }];
    case "code":
      return [{ tag: "pre", has: [token.text] }];
    case "codespan":
      return [{ tag: "code", has: [token.text] }];
    case "list":
      return [
        token.ordered
          ? { tag: "ol", start: +token.start, has: all(token.items) }
          : { tag: "ul", has: all(token.items) },
      ];
    case "list_item":
      return [{ tag: "li", has: all(token.tokens) }];
    case "table": {
      const body = token.rows.map((cells) => row(cells, "td"));
      return [
        {
          tag: "table",
          has: [
            { tag: "thead", has: [row(token.header, "th")] },
            { tag: "tbody", has: body },
          ],
        },
      ];
    }
    case "link":
      return isWebAddress(token.href)
        ? [{ tag: "a", href: token.href, has: all(token.tokens) }]
        : [...all(token.tokens), ` (${token.href})`];
    case "image":
      return [`[image: ${token.text}] (${token.href})`];
    case "text":
      return token.tokens ? all(token.tokens) : [token.text];
    case "escape":
      return [token.text];
    default:
      return [token.raw];
  }
}

export const proseOf = (text: string): Prose[] =>
  bounded(() => reader.lexer(text).flatMap((token) => nodesOf(token as MarkedToken, 0))) ?? [
    { tag: "pre", has: [text] },
  ];
