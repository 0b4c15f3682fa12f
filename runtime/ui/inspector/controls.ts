// What can be done to a run and to one of its calls. Only what applies now is offered.
import { count, headline } from "../../common/text.ts";
import { hasUnappliedWork } from "../../store/changes.ts";
import { isOpen } from "../../store/state.ts";
import type { LiveRun, OpenedRun } from "./opened-run.ts";
import { type Action, action, those } from "./page.ts";
import { diffPage, journalPage, logPage, outcomePage, scriptPage } from "./records.ts";

const answerAction = ({ shell, runId }: OpenedRun, callId: string): Action =>
  action("n", "answer", "Answer the script's question", () => shell.command(`answer ${runId} ${callId}`));

export function callActions(run: OpenedRun, callId: string): Action[] {
  const { shell, live, runId } = run;
  const { state } = run.view;
  const call = run.call(callId);
  const name = headline(call.label, 60);
  const changeIds = [...state.changes.byId.values()].flatMap((one) => (one.callId === callId ? one.changeId : []));

  async function steer(target: LiveRun) {
    const text = (await shell.ask(`Message to ${name}`))?.trim();
    if (!text) return;
    if (!isOpen(call.status)) return shell.tell(`${name} has ended, and did not get your message: ${text}`, "warning");
    await target.send({ type: "steer", callId, text });
    shell.tell(`${name} gets your message after its next reply.`);
  }
  const sameOwner = live?.record.isDetached ? " --detach" : "";
  async function followUp() {
    const text = (await shell.ask(`Follow-up to ${name}`))?.trim();
    if (text) await shell.command(`followup ${runId} ${callId}${sameOwner} -- ${text}`);
  }
  async function skip(target: LiveRun) {
    if (await shell.confirm(`Skip ${name}? The script goes on without its answer.`))
      await target.send({ type: "skip", callId });
  }

  const canAct = live !== undefined && isOpen(call.status);
  const canRetry = !isOpen(call.status) && call.status !== "waiting";
  return those(
    state.questions.has(callId) && answerAction(run, callId),
    canRetry &&
      action("r", "retry", "Retry: resume the run, and run this agent again", () =>
        shell.command(`retry ${runId} ${callId}${sameOwner}`),
      ),
    canRetry &&
      !call.kind &&
      action("m", "follow up", "Follow up: resume the run with a message to this agent", followUp),
    canAct && action("k", "skip", "Skip this agent", () => skip(live)),
    canAct && !call.kind && action("m", "steer", "Steer: send this agent a message", () => steer(live)),
    changeIds.length > 0 &&
      action("d", "diff", "Diff of this agent's changes", () => shell.open(diffPage(run, changeIds))),
  );
}

function liveActions({ shell, runId }: OpenedRun, live: LiveRun): Action[] {
  const isPaused = live.state.status === "paused";
  async function stop() {
    const question = `Stop ${live.record.name} and its ${count(live.state.tally.running, "running agent")}?`;
    if (await shell.confirm(`${question} Finished calls are kept for a resume.`)) await live.send({ type: "abort" });
  }
  async function detach() {
    if (await shell.confirm(`Detach ${live.record.name}? It goes on when pi is closed.`))
      await shell.command(`detach ${runId}`);
  }
  return those(
    isPaused
      ? action("p", "resume", "Resume the paused run", () => live.send({ type: "unpause" }))
      : action("p", "pause", "Pause: start no new agent", () => live.send({ type: "pause" })),
    action("x", "stop", "Stop the run and all its agents", stop),
    !live.record.isDetached && action("b", "detach", "Detach: go on in the background, without pi", detach),
  );
}

function endedActions({ shell, runId, view: { state } }: OpenedRun): Action[] {
  async function save() {
    const place = await shell.choose("Save the script for", ["project", "user"]);
    if (place) await shell.command(`save ${runId} --${place}`);
  }
  const isWhole = state.status === "completed" && state.failures.length === 0;
  return those(
    !isWhole &&
      action("p", "resume", "Resume, paying only for what is missing", () => shell.command(`resume ${runId}`)),
    hasUnappliedWork(state.changes) &&
      action("a", "apply", "Apply the run's changes to the checkout", () => shell.command(`apply ${runId}`)),
    state.status === "completed" && action("s", "save", "Save the script as a workflow", save),
  );
}

export function runActions(run: OpenedRun): Action[] {
  const { shell, live, runId } = run;
  const { changes, questions } = run.view.state;
  const [asked] = questions.keys();
  return those(
    asked !== undefined && answerAction(run, asked),
    ...(live ? liveActions(run, live) : endedActions(run)),
    changes.byId.size > 0 &&
      action("d", "diff", "Diff of all the run's changes", () => shell.open(diffPage(run, [...changes.byId.keys()]))),
    action("o", "outcome", "Outcome: result, failures and warnings", () => shell.open(outcomePage(run))),
    action("l", "log", "Log of the script", () => shell.open(logPage(run))),
    action("j", "journal", "Journal of the run", () => shell.open(journalPage(run))),
    action("v", "script", "View the script", () => shell.open(scriptPage(run))),
    action("e", "report", "Export an HTML report", () => shell.command(`report ${runId}`)),
  );
}
