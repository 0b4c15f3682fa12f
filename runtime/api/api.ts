// The library: a front end whose user is a program. It prints nothing and asks nobody.
import { resolve } from "node:path";
import { viewForShell } from "../commands/advice.ts";
import type { Command } from "../commands/command.ts";
import { abort, pause, wait } from "../commands/control.ts";
import { type Io, QUIET, viewOf } from "../commands/io.ts";
import { answer, resume, run } from "../commands/launch.ts";
import type { ParsedLine } from "../commands/line.ts";
import { status } from "../commands/read-only.ts";
import { findRun, type Session } from "../commands/session.ts";
import { removeExpired } from "../commands/startup.ts";
import { failureOf, messageOf, WorkflowError } from "../common/errors.ts";
import type { RunHandle } from "../engine/handle.ts";
import { openSession } from "../standalone/session.ts";
import { type fullStatusOf, type Outcome, refusalOf } from "../store/outcome.ts";
import { announceEnd, announceEvent, announceStart, type Emit } from "../views/events.ts";
import { runRowsOf } from "../views/runs.ts";
import { inOptionsTerms, lineOf } from "./options.ts";
import type * as Public from "./types.js";

async function inSession<Value>(
  { cwd = ".", approve }: Public.ProjectOptions,
  work: (session: Session) => Value | Promise<Value>,
  { io = QUIET, signal }: { io?: Io; signal?: AbortSignal | undefined } = {},
): Promise<Value> {
  const session = openSession({ cwd: resolve(cwd), trustFlag: approve, io, signal });
  try {
    return await work(session);
  } finally {
    await session.close();
  }
}

/** What would have gone to stderr is collected in `warnings`. */
function programIo({ signal, onEvent }: Public.WaitOptions, warnings: Set<string>): Io {
  const emit: Emit = async (channel, payload) => {
    try {
      await onEvent?.({ type: channel.replace("workflows:", ""), ...payload } as Public.WorkflowEvent);
    } catch (error) {
      warnings.add(`onEvent threw: ${messageOf(error)}`);
    }
  };

  async function follow(handle: RunHandle, stop?: AbortSignal): Promise<Outcome> {
    for await (const event of handle.events(undefined, stop)) if (!stop?.aborted) announceEvent(event, handle, emit);
    stop?.throwIfAborted();
    const outcome = await handle.done;
    announceEnd(outcome, handle, emit);
    return outcome;
  }

  /** Calls `act` when the signal aborts, or at once if it has, for as long as `work` lasts. */
  function whileListening<Value>(work: Promise<Value>, act: () => void): Promise<Value> {
    if (signal?.aborted) act();
    signal?.addEventListener("abort", act);
    return work.finally(() => signal?.removeEventListener("abort", act));
  }

  return {
    ...QUIET,
    warn: (text) => void warnings.add(text),
    waitFor(handle) {
      announceStart(handle, emit);
      // It may have ended just then.
      return whileListening(follow(handle), () => handle.send({ type: "abort" }).catch(() => {}));
    },
    follow(handle) {
      const { promise: aborted, reject } = Promise.withResolvers<never>();
      return whileListening(Promise.race([follow(handle, signal), aborted]), () => reject(signal?.reason));
    },
  };
}

async function perform<View extends Outcome = Outcome>(
  command: Command,
  line: ParsedLine,
  project: Public.ProjectOptions,
  options: Public.WaitOptions = {},
): Promise<View> {
  const warnings = new Set<string>();
  async function work(session: Session) {
    if (command.launches) await removeExpired(session.places);
    return command.run(line, session);
  }
  const reply = await inSession(project, work, { io: programIo(options, warnings), signal: options.signal });
  // The view of a run of this process has parts of its state, which the program must not be able to change.
  const view: View = JSON.parse(JSON.stringify(reply && viewOf(reply)));
  return viewForShell({ ...view, warnings: [...new Set([...view.warnings, ...warnings])] });
}

/** A refusal is an outcome too, as with --json. */
async function launching(
  command: Command,
  words: string[],
  project: Public.ProjectOptions,
  options: Public.LaunchOptions = {},
  rest = "",
): Promise<Outcome> {
  try {
    if (options.signal?.aborted) throw new WorkflowError("cancelled", "The signal had aborted before the launch.");
    return await perform(command, { ...lineOf(command, words, options), rest }, project, options);
  } catch (error) {
    const failure = failureOf(error);
    const message = failure.kind === "usage" ? inOptionsTerms(failure.message, command) : failure.message;
    return viewForShell(refusalOf({ ...failure, message }));
  }
}

export function runWorkflow(
  nameOrPath: string,
  { cwd, approve, ...options }: Public.RunOptions = {},
): Promise<Public.Outcome> {
  return launching(run, [nameOrPath], { cwd, approve }, options);
}

export async function openRun(
  reference: string,
  { cwd = ".", approve }: Public.ProjectOptions = {},
): Promise<Public.Run> {
  // No id would mean the latest run, and a refusal's null must not come to that.
  if (typeof reference !== "string" || !reference) throw new WorkflowError("usage", "openRun needs a run's id.");
  const project = { cwd: resolve(cwd), approve };
  const id = await inSession(project, (session) => findRun(reference, session).record.runId);
  const line = { words: [id], flags: new Map(), rest: "" };
  return {
    id,
    status: () => perform<ReturnType<typeof fullStatusOf>>(status, line, project),
    wait: (options) => perform(wait, line, project, options),
    pause: () => perform(pause, line, project),
    abort: () => perform(abort, line, project),
    resume: (options) => launching(resume, [id], project, options),
    answer: (call, value, options) =>
      launching(answer, [id, call], project, options, typeof value === "string" ? value : JSON.stringify(value)),
  };
}

export function listRuns(options: Public.ProjectOptions = {}): Promise<Public.RunSummary[]> {
  return inSession(options, ({ places }) => runRowsOf(places));
}
