// One attempt as one of pi-subagents' agents. It is the attempt of our own agent hosts, in a session that pi-subagents makes.
import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import type { AgentSession, ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { Authority } from "../../../policy/guard.ts";
import { checkWorkingFolder } from "../../agents/authority.ts";
import type { Attempt, AttemptCommand, AttemptEnd, AttemptEvent, AttemptSpec } from "../../agents/executor.ts";
import { HostedAttempt } from "../../agents/host/attempt.ts";
import { type Failure, messageOf, WorkflowError } from "../../common/errors.ts";
import { findSubagents, type SpawnRequest, type Subagents } from "./contract.ts";
import { confine, exchangeWithinLimits } from "./session.ts";

/** pi-subagents knows an extension by its package or its folder. A second copy of us would take the user's runs for its own. */
const OWN_NAMES = ["pi-workflow-runtime", basename(fileURLToPath(new URL("../../..", import.meta.url)))];

const STOPPED: Failure = { kind: "skipped", message: "It was stopped in the pi-subagents host." };
const GONE: Failure = { kind: "host_lost", message: "The pi-subagents host has shut down." };

export interface AttemptOwner {
  agentDir: string;
  /** How pi-subagents shows and announces the agent. */
  about: Pick<SpawnRequest, "description" | "metadata" | "groupId">;
  emit(event: AttemptEvent): void;
  spawned(subagents: Subagents, agentId: string): void;
  /** A person has typed this in pi-subagents' screens. */
  steered(text: string): Promise<void>;
}

export class SubagentAttempt implements Attempt {
  readonly #owner: AttemptOwner;
  readonly #attempt: HostedAttempt;
  readonly #opened = Promise.withResolvers<AgentSession>();
  readonly #ended = Promise.withResolvers<AttemptEnd>();
  #spawned: { subagents: Subagents; agentId: string } | undefined;
  #cancelledBy: "run" | "subagents" | undefined;

  constructor(spec: AttemptSpec, owner: AttemptOwner) {
    this.#owner = owner;
    this.#attempt = new HostedAttempt(
      spec,
      {
        agentDir: owner.agentDir,
        exchange: exchangeWithinLimits,
        open: (_spec, authority, tools) => this.#spawn(spec, authority, tools),
        // pi-subagents keeps the session for its viewer. Nothing that is typed there may wait for a permit.
        close: () => this.#cancel("run"),
      },
      (event) => this.#pass(event),
    );
    // A cancel may come before anything waits for the session.
    this.#opened.promise.catch(() => {});
    void this.#attempt.run();
  }

  send(command: AttemptCommand): void {
    if (command.type === "cancel") {
      this.#cancel("run");
      this.#spawned?.subagents.stop(this.#spawned.agentId);
    } else this.#attempt.obey(command);
  }

  #cancel(by: "run" | "subagents"): void {
    if (this.#cancelledBy) return;
    this.#cancelledBy = by;
    this.#opened.reject(new WorkflowError("cancelled", "The agent was cancelled before it began."));
    this.#attempt.obey({ type: "cancel" });
  }

  #spawn(spec: AttemptSpec, authority: Authority, tools: ToolDefinition[]): Promise<AgentSession> {
    if (this.#cancelledBy) return this.#opened.promise;
    const subagents = findSubagents();
    if (typeof subagents === "string") throw new WorkflowError("host_lost", subagents);
    checkWorkingFolder(spec.cwd, authority);
    const request: SpawnRequest = {
      ...this.#owner.about,
      prompt: spec.prompt,
      queue: "external",
      notification: "suppress",
      excludeExtensions: OWN_NAMES,
      baseConfig: { source: "embedded", name: "general-purpose" },
      model: `${spec.model.provider}/${spec.model.id}`,
      thinking: spec.thinking,
      maxTurns: 0,
      cwd: authority.cwd,
    };
    const configureSession = (session: AgentSession) => {
      this.#takeOver(session);
      try {
        confine(session, spec, authority, tools);
      } catch (error) {
        this.#opened.reject(error);
        this.#cancel("run");
      }
    };
    const { agentId, completion } = subagents.spawn(request, { configureSession });
    this.#spawned = { subagents, agentId };
    this.#owner.spawned(subagents, agentId);
    // Once the session is open, this rejection has no effect.
    const neverBegan = (why: string) =>
      this.#opened.reject(new WorkflowError("provider", `The pi-subagents host did not start the agent: ${why}`));
    completion.then(
      ({ status, error }) => (status === "stopped" ? this.#cancel("subagents") : neverBegan(error ?? status)),
      (error) => neverBegan(messageOf(error)),
    );
    return this.#opened.promise;
  }

  /** pi-subagents' one prompt lasts for all of ours, and what a person does in pi-subagents goes through the run. */
  #takeOver(session: AgentSession): void {
    const { prompt, abort } = session;
    session.prompt = async () => {
      if (!this.#cancelledBy) session.prompt = prompt;
      this.#opened.resolve(session);
      const { failure } = await this.#ended.promise;
      if (failure) throw new Error(failure.message);
    };
    session.steer = async (text) => {
      await this.#owner.steered(text);
      return "queued";
    };
    session.abort = () => {
      this.#cancel("subagents");
      return abort.call(session);
    };
  }

  #pass(event: AttemptEvent): void {
    if (event.type === "transcript") {
      // The run would have a later attempt go on from marked lines.
      this.#owner.emit({ type: "transcript", message: { ...(event.message as object), mark: undefined } });
    } else if (event.type === "ended") {
      const end = { ...event, failure: this.#failureOf(event) };
      this.#ended.resolve(end);
      this.#owner.emit(end);
    } else this.#owner.emit(event);
  }

  #failureOf({ answer, failure }: AttemptEnd): Failure | undefined {
    if (this.#cancelledBy === "subagents" && !answer)
      return findSubagents() === this.#spawned?.subagents ? STOPPED : GONE;
    return failure?.kind === "cancelled" ? undefined : failure;
  }
}
