// pi -p and --mode json: nobody is there, and pi exits when the command is done.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Reply, viewOf } from "../../commands/io.ts";
import { shellIo } from "../../commands/shell-io.ts";
import { describeOutcome } from "../../ui/summary.ts";
import { printable } from "../../ui/text.ts";
import { OUTPUT_MESSAGE, RESULT_MESSAGE } from "../names.ts";
import { writeRealStdout } from "../workarounds.ts";
import type { PiIo } from "./io.ts";

export function headlessIo(pi: ExtensionAPI, ctx: ExtensionContext): PiIo {
  const isStream = ctx.mode === "json";
  const shell = shellIo({ write: isStream ? async () => {} : writeRealStdout, stderr: process.stderr });
  const send = (customType: string, content: string, details?: unknown) =>
    pi.sendMessage({ customType, content, display: true, details }, { triggerTurn: false });

  function showInStream(reply: Reply, asJson = false): Promise<void> {
    if ("outcome" in reply) send(RESULT_MESSAGE, describeOutcome(reply.outcome).join("\n"), reply.outcome);
    else send(OUTPUT_MESSAGE, asJson ? JSON.stringify(viewOf(reply), null, 2) : printable(reply.text), reply.view);
    return shell.show(reply);
  }

  return {
    ...shell,
    ...(isStream && { show: showInStream, print: async (text) => send(OUTPUT_MESSAGE, printable(text)) }),
    setExitCode(code) {
      process.exitCode = code;
    },
    deliver() {},
    showWidget() {},
  };
}
