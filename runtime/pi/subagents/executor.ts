import type { Attempt, AttemptEvent, AttemptSpec, CallIdentity, RunExecutor } from "../../agents/executor.ts";
import { liveRun } from "../../engine/live-runs.ts";
import type { PhaseState } from "../../store/state.ts";
import { printableLine } from "../../ui/text.ts";
import { SubagentAttempt } from "./attempt.ts";
import type { Group, Subagents } from "./contract.ts";

/** One run's agents in the pi-subagents host, and its group in pi-subagents' widget. */
export class SubagentsExecutor implements RunExecutor {
  readonly #runId: string;
  readonly #agentDir: string;
  /** By call: the agent of its latest attempt. */
  readonly #agentIds = new Map<string, string>();
  #shown: { subagents: Subagents; hide(): void } | undefined;

  constructor(runId: string, agentDir: string) {
    this.#runId = runId;
    this.#agentDir = agentDir;
  }

  warm(): void {}

  start(spec: AttemptSpec, emit: (event: AttemptEvent) => void, { callId }: CallIdentity = { callId: "" }): Attempt {
    const runId = this.#runId;
    const run = liveRun(runId);
    const call = run?.state.calls.get(callId);
    return new SubagentAttempt(spec, {
      agentDir: this.#agentDir,
      about: {
        description: printableLine(call?.label ?? callId),
        metadata: { runId, callId, workflow: run?.record.name, phase: call?.phase.title || null },
        groupId: this.#groupIdOf(call?.phase),
      },
      emit,
      spawned: (subagents, agentId) => {
        this.#agentIds.set(callId, agentId);
        if (subagents === this.#shown?.subagents) return;
        this.#shown?.hide();
        this.#shown = { subagents, hide: subagents.registerGroupProvider(() => this.#groups()) };
      },
      steered: async (text) => run?.send({ type: "steer", callId, text }),
    });
  }

  async close(): Promise<void> {
    this.#shown?.hide();
  }

  #groupIdOf(phase: PhaseState | undefined): string {
    return phase?.title ? `${this.#runId}/${phase.workflow}/${phase.title}` : this.#runId;
  }

  #groups(): Group[] {
    const run = liveRun(this.#runId);
    if (!run) return [];
    const { tally, logs } = run.state;
    const phases = [...run.state.phases.values()];
    const agentsIn = ({ calls }: PhaseState) => calls.flatMap(({ callId }) => this.#agentIds.get(callId) ?? []);
    const groupOf = (phase: PhaseState): Group => ({
      id: this.#groupIdOf(phase),
      title: printableLine(phase.title),
      detail: phase.detail && printableLine(phase.detail),
      agentIds: agentsIn(phase),
    });
    const log = logs.at(-1);
    return [
      {
        id: this.#runId,
        title: printableLine(run.record.name),
        detail: `${tally.total - tally.queued - tally.running}/${tally.total}`,
        narrator: log && printableLine(log.message),
        agentIds: phases.filter(({ title }) => !title).flatMap(agentsIn),
        children: phases.filter(({ title }) => title).map(groupOf),
      },
    ];
  }
}
