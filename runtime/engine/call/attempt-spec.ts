import type { AttemptSpec } from "../../agents/executor.ts";
import type { Environment } from "../environment.ts";
import { type CallSpec, skillFoldersOf } from "./call-spec.ts";
import type { Beginning } from "./progress.ts";
import { type AgentLimits, systemPromptOf } from "./system-prompt.ts";

export type Project = Pick<Environment, "project" | "installedTools" | "ceiling">;

interface AttemptedCall {
  callId: string;
  prompt: string;
  spec: CallSpec;
  tree: string | undefined;
  reached?: string | undefined;
}

/** What an executor is told of a call. */
export function attemptSpecOf(
  { callId, prompt, spec, tree, reached: given }: AttemptedCall,
  { earlier, tree: reached = given }: Beginning,
  agentLimits: AgentLimits,
  { project, installedTools, ceiling }: Project,
): Omit<AttemptSpec, "pulseMs" | "stallMs"> {
  const { tools, gate, isWriter, grant } = spec;
  const runsCommands = tools.includes("bash") || gate !== undefined;
  return {
    prompt,
    systemPrompt: systemPromptOf(spec, agentLimits),
    stopsLoops: agentLimits.maxTurns === undefined,
    contextFiles: spec.contextFiles,
    model: { provider: spec.model.provider, id: spec.model.id },
    thinking: spec.thinking,
    schema: spec.schema,
    tools,
    borrowed: Object.fromEntries([...installedTools].filter(([tool]) => tools.includes(tool))),
    shell: runsCommands && grant.shell ? { ...grant.shell, clamps: spec.clamps } : undefined,
    hosts: grant.hosts,
    files: ceiling.files,
    skillFolders: skillFoldersOf(spec),
    gate,
    workspace: tree === undefined ? undefined : { callId, tree, reached, isWriter, runsCommands },
    earlier,
    root: project,
    cwd: spec.cwd,
  };
}
