// A session with no pi around it: for the command line, MCP, the library and a run that they detach.
import { realpathSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { AGENT_HOST_MARK } from "../agents/host-protocol.ts";
import type { Io } from "../commands/io.ts";
import type { Session } from "../commands/session.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { lazy } from "../common/lazy.ts";
import type { Environment } from "../engine/environment.ts";
import type { RunHandle } from "../engine/handle.ts";
import type { CarriedEnvironment } from "../engine/launch/detach.ts";
import { notificationsSent } from "../engine/live-runs.ts";
import { placesAt, placesWithoutPi } from "../library/places.ts";
import type { Agents } from "./agents.ts";
import type { UsersPi } from "./users-pi.ts";

const loadUsersPi = lazy(() => import("./users-pi.ts"));
const loadAgents = lazy(() => import("./agents.ts"));
const loadSpawn = lazy(() => import("../commands/detach/spawn.ts"));

const OWNER = fileURLToPath(new URL("./owner.mjs", import.meta.url));

export interface SessionOptions
  extends Partial<Pick<Session, "approvesWorkflows" | "signal" | "reword" | "serve" | "stdin">> {
  cwd: string;
  /** --approve or --no-approve. */
  trustFlag: boolean | undefined;
  io: Io;
}

export interface StandaloneSession extends Session {
  environmentIn(project: string, carried?: CarriedEnvironment): Promise<Environment>;
  /** Whether it had a run to interrupt. */
  interrupt(message: string): Promise<boolean>;
  /** Settles when its runs are interrupted, and every process that it started has gone, but for detached runs. */
  close(): Promise<void>;
}

function projectAt(cwd: string): string {
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory())
    throw new WorkflowError("not_found", `There is no folder ${cwd}.`);
  // As a pi that started there has it.
  return realpathSync(cwd);
}

/** It asks pi for the models once for each project, so a process that lasts opens one for each command. */
export function openSession({
  cwd,
  trustFlag,
  io,
  approvesWorkflows = false,
  ...rest
}: SessionOptions): StandaloneSession {
  if (process.env[AGENT_HOST_MARK])
    throw new WorkflowError("policy_denied", "A workflow's agent cannot start or control workflows.");
  const places = placesWithoutPi(projectAt(cwd), trustFlag);
  const pis: UsersPi[] = [];
  const byProject = new Map<string, Promise<Agents>>();
  const runs = new Set<RunHandle>();
  const offspring = new Set<StandaloneSession>();
  // A run that only waits has no timer that would keep the process alive.
  const keepAlive = setInterval(() => {}, 2 ** 30);

  async function connect(project: string): Promise<Agents> {
    const { findPi, UsersPi } = await loadUsersPi();
    const command = findPi();
    if (!command) return (await loadAgents()).withNoPi(placesAt(project, places));
    // --approve is for the folder in which it was given.
    const itsFlag = project === places.project || !trustFlag ? trustFlag : undefined;
    const startPi = () =>
      pis[
        pis.push(
          new UsersPi({ ...command, cwd: project, agentDir: places.agentDir, trustFlag: itsFlag, warn: io.warn }),
        ) - 1
      ] as UsersPi;
    const pi = startPi();
    // The rest loads while pi boots.
    const [greeting, { ProjectAgents }] = await Promise.all([pi.greeting, loadAgents()]);
    return new ProjectAgents(pi, greeting, startPi);
  }

  function agentsIn(project: string): Promise<Agents> {
    const agents = byProject.get(project) ?? connect(project);
    byProject.set(project, agents);
    return agents;
  }

  async function interrupt(message: string): Promise<boolean> {
    const going = [...runs];
    await Promise.allSettled(going.map((run) => run.send({ type: "interrupt", message })));
    return going.length > 0;
  }

  return {
    ...rest,
    io,
    places,
    approvesWorkflows,
    ask: io.ask,
    warn: io.warn,
    environmentIn: async (project, carried) => (await agentsIn(project)).environment(io.isAttended, carried),
    localAgents: async (settings) => (await agentsIn(places.project)).localExecutor(settings),
    async spawnOwner() {
      const words = [OWNER, ...(trustFlag === undefined ? [] : [String(trustFlag)])];
      return (await loadSpawn()).spawnOwner({ words, env: {} }, places);
    },
    track(run) {
      runs.add(run);
      void run.released.then(() => runs.delete(run));
    },
    // Each has a pi of its own, which knows today's models and context files, and goes when its runs have ended.
    async sessionAnew(own, work) {
      const session = openSession({ cwd, trustFlag, io: own });
      const launched: RunHandle[] = [];
      const track: Session["track"] = (run, audience) => {
        launched.push(run);
        session.track(run, audience);
      };
      offspring.add(session);
      return work({ ...session, track }).finally(() => {
        void Promise.allSettled(launched.map((run) => run.released))
          .then(() => session.close())
          .catch((error) => io.warn(messageOf(error)))
          .finally(() => offspring.delete(session));
      });
    },
    interrupt,
    async close() {
      await Promise.all([...offspring].map((session) => session.close()));
      await interrupt("Its process ended while the run was going.");
      await notificationsSent();
      await Promise.all(pis.map((pi) => pi.process.stop()));
      await Promise.allSettled([...byProject.values()].map(async (agents) => (await agents).close()));
      clearInterval(keepAlive);
    },
  };
}
