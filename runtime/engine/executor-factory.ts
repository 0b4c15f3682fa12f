// How a front end says where a run's agents work, and what is guaranteed there.
import type { AgentExecutor, RunExecutor } from "../agents/executor.ts";
import { WorkflowError } from "../common/errors.ts";
import type { RunFolder } from "../store/folder.ts";
import type { Base } from "../workspace/base.ts";
import type { Workspace } from "../workspace/workspace.ts";

/** Each with what needs it, in a user's words. */
const CAPABILITIES = {
  /** It asks for a permit before each request, and keeps to the permit's cap. */
  caps: "A limit on tokens, turns or cost",
  /** It holds each tool call to the grant. Every launch needs that. */
  guard: "The guard that holds agents to their permissions",
  steering: "Steering",
  /** It marks the lines of its transcript, waits for them to be saved, and can go on from them. */
  storedTurns: "Naming or forking a conversation",
  /** It works on the tree that the attempt names, and keeps a writer's change. */
  workspaces: "An agent that writes or runs commands",
  /** It can change the user's checkout itself. */
  inPlace: "--in-place",
  /** It loads the tools of the user's extensions and MCP servers into an agent. */
  borrowedTools: "A tool of an extension or of an MCP server",
  /** Its agents can open the folders of the user's skills. */
  skillFiles: "A skill that has files beside its SKILL.md",
  /** It works for a run that has a process of its own. */
  detaching: "Detaching",
  /** It sends a request in the permit's tier. */
  economy: "--economy",
};
export type Capability = keyof typeof CAPABILITIES;
export type Capabilities = Record<Capability, boolean>;

export interface ExecutorFactory {
  /** As in "cannot work on a cluster". */
  name: string;
  capabilities: Capabilities;
  /** Set if the code and the prompts leave this machine. Such a run needs a snapshot, and a consent of its own. */
  remote?: { address: string; queue: string };
  /** The error for a launch that it cannot take, with the way out. */
  refusal(problem: string): WorkflowError;
  /** Throws the refusal if it can take no launch at all now. */
  checkReady?(): Promise<void>;
  /** A hint that a run is likely soon. */
  warm(): void;
  /** The last chance to refuse, before the run has a folder. `base` is its snapshot, if it has one. */
  prepare(base: Base | undefined): Promise<OpenExecutor>;
}

/** `offering` is for an executor whose commands run under this machine's policy. */
type OpenExecutor = (
  workspace: Workspace | undefined,
  folder: RunFolder,
  offering: (executor: AgentExecutor) => AgentExecutor,
) => RunExecutor;

/** Throws the refusal for the first of `needs` that the executor lacks. */
export function requireCapabilities(factory: ExecutorFactory, needs: Partial<Capabilities>): void {
  const all = Object.keys(CAPABILITIES) as Capability[];
  const lacking = all.find((capability) => needs[capability] && !factory.capabilities[capability]);
  if (lacking) throw factory.refusal(`${CAPABILITIES[lacking]} cannot work on ${factory.name}.`);
}

/** For an executor that shares this machine's disk. The run's own worktrees give it workspaces. */
export function localFactory(executor: AgentExecutor): ExecutorFactory {
  return {
    name: "this machine",
    capabilities: {
      caps: true,
      guard: true,
      steering: true,
      storedTurns: true,
      workspaces: true,
      inPlace: true,
      borrowedTools: true,
      skillFiles: true,
      detaching: true,
      economy: true,
    },
    refusal: (problem) => new WorkflowError("policy_denied", problem),
    warm: () => executor.warm(),
    prepare: async () => (workspace, _folder, offering) => {
      const inner = offering(executor);
      const placed = workspace?.around(inner) ?? inner;
      return {
        warm: () => placed.warm(),
        start: (spec, onEvent) => placed.start(spec, onEvent),
        async close() {},
      };
    },
  };
}
