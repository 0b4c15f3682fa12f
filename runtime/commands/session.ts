// What a front end gives a command or a tool, and their way to the engine.
import type { AgentExecutor } from "../agents/executor.ts";
import { lazy } from "../common/lazy.ts";
import type { Environment } from "../engine/environment.ts";
import type { FrontEnd } from "../engine/front-end.ts";
import type { RunHandle } from "../engine/handle.ts";
import { open } from "../engine/open.ts";
import type { StartRequest } from "../engine/start.ts";
import type { Settings } from "../library/settings.ts";
import type { Io, Reply } from "./io.ts";

/** Who is told when a run ends: the model, which then takes a turn, or only the person. */
export type Audience = "model" | "person";

/** Outside pi, `environmentIn` and `localAgents` start one. A command that only reads or steers calls neither. */
export interface Session extends FrontEnd {
  io: Io;
  /** Closes the questions of a launch, and stops a dry run. */
  signal?: AbortSignal | undefined;
  /** Takes in hand a run that is going in this process. It is interrupted if the session ends first. */
  track(run: RunHandle, audience: Audience): void;
  /** Shows a run of another process, if the front end stays open to do so. */
  watch?(run: RunHandle, audience: Audience): void;
  /** Agents on this machine, whatever executor the settings name. */
  localAgents(settings: Settings): Promise<AgentExecutor>;
  /** Gives the process over to a server. `stopped` settles at SIGTERM or SIGINT, and the process waits for its end. */
  serve?: ((server: (stopped: Promise<void>) => Promise<void>) => Promise<void>) | undefined;
  /** Only in a conversation: those that answer beside it, by name. They are closed when pi ends. */
  servers?: Map<string, { close(): Promise<void> }>;
  /** For a server's commands, which come long after its own: a session that is up to date, and speaks through `io`. */
  sessionAnew<T>(io: Io, work: (session: Session) => Promise<T>): Promise<T>;
  /** Puts advice into the commands that its reader can type, for what does not go through `io`. */
  reword?(text: string): string;
  /** Only where it is the command's own. */
  stdin?(): NodeJS.ReadableStream;
  /** Only in a conversation. */
  switchMode?(word: string): Reply;
}

// Reading a run does without these.
export const loadStart = lazy(() => import("../engine/start.ts"));
export const loadLibrary = lazy(() => import("../library/discovery.ts"));

/** Throws the refusal, if there is one. By default, whoever launched the run is told of its end. */
export async function launch(
  request: StartRequest,
  session: Session,
  { signal = session.signal, audience = request.by }: { signal?: AbortSignal | undefined; audience?: Audience } = {},
): Promise<RunHandle> {
  const run = await (await loadStart()).start(request, session, signal);
  if (request.detach) session.watch?.(run, audience);
  else session.track(run, audience);
  return run;
}

export const findRun = (reference: string | undefined, { places }: Session): RunHandle => open(reference, places);

export const environmentOf = async (session: Session): Promise<Environment> =>
  session.environmentIn(session.places.project);
