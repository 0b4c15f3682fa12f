// The output of pi -p, with the dialogs of a UI: `pi-workflow` shows them on its terminal, or through its MCP client.
import type { ExtensionAPI, ExtensionContext, ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import type { Dialog, Request } from "../../bridge/protocol.ts";
import { printable } from "../../ui/text.ts";
import type { Widget } from "../../ui/widget.ts";
import { headlessIo } from "../io/headless.ts";
import { interactiveIo } from "../io/interactive.ts";
import type { PiIo as Io } from "../io/io.ts";
import { showDialog } from "./channel.ts";

const ERASE_LINE = "\r\x1b[2K";

/** Dialogs come one at a time. While one is open, progress is held back: it would overwrite what is being typed. */
function sharedTerminal() {
  const { stderr } = process;
  let held: string[] | undefined;
  let queue: Promise<unknown> = Promise.resolve();
  function write(text: string): void {
    if (!held) stderr.write(text);
    else if (text.includes("\n")) held.push(text);
  }
  async function showNow(dialog: Dialog, signal?: AbortSignal) {
    if (stderr.isTTY && process.env.TERM !== "dumb") stderr.write(ERASE_LINE);
    held = [];
    const answer = await showDialog(dialog, signal);
    stderr.write(held.join(""));
    held = undefined;
    return answer ?? undefined;
  }
  return {
    progress: Object.create(stderr, { write: { value: write } }) as NodeJS.WriteStream,
    show(text: string, choices?: string[], signal?: AbortSignal) {
      const answer = queue.then(() => showNow({ text: printable(text), choices }, signal));
      queue = answer;
      return answer;
    },
  };
}

/** With `--yes`, only a script's questions are asked. For the rest, the rules of a pi with no UI hold. */
export function askingIo(pi: ExtensionAPI, ctx: ExtensionContext, widget: Widget, request: Request): Io {
  const { progress, show } = sharedTerminal();
  const headless = headlessIo(pi, ctx, progress);
  const ui: ExtensionUIContext = {
    ...ctx.ui,
    select: (title, choices, options) => show(title, choices, options?.signal),
    confirm: async (title, text, options) =>
      (await show(`${title}\n${text}`, ["Yes", "No"], options?.signal)) === "Yes",
    input: (title, _placeholder, options) => show(title, undefined, options?.signal),
    // It is opened only for reading.
    editor: (title, text) => show(`${title}\n\n${text}`, ["Back"]).then(() => undefined),
    notify: headless.warn,
  };
  const { ask, confirm, choose } = interactiveIo(pi, Object.create(ctx, { ui: { value: ui } }), widget);
  if (request.type !== "command") {
    // An MCP client may answer a dialog by itself.
    const askClient: Io["ask"] = (question, signal) =>
      (question.type === "raise_ceiling" ? headless.ask : ask)(question, signal);
    return { ...headless, isAttended: true, ask: askClient, confirm, choose };
  }
  if (!request.hasYes) return { ...headless, isAttended: true, ask, confirm, choose };
  return {
    ...headless,
    isAttended: true,
    ask: (question, signal) => (question.type === "ask_user" ? ask : headless.ask)(question, signal),
  };
}
