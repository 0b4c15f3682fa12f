import { headline } from "../../common/text.ts";
import { DEFAULT_SETTINGS, inspectSettings, type Settings, USER_ONLY } from "../../library/settings.ts";
import { changeSetting, type Scope, settingsPath, writtenSettings } from "../../library/settings-edit.ts";
import { wrapWithin } from "../layout.ts";
import { action, type Page, type PageContext, type Row, refreshed, those } from "./page.ts";

const MEANINGS: Record<string, string> = {
  enabled: "Whether workflows can be launched",
  maxConcurrent: "Agents at once in a run",
  globalMaxConcurrent: "Agents at once over all runs; null for no limit",
  maxAgents: "Agents in a run; null for 1,000, or no limit under your cap",
  timeoutMinutes: "A run's time; null for 60, or no limit under your cap",
  stallMinutes: "How long an agent may be silent",
  askAboveUsd: "A run with no cap asks when it is heading for more; null for never",
  providerWaitMinutes: "How long a run waits for a provider; null for 720 with a UI and 10 without",
  retentionDays: "How long ended runs are kept",
  agentsPerProcess: "Agents that share a pi subprocess",
  modelAliases: 'Short names, as {"sonnet": "openai/gpt-5"}',
  notify: "A shell command that gets each outcome as JSON on stdin",
  executor: 'What runs agents: "subprocess" or "pi-subagents"',
  cluster: 'Workers elsewhere, as {"url": "redis://…", "queue": "…"}',
};

const shown = (value: unknown) => JSON.stringify(value).replace(/(?<=:\/\/)[^"]*@/g, "…@");

export function settingsPage({ shell, source: { places } }: PageContext): Page {
  const read = () => ({
    ...inspectSettings(places),
    user: writtenSettings(places, "user"),
    project: writtenSettings(places, "project"),
  });
  let current = refreshed(1000, read);

  async function edit(field: keyof Settings, scope: Scope) {
    const written = JSON.stringify(current()[scope][field]);
    const typed = await shell.ask(`${field} for the ${scope} (empty to unset)`, written);
    if (typed === undefined) return;
    await changeSetting(places, scope, field, typed);
    current = refreshed(1000, read);
    const when = field === "enabled" ? "The model's tools follow at the next /reload" : "It holds from the next launch";
    shell.tell(`${field} is now ${shown(current().settings[field])}. ${when}. Saved in ${settingsPath(places, scope)}`);
  }

  function rowOf(field: keyof Settings): Row {
    const look = () => {
      const { settings, user, project } = current();
      const holds = (value: unknown) => JSON.stringify(value) === JSON.stringify(settings[field]);
      const origin = holds(project[field]) && !USER_ONLY.includes(field) ? "project" : holds(user[field]) && "user";
      return {
        label: `${field}: ${headline(shown(settings[field]), 60)}`,
        note: MEANINGS[field],
        aside: origin || "default",
      };
    };
    const actions = () =>
      those(
        action("u", "user", "Set it for the user", () => edit(field, "user")),
        !USER_ONLY.includes(field) && action("p", "project", "Lower it for this project", () => edit(field, "project")),
      );
    return { key: field, look, actions, isMenu: true, open: () => edit(field, "user") };
  }

  return {
    title: "Settings",
    empty: "",
    header: (ink, width) =>
      [...current().problems, ...current().warnings]
        .slice(0, 2)
        .flatMap((warning) => wrapWithin(warning, width, 3).map((line) => ink.fg("warning", line))),
    rows: () => (Object.keys(DEFAULT_SETTINGS) as (keyof Settings)[]).map(rowOf),
  };
}
