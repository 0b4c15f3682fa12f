import { ownDetachedRun } from "../commands/detach/own.ts";
import { environmentOf } from "../commands/session.ts";
import { messageOf } from "../common/errors.ts";
import { openSession } from "./session.ts";
import { ownShellIo, untilSignalled } from "./shell.ts";

export function main(trustFlag: boolean | undefined): Promise<void> {
  const session = openSession({ cwd: process.cwd(), trustFlag, io: ownShellIo() });
  return untilSignalled(session, async () => {
    // A run is given up only to a process whose pi is known to start.
    await environmentOf(session);
    await ownDetachedRun(session, (carried) => session.environmentIn(carried.project, carried));
  }).catch((error) => session.io.fail(messageOf(error), 1));
}
