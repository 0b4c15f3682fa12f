// The files that a launch begins with: those of a new run, or those of the run that it continues.
import { randomInt } from "node:crypto";
import { cpSync, existsSync, renameSync, rmSync } from "node:fs";
import { cp } from "node:fs/promises";
import { dirname, isAbsolute, join } from "node:path";
import { hasWorkspace } from "../../../policy/grant.ts";
import { modelName } from "../../agents/models.ts";
import { NO_USAGE } from "../../agents/usage.ts";
import { pathsIn, syncWithFolders } from "../../common/durable.ts";
import { writeAtomic, writeJson, writing } from "../../common/files.ts";
import type { Script } from "../../script/parse.ts";
import { appliedSteps } from "../../store/changes.ts";
import { inheritConversations } from "../../store/conversations.ts";
import { RunFolder } from "../../store/folder.ts";
import { FORMAT_VERSION } from "../../store/format-version.ts";
import { markLaunching, type Ownership, takeOwnership, unmarkLaunching } from "../../store/ownership.ts";
import type { RunRecord } from "../../store/record.ts";
import { runsFolderOf } from "../../store/run-index.ts";
import { append, type StoredRun } from "../../store/stored-run.ts";
import type { Base } from "../../workspace/base.ts";
import { look } from "../../workspace/git.ts";
import { homeDirIn, treesDirIn } from "../../workspace/repositories.ts";
import { type KnownCall, pastCallOf } from "../call/history.ts";
import type { Environment } from "../environment.ts";
import { Recorder } from "../recorder.ts";
import { contextHashOf, resolvesConflicts } from "./past.ts";
import { choiceName, storedFormOf } from "./phase-models.ts";
import type { Plan } from "./plan.ts";

/** No letters that look like digits or spell words. */
const ID_ALPHABET = "23456789bcdfghjkmnpqrstvwxz";
const newRunId = () => Array.from({ length: 8 }, () => ID_ALPHABET[randomInt(ID_ALPHABET.length)]).join("");

export interface RunFiles {
  folder: RunFolder;
  record: RunRecord;
  recorder: Recorder;
  ownership: Ownership;
  /** The plan's inherited calls, as this run's journal has them. */
  known: KnownCall[];
}

type Journal = Pick<RunFiles, "folder" | "recorder">;

export async function recordChild({ folder, recorder }: Journal, key: string, child: Script): Promise<void> {
  recorder.record({ type: "child_known", key, path: child.path, sourceHash: await folder.putText(child.source) });
}

const launchFactOf = ({ script: { meta }, limits, cautions }: Plan) => ({
  description: meta.description,
  phases: meta.phases,
  budget: limits.budget,
  cautions,
});

async function recordApproved(plan: Plan, journal: Journal): Promise<void> {
  for (const message of plan.warnings) journal.recorder.warn(message);
  for (const [key, child] of plan.children) await recordChild(journal, key, child);
}

function writeSources({ script, defaults }: Plan, folder: RunFolder): string[] {
  writeAtomic(folder.path("workflow.js"), script.source);
  writeJson(folder.path("policy.json"), defaults.grant);
  return [folder.path("workflow.js"), folder.path("policy.json")];
}

/** What each launch sets anew. */
const launchFieldsOf = (plan: Plan, { owner }: Ownership, env: Environment) =>
  ({
    formatVersion: FORMAT_VERSION,
    project: env.project,
    kept: plan.kept.length > 0 ? plan.kept : undefined,
    resolvesConflicts: resolvesConflicts(plan.from),
    sample: plan.sample,
    economy: plan.economy,
    phaseModels: storedFormOf(plan.defaults.phaseModels),
    escalateTo: plan.defaults.escalateTo && choiceName(plan.defaults.escalateTo),
    reuse: plan.reuse,
    cache: plan.cache,
    caps: plan.caps,
    owner,
    isDetached: env.isDetached,
    status: "running",
  }) satisfies Partial<RunRecord>;

/** A run that only reads has a snapshot for its workers' sake alone. It is in no record, and goes with the launch. */
function moveSnapshot({ dir }: Base, { defaults }: Plan, folder: RunFolder): void {
  const target = hasWorkspace(defaults.grant) ? folder.changesDir : folder.workDir;
  unmarkLaunching(dir);
  writing(target, () => renameSync(dir, target));
}

/** What a killed launch wrote last may not be on disk yet. */
const unfinishedTurnsOf = ({ inherited }: Plan, folder: RunFolder): string[] =>
  inherited.flatMap(({ unfinished }) => (unfinished ? folder.conversationPath(unfinished.conversation) : []));

/** So that the new run never needs the other. Gives the files that are copies, and so not on disk yet. */
async function inherit({ inherited }: Plan, from: RunFolder, { folder, recorder }: Journal): Promise<string[]> {
  for (const known of inherited) {
    for (const stored of [known.answer?.value, known.answer?.observations, known.carried?.failed?.lastValue])
      if (stored && "hash" in stored) await folder.putText(from.getText(stored.hash));
    recorder.record({ type: "call_inherited", call: pastCallOf(known) });
  }
  const names = inherited.flatMap(({ answer, unfinished, followUp }) =>
    [answer ?? unfinished, followUp].flatMap((part) => part?.conversation ?? []),
  );
  return inheritConversations(names, from, folder);
}

/** What the other run's batches have answered, or will, is this one's to take and to pay for. */
function inheritBatches({ state, folder: from }: StoredRun, { folder, recorder }: Journal): void {
  if (existsSync(from.batchesDir))
    writing(folder.batchesDir, () => cpSync(from.batchesDir, folder.batchesDir, { recursive: true }));
  for (const { id, hasEnded, ...batch } of state.batches.values()) {
    recorder.record({ type: "batch_opened", ...batch });
    if (id !== undefined) recorder.record({ type: "batch_created", name: batch.name, id });
    if (hasEnded) recorder.record({ type: "batch_ended", name: batch.name, usage: NO_USAGE });
  }
}

/** A script that came as text gets a copy that may be edited for a resume; workflow.js must stay as it is. */
function scriptPathOf({ path, source }: Script, folder: RunFolder): string {
  if (isAbsolute(path)) return path;
  writeAtomic(folder.path("draft.js"), source);
  return folder.path("draft.js");
}

/** Makes a new run's folder. run.json comes last, so that a run which can be found has all its past. */
export async function createRunFiles(plan: Plan, env: Environment, base: Base | undefined): Promise<RunFiles> {
  const runId = newRunId();
  const folder = new RunFolder(join(runsFolderOf(env.agentDir), env.sessionId, runId));
  const { script, defaults, from } = plan;
  // A run that only reads needs no repository, and no git.
  const commit = look(["rev-parse", "--verify", "HEAD"], env.project).catch(() => undefined);
  folder.create();
  let recorder: Recorder | undefined;
  let ownership: Ownership | undefined;
  try {
    markLaunching(folder.dir);
    ownership = takeOwnership(folder);
    writeSources(plan, folder);
    recorder = new Recorder(folder.path("journal.jsonl"));
    recorder.record({ type: "run_started", ...launchFactOf(plan) });
    await recordApproved(plan, { folder, recorder });
    const copies = from ? await inherit(plan, from.run.folder, { folder, recorder }) : [];
    if (from && plan.economy) inheritBatches(from.run, { folder, recorder });
    if (base?.isStored && from) {
      for (const dirIn of [treesDirIn, homeDirIn])
        await cp(dirIn(base.dir), dirIn(folder.changesDir), { recursive: true });
      const applied = appliedSteps(from.run.state.changes);
      recorder.record({ ...base.fact, applied: applied.length > 0 ? applied : undefined });
    } else if (base) {
      moveSnapshot(base, plan, folder);
      if (hasWorkspace(defaults.grant)) recorder.record(base.fact);
    }
    if (base?.warning) recorder.warn(base.warning);
    recorder.flush();
    const record: RunRecord = {
      ...launchFieldsOf(plan, ownership, env),
      runId,
      name: script.meta.name,
      commit: await commit,
      scriptPath: scriptPathOf(script, folder),
      sourceHash: script.hash,
      args: plan.args,
      model: modelName(defaults.model.model),
      thinking: defaults.thinking,
      contextHash: from?.kind === "resume" ? from.run.record.contextHash : contextHashOf(env),
      resumedFrom: from?.run.record.runId,
      createdAt: new Date().toISOString(),
    };
    const own = (await pathsIn(folder.dir)).filter((path) => dirname(path) !== folder.agentsDir);
    await syncWithFolders([...own, ...copies, ...unfinishedTurnsOf(plan, folder)], env.agentDir);
    await folder.writeRecord(record);
    unmarkLaunching(folder.dir);
    const known = plan.inherited.map((call, claims) => ({ ...pastCallOf(call), carried: call.carried, claims }));
    return { folder, record, recorder, ownership, known };
  } catch (error) {
    recorder?.close();
    ownership?.release();
    rmSync(folder.dir, { recursive: true, force: true });
    throw error;
  }
}

/** Begins another launch of a run that nobody else has. It copies nothing: the journal stands for all that is known. */
export async function continueRunFiles(
  plan: Plan,
  run: StoredRun,
  ownership: Ownership,
  env: Environment,
  base: Base | undefined,
): Promise<RunFiles> {
  const { folder } = run;
  const { endedAt, totals, error, notifyFailure, wasAnnounced, sparedAt, ...lasting } = run.record;
  const record = { ...lasting, ...launchFieldsOf(plan, ownership, env), continuedAt: new Date().toISOString() };
  folder.create();
  const unsynced = [...writeSources(plan, folder), ...unfinishedTurnsOf(plan, folder)];
  const isNewBase = base && !base.isStored && hasWorkspace(plan.defaults.grant);
  if (isNewBase) rmSync(folder.changesDir, { recursive: true, force: true });
  if (base && !base.isStored) moveSnapshot(base, plan, folder);
  await syncWithFolders([...unsynced, ...(isNewBase ? await pathsIn(folder.changesDir) : [])], folder.dir);
  append(run, run.unwritten);
  // First, or a reader would find a journal that goes on and an owner that has gone.
  await folder.writeRecord(record);
  for (const stale of [folder.path("result.json"), folder.announcedDir])
    rmSync(stale, { recursive: true, force: true });

  const recorder = new Recorder(folder.path("journal.jsonl"), [...run.events, ...run.unwritten]);
  try {
    recorder.record({ type: "run_continued", ...launchFactOf(plan) });
    // A person's answer, retry or follow-up is stored at once, so that no kill loses it.
    const known = plan.inherited.map((call) => {
      if (!call.isAmended) return call;
      const claims = recorder.state.inherited.length;
      recorder.record({ type: "call_inherited", call: pastCallOf(call), amends: call.callId });
      return { ...call, claims };
    });
    if (isNewBase) recorder.record(base.fact);
    if (base?.warning) recorder.warn(base.warning);
    await recordApproved(plan, { folder, recorder });
    recorder.flush();
    await syncWithFolders([folder.path("journal.jsonl")], folder.dir);
    return { folder, record, recorder, ownership, known };
  } catch (error) {
    recorder.close();
    throw error;
  }
}
