// A change that does not merge goes back to its agent: in its conversation, on the merged files, in a call of its own.
// The script waits meanwhile, so that the scope stays as it is and a replay meets the same conflict.
import { posix } from "node:path";
import { modelName } from "../../agents/models.ts";
import type { Failure } from "../../common/errors.ts";
import { hashJson } from "../../common/hash.ts";
import { changeIdOf, keyOf, placesBeforeResolutions } from "../../store/changes.ts";
import type { RunState } from "../../store/state.ts";
import type { Conflict, Resolution } from "../../workspace/branches.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import { type Continuation, resolvesConflicts } from "../launch/past.ts";
import { forkOfItself } from "./forks.ts";
import type { Candidate } from "./kinds.ts";
import type { AgentCall } from "./live-call.ts";

interface Writer extends Pick<AgentCall, "callId" | "spec" | "frame" | "allowances" | "stage" | "phase"> {
  conversation: string;
}

interface ResolutionsParts {
  state: RunState;
  workspace: Workspace;
  from: Continuation | undefined;
  /** `check` says why an answer does not count, if it does not. */
  run(candidate: Candidate, check: (callId: string) => Promise<Failure | undefined>): Promise<{ callId: string }>;
}

const SUFFIX = " (resolved)";
const OPENER = "^<{7} [0-9a-f]{40}";
const DIVIDER = "^={7}[[:space:]]*$";

const promptFor = (paths: string[]) =>
  [
    "Other work has been merged into your files, and it conflicts with yours in:",
    ...paths.map((path) => `- ${path}`),
    "Each conflict has the other work between <<<<<<< and =======, and yours between ======= and >>>>>>>.",
    "Read each file, and edit it so that it has what both sides meant and no marker. Then answer again.",
  ].join("\n");

export class Resolutions {
  readonly #parts: ResolutionsParts;
  /** By the id of their change. */
  readonly #writers = new Map<string, Writer>();

  constructor(parts: ResolutionsParts) {
    this.#parts = parts;
    parts.workspace.branches.onConflict = (conflict) => this.#resolve(conflict);
    // New work in among the old would give every later resolution other files, and have it paid for again.
    const places = parts.from && placesBeforeResolutions(parts.from.run.state.changes);
    parts.workspace.branches.placeOf = (changeId) => {
      const change = parts.state.changes.byId.get(changeId);
      return change && places?.get(keyOf(change));
    };
  }

  noteWriter({ callId, spec, frame, allowances, stage, phase }: AgentCall, conversation: string): void {
    this.#writers.set(changeIdOf(callId), { callId, spec, frame, allowances, stage, phase, conversation });
  }

  /** Of an item's several writers, the last has seen all of its work. */
  async #resolve(conflict: Conflict): Promise<Resolution> {
    const { state, workspace, from, run } = this.#parts;
    const { changeIds, files, ours, marked } = conflict;
    const writer = changeIds.flatMap((changeId) => this.#writers.get(changeId) ?? []).at(-1);
    // Without markers an agent would not see the side that git has left out.
    const isResolvable = writer !== undefined && (await workspace.trees.countMarked(ours, marked)) >= files.length;
    if (!isResolvable || !(resolvesConflicts(from) || writer.frame.resolvesConflicts)) return { isResolvable };

    await workspace.secure(ours, marked);
    const { callId } = await run(this.#callFor(writer, conflict), (own) => this.#check(own, conflict));
    const hasCompleted = state.calls.get(callId)?.status === "completed";
    return { isResolvable, change: hasCompleted ? state.changes.byId.get(changeIdOf(callId)) : undefined };
  }

  #callFor({ callId, conversation, ...writer }: Writer, conflict: Conflict): Candidate {
    const { files, ours, marked } = conflict;
    const { state, workspace } = this.#parts;
    const { label = callId, phase } = state.calls.get(callId) ?? {};
    const cwd = posix.join("/", workspace.prefix, writer.spec.cwd);
    const prompt = promptFor(files.map((file) => posix.relative(cwd, `/${file}`)));
    return {
      queued: {
        workflow: phase?.workflow ?? 0,
        label: label.endsWith(SUFFIX) ? label : label + SUFFIX,
        phase: writer.phase,
        isWriter: true,
      },
      prompt,
      call: { ...writer, prompt, tree: ours, reached: marked, source: forkOfItself(conversation, undefined) },
      keys: [
        { fingerprint: hashJson({ conversation, ours, marked }).slice(0, 32), model: modelName(writer.spec.model) },
      ],
    };
  }

  async #check(callId: string, { files, marked }: Conflict): Promise<Failure | undefined> {
    const { state, workspace } = this.#parts;
    const change = state.changes.byId.get(changeIdOf(callId));
    if (!change) return { kind: "conflict", message: "The agent has kept none of its own work." };
    const { trees } = workspace;
    // A heading's underline looks like git's dividing line, so the files may keep as many as the two sides had.
    const underlines =
      (await trees.countLines(marked, files, DIVIDER)) - (await trees.countLines(marked, files, OPENER));
    const hasMarkers =
      (await trees.countMarked(change.from, change.to)) > 0 ||
      (await trees.countLines(change.to, files, DIVIDER)) > underlines;
    return hasMarkers ? { kind: "conflict", message: "The agent has left conflict markers in its files." } : undefined;
  }
}
