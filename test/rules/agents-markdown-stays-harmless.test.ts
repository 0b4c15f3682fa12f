import assert from "node:assert/strict";
import { test } from "node:test";
import { Marked } from "@earendil-works/pi-tui";
import * as fc from "fast-check";
import { safeMarkdown } from "../../runtime/ui/report/markdown.ts";
import { proseOf } from "../../runtime/views/prose.ts";

const PIECES = [
  ...["<script>", "</script>", "<pre>", "<img src=x onerror=y>", "<!--", "<div>", "<javascript:x>", "<https://a.test>"],
  ...[
    "![a](https://a.test/a.png)",
    "[a](javascript:x)",
    "[a](JaVa&#115;cript:x)",
    "[a](data:text/html,x)",
    "[a](//a.test)",
  ],
  ...['[a](https://a.test/"onclick="x)', "[<b>](https://a.test)", "[r]", "![r]", "\n[r]: javascript:x\n"],
  ...["\n[r]: https://a.test\n", '```"><img>\n', "```", "~~~", "`", "\n", "\n\n", "- ", "> ", "# ", "    ", "**", "\\"],
  "|a|\n|-|\n|",
];
const texts = fc.array(fc.constantFrom(...PIECES), { maxLength: 10 }).map((pieces) => pieces.join(""));
const RUNS = { seed: 1, numRuns: 300 };
const HARMLESS =
  /^<\/?(p|h\d|ul|li|em|strong|del|br|hr|pre|blockquote|table|thead|tbody|tr|th|td|a|code|div)( class="[^"]*"| href="https:\/\/[^"]*"( rel="noreferrer"| title="[^"]*")?)?>$/;

function assertHarmless(markup: string) {
  for (const [tag] of markup.matchAll(/<[^>]*>?/g)) assert.match(tag, HARMLESS, markup);
}

const markupOf = (node) =>
  typeof node === "string"
    ? node.replace(/[<>]/g, "_")
    : `<${node.tag}${node.href ? ` href="${encodeURI(node.href)}"` : ""}>${node.has.map(markupOf).join("")}</${node.tag}>`;
const onPage = (text: string) => proseOf(text).map(markupOf).join("");

test("Markdown on the page brings no markup of its own, no image and no link but to the web", async () => {
  await fc.assert(
    fc.property(texts, (text) => assertHarmless(onPage(text))),
    RUNS,
  );
  assert.equal(
    onPage("[a](https://a.test) Map<K> & `<b>`"),
    '<p><a href="https://a.test">a</a> Map_K_ & <code>_b_</code></p>',
  );
});

test("nor does it in the Markdown report, under a viewer that allows HTML, and what follows it stays outside", async () => {
  await fc.assert(
    fc.property(texts, (text) => {
      const markup = new Marked().parse(`${safeMarkdown(text)}\n\n## Next`, { async: false });
      assertHarmless(markup);
      assert.ok(markup.endsWith("<h2>Next</h2>\n"), markup);
    }),
    RUNS,
  );
});

test("Markdown that nests too deeply is shown as it is", () => {
  assert.match(onPage(`${"> ".repeat(20_000)}deep`), /^<pre>.*deep<\/pre>$/s);
});
