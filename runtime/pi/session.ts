// A session of pi, as commands and the engine see it.

import { basename } from "node:path";
import { environmentFrom } from "../commands/environment.ts";
import type { Session } from "../commands/session.ts";
import { lazy } from "../common/lazy.ts";
import type { Environment } from "../engine/environment.ts";
import { localFactory } from "../engine/executor-factory.ts";
import type { CarriedEnvironment } from "../engine/launch/detach.ts";
import { subagentsFactory } from "../engine/subagents-factory.ts";
import type { Places } from "../library/places.ts";
import type { Settings } from "../library/settings.ts";
import type { Binding } from "./binding.ts";
import { spawnPiLike } from "./detach/spawn.ts";
import { factsOf } from "./facts.ts";
import { localExecutorOf, shared } from "./local-agents.ts";
import type { WorkflowMode } from "./mode.ts";
import { switchMode } from "./mode-command.ts";
import { APPROVE_FLAG } from "./names.ts";
import { placesOf } from "./startup.ts";
import { whyNoSubagents } from "./subagents/contract.ts";
import type { RunTracker } from "./tracker.ts";
import { exitWith } from "./workarounds.ts";

export interface PiSession extends Omit<Session, "io">, Binding {
  tracker: RunTracker;
}

const loadSubagents = lazy(() => import("./subagents/executor.ts"));

const subagentsIn = (places: Places, settings: Settings) =>
  subagentsFactory(settings, {
    whyNot: () => whyNoSubagents(places),
    async prepare() {
      const { SubagentsExecutor } = await loadSubagents();
      return (_workspace, folder) => new SubagentsExecutor(basename(folder.dir), places.agentDir);
    },
  });

export function environmentIn({ pi, ctx, io }: Binding, project: string, carried?: CarriedEnvironment): Environment {
  const localExecutor = (settings: Settings) => localExecutorOf(ctx, settings);
  const factoryFor = (settings: Settings) =>
    settings.executor === "pi-subagents" ? subagentsIn(placesOf(ctx), settings) : localFactory(localExecutor(settings));
  const means = { isAttended: io.isAttended, scheduler: shared().scheduler, factoryFor, localExecutor };
  return environmentFrom(factsOf(pi, ctx, project), means, carried);
}

async function serve(server: (stopped: Promise<void>) => Promise<void>, tracker: RunTracker): Promise<void> {
  const { promise: stopped, resolve: stop } = Promise.withResolvers<void>();
  const served = server(stopped);
  // pi answers SIGTERM by ending the session, and exits when that is done. A second signal ends it at once.
  tracker.beforeShutDown(async () => {
    stop();
    await served.catch(() => {});
  });
  process.once("SIGINT", () => stop());
  await served;
  // Service managers take the code for SIGTERM, 143, for a failure.
  exitWith(0);
}

export function sessionOf(binding: Binding, tracker: RunTracker, mode?: WorkflowMode): PiSession {
  const { pi, ctx, io } = binding;
  // A run outlives /new and /reload, and then speaks through the session that has taken this one's place.
  const inSession = tracker.following(binding);
  const current = () => new Promise<Binding>(inSession);
  return {
    ...binding,
    tracker,
    places: placesOf(ctx),
    approvesWorkflows: pi.getFlag(APPROVE_FLAG) === true,
    environmentIn: (project) => environmentIn(binding, project),
    ask: async (question, signal) => (await current()).io.ask(question, signal),
    spawnOwner: async () => spawnPiLike((await current()).ctx),
    warn: (message) => inSession((now) => now.io.warn(message)),
    track: (run, audience) => tracker.track(run, audience),
    watch: (run, audience) => io.isAttended && tracker.watch(run, audience),
    localAgents: async (settings) => localExecutorOf(ctx, settings),
    serve: ctx.hasUI ? undefined : (server) => serve(server, tracker),
    servers: tracker.servers,
    async sessionAnew(own, work) {
      const now = await current();
      return work({ ...sessionOf({ ...now, io: { ...now.io, ...own } }, tracker), ask: own.ask, warn: own.warn });
    },
    ...(mode && { switchMode: (word) => switchMode(word, mode, ctx) }),
  };
}
