import { hasConsent, rememberConsent, subjectsCovering } from "../../../policy/consent.ts";
import { WorkflowError } from "../../common/errors.ts";
import { headline } from "../../common/text.ts";
import { type Plan, planLaunch } from "../../engine/launch/plan.ts";
import { isPath } from "../../library/discovery.ts";
import { dueTimeOf, isDue, type Schedule, Schedules } from "../../library/schedules.ts";
import { describeRepeat, describeTime, localZone, parseTime, parseWhen } from "../../library/when.ts";
import { describePlan, factLines } from "../../ui/plan-text.ts";
import { printableLine } from "../../ui/text.ts";
import { ADJUSTABLE_FLAGS, launchOptionsOf } from "../flags.ts";
import type { Reply } from "../io.ts";
import { type Flags, hasOptionalValue, type ParsedLine } from "../line.ts";
import type { Session } from "../session.ts";
import { environmentOf } from "../session.ts";
import { confirm } from "./write-file.ts";

const ID = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}_.-]{0,63}$/u;

const word = (text: string) => (/\s/.test(text) ? `"${text}"` : text);

/** What follows "/workflow run" in the same launch, typed by hand. */
function launchLineOf({ workflowName, flags = {}, args }: Schedule): string {
  const typedFlags = Object.entries(flags).map(([name, value]) =>
    value && hasOptionalValue(ADJUSTABLE_FLAGS[name])
      ? `--${name}=${word(value)}`
      : `--${name} ${word(value)}`.trimEnd(),
  );
  const typedArgs = args == null ? [] : [typeof args === "string" ? args : JSON.stringify(args)];
  return printableLine([word(workflowName), ...typedFlags, ...typedArgs].join(" "));
}

export const consentAdviceFor = (schedule: Schedule): string =>
  `With no UI it runs only with remembered consent. Add it again with --consent, or${schedule.cwd ? `, in ${schedule.cwd},` : ""} ` +
  `choose "Always for this exact script" at: /workflow run ${launchLineOf(schedule)}`;

export function describeSchedule(schedule: Schedule): string[] {
  const { scheduleId, enabled, cwd, lastRunAt = "", lastRunId } = schedule;
  const last = parseTime(lastRunAt);
  const facts = [
    `Runs: ${headline(launchLineOf(schedule), 200)}`,
    cwd && `In:   ${cwd}`,
    enabled && `Next: ${describeTime(dueTimeOf(schedule))}${isDue(schedule) ? ", which is due" : ""}`,
    last && `Last: ${describeTime(last)}${lastRunId ? `, run ${lastRunId}` : ""}`,
  ];
  const title = `${scheduleId} (${describeRepeat(schedule)}${enabled ? "" : ", disabled"})`;
  return [title, ...facts.filter(Boolean).map((fact) => `  ${fact}`)].map(printableLine);
}

export async function listSchedules(_line: ParsedLine, session: Session): Promise<Reply> {
  const { valid, problems } = new Schedules(session.places.agentDir);
  const lines = [...valid.flatMap(describeSchedule), ...problems.map((problem) => `Broken: ${problem}`)];
  const view = { timeZone: localZone(), schedules: valid.map((entry) => ({ ...entry, due: isDue(entry) })), problems };
  return { text: lines.join("\n") || "There are no schedules.", view };
}

function checkWords(id: string, name: string, args: string): void {
  const mistake = (message: string) => new WorkflowError("usage", message);
  if (!ID.test(id)) throw mistake(`<id> takes up to 64 letters, digits, ".", "-" and "_", but is "${id}".`);
  if (isPath(name)) throw mistake(`<name> must be a saved workflow's name, but "${name}" is a path. Save it first.`);
  // Nobody will be there to see that a cap did not hold.
  const late = /^[[{]/.test(args) ? undefined : args.split(/[\s=]+/).find((part) => isLaunchFlag(part));
  if (late) throw mistake(`${late} stands after the args, and would be part of them. Put it straight after <when>.`);
}

const isLaunchFlag = (typed: string) => typed.startsWith("--") && Object.hasOwn(ADJUSTABLE_FLAGS, typed.slice(2));

/** The consent of "Always for this exact script", with no run. --yes does not give it, as it outlasts the command. */
async function takeConsent(plan: Plan, flags: Flags, { places, io }: Session): Promise<boolean> {
  const { name } = plan.script.meta;
  const question = `Always let this exact script of ${name} run without asking? Its schedule needs that. Nothing runs now.`;
  const agrees =
    flags.has("consent") ||
    (await io.confirm(printableLine(question), factLines(describePlan(plan, places.project)).join("\n")));
  if (agrees) await rememberConsent(places.agentDir, plan.consent, name);
  return agrees === true;
}

export async function addSchedule({ words, flags, rest, args }: ParsedLine, session: Session): Promise<Reply> {
  const [scheduleId, name, when] = words as [string, string, string];
  checkWords(scheduleId, name, rest);
  const { first, ...repeat } = parseWhen(when, new Date(), rest);
  const env = await environmentOf(session);
  const script = env.library.find(name);
  // What would be refused at three in the morning is refused now.
  const plan = await planLaunch({ by: "person", script, args, ...launchOptionsOf(flags) }, env);
  const launchFlags = [...flags].filter(([flag]) => isLaunchFlag(`--${flag}`));
  const schedule: Schedule = {
    schemaVersion: 1,
    scheduleId,
    workflowName: script.meta.name,
    args: plan.args ?? null,
    nextRunAt: first.toISOString(),
    enabled: true,
    ...repeat,
    cwd: env.project,
    flags: launchFlags.length > 0 ? Object.fromEntries(launchFlags) : undefined,
  };
  const hadConsent = hasConsent(env.agentDir, ...subjectsCovering(plan.consent, plan.defaults.grant));

  const before = new Schedules(env.agentDir);
  if (before.has(scheduleId)) {
    const old = before.get(scheduleId);
    await confirm(`Replace the schedule ${scheduleId}?`, old ? describeSchedule(old) : [], flags, session);
  }
  await Schedules.change(env.agentDir, (schedules) => {
    if (schedules.has(scheduleId)) {
      if (!before.has(scheduleId)) throw new WorkflowError("conflict", `Another pi has just added ${scheduleId}.`);
      schedules.remove(scheduleId);
    }
    schedules.add(schedule);
  });
  const advice = hadConsent || (await takeConsent(plan, flags, session)) ? [] : [consentAdviceFor(schedule)];
  const reminder = "Nothing starts by itself: have cron, or a timer, call pi-workflow schedule run-due.";
  return { text: [`Scheduled ${describeSchedule(schedule).join("\n")}`, reminder, ...advice].join("\n") };
}

export async function removeSchedule({ words }: ParsedLine, session: Session): Promise<Reply> {
  const id = words[0] as string;
  await Schedules.change(session.places.agentDir, (schedules) => schedules.remove(id));
  return { text: `Removed the schedule ${id}.` };
}
