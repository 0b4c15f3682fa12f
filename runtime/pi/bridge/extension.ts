// Loaded only into a pi that `pi-workflow` starts. It needs no installed copy of this package, and leaves one idle.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { AGENT_HOST_MARK } from "../../agents/host-protocol.ts";
import type { Request } from "../../bridge/protocol.ts";
import { runCommand } from "../../commands/dispatch.ts";
import { messageOf } from "../../common/errors.ts";
import { bind } from "../binding.ts";
import { BRIDGE_COMMAND } from "../names.ts";
import { type PiSession as Session, sessionOf } from "../session.ts";
import { noteTrust, placesOf, recoverAtStart } from "../startup.ts";
import { RunTracker } from "../tracker.ts";
import { receiveRequest, tell } from "./channel.ts";
import { askingIo } from "./io.ts";
import { runDetached, waitForStatus } from "./tools.ts";

function sessionFor(request: Request, pi: ExtensionAPI, ctx: ExtensionContext, tracker: RunTracker): Session {
  const io = request.canAsk ? askingIo(pi, ctx, tracker.widget, request) : bind(pi, ctx, tracker.widget).io;
  return {
    ...sessionOf({ pi, ctx, io }, tracker),
    approvesWorkflows: request.type === "run" && request.approvesWorkflows,
  };
}

async function serve(request: Request, session: Session): Promise<void> {
  if (process.env[AGENT_HOST_MARK]) throw new Error("A workflow's agent cannot start or control workflows.");
  if (request.type === "command") {
    // News is told once, so it is kept for a person.
    for (const { text } of await recoverAtStart(placesOf(session.ctx)).catch(() => [])) session.io.warn(text);
    return runCommand(request.words, session);
  }
  const tool = request.type === "run" ? runDetached : waitForStatus;
  tell({ type: "reply", reply: await tool(request.input, session) });
}

/** As when pi's terminal closes: a run that it owns is interrupted, and can be resumed. */
const endPi = () => process.kill(process.pid, "SIGTERM");

export default function bridge(pi: ExtensionAPI): void {
  let tracker: RunTracker | undefined;
  pi.registerCommand(BRIDGE_COMMAND, {
    async handler(_line, ctx) {
      if (!process.connected) return;
      // This listener also keeps pi alive while a run only waits.
      process.once("disconnect", endPi);
      const request = (await receiveRequest()) as Request;
      noteTrust(ctx);
      tracker = new RunTracker(pi, ctx);
      const session = sessionFor(request, pi, ctx, tracker);
      await serve(request, session).catch((error) => {
        if (request.type === "command") session.io.fail(messageOf(error), 2);
        else tell({ type: "reply", reply: { text: messageOf(error), isError: true } });
      });
      // After a reply, the server ends pi.
      if (request.type === "command") process.off("disconnect", endPi);
    },
  });
  pi.on("session_shutdown", async () => void (await tracker?.shutDown()));
}
