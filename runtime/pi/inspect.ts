// /workflows. It is loaded when it is first typed.
import type { ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import { failureOf } from "../common/errors.ts";
import { Inspector } from "../ui/inspector/inspector.ts";
import { Menus } from "../ui/inspector/menus.ts";
import type { Source } from "../ui/inspector/page.ts";
import { showInspector } from "../ui/inspector/screen.ts";
import { sourceOf } from "../ui/inspector/source.ts";
import { runCommand } from "./commands/dispatch.ts";
import type { Session } from "./desk.ts";
import { complain } from "./output.ts";
import { findRun } from "./runs.ts";
import { placesOf } from "./startup.ts";

/** The run that was named; else the only live one, the one just ended, or the only one there is. */
function firstRunOf(reference: string, source: Source, session: Session): string | undefined {
  if (reference) return findRun(reference, session).view.record.runId;
  const { liveRuns, latestRunId } = session.desk;
  if (liveRuns.length > 0) return liveRuns.length === 1 ? liveRuns[0]?.record.runId : undefined;
  const runs = source.runs();
  return runs.find(({ runId }) => runs.length === 1 || runId === latestRunId)?.runId;
}

/** A run that the command launches is what the user wants to see next. */
async function runAndFollow(line: string, session: Session, shell: Inspector | Menus): Promise<void> {
  const before = session.desk.latestRunId;
  await runCommand(line, session);
  const after = session.desk.latestRunId;
  if (after && after !== before) shell.showRun(after);
}

/** The inspector covers the transcript, so it repeats what a command says there. */
function overheard(session: Session, inspector: Inspector): Session {
  const { ui } = session.ctx;
  const notify: ExtensionUIContext["notify"] = (message, type = "info") => {
    ui.notify(message, type);
    inspector.tell(message, type === "info" ? "success" : type);
  };
  const ctx = Object.create(session.ctx, { ui: { value: Object.create(ui, { notify: { value: notify } }) } });
  return { ...session, ctx };
}

async function showOnScreen(inspector: Inspector, session: Session): Promise<void> {
  const { widget } = session.desk;
  for (;;) {
    const line = await widget.giveWayTo(showInspector(session.ctx.ui, inspector));
    if (line === undefined) return;
    await runAndFollow(line, overheard(session, inspector), inspector);
  }
}

export async function inspect(line: string, session: Session): Promise<void> {
  const { ctx, desk } = session;
  const reference = line.trim();
  if (!ctx.hasUI) return runCommand(reference ? `status ${reference}` : "list", session);
  try {
    const source = sourceOf(placesOf(ctx), (runId) => desk.liveRun(runId));
    const runId = firstRunOf(reference, source, session);
    const shell: Inspector | Menus =
      ctx.mode === "tui"
        ? new Inspector(source)
        : new Menus(ctx.ui, source, (command) => runAndFollow(command, session, shell));
    try {
      if (runId) shell.showRun(runId);
    } catch (error) {
      shell.tell(failureOf(error).message, "error");
    }
    await (shell instanceof Menus ? shell.show() : showOnScreen(shell, session));
  } catch (error) {
    complain(ctx, failureOf(error), 1);
  }
}
