// A screen that tmux has captured in true colour, as a page that a browser can photograph.
import { visibleWidth } from "@earendil-works/pi-tui";
import { type Html, html } from "./html.ts";

type Style = Record<string, string>;

const SWITCHES: Record<number, Style> = {
  1: { "font-weight": "bold" },
  22: { "font-weight": "" },
  39: { color: "" },
  49: { background: "" },
};

function styleAfter(before: Style, codes: number[]): Style {
  const [code, ...rest] = codes;
  if (code === undefined) return before;
  if (code !== 38 && code !== 48) return styleAfter(code === 0 ? {} : { ...before, ...SWITCHES[code] }, rest);
  return styleAfter({ ...before, [code === 38 ? "color" : "background"]: `rgb(${rest.slice(1, 4)})` }, rest.slice(4));
}

/** Each character has a cell of its own, so that a fallback font cannot shift the columns. */
function cellsOf(text: string, style: Style): Html[] {
  const rules = Object.entries(style).map(([name, value]) => `${name}:${value}`);
  return [...new Intl.Segmenter().segment(text)].map(
    ({ segment }) => html`<span style="width:${visibleWidth(segment) * 9}px;${rules.join(";")}">${segment}</span>`,
  );
}

export function drawTerminal(captured: string, { from = 0, to = Number.POSITIVE_INFINITY, isLight = false } = {}) {
  let style: Style = {};
  const lines = captured.split("\n").map((line) =>
    line.split("\x1b[").map((part, index) => {
      const end = index === 0 ? -1 : part.indexOf("m");
      if (end >= 0) style = styleAfter(style, part.slice(0, end).split(";").map(Number));
      return cellsOf(part.slice(end + 1), style);
    }),
  );
  const colours = isLight ? "background:#fff;color:#222" : "background:#16181d;color:#d8dce3";
  return html`<style>span { display: inline-block; vertical-align: top }</style>
<pre style="display:inline-block;margin:0;padding:14px;font:15px/18px 'DejaVu Sans Mono',monospace;${colours}">${lines
    .slice(from, to)
    .map((line) => html`${line}\n`)}</pre>`.markup;
}
