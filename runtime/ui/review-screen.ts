// A question about a text that may be longer than the terminal, such as a diff. Enter does not answer it.
import type { ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import type { TuiMouseEvent } from "@earendil-works/pi-tui";
import type { Review } from "../engine/apply/questions.ts";
import { frame, type Hint, hintLine, screenHeight } from "./frame.ts";
import { confine } from "./layout.ts";
import { type Block, GAP, heading, keyOf, Pager, stepOf } from "./pager.ts";
import { applyKeys, excerptOf, factsOf, type Key } from "./review-text.ts";
import { printableLine } from "./text.ts";

export function reviewChanges<Answer>(ui: ExtensionUIContext, review: Review, keys: Key<Answer>[]): Promise<Answer> {
  const isWarning = (nth: number) => nth < review.warnings.length;
  const facts = factsOf(review).map((text, nth): Block => ({ text, color: isWarning(nth) ? "warning" : "text" }));
  return showChoice(ui, review.title, [...facts, GAP, { text: excerptOf(review, "screen"), form: "diff" }], keys);
}

export const reviewFile = async (ui: ExtensionUIContext, path: string, text: string): Promise<boolean> =>
  (await showChoice(ui, "Write this file?", [heading(path), { text: text.trimEnd() }], applyKeys(false))) === "yes";

function showChoice<Answer>(ui: ExtensionUIContext, title: string, blocks: Block[], keys: Key<Answer>[]) {
  // A narrow terminal drops the hints before the last one.
  const hints = keys.map(({ key, label }): Hint => [key, label]).toSpliced(-1, 0, ["↑↓ PgDn", "scroll"]);
  const pager = new Pager();
  return ui.custom<Answer>(
    (tui, ink, keybindings, decide) => {
      const height = () => screenHeight(tui.terminal.rows) - 3;
      return {
        capturesViewportInput: true,
        render(width: number): string[] {
          const lines = pager.render(blocks, ink, width - 4, height()).map((line) => ` ${line}`);
          const pane = { title, lines, width: width - 2, note: pager.position };
          return confine([...frame([pane], lines.length, ink), ` ${hintLine(hints, ink, width - 1)}`], width);
        },
        handleInput(data: string) {
          const key = keyOf(data, keybindings);
          const step = stepOf(key, height());
          const chosen = /^(q|escape)$/i.test(key) ? keys.at(-1) : keys.find((each) => each.key === key.toLowerCase());
          if (step) pager.move(step);
          else if (chosen) decide(chosen.answer);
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
