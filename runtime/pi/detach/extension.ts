// Loaded only into the pi that owns a detached run. That pi has one command to do, and exits when the run has ended.

import { renameSync } from "node:fs";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { failureOf, messageOf } from "../../common/errors.ts";
import { adopt } from "../../engine/start.ts";
import { describeOutcome } from "../../ui/summary.ts";
import { bind } from "../binding.ts";
import { OWNER_COMMAND } from "../names.ts";
import { environmentIn, sessionOf } from "../session.ts";
import { RunTracker } from "../tracker.ts";
import type { FromOwner, ToOwner } from "./protocol.ts";

/** The launching pi may have gone, and the run goes on all the same. */
const tell = (workflowOwner: FromOwner["workflowOwner"]) =>
  process.connected && process.send?.({ workflowOwner } satisfies FromOwner, () => {});

function receive(): Promise<ToOwner | undefined> {
  if (!process.connected) return Promise.resolve(undefined);
  const { promise, resolve } = Promise.withResolvers<ToOwner | undefined>();
  process.once("message", (message) => resolve(message as ToOwner));
  process.once("disconnect", () => resolve(undefined));
  tell({ type: "ready" });
  return promise;
}

async function own(pi: ExtensionAPI, ctx: ExtensionContext, tracker: RunTracker): Promise<void> {
  const { handover, logPath } = (await receive()) ?? {};
  if (!handover || !logPath) return;
  const session = sessionOf(bind(pi, ctx, tracker.widget), tracker);
  const { environment } = handover;
  const run = await adopt(handover, environmentIn(session, environment.project, environment), session);
  tracker.track(run, "person");
  try {
    renameSync(logPath, run.folder.path("detached.log"));
  } catch (error) {
    session.io.warn(messageOf(error));
  }
  tell({ type: "started", runId: run.record.runId });
  // A run that only waits has no timer that would keep pi alive.
  const keepAlive = setInterval(() => {}, 2 ** 30);
  const outcome = await session.io.waitFor(run).finally(() => clearInterval(keepAlive));
  if (outcome) session.io.log(describeOutcome(outcome).join("\n"));
}

/** Time for the other extensions to end their session. One that leaves a timer running would keep pi for ever. */
const EXIT_GRACE_MS = 30_000;

export default function detachedRun(pi: ExtensionAPI): void {
  let tracker: RunTracker | undefined;
  pi.registerCommand(OWNER_COMMAND, {
    handler: async (_line, ctx) => {
      tracker = new RunTracker(pi, ctx);
      await own(pi, ctx, tracker).catch((error) => tell({ type: "refused", failure: failureOf(error) }));
    },
  });
  pi.on("session_shutdown", async () => {
    await tracker?.shutDown();
    setTimeout(() => process.exit(), EXIT_GRACE_MS).unref();
  });
}
