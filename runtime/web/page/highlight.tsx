import { common, createLowlight } from "lowlight";
import type { ComponentChildren } from "preact";

/** Grammars are regular expressions, and minified code can hold one up for long. */
const MAX = { length: 100_000, line: 2000 };

const lowlight = createLowlight(common);
type Node = ReturnType<typeof lowlight.highlight>["children"][number];

/** The lines of a file's code, in colour if its name tells the language. */
export function highlighted(lines: string[], file: string): ComponentChildren[] {
  const [language = "", text] = [file.split(/[./]/).at(-1)?.toLowerCase(), lines.join("\n")];
  if (!lowlight.registered(language) || text.length > MAX.length || lines.some((line) => line.length > MAX.line))
    return lines;
  const drawn: ComponentChildren[][] = [[]];
  function walk(node: Node, kind: string | undefined): void {
    if (node.type === "element")
      for (const child of node.children) walk(child, (node.properties.className as string[])[0]);
    if (node.type !== "text") return;
    for (const [nth, piece] of node.value.split("\n").entries()) {
      if (nth > 0) drawn.push([]);
      drawn.at(-1)?.push(kind ? <span class={kind}>{piece}</span> : piece);
    }
  }
  for (const node of lowlight.highlight(language, text).children) walk(node, undefined);
  return drawn;
}
