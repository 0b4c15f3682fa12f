import { printable } from "../text.ts";

/** Markup that we wrote. Anything else that is put into a template is text. */
export class Html {
  readonly markup: string;

  constructor(markup: string) {
    this.markup = markup;
  }
}

export type Content = Html | string | number | false | undefined | Content[];

function markupOf(content: Content): string {
  if (content instanceof Html) return content.markup;
  if (Array.isArray(content)) return content.map(markupOf).join("");
  if (content === false || content === undefined) return "";
  return printable(String(content)).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

export const html = (parts: TemplateStringsArray, ...contents: Content[]): Html =>
  new Html(parts.reduce((markup, part, index) => markup + markupOf(contents[index - 1]) + part));

export const section = (id: string, title: string, content: Content): Html =>
  html`<section id="${id}"><h2>${title}</h2>${content}</section>\n`;

export const percent = (part: number, whole: number): string => `${whole > 0 ? ((part / whole) * 100).toFixed(2) : 0}%`;

/** The parser drops one newline after the tag, so that is ours and not the text's. */
export const pre = (text: Content): Html => html`<pre>\n${text}</pre>`;
