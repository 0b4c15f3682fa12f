// What a command or a tool is given, and its way to the engine.
import type { RunHandle } from "../engine/handle.ts";
import type { Host } from "../engine/host.ts";
import { open } from "../engine/open.ts";
import { type StartRequest, start } from "../engine/start.ts";
import type { Binding } from "../pi/binding.ts";
import { spawnOwner } from "../pi/detach/spawn.ts";
import type { WorkflowMode } from "../pi/mode.ts";
import { APPROVE_FLAG } from "../pi/names.ts";
import { placesOf } from "../pi/startup.ts";
import type { Audience, RunTracker } from "../pi/tracker.ts";
import { environmentOf } from "./environment.ts";

export interface Session extends Binding {
  tracker: RunTracker;
  mode: WorkflowMode;
  /** In place of pi's flag. */
  approvesWorkflows?: boolean;
}

export function hostOf(session: Omit<Session, "mode">): Host {
  const inSession = session.tracker.following(session);
  return {
    places: placesOf(session.ctx),
    approvesWorkflows: session.approvesWorkflows ?? session.pi.getFlag(APPROVE_FLAG) === true,
    environmentIn: (project) => environmentOf(session, project),
    async ask(question, signal) {
      const { io } = await new Promise<Binding>(inSession);
      return io.ask(question, signal);
    },
    spawnOwner: async () => spawnOwner((await new Promise<Binding>(inSession)).ctx),
    warn: (message) => inSession(({ io }) => io.warn(message)),
  };
}

/** Throws the refusal, if there is one. By default, whoever launched the run is told of its end. */
export async function launch(
  request: StartRequest,
  session: Session,
  { signal, audience = request.by }: { signal?: AbortSignal | undefined; audience?: Audience } = {},
): Promise<RunHandle> {
  const run = await start(request, hostOf(session), signal);
  if (!request.detach) session.tracker.track(run, audience);
  else if (session.io.isAttended) session.tracker.watch(run, audience);
  return run;
}

export const findRun = (reference: string | undefined, { ctx }: Session): RunHandle => open(reference, placesOf(ctx));
