// /workflows. It is loaded when it is first typed.

import { runCommand } from "../commands/dispatch.ts";
import { findRun } from "../commands/session.ts";
import { messageOf } from "../common/errors.ts";
import { liveRun, liveRuns } from "../engine/live-runs.ts";
import { Inspector } from "../ui/inspector/inspector.ts";
import { Menus } from "../ui/inspector/menus.ts";
import type { Source } from "../ui/inspector/page.ts";
import { showInspector } from "../ui/inspector/screen.ts";
import { sourceOf } from "../ui/inspector/source.ts";
import { interactiveIo, type Notify } from "./io/interactive.ts";
import type { PiSession } from "./session.ts";

/** The run that was named; else the only live one, the one just ended, or the only one there is. */
function firstRunOf(reference: string, source: Source, session: PiSession): string | undefined {
  if (reference) return findRun(reference, session).record.runId;
  const live = liveRuns();
  if (live.length > 0) return live.length === 1 ? live[0]?.record.runId : undefined;
  const runs = source.runs();
  return runs.find(({ runId }) => runs.length === 1 || runId === session.tracker.latest?.runId)?.runId;
}

/** A run that the command launches is what the user wants to see next. */
async function runAndFollow(line: string, session: PiSession, shell: Inspector | Menus): Promise<void> {
  const before = session.tracker.latest;
  await runCommand(line, session);
  const after = session.tracker.latest;
  if (after && after !== before) shell.showRun(after.runId);
}

/** The inspector covers the transcript, so it repeats what a command says there. */
function echoedIn(inspector: Inspector, session: PiSession): PiSession {
  const echo: Notify = (message, level) => inspector.tell(message, level === "info" ? "success" : level);
  return { ...session, io: interactiveIo(session.pi, session.ctx, session.tracker.widget, echo) };
}

async function showOnScreen(inspector: Inspector, session: PiSession): Promise<void> {
  const { widget } = session.tracker;
  for (;;) {
    const line = await widget.giveWayTo(showInspector(session.ctx.ui, inspector));
    if (line === undefined) return;
    await runAndFollow(line, echoedIn(inspector, session), inspector);
  }
}

export async function inspect(line: string, session: PiSession): Promise<void> {
  const { ctx, io } = session;
  const reference = line.trim();
  if (!io.isAttended) return runCommand(reference ? `status ${reference}` : "list", session);
  try {
    const source = sourceOf(session.places, liveRun);
    const runId = firstRunOf(reference, source, session);
    const shell: Inspector | Menus =
      ctx.mode === "tui"
        ? new Inspector(source)
        : new Menus(ctx.ui, source, (command) => runAndFollow(command, session, shell));
    try {
      if (runId) shell.showRun(runId);
    } catch (error) {
      shell.tell(messageOf(error), "error");
    }
    await (shell instanceof Menus ? shell.show() : showOnScreen(shell, session));
  } catch (error) {
    io.fail(messageOf(error), 1);
  }
}
