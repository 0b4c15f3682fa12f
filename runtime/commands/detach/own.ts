// The side of the process that a run is detached to.
import { renameSync } from "node:fs";
import { failureOf, messageOf } from "../../common/errors.ts";
import type { Environment } from "../../engine/environment.ts";
import type { CarriedEnvironment } from "../../engine/launch/detach.ts";
import { adopt } from "../../engine/start.ts";
import { describeOutcome } from "../../ui/summary.ts";
import type { Session } from "../session.ts";
import type { FromOwner, ToOwner } from "./protocol.ts";

type EnvironmentFor = (carried: CarriedEnvironment) => Environment | Promise<Environment>;

/** The launching process may have gone, and the run goes on all the same. */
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

async function own(session: Session, environmentFor: EnvironmentFor): Promise<void> {
  const { handover, logPath } = (await receive()) ?? {};
  if (!handover || !logPath) return;
  const run = await adopt(handover, await environmentFor(handover.environment), session);
  session.track(run, "person");
  try {
    renameSync(logPath, run.folder.path("detached.log"));
  } catch (error) {
    session.io.warn(messageOf(error));
  }
  tell({ type: "started", runId: run.record.runId });
  // A run that only waits has no timer that would keep the process alive.
  const keepAlive = setInterval(() => {}, 2 ** 30);
  const outcome = await session.io.waitFor(run).finally(() => clearInterval(keepAlive));
  if (outcome) session.io.log(describeOutcome(outcome).join("\n"));
}

/** Takes the run that the launching process hands over, and settles when it has ended. Never throws. */
export async function ownDetachedRun(session: Session, environmentFor: EnvironmentFor): Promise<void> {
  await own(session, environmentFor).catch((error) => tell({ type: "refused", failure: failureOf(error) }));
}
