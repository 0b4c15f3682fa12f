// A command that fails on the user's own files may lack what the policy withholds. That is offered as at a launch.
import { describeAddition, storeAddition } from "../../../policy/additions.ts";
import { raisedBy } from "../../../policy/ceiling.ts";
import { type Lacking, withAllowed } from "../../../policy/lacking.ts";
import { isCovered } from "../../../policy/wildcard.ts";
import {
  type AgentExecutor,
  type Attempt,
  type AttemptEvent,
  type AttemptSpec,
  hasNoAgent,
} from "../../agents/executor.ts";
import { messageOf } from "../../common/errors.ts";
import type { Environment } from "../environment.ts";
import type { FrontEnd } from "../front-end.ts";

interface Asker {
  workflow: string;
  env: Pick<Environment, "ceiling" | "project">;
  frontEnd: Pick<FrontEnd, "ask" | "warn">;
  /** Absent for work in place. */
  baseTree: string | undefined;
}

class OfferingExecutor implements AgentExecutor {
  readonly #inner: AgentExecutor;
  readonly #asker: Asker;
  readonly #offered = new Set<string>();
  readonly #agents = new Set<Attempt>();
  #allowed: Lacking | undefined;
  #dialogs: Promise<unknown> = Promise.resolve();
  #hasRunAgents = false;

  constructor(inner: AgentExecutor, asker: Asker) {
    this.#inner = inner;
    this.#asker = asker;
  }

  warm(): void {
    this.#inner.warm();
  }

  start(spec: AttemptSpec, onEvent: (event: AttemptEvent) => void): Attempt {
    // What an agent wrote could name any variable, to have a person asked for it.
    const isUsersOwn = spec.workspace ? spec.workspace.tree === this.#asker.baseTree : !this.#hasRunAgents;
    if (hasNoAgent(spec) && isUsersOwn) return this.#startCommand(spec, onEvent);
    this.#hasRunAgents ||= !hasNoAgent(spec);
    const attempt = this.#inner.start(this.#widened(spec), (event) => {
      if (event.type === "ended") this.#agents.delete(attempt);
      onEvent(event);
    });
    if (spec.shell) this.#agents.add(attempt);
    return attempt;
  }

  #widened(spec: AttemptSpec): AttemptSpec {
    return spec.shell && this.#allowed ? { ...spec, shell: withAllowed(spec.shell, this.#allowed) } : spec;
  }

  /** It runs again for as long as a person allows more of what it lacks. */
  #startCommand(spec: AttemptSpec, onEvent: (event: AttemptEvent) => void): Attempt {
    const cancelled = new AbortController();
    const begin = (): Attempt => {
      const had = this.#allowed;
      return this.#inner.start(this.#widened(spec), async (event) => {
        if (event.type !== "ended" || !event.lacking) return onEvent(event);
        const { lacking } = event;
        const heartbeat = setInterval(() => onEvent({ type: "activity" }), spec.pulseMs);
        this.#dialogs = this.#dialogs.then(() => this.#offer(lacking, spec, cancelled.signal));
        await this.#dialogs;
        clearInterval(heartbeat);
        if (cancelled.signal.aborted || this.#allowed === had) return onEvent(event);
        attempt = begin();
      });
    };
    let attempt = begin();
    return {
      send(command) {
        if (command.type === "cancel") cancelled.abort();
        attempt.send(command);
      },
    };
  }

  /** Never rejects. */
  async #offer(lacking: Lacking, { command, gate }: AttemptSpec, signal: AbortSignal): Promise<void> {
    const { workflow, env: environment, frontEnd } = this.#asker;
    const { ceiling, project } = environment;
    // Nobody is asked twice, or for what the project's policy would take away again.
    const { shell } = raisedBy(ceiling, { env: lacking.env, sandbox: { read: lacking.read } });
    const env = lacking.env.filter((name) => !this.#offered.has(name) && isCovered(name, shell.env));
    const read = lacking.read.filter((path) => !this.#offered.has(path) && shell.read?.includes(path));
    if (signal.aborted || env.length + read.length === 0) return;
    for (const name of [...env, ...read]) this.#offered.add(name);
    const addition = { env, sandbox: { read } };
    const why = `"${command?.argv.join(" ") ?? gate}" fails before any change, and its output names them.`;
    try {
      const missing = [...describeAddition(addition), why];
      const scope = await frontEnd.ask({ type: "raise_ceiling", workflow, project, missing }, signal);
      if (scope === undefined || scope === "cancel") return;
      const { places } = ceiling.sources;
      await storeAddition(places.agentDir, places.project, scope, addition);
    } catch (error) {
      return frontEnd.warn(messageOf(error));
    }
    this.#allowed = withAllowed(this.#allowed ?? { env: [], read: [] }, { env, read });
    for (const agent of this.#agents) agent.send({ type: "allow", env, read });
  }
}

export const offeringWhatLacks = (inner: AgentExecutor, asker: Asker): AgentExecutor =>
  new OfferingExecutor(inner, asker);
