import { randomInt } from "node:crypto";
import { renameSync, rmSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { hasWorkspace } from "../../../policy/grant.ts";
import { modelName } from "../../agents/models.ts";
import { pathsIn, syncWithFolders } from "../../common/durable.ts";
import { writeAtomic, writeJson, writing } from "../../common/files.ts";
import type { Script } from "../../script/parse.ts";
import { inheritConversations } from "../../store/conversations.ts";
import { RunFolder } from "../../store/folder.ts";
import { FORMAT_VERSION } from "../../store/format-version.ts";
import { takeOwnership, thisOwner } from "../../store/ownership.ts";
import type { RunRecord } from "../../store/record.ts";
import { runsFolderOf } from "../../store/run-index.ts";
import type { Base } from "../../workspace/base.ts";
import { look } from "../../workspace/git.ts";
import type { Environment } from "../environment.ts";
import { Recorder } from "../recorder.ts";
import { contextHashOf, resolvesConflicts } from "./past.ts";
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

export async function recordChild(
  { folder, recorder }: Pick<RunFiles, "folder" | "recorder">,
  key: string,
  child: Script,
): Promise<void> {
  recorder.record({ type: "child_known", key, path: child.path, sourceHash: await folder.putText(child.source) });
}

async function recordStart(plan: Plan, files: Pick<RunFiles, "folder" | "recorder">): Promise<void> {
  const { folder, recorder } = files;
  const { description, phases } = plan.script.meta;
  recorder.record({ type: "run_started", description, phases, budget: plan.limits.budget, cautions: plan.cautions });
  for (const message of plan.warnings) recorder.warn(message);
  for (const [key, child] of plan.children) await recordChild(files, key, child);
  for (const { callId: _idInTheOldRun, carried: _notForAResume, ...call } of plan.inherited) {
    for (const stored of [call.answer?.value, call.answer?.observations]) {
      if (plan.from && stored && "hash" in stored) await folder.putText(plan.from.run.folder.getText(stored.hash));
    }
    recorder.record({ type: "call_inherited", call });
  }
}

/** Gives the files that may not be on disk yet: copies, and what a killed run wrote last. */
function inheritTurns({ from, inherited }: Plan, folder: RunFolder): string[] {
  if (!from) return [];
  const names = inherited.flatMap(({ answer, unfinished }) => (answer ?? unfinished)?.conversation ?? []);
  for (const { followUp } of inherited) if (followUp) names.push(followUp.conversation);
  const open = inherited.flatMap(({ unfinished }) =>
    unfinished ? folder.conversationPath(unfinished.conversation) : [],
  );
  return [...inheritConversations(names, from.run.folder, folder), ...open];
}

/** A script that came as text gets a copy that may be edited for a resume; workflow.js must stay as it is. */
function scriptPathOf({ path, source }: Script, folder: RunFolder): string {
  if (isAbsolute(path)) return path;
  writeAtomic(folder.path("draft.js"), source);
  return folder.path("draft.js");
}

/** A person said yes in the run that this one resumes, as when it is detached, and the job is the same. */
function wasSpendingAgreed({ from, script, args, defaults }: Plan): boolean {
  if (from?.kind !== "resume" || !from.run.record.isSpendingAgreed) return false;
  const { record } = from.run;
  const isSameModel = record.model === modelName(defaults.model.model);
  return isSameModel && record.sourceHash === script.hash && isDeepStrictEqual(record.args, args);
}

/** Makes the run's folder. run.json comes last, so that a run which can be found has all its past. */
export async function createRunFiles(plan: Plan, env: Environment, base: Base | undefined): Promise<RunFiles> {
  const runId = newRunId();
  const folder = new RunFolder(join(runsFolderOf(env.agentDir), env.sessionId, runId));
  const { script, defaults } = plan;
  // A run that only reads needs no repository, and no git.
  const commit = look(["rev-parse", "--verify", "HEAD"], env.project).catch(() => undefined);
  folder.create();
  const lost = Promise.withResolvers<void>();
  const releaseOwnership = takeOwnership(folder, () => lost.resolve());
  let recorder: Recorder | undefined;
  try {
    writeAtomic(folder.path("workflow.js"), script.source);
    writeJson(folder.path("policy.json"), defaults.grant);
    recorder = new Recorder(folder.path("journal.jsonl"));
    const unsynced = inheritTurns(plan, folder);
    await recordStart(plan, { folder, recorder });
    if (base && hasWorkspace(defaults.grant)) {
      writing(folder.changesDir, () => renameSync(base.stagingDir, folder.changesDir));
      recorder.record(base.fact);
    } else if (base) {
      // A run that only reads has a snapshot for its workers' sake alone. It is in no record, and goes with the run.
      writing(folder.workDir, () => renameSync(base.stagingDir, folder.workDir));
    }
    if (base?.warning) recorder.warn(base.warning);
    recorder.flush();
    const record: RunRecord = {
      formatVersion: FORMAT_VERSION,
      runId,
      name: script.meta.name,
      project: env.project,
      commit: await commit,
      scriptPath: scriptPathOf(script, folder),
      sourceHash: script.hash,
      args: plan.args,
      model: modelName(defaults.model.model),
      thinking: defaults.thinking,
      kept: plan.kept.length > 0 ? plan.kept : undefined,
      resolvesConflicts: resolvesConflicts(plan.from),
      isSpendingAgreed: wasSpendingAgreed(plan) || undefined,
      caps: plan.caps,
      contextHash: plan.from?.kind === "resume" ? plan.from.run.record.contextHash : contextHashOf(env),
      resumedFrom: plan.from?.run.record.runId,
      owner: thisOwner(),
      isDetached: env.isDetached,
      createdAt: new Date().toISOString(),
      status: "running",
    };
    const own = (await pathsIn(folder.dir)).filter((path) => dirname(path) !== folder.agentsDir);
    await syncWithFolders([...own, ...unsynced], env.agentDir);
    await folder.writeRecord(record);
    return { folder, record, recorder, ownershipLost: lost.promise, releaseOwnership };
  } catch (error) {
    const failed = { type: "run_ended", status: "failed" } as const;
    recorder?.close(failed, () => failed);
    releaseOwnership();
    rmSync(folder.dir, { recursive: true, force: true });
    throw error;
  }
}
