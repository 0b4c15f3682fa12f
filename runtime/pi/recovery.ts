import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { count } from "../../policy/support/text.ts";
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
  await removeExpiredRuns(expired, loadSettings(places).settings.retentionDays);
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
