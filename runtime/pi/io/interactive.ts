// pi's terminal and RPC modes: a person is there, and the conversation goes on while runs do.
import { BorderedLoader, type ExtensionAPI, type ExtensionContext } from "@earendil-works/pi-coding-agent";
import { askingThrough } from "../../commands/dialogs.ts";
import { type Reply, viewOf } from "../../commands/io.ts";
import type { ApplyFrontEnd } from "../../engine/apply/request.ts";
import { resultMessageOf } from "../../ui/result.ts";
import { printable, printableLine } from "../../ui/text.ts";
import type { Widget } from "../../ui/widget.ts";
import { RESULT_MESSAGE } from "../names.ts";
import type { PiIo } from "./io.ts";

export type Notify = (text: string, level: "info" | "warning" | "error") => void;

/** Not as a run's result, which the model would be sent. */
const textOf = (reply: Reply) =>
  "outcome" in reply ? resultMessageOf(reply.outcome, [], "person").content : reply.text;

/** `echo` also gets all that is said, for a screen that covers the transcript. */
export function interactiveIo(pi: ExtensionAPI, ctx: ExtensionContext, widget: Widget, echo?: Notify): PiIo {
  const notify: Notify = (text, level) => {
    ctx.ui.notify(text, level);
    echo?.(text, level);
  };
  const tell = (text: string) => notify(printable(text), "info");
  const warn = (text: string) => notify(printable(text), "warning");
  const isTerminal = ctx.mode === "tui";

  /** Escape ends it: tests can hang, and the checkout must not be written long after the person has left. */
  const watch: ApplyFrontEnd["watch"] = async (verify) => {
    const onStart = (argv: string[]) => tell(printableLine(`Verifying: ${argv.join(" ")}`));
    let verdict: Promise<void> | undefined;
    await ctx.ui.custom<void>((tui, theme, _keybindings, done) => {
      const loader = new BorderedLoader(tui, theme, "Verifying the changes on a copy…");
      verdict = verify({ signal: loader.signal, onStart });
      verdict.then(done, () => done());
      return loader;
    });
    return verdict;
  };

  return {
    ...askingThrough({
      dialogs: ctx.ui,
      screens: isTerminal ? ctx.ui : undefined,
      inFront: (dialog) => widget.giveWayTo(dialog),
      print: tell,
      warn,
    }),
    isAttended: true,
    showsLaunches: isTerminal,
    async show(reply, asJson = false) {
      // `fail` has said why.
      if ("outcome" in reply && reply.outcome.status === "refused") return;
      if (!asJson) return tell(textOf(reply));
      const json = JSON.stringify(viewOf(reply), null, 2);
      notify(isTerminal ? printable(json) : json, "info");
    },
    print: async (text) => tell(text),
    progress: tell,
    warn,
    fail: (message) => notify(printable(message), "error"),
    decline: tell,
    log() {},
    setExitCode() {},
    watch: isTerminal ? watch : undefined,
    waitFor: async () => undefined,
    follow: async () => undefined,
    deliver(outcome, startsTurn) {
      const message = { customType: RESULT_MESSAGE, display: true, ...resultMessageOf(outcome) };
      pi.sendMessage(message, { triggerTurn: startsTurn, deliverAs: "followUp" });
    },
    showWidget: () => widget.attach(ctx),
  };
}
