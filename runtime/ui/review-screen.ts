// A question about a text that may be longer than the terminal, such as a diff. Enter does not answer it.
import type { ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import type { TuiMouseEvent } from "@earendil-works/pi-tui";
import { frame, type Hint, hintLine, screenHeight } from "./frame.ts";
import { confine } from "./layout.ts";
import { type Block, keyOf, Pager, stepOf } from "./pager.ts";
import { printableLine } from "./text.ts";

const HINTS: Hint[] = [
  ["y", "yes"],
  ["n", "no"],
  ["↑↓ PgDn", "scroll"],
];

export function showReview(ui: ExtensionUIContext, title: string, blocks: Block[]): Promise<boolean> {
  const pager = new Pager();
  return ui.custom<boolean>(
    (tui, ink, keybindings, decide) => {
      const height = () => screenHeight(tui.terminal.rows) - 3;
      return {
        capturesViewportInput: true,
        render(width: number): string[] {
          const lines = pager.render(blocks, ink, width - 4, height()).map((line) => ` ${line}`);
          const pane = { title, lines, width: width - 2, note: pager.position };
          return confine([...frame([pane], lines.length, ink), ` ${hintLine(HINTS, ink, width - 1)}`], width);
        },
        handleInput(data: string) {
          const key = keyOf(data, keybindings);
          const step = stepOf(key, height());
          if (step) pager.move(step);
          else if (/^(y|n|q|escape)$/i.test(key)) decide(key.toLowerCase() === "y");
        },
        handleMouse({ wheelDelta }: TuiMouseEvent) {
          if (wheelDelta) pager.move(wheelDelta);
          return wheelDelta ? { handled: true } : undefined;
        },
        invalidate: () => pager.invalidate(),
      };
    },
    { blocked: { kind: "permission", message: printableLine(title) } },
  );
}
