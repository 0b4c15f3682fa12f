import { randomInt } from "node:crypto";
import { renameSync, rmSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { hasWorkspace } from "../../../policy/grant.ts";
import { modelName } from "../../agents/models.ts";
import { writeAtomic, writeJson, writing } from "../../common/files.ts";
import type { Script } from "../../script/parse.ts";
import { inheritConversations } from "../../store/conversations.ts";
import { RunFolder } from "../../store/folder.ts";
import { FORMAT_VERSION } from "../../store/format-version.ts";
import { takeOwnership, thisOwner } from "../../store/ownership.ts";
import type { RunRecord } from "../../store/record.ts";
import { runsFolderOf } from "../../store/run-index.ts";
import type { Base } from "../../workspace/base.ts";
import type { Environment } from "../environment.ts";
import { Recorder } from "../recorder.ts";
import { contextHashOf } from "./past.ts";
import type { Plan } from "./plan.ts";

/** No letters that look like digits or spell words. */
const ID_ALPHABET = "23456789bcdfghjkmnpqrstvwxz";
const newRunId = () => Array.from({ length: 8 }, () => ID_ALPHABET[randomInt(ID_ALPHABET.length)]).join("");

export interface RunFiles {
  folder: RunFolder;
  record: RunRecord;
  recorder: Recorder;
  /** Settles if the run's lock is taken away or removed. */
  ownershipLost: Promise<void>;
  releaseOwnership: () => void;
}

export function recordChild(
  { folder, recorder }: Pick<RunFiles, "folder" | "recorder">,
  key: string,
  child: Script,
): void {
  recorder.record({ type: "child_known", key, path: child.path, sourceHash: folder.putText(child.source) });
}

function recordStart(plan: Plan, files: Pick<RunFiles, "folder" | "recorder">): void {
  const { folder, recorder } = files;
  const { description, phases } = plan.script.meta;
  recorder.record({ type: "run_started", description, phases, budget: plan.limits.budget, cautions: plan.cautions });
  for (const message of plan.warnings) recorder.warn(message);
  for (const [key, child] of plan.children) recordChild(files, key, child);
  const conversations = plan.inherited.flatMap(({ answer, unfinished }) => (answer ?? unfinished)?.conversation ?? []);
  if (plan.from) inheritConversations(conversations, plan.from.run.folder, folder);
  for (const { callId: _idInTheOldRun, ...call } of plan.inherited) {
    for (const stored of [call.answer?.value, call.answer?.observations]) {
      if (plan.from && stored && "hash" in stored) folder.putText(plan.from.run.folder.getText(stored.hash));
    }
    recorder.record({ type: "call_inherited", call });
  }
}

/** A script that came as text gets a copy that may be edited for a resume; workflow.js must stay as it is. */
function scriptPathOf({ path, source }: Script, folder: RunFolder): string {
  if (isAbsolute(path)) return path;
  writeAtomic(folder.path("draft.js"), source);
  return folder.path("draft.js");
}

/** Makes the run's folder. run.json comes last, so that a run which can be found has all its past. */
export function createRunFiles(plan: Plan, env: Environment, base: Base | undefined): RunFiles {
  const runId = newRunId();
  const folder = new RunFolder(join(runsFolderOf(env.agentDir), env.sessionId, runId));
  const { script, defaults } = plan;
  folder.create();
  const lost = Promise.withResolvers<void>();
  const releaseOwnership = takeOwnership(folder, () => lost.resolve());
  let recorder: Recorder | undefined;
  try {
    writeAtomic(folder.path("workflow.js"), script.source);
    writeJson(folder.path("policy.json"), defaults.grant);
    recorder = new Recorder(folder.path("journal.jsonl"));
    recordStart(plan, { folder, recorder });
    if (base && hasWorkspace(defaults.grant)) {
      writing(folder.changesDir, () => renameSync(base.stagingDir, folder.changesDir));
      recorder.record(base.fact);
    } else if (base) {
      // A run that only reads has a snapshot for its workers' sake alone. It is in no record, and goes with the run.
      writing(folder.workDir, () => renameSync(base.stagingDir, folder.workDir));
    }
    recorder.flush();
    const record: RunRecord = {
      formatVersion: FORMAT_VERSION,
      runId,
      name: script.meta.name,
      project: env.project,
      scriptPath: scriptPathOf(script, folder),
      sourceHash: script.hash,
      args: plan.args,
      model: modelName(defaults.model.model),
      thinking: defaults.thinking,
      kept: plan.kept.length > 0 ? plan.kept : undefined,
      caps: plan.caps,
      contextHash: plan.from?.kind === "resume" ? plan.from.run.record.contextHash : contextHashOf(env),
      resumedFrom: plan.from?.run.record.runId,
      owner: thisOwner(),
      isDetached: env.isDetached,
      createdAt: new Date().toISOString(),
      status: "running",
    };
    folder.writeRecord(record);
    return { folder, record, recorder, ownershipLost: lost.promise, releaseOwnership };
  } catch (error) {
    const failed = { type: "run_ended", status: "failed" } as const;
    recorder?.close(failed, () => failed);
    releaseOwnership();
    rmSync(folder.dir, { recursive: true, force: true });
    throw error;
  }
}
