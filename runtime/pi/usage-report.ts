import { addUsage, NO_USAGE, totalTokens, type Usage } from "../agents/usage.ts";
import type { JournalEvent } from "../store/events.ts";
import type { RunView } from "../store/outcome.ts";
import type { Binding } from "./binding.ts";

/** Each report is an entry in the session's file, so they are gathered for a while. */
const REPORT_EVERY_MS = 10_000;

/** Fed a run's events, it adds what the run pays to pi's own total. Replays cost nothing, and add nothing. */
export function usageReporter(run: RunView, withSession: (act: (binding: Binding) => void) => void) {
  const unreported = new Map<string, Usage>();
  let timer: NodeJS.Timeout | undefined;

  function report(): void {
    clearTimeout(timer);
    timer = undefined;
    for (const [name, { costUsd, ...tokens }] of unreported) {
      const [provider = "", ...id] = name.split("/");
      const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: costUsd };
      const usage = { ...tokens, totalTokens: totalTokens({ ...tokens, costUsd }), cost };
      withSession(({ pi }) => pi.appendUsage({ kind: "workflow", provider, model: id.join("/"), usage }));
    }
    unreported.clear();
  }

  return (event: JournalEvent): void => {
    if (event.type === "run_ended") report();
    if (event.type !== "call_usage") return;
    const model = run.state.calls.get(event.callId)?.model ?? run.record.model;
    unreported.set(model, addUsage(unreported.get(model) ?? NO_USAGE, event.usage));
    timer ??= setTimeout(report, REPORT_EVERY_MS);
  };
}
