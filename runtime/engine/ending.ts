// Why a run ended, and the last things that it writes.
import { type Failure, failureOf, messageOf } from "../common/errors.ts";
import type { EndStatus, FactOf } from "../store/events.ts";
import { closingFacts } from "../store/fold.ts";
import { type Outcome, outcomeOf, type RunView } from "../store/outcome.ts";
import type { Owner } from "../store/record.ts";
import { writeEnding } from "../store/stored-run.ts";
import type { RunFiles } from "./launch/create.ts";
import type { Recorder } from "./recorder.ts";
import type { ScriptEnd } from "./workflow/script-runner.ts";

export interface Ending {
  status: EndStatus;
  error?: Failure | undefined;
  value?: unknown;
}

/** What the calls that are still open are told. */
export function cancellationFor({ status, error }: Ending): Failure {
  if (status === "interrupted") return { kind: "interrupted", message: "The run ended before this call did." };
  if (!error) return { kind: "cancelled", message: "The script returned without waiting for this call." };
  return {
    kind: "cancelled",
    message: status === "cancelled" ? "The run was aborted." : "The run ended before this call did.",
  };
}

/** A run whose budget cut a call says so, whatever its script made of that. */
export function endingOf(end: ScriptEnd, recorder: Recorder): Ending {
  if ("isWaiting" in end) return { status: "waiting" };
  const shortage = recorder.state.failures.find(({ kind }) => kind === "budget_exhausted");
  const error = "error" in end ? end.error : undefined;
  const value = "value" in end ? end.value : undefined;
  if (!shortage && error?.kind !== "budget_exhausted") return { status: error ? "failed" : "completed", error, value };
  if (error && error.kind !== "budget_exhausted") recorder.warn(`The script then threw: ${error.message}`);
  return {
    status: "budget_exhausted",
    error: shortage
      ? { kind: shortage.kind, message: shortage.message, ...(shortage.limit && { limit: shortage.limit }) }
      : error,
    value,
  };
}

async function closeJournal(
  { folder, recorder }: RunFiles,
  { status, error, value }: Ending,
  storageFailure?: Failure,
): Promise<void> {
  let fact: FactOf<"run_ended"> = { type: "run_ended", status, error };
  // The result stays in the outcome even when there is no room for it on disk.
  const unstored = (failure: Failure): FactOf<"run_ended"> => {
    const result = value === undefined ? undefined : { value };
    return status === "completed" ? { ...fact, status: "failed", error: failure, result } : { ...fact, result };
  };
  try {
    if (value !== undefined) fact.result = await folder.put(value);
    if (storageFailure) fact = unstored(storageFailure);
  } catch (storageError) {
    fact = unstored(failureOf(storageError));
  }
  for (const missing of closingFacts(recorder.state)) recorder.record(missing);
  recorder.end(fact, unstored);
}

/** A stored value may have been removed or changed since. The outcome then has what is in memory, and a warning. */
function finalOutcomeOf(view: RunView, value: unknown): Outcome {
  try {
    return outcomeOf(view);
  } catch (error) {
    const result = value === undefined ? undefined : { value };
    const failures = view.state.failures.map((failure) =>
      failure.lastValue && "hash" in failure.lastValue ? { ...failure, lastValue: undefined } : failure,
    );
    const outcome = outcomeOf({ ...view, state: { ...view.state, result, failures, reports: [] } });
    outcome.warnings.push(messageOf(error));
    return outcome;
  }
}

/** Completes the run's files as far as the disk allows, and lets its lock go. What goes wrong is in the outcome. */
export async function storeEnding(
  files: RunFiles,
  ending: Ending,
  storageFailure: Failure | undefined,
): Promise<Outcome> {
  const view = { folder: files.folder, record: files.record, state: files.recorder.state };
  await closeJournal(files, ending, storageFailure);
  const outcome = finalOutcomeOf(view, ending.value);
  try {
    await writeEnding(view, outcome);
  } catch (error) {
    outcome.warnings.push(messageOf(error));
  }
  files.ownership.release();
  return outcome;
}

/** Ends the launch, but not the run: run.json names the new owner before this one lets go, so none takes it for dead. */
export async function handOver({ folder, record, recorder, ownership }: RunFiles, owner: Owner): Promise<Outcome> {
  for (const missing of closingFacts(recorder.state)) recorder.record(missing);
  recorder.flush();
  await folder.writeRecord({ ...record, owner });
  record.owner = owner;
  recorder.close();
  ownership.release();
  return finalOutcomeOf({ folder, record, state: recorder.state }, undefined);
}
