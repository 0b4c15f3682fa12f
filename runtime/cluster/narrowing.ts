// From a job to what a worker will run. The job asks; the worker's own ceiling and tools decide.
import { type Ceiling, fileRulesOf, type Permission } from "../../policy/ceiling.ts";
import type { FileRules } from "../../policy/file-rules.ts";
import { isHostAllowed, normalizeHost } from "../../policy/hosts.ts";
import { checkProgram, checkSimpleCommand } from "../../policy/shell-rule.ts";
import { changesFiles, isOwnTool, needOf } from "../../policy/tools.ts";
import { isCovered } from "../../policy/wildcard.ts";
import type { AttemptSpec } from "../agents/executor.ts";
import { WorkflowError } from "../common/errors.ts";
import type { Job } from "./protocol.ts";

const MIN_PULSE_MS = 50;

const denied = (message: string) => new WorkflowError("policy_denied", message);

function checkNeed(need: Permission | undefined, by: string, ceiling: Ceiling): void {
  if (need && !ceiling.permissions[need]) throw denied(`${by} needs the ${need} permission. ${ceiling.whyNot(need)}`);
}

function shellOf({ shell: asked }: Job, { shell: own }: Ceiling): AttemptSpec["shell"] {
  if (!asked) throw denied("The job runs commands, but has no shell rule.");
  const allowlist = own.allowlist?.filter((name) => asked.allowlist?.includes(name) ?? true) ?? asked.allowlist;
  // Variables and folders are this machine's, so only its own policy gives any.
  return { ...own, allowlist, isSandboxed: own.isSandboxed || asked.isSandboxed, clamps: asked.clamps };
}

function filesOf({ files, project }: Job, { sources }: Ceiling): FileRules {
  const { deny, unwritable } = fileRulesOf(sources, project);
  return {
    deny: [...deny, ...(files?.deny ?? [])],
    unwritable: [...unwritable, ...(files?.unwritable ?? [])],
    allow: [],
  };
}

function hostsOf({ hosts }: Job, ceiling: Ceiling): string[] | undefined {
  if (!hosts || !ceiling.permissions.network) return undefined;
  const asked = hosts.flatMap((host) => normalizeHost(host) ?? []);
  const within = (some: string[], others: string[]) => some.filter((host) => isHostAllowed(host, others));
  return [...new Set([...within(asked, ceiling.hosts), ...within(ceiling.hosts, asked)])];
}

/** Throws `policy_denied`. The spec always has a workspace, so its `root` is replaced before any agent sees it. */
export function narrow(job: Job, ceiling: Ceiling, installedTools: ReadonlyMap<string, string>) {
  const { prompt, systemPrompt, contextFiles, model, thinking, schema, tools, gate, cwd, tree } = job;
  if (ceiling.problems.length > 0) throw denied(ceiling.problems.join(" "));
  for (const tool of tools) {
    checkNeed(needOf(tool), `The tool ${tool}`, ceiling);
    if (isOwnTool(tool)) continue;
    // A worker starts before its MCP servers have connected. The agent connects to them itself.
    if (!installedTools.has(tool) && !tool.startsWith("mcp__")) throw denied(`The tool "${tool}" is not installed.`);
    if (!isCovered(tool, ceiling.extensionTools))
      throw denied(`The tool "${tool}" is not in extensionTools of workflow-policy.json.`);
  }
  if (gate !== undefined) checkNeed("shell", "The gate", ceiling);
  if (job.command) checkNeed("shell", "The command", ceiling);
  const runsCommands = tools.includes("bash") || gate !== undefined || job.command !== undefined;
  const shell = runsCommands ? shellOf(job, ceiling) : undefined;
  if (gate !== undefined && shell?.allowlist) checkSimpleCommand(gate, shell.allowlist);
  if (job.command && shell) checkProgram(job.command.argv, shell.allowlist);
  return {
    prompt,
    systemPrompt,
    contextFiles,
    model,
    thinking,
    schema,
    tools,
    gate,
    cwd,
    shell,
    hosts: hostsOf(job, ceiling),
    files: filesOf(job, ceiling),
    borrowed: Object.fromEntries(
      tools
        .filter((tool) => installedTools.has(tool) || !isOwnTool(tool))
        .map((tool) => [tool, installedTools.get(tool) ?? ""]),
    ),
    command: job.command,
    cacheMarks: job.cacheMarks,
    stopsLoops: job.stopsLoops,
    storesTurns: job.storesTurns,
    mayBatch: job.mayBatch,
    earlier: job.earlier,
    root: job.project,
    workspace: {
      callId: "c0",
      tree,
      runsCommands,
      isWriter: runsCommands || tools.some(changesFiles),
      mayHoldWork: job.earlier !== undefined,
    },
    pulseMs: Math.max(job.pulseMs, MIN_PULSE_MS),
    stallMs: job.stallMs,
  } satisfies AttemptSpec;
}
