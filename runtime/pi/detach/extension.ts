// Loaded only into the pi that owns a detached run. That pi has one command to do, and exits when the run has ended.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { ownDetachedRun } from "../../commands/detach/own.ts";
import { bind } from "../binding.ts";
import { OWNER_COMMAND } from "../names.ts";
import { environmentIn, sessionOf } from "../session.ts";
import { RunTracker } from "../tracker.ts";

/** Time for the other extensions to end their session. One that leaves a timer running would keep pi for ever. */
const EXIT_GRACE_MS = 30_000;

export default function detachedRun(pi: ExtensionAPI): void {
  let tracker: RunTracker | undefined;
  pi.registerCommand(OWNER_COMMAND, {
    handler: async (_line, ctx) => {
      tracker = new RunTracker(pi, ctx);
      const session = sessionOf(bind(pi, ctx, tracker.widget), tracker);
      await ownDetachedRun(session, (carried) => environmentIn(session, carried.project, carried));
    },
  });
  pi.on("session_shutdown", async () => {
    await tracker?.shutDown();
    setTimeout(() => process.exit(), EXIT_GRACE_MS).unref();
  });
}
