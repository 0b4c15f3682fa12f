import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { count } from "../common/text.ts";
import type { Places } from "../library/places.ts";
import { loadSettings } from "../library/settings.ts";
import { removeExpiredRuns } from "../store/retention.ts";
import type { RunEntry } from "../store/run-index.ts";
import { warn } from "./output.ts";
import { settleRun } from "./settle.ts";

export async function recover(
  ctx: ExtensionContext,
  places: Places,
  cutOff: RunEntry[],
  expired: RunEntry[],
): Promise<void> {
  const { settings, warnings } = loadSettings({ ...places, isTrusted: false });
  // What could not be read in the user's file may be a longer retention, and the default would then destroy runs.
  if (warnings.length === 0) await removeExpiredRuns(expired, settings.retentionDays);
  const interrupted = [];
  for (const { dir } of cutOff) {
    const run = await settleRun(dir, ctx).catch(() => undefined);
    if (run?.state.status === "interrupted") interrupted.push(run);
  }
  const [latest, ...others] = interrupted;
  if (!latest) return;
  const { record, state } = latest;
  const progress = `${state.tally.completed} of ${count(state.tally.total, "call")} done`;
  const more = others.length > 0 ? ` (also interrupted: ${others.map((run) => run.record.runId).join(", ")})` : "";
  warn(
    ctx,
    `The workflow ${record.name} was interrupted with ${progress}. To go on: /workflow resume ${record.runId}${more}`,
  );
}
