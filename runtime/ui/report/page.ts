// /workflow report: a run as one HTML file. It has no script and asks the network for nothing.
import { readFileSync } from "node:fs";
import { totalTokens } from "../../agents/usage.ts";
import { duration, someOf } from "../../common/text.ts";
import { changeList } from "../../store/changes.ts";
import { billOf } from "../../store/outcome.ts";
import { type CallState, callOf, elapsedMs, type RunState, totalUsageOf } from "../../store/state.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import { excerpt, patchText } from "../call-texts.ts";
import { describeProjection, phaseName, statusColor } from "../status-text.ts";
import { cacheSaving, clock, cost as costText, diffKindOf, dollars, joinFacts, tokens } from "../text.ts";
import { costsBy, MAX_TEXT, originOf, resultOf, statusOf, type ToolCalls } from "./facts.ts";
import { type Content, Html, html, percent, pre, section } from "./html.ts";
import { markdownAsHtml } from "./markdown.ts";
import { timeline } from "./timeline.ts";

/** How a report is told from a file of the user's. */
export const REPORT_OPENING = "<!doctype html>\n<!-- A pi-workflow-runtime report -->\n";

function tiles(state: RunState): Html {
  const { tally, budget, failures } = state;
  const usage = billOf(state);
  const tile = (name: string, value: string, note: string | false, tone = "") =>
    html`<div class="card"><dt>${name}</dt><dd class="${tone}">${value}</dd><dd class="quiet">${note}</dd></div>`;
  const started = `${new Date(state.startedAt).toISOString().slice(0, 16).replace("T", " ")} UTC`;
  const cap = budget.maxCostUsd === undefined ? "no cap" : `of ${dollars(budget.maxCostUsd)}`;
  const cached = usage.cacheRead > 0 && `${tokens(usage.cacheRead)} cached`;
  return html`<dl class="tiles">${[
    tile("Cost", costText(usage), joinFacts([cap, describeProjection(state), cacheSaving(state.cacheSavedUsd)])),
    tile("Calls completed", `${tally.completed}/${tally.total}`, tally.replayed > 0 && `${tally.replayed} replayed`),
    tile("Failures", String(failures.length), false, failures.length > 0 ? "error" : ""),
    tile("Tokens", tokens(totalTokens(usage)), joinFacts([`${tokens(usage.output)} output`, cached])),
    tile("Time", duration(elapsedMs(state, state.updatedAt)), state.startedAt > 0 && started),
  ]}</dl>`;
}

function costTable(title: string, state: RunState, nameOf: (call: CallState) => string): Html {
  const rows = costsBy(state, nameOf).map(({ name, calls, usage, cost }) => {
    const share = percent(usage.costUsd, totalUsageOf(state).costUsd);
    return html`<tr><th scope="row">${name}<i class="share" style="width:${share}"></i></th>
<td>${calls}</td><td>${tokens(totalTokens(usage))}</td><td>${cost}</td></tr>`;
  });
  return html`<div class="card"><table><thead><tr><th>${title}</th><td>Calls</td><td>Tokens</td><td>Cost</td></tr></thead>
<tbody>${rows}</tbody></table></div>`;
}

function failureList({ failures }: RunState): Html[] {
  return [...Map.groupBy(failures, ({ kind, message }) => `${kind} ${message}`).values()].map((same) => {
    const labels = same.map(({ callId, label }) =>
      callId ? html`<a href="#${callId}">${label}</a>` : html`<span>${label}</span>`,
    );
    return html`<div class="card failure"><p><span class="badge error">${same[0]?.kind}</span> ${same[0]?.message}</p>
<p class="labels">${labels}</p></div>`;
  });
}

function diffs({ folder, state }: StoredRun): Html[] {
  const changes = changeList(state.changes);
  return changes.map(({ changeId, callId, files, state: placement }) => {
    const lines = patchText(folder, changeId, MAX_TEXT).split(/\r?\n/);
    return html`<details class="card change"${changes.length <= 5 && html` open`}><summary>
<b>${changeId}</b> ${callOf(state, callId)?.label} <span class="badge ${placement === "conflict" ? "error" : "accent"}">${placement}</span>
<span class="quiet">${someOf(files)}</span></summary>
<pre class="diff">${lines.map((line) => html`<span class="${diffKindOf(line)}">${line}\n</span>`)}</pre></details>`;
  });
}

function sectionsOf(run: StoredRun, toolCalls: ToolCalls): [title: string, content: Content][] {
  const { record, state } = run;
  const result = resultOf(run);
  const hasCalls = state.calls.size > 0;
  const costs = html`<div class="pair">${[
    costTable("Phase", state, ({ phase }) => phaseName(state, phase)),
    costTable("Model", state, ({ model }) => model ?? "none"),
  ]}</div>`;
  const log = state.logs.map(({ at, message }) => `${clock(at - state.startedAt).padStart(6)}  ${message}`).join("\n");
  const args = typeof record.args === "string" ? record.args : JSON.stringify(record.args, null, 2);
  const sections: [string, Content][] = [
    ["Failures", state.failures.length > 0 && failureList(state)],
    ["Result", result && (result.isMarkdown ? markdownAsHtml(result.text) : pre(result.text))],
    ["Cost", hasCalls && costs],
    ["Timeline", hasCalls && timeline(run, toolCalls)],
    ["Changes", state.changes.byId.size > 0 && diffs(run)],
    ["Log", log && pre(excerpt(log, MAX_TEXT, "the run's journal.jsonl"))],
    ["Args", args && pre(excerpt(args, MAX_TEXT, "the run's run.json"))],
  ];
  return sections.filter(([, content]) => content);
}

export function renderReport(run: StoredRun, toolCalls: ToolCalls): string {
  const { record, state } = run;
  const style = new Html(readFileSync(new URL("./style.css", import.meta.url), "utf8"));
  const sections = sectionsOf(run, toolCalls);
  const page = html`<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${record.name} · ${record.runId}</title>
<style>${style}</style></head>
<body><header><h1>${record.name} <span class="badge ${statusColor(state)}">${statusOf(state)}</span></h1>
<p>${state.description}</p><p class="quiet">${originOf(run)}</p>
<nav>${sections.map(([title]) => html`<a href="#${title.toLowerCase()}">${title}</a>`)}</nav></header>
<main>${tiles(state)}
${state.error && html`<p class="card failure"><span class="badge error">${state.error.kind}</span> ${state.error.message}</p>`}
${[...state.warnings].map((warning) => html`<p class="card"><span class="badge warning">warning</span> ${warning}</p>`)}
${sections.map(([title, content]) => section(title.toLowerCase(), title, content))}</main></body></html>\n`;
  return REPORT_OPENING + page.markup;
}
