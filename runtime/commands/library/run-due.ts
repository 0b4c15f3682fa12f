import { statSync } from "node:fs";
import { resolveLikePi } from "../../../policy/paths.ts";
import { Declined, failureOf, messageOf, WorkflowError } from "../../common/errors.ts";
import { count, didYouMean } from "../../common/text.ts";
import type { RunHandle } from "../../engine/handle.ts";
import type { StartRequest } from "../../engine/start.ts";
import { type Claim, claimIfDue, type Pass } from "../../library/claims.ts";
import { Library } from "../../library/discovery.ts";
import { placesAt } from "../../library/places.ts";
import { dueTimeOf, isDue, type Schedule, Schedules } from "../../library/schedules.ts";
import { loadSettings } from "../../library/settings.ts";
import { exitCodeOf, type Outcome, refusalOf } from "../../store/outcome.ts";
import { resultTextOf } from "../../ui/result.ts";
import { describeOutcome } from "../../ui/summary.ts";
import { ADJUSTABLE_FLAGS, launchOptionsOf } from "../flags.ts";
import type { Reply } from "../io.ts";
import type { ParsedLine } from "../line.ts";
import { launch, type Session } from "../session.ts";
import { consentAdviceFor, describeSchedule } from "./schedules.ts";
import { offerToCancel } from "./write-file.ts";

/** What came of one due entry. */
interface EntryResult {
  scheduleId: string;
  status: Outcome["status"] | Pass["reason"] | "started";
  message: string;
  runId?: string | null;
  outcome?: Outcome;
}

const [CANCELLED, FAILED, REFUSED] = [130, 1, 2];
/** One exit code has to stand for all the entries. */
const GRAVEST_FIRST = [CANCELLED, FAILED, REFUSED, 4, 5, 3];

const exitCodeFor = ({ status, outcome }: EntryResult) =>
  outcome ? exitCodeOf(outcome) : status === "already_launched" ? FAILED : 0;

function requestOf({ workflowName, args, cwd, flags = {} }: Schedule, { places: here }: Session): StartRequest {
  const project = cwd === undefined ? here.project : resolveLikePi(cwd.trim(), here.project);
  if (!statSync(project, { throwIfNoEntry: false })?.isDirectory()) {
    throw new WorkflowError("not_found", `Its cwd, ${project}, is not a folder.`);
  }
  const known = Object.keys(ADJUSTABLE_FLAGS);
  const odd = Object.keys(flags).find((name) => !known.includes(name));
  if (odd) throw new WorkflowError("invalid_file", `flags.${odd} is not a known flag.${didYouMean(odd, known)}`);
  const valued = Object.keys(flags).find((name) => ADJUSTABLE_FLAGS[name] === null && flags[name] !== "");
  if (valued) throw new WorkflowError("invalid_file", `flags.${valued} takes no value. Write "", or leave it out.`);
  const places = placesAt(project, here);
  if (!loadSettings(places).settings.enabled) {
    throw new WorkflowError("policy_denied", `Workflows are off in ${project}: workflows.json has "enabled": false.`);
  }
  return {
    by: "person",
    needsConsent: true,
    project,
    args: args ?? undefined,
    script: new Library(places).find(workflowName),
    ...launchOptionsOf(new Map(Object.entries(flags))),
  };
}

function describePass(pass: Pass): string {
  if (pass.reason === "taken") return "Another pi has taken it.";
  return pass.reason === "still_running"
    ? `Its last run, ${pass.runId}, is still going. It stays due.`
    : `A pi that has since died launched it. To go on with that run: /workflow resume ${pass.runId}`;
}

function refusedEntry(error: unknown, schedule: Schedule, { io }: Session): EntryResult {
  const failure = failureOf(error);
  // The usual advice names a flag that does not count here.
  if (failure.kind === "not_approved")
    failure.message = error instanceof Declined ? "You did not approve it." : consentAdviceFor(schedule);
  const message = `Refused, and still due. ${failure.message}`;
  io.log(`${schedule.scheduleId}: ${message}`);
  return {
    scheduleId: schedule.scheduleId,
    status: "refused",
    message,
    outcome: refusalOf(failure, schedule.workflowName),
  };
}

async function launchClaimed(
  { schedule, lost, settle }: Claim,
  session: Session,
  detach: boolean,
): Promise<EntryResult> {
  const { scheduleId } = schedule;
  // If this write fails, the claim stays in the file, and the next run-due settles it.
  const record = (runId?: string) => settle(runId).catch((error) => session.io.warn(messageOf(error)));
  let run: RunHandle;
  try {
    run = await launch({ ...requestOf(schedule, session), detach }, session, { signal: lost });
  } catch (error) {
    await record();
    return refusedEntry(error, schedule, session);
  }
  const { runId, name } = run.record;
  const [outcome] = await Promise.all([detach ? undefined : session.io.waitFor(run), record(runId)]);
  if (!outcome) return { scheduleId, status: "started", runId, message: `Started the workflow ${name}. Run: ${runId}` };
  const summary = describeOutcome(outcome);
  session.io.log(summary.join("\n"));
  return { scheduleId, status: outcome.status, runId, message: summary[0] as string, outcome };
}

async function runEntry(schedule: Schedule, session: Session, detach: boolean): Promise<EntryResult> {
  const { scheduleId } = schedule;
  let claim: Claim | Pass;
  try {
    claim = await claimIfDue(scheduleId, session.places.agentDir);
  } catch (error) {
    return refusedEntry(error, schedule, session);
  }
  if (!("reason" in claim)) return launchClaimed(claim, session, detach);
  const { reason, ...run } = claim;
  const report = { scheduleId, status: reason, ...run, message: describePass(claim) };
  if (exitCodeFor(report) !== 0) session.io.log(`${scheduleId}: ${report.message}`);
  return report;
}

function describeResult({ scheduleId, message, outcome }: EntryResult): string {
  const result = outcome?.result == null ? [] : [resultTextOf(outcome.result)];
  return [`${scheduleId}: ${message}`, ...result].join("\n");
}

/** With no UI the entries run one after another, and each is claimed only when its turn has come. */
export async function runDue({ flags }: ParsedLine, session: Session): Promise<Reply> {
  const { valid, problems } = new Schedules(session.places.agentDir);
  for (const problem of problems) session.io.warn(problem);
  const due = valid.filter(isDue).sort((a, b) => dueTimeOf(a).getTime() - dueTimeOf(b).getTime());
  if (due.length > 0)
    await offerToCancel(`Launch ${count(due.length, "due schedule")}?`, due.flatMap(describeSchedule), session);
  const entries: EntryResult[] = [];
  const codes = new Set(problems.length > 0 ? [REFUSED] : []);
  for (const schedule of due) {
    const report = await runEntry(schedule, session, flags.has("detach"));
    entries.push(report);
    if (codes.add(exitCodeFor(report)).has(CANCELLED)) break;
  }
  const text = entries.map(describeResult).join("\n") || "Nothing is due.";
  return { text, view: { entries, problems }, exitCode: GRAVEST_FIRST.find((code) => codes.has(code)) ?? 0 };
}
