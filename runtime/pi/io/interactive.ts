// pi's terminal and RPC modes: a person is there, and the conversation goes on while runs do.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Io } from "../../commands/io.ts";
import type { Ask } from "../../engine/host.ts";
import { resultMessageOf } from "../../ui/result.ts";
import { printable } from "../../ui/text.ts";
import type { Widget } from "../../ui/widget.ts";
import { RESULT_MESSAGE } from "../names.ts";
import { askInDialog } from "./questions.ts";

export type Notify = (text: string, level: "info" | "warning" | "error") => void;

/** `echo` also gets all that is said, for a screen that covers the transcript. */
export function interactiveIo(pi: ExtensionAPI, ctx: ExtensionContext, widget: Widget, echo?: Notify): Io {
  const notify: Notify = (text, level) => {
    ctx.ui.notify(text, level);
    echo?.(text, level);
  };
  const warn = (text: string) => notify(printable(text), "warning");
  return {
    isAttended: true,
    async answer(text, data, asJson = false) {
      const shown = asJson ? JSON.stringify(data, null, 2) : printable(text);
      notify(ctx.mode === "tui" ? printable(shown) : shown, "info");
    },
    progress: (text) => notify(printable(text), "info"),
    warn,
    fail: (message) => notify(printable(message), "error"),
    decline: (message) => notify(printable(message), "info"),
    log() {},
    setExitCode() {},
    async printOutcome() {},
    confirm(question, details, attachment) {
      if (attachment !== undefined) notify(printable(attachment), "info");
      return ctx.ui.confirm(printable(question), printable(details));
    },
    choose: async (question, options) => (await ctx.ui.select(printable(question), options)) ?? null,
    ask: ((question, signal) => askInDialog(question, ctx, widget, warn, signal)) as Ask,
    waitFor: async () => undefined,
    follow: async () => undefined,
    deliver(outcome, startsTurn) {
      const message = { customType: RESULT_MESSAGE, display: true, ...resultMessageOf(outcome) };
      pi.sendMessage(message, { triggerTurn: startsTurn, deliverAs: "followUp" });
    },
    showWidget: () => widget.attach(ctx),
  };
}
