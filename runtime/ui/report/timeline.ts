// Every call as a bar on the run's wall clock. Each opens to its prompt, its tool calls and its answer.

import { totalTokens } from "../../agents/usage.ts";
import { count, duration } from "../../common/text.ts";
import type { CallState } from "../../store/state.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import { storedText, textsOf } from "../call-texts.ts";
import { phaseTree } from "../phase-tree.ts";
import { endedCount } from "../status-text.ts";
import { dollars, joinFacts, tokens } from "../text.ts";
import type { ToolCalls } from "./facts.ts";
import { type Html, html, percent, pre } from "./html.ts";

/** The prompts and answers share this many characters, within these bounds for each. */
const TEXT = { total: 10_000_000, least: 1000, most: 100_000 };

const LEGEND = {
  completed: "completed",
  replayed: "replayed",
  running: "running",
  failed: "failed",
  skipped: "skipped, cancelled or over budget",
  queued: "waiting",
};

const seconds = (milliseconds: number) =>
  milliseconds < 60_000 ? `${(milliseconds / 1000).toFixed(1)}s` : duration(milliseconds);

export function timeline({ folder, state, events }: StoredRun, toolCalls: ToolCalls): Html {
  const span = Math.max(1, state.updatedAt - state.startedAt);
  const failures = Map.groupBy(state.failures, ({ callId }) => callId);
  const maxLength = Math.max(TEXT.least, Math.min(TEXT.most, Math.floor(TEXT.total / 2 / state.calls.size)));
  const bar = (kind: string, from: number, to: number) =>
    html`<i class="${kind}" style="left:${percent(from - state.startedAt, span)};width:${percent(to - from, span)}"></i>`;

  function row(call: CallState): Html {
    const { callId, label, status, model, totalUsage: usage, attempts, isReplayed, wasSteered, why } = call;
    const { endedAt = state.updatedAt, startedAt = endedAt } = call;
    const { prompt, answer, steering, replaced } = textsOf(call, events);
    const kind = isReplayed ? "replayed" : status;
    const facts = joinFacts([
      ...[callId, kind.replace("_", " "), model, `${tokens(totalTokens(usage))} tokens`],
      ...[attempts > 1 && count(attempts, "attempt"), wasSteered && "steered", why && `ran live: ${why}`],
    ]);
    const part = (title: string, text: string | undefined) => text !== undefined && html`<h4>${title}</h4>${pre(text)}`;
    return html`<details class="call" id="${callId}"><summary>
<span class="label ${kind}" title="${label}">${label}</span>
<span class="track">${bar("queued", call.queuedAt, startedAt)}${status !== "queued" && bar(kind, startedAt, endedAt)}</span>
<span class="figure">${attempts > 0 ? seconds(endedAt - startedAt) : "–"}</span><span class="figure">${dollars(usage.costUsd)}</span>
</summary><div class="body"><p class="quiet">${facts}</p>${[
      part("Prompt", prompt && storedText(folder, prompt, maxLength)),
      replaced.map((stored) => part("Earlier answer, since replaced", storedText(folder, stored, maxLength))),
      steering.map((text) => part("Your message", text)),
      part("Tool calls", toolCalls.get(callId)?.join("\n")),
      part("Answer", answer && storedText(folder, answer, maxLength)),
      failures
        .get(callId)
        ?.map(({ message, partial }) => [part("Failure", message), part("What it had said", partial)]),
    ]}</div></details>\n`;
  }

  const phases = phaseTree(state).map(({ title, depth, tally, phases: own, isSummary }) => {
    const counts = tally.total > 0 ? `${endedCount(tally)}/${tally.total}` : "no calls";
    return html`<h3 style="margin-left:${depth}rem">${title} <span class="quiet">${counts}</span></h3>
${!isSummary && own.flatMap(({ calls }) => calls.map(row))}`;
  });
  const ticks = [0, 0.5, 1].map((share) => html`<span>${share > 0 ? seconds(span * share) : "0"}</span>`);
  const legend = Object.entries(LEGEND).map(([kind, words]) => html`<span><i class="${kind}"></i>${words}</span>`);
  return html`<p class="legend">${legend}</p><div class="card"><div class="axis"><div>${ticks}</div></div>${phases}</div>`;
}
