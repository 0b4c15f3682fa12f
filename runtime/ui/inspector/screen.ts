import type { ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import type { TuiMouseEvent } from "@earendil-works/pi-tui";
import { screenHeight } from "../frame.ts";
import { keyOf } from "../pager.ts";
import type { Inspector } from "./inspector.ts";

/** However fast a run's events come, this is how often it is drawn. */
const REDRAW_MS = 200;

/**
 * Gives the /workflow line that the inspector stepped aside for, or nothing when it is closed. It takes the editor's
 * place and is no overlay, under which another dialog could take the keys unseen.
 */
export function showInspector(ui: ExtensionUIContext, inspector: Inspector): Promise<string | undefined> {
  return ui.custom((tui, theme, keybindings, done) => {
    const timer = setInterval(() => tui.requestRender(), REDRAW_MS).unref();
    inspector.leave = done;
    inspector.invalidate();
    const screen = {
      focused: false,
      capturesViewportInput: true,
      render(width: number): string[] {
        if (inspector.prompt?.input) inspector.prompt.input.focused = screen.focused;
        return inspector.render(theme, width, screenHeight(tui.terminal.rows));
      },
      handleInput(data: string) {
        inspector.press(keyOf(data, keybindings), data);
        setImmediate(() => tui.requestRender());
      },
      handleMouse({ wheelDelta }: TuiMouseEvent) {
        if (wheelDelta) inspector.scroll(wheelDelta);
        return wheelDelta ? { handled: true } : undefined;
      },
      invalidate: () => inspector.invalidate(),
      dispose: () => clearInterval(timer),
    };
    return screen;
  });
}
