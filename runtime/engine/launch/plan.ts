// Everything that a launch does before approval. A plan spends nothing and writes nothing.

import { existsSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import type { ConsentSubject } from "../../../policy/consent.ts";
import { type Grant, grantFor, grantFormat, scriptGrantOf, type Wishes } from "../../../policy/grant.ts";
import { resolveLikePi } from "../../../policy/paths.ts";
import type { AgentType } from "../../agents/agent-definition.ts";
import type { ModelChoice } from "../../agents/model-match.ts";
import { modelName } from "../../agents/models.ts";
import { identitiesOf, type Skill } from "../../agents/skills.ts";
import { failureOf, WorkflowError } from "../../common/errors.ts";
import { hashJson } from "../../common/hash.ts";
import { localDate } from "../../common/text.ts";
import { normalizeArgs } from "../../script/args.ts";
import { findCallSites } from "../../script/call-sites.ts";
import { parseScript, type Script } from "../../script/parse.ts";
import { whyNoCache } from "../../store/cache.ts";
import type { Caps, KeptDefault, RunRecord } from "../../store/record.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import type { Checkout } from "../../workspace/checkout.ts";
import { budgetWarningsOf, requirePrices } from "../budget/wires.ts";
import type { CallDefaults, CallSpec } from "../call/call-spec.ts";
import { checkTools, consentViewOf } from "../call/call-tools.ts";
import type { KnownCall } from "../call/history.ts";
import type { Environment } from "../environment.ts";
import { requireCapabilities } from "../executor-factory.ts";
import { childTargetOf, loadChild } from "../workflow/children.ts";
import { declaresCap, needsOfLaunch } from "./capabilities.ts";
import { planEconomy } from "./economy.ts";
import { cautionsOf, liftsOf, limitsOf, loweredLimitWarnings, mergeCaps, type RunLimits } from "./limits.ts";
import { checkMistakes } from "./mistakes.ts";
import { type Continuation, pastOf } from "./past.ts";
import { phaseModelsOf, storedFormOf } from "./phase-models.ts";
import { checkArgs, definitionsOf, preflight } from "./preflight.ts";
import {
  childrenSpokenFor,
  describeChildNeeds,
  permissionsAskedBy,
  type ToolSwitch,
  toolNoticeOf,
} from "./undeclared.ts";
import { cautionsAbout, checkSite, describeAuthority, hasLostBase } from "./workspace-plan.ts";

export interface LaunchRequest {
  by: "person" | "model";
  /** May be left out where a stored run is continued. */
  script?: Script | undefined;
  args?: unknown;
  caps: Caps;
  /** Those that the person added in the approval dialog. */
  approverCaps?: Caps | undefined;
  /** For the calls that name none. */
  model?: string | undefined;
  /** As typed: "Verify=opus:high". They hold over what the script names. */
  phaseModels?: string[] | undefined;
  escalateTo?: string | undefined;
  /** How many items to try before a person is asked whether to go on. */
  sample?: number | undefined;
  /** Half price for requests that may wait, with no deadline or within that time. */
  economy?: { withinMs?: number | undefined } | undefined;
  /** Only a person may give these. */
  tools?: string[] | undefined;
  inPlace?: boolean | undefined;
  /** Whether calls take any earlier run's answers. By default the script says. */
  reuse?: boolean | undefined;
  /** Only a person may name one. */
  cache?: string | undefined;
  from?: Continuation | undefined;
  /** Where nobody can be asked, only remembered consent lets it run. */
  needsConsent?: boolean;
  /** `check` judges a script, and needs no args for it. */
  skipsMissingArgs?: boolean;
  /** A dry run needs neither git nor the OS sandbox, so the lack of one is a warning. */
  isDry?: boolean;
}

export interface Plan {
  by: LaunchRequest["by"];
  script: Script;
  args: unknown;
  defaults: CallDefaults;
  /** The earlier defaults whose answers stand. */
  kept: KeptDefault[];
  caps: RunRecord["caps"];
  limits: RunLimits;
  /** The children that are approved with it, by their target's key. */
  children: Map<string, Script>;
  agentTypes: AgentType[];
  skills: Skill[];
  /** Every model that the source is seen to use. */
  models: string[];
  from: Continuation | undefined;
  /** It is one more launch of the run that it goes on from. Otherwise it is a new run. */
  keepsId: boolean;
  sample: RunRecord["sample"];
  economy: RunRecord["economy"];
  /** What that comes to, in words. */
  economyTerms: string[];
  /** The repository to snapshot, if agents work in worktrees or on a cluster. */
  checkout: Checkout | undefined;
  inherited: KnownCall[];
  /** As the launcher has asked. With none, each script's meta says, and the answers are in the user's own cache. */
  reuse: boolean | undefined;
  cache: string | undefined;
  warnings: string[];
  cautions: string[];
  /** What its agents may do, in words. */
  authority: string[];
  toolSwitch: ToolSwitch | undefined;
  consent: ConsentSubject;
  /** A model resumes with more than a person had allowed. No remembered consent covers that. */
  liftsPersonsCap: boolean;
}

export const storedScriptOf = ({ folder, record }: StoredRun): Script =>
  parseScript(folder.readSource(record.sourceHash), record.scriptPath);

const childrenKnownTo = ({ events }: StoredRun) =>
  new Map(events.filter((event) => event.type === "child_known").map((child) => [child.key, child]));

export const storedChildrenOf = (run: StoredRun): Map<string, Script> =>
  new Map(
    [...childrenKnownTo(run)].map(([key, { path, sourceHash }]) => [
      key,
      parseScript(run.folder.getText(sourceHash), path),
    ]),
  );

export function storedGrantOf({ folder }: StoredRun): Grant {
  const grant = grantFormat.read(folder.path("policy.json"));
  if (!grant) throw new WorkflowError("invalid_file", `${folder.path("policy.json")} is missing.`);
  return grant;
}

/** Once kept, answers stay so through every later resume, until the default changes without the flag. */
function keptDefaultsOf({ run: { record }, keepsFinished }: Continuation, today: KeptDefault): KeptDefault[] {
  const isToday = ({ model, thinking }: KeptDefault) => model === today.model && thinking === today.thinking;
  if (!keepsFinished && !isToday(record)) return [];
  return [{ model: record.model, thinking: record.thinking }, ...(record.kept ?? [])].filter((old) => !isToday(old));
}

/** Other args, another script or another model make another job, whose run can be compared with this one. */
function isSameJob({ run, kind }: Continuation, job: Pick<Plan, "script" | "args" | "children" | "defaults">): boolean {
  const { sourceHash, args, model, thinking } = run.record;
  const known = childrenKnownTo(run);
  return (
    kind === "resume" &&
    job.script.hash === sourceHash &&
    [...job.children].every(([key, { hash }]) => hash === (known.get(key)?.sourceHash ?? hash)) &&
    isDeepStrictEqual(job.args, args) &&
    modelName(job.defaults.model.model) === model &&
    job.defaults.thinking === thinking &&
    isDeepStrictEqual(storedFormOf(job.defaults.phaseModels), run.record.phaseModels)
  );
}

/** A plain resume of a run that has ended at its sample says yes. Feedback on the sample, or a detach, does not. */
function carriedSampleOf(from: Continuation, keepsId: boolean): Plan["sample"] {
  const { record, state } = from.run;
  if (!record.sample || from.kind !== "resume") return undefined;
  const isPlain = !(from.followUps || from.retry || from.resolves || from.answer || from.isMove);
  const saysYes = isPlain && state.sample !== undefined && state.status === "waiting" && !from.takesOver;
  const isAgreed = record.sample.isAgreed || state.sample?.isAgreed === true || saysYes;
  return isAgreed && !keepsId ? undefined : { ...record.sample, isAgreed };
}

function defaultModelOf({ model, from }: LaunchRequest, env: Environment): ModelChoice {
  const name = model ?? from?.run.record.model ?? env.model;
  if (name === undefined)
    throw new WorkflowError("auth", "pi has no model. Use /login or /model in pi, or pass --model.");
  if (model !== undefined) return env.allModels.choose(model);
  const known = env.allModels.exactly(name);
  if (!known) throw new WorkflowError("auth", `The model ${name} is not available here. Use /login, or pass --model.`);
  return { model: known };
}

/** A person's --tools and --in-place carry over only to the very source that they were given for. */
export function toolWishesOf({ tools, inPlace, from }: LaunchRequest, script: Script): Wishes {
  const stored = from && storedGrantOf(from.run);
  const carried = from?.run.record.sourceHash === script.hash ? stored : undefined;
  return { defaultTools: tools ?? carried?.defaultTools, inPlace: inPlace ?? carried?.inPlace };
}

function grantOf(request: LaunchRequest, script: Script, children: Script[], env: Environment): Grant {
  if (env.ceiling.problems.length > 0) throw new WorkflowError("invalid_file", env.ceiling.problems.join(" "));
  const wishes = { ...toolWishesOf(request, script), permissions: permissionsAskedBy(script, children, env) };
  const grant = grantFor(wishes, env.ceiling, env.installedTools);
  checkTools(grant.defaultTools, grant, env.installedTools);
  return grant;
}

/** An earlier launch's folder may be on another machine, and is then no reason to refuse. */
function cacheOf({ cache, from }: LaunchRequest, { project }: Environment): string | undefined {
  const earlier = from?.run.record.cache;
  if (cache === undefined) return earlier !== undefined && existsSync(earlier) ? earlier : undefined;
  if (!cache.trim()) throw new WorkflowError("usage", "--cache needs a folder.");
  const folder = resolveLikePi(cache, project);
  const problem = whyNoCache(folder);
  if (problem) throw new WorkflowError("usage", `--cache ${cache} cannot hold answers: ${problem}.`);
  return folder;
}

/** A child that does not exist is no refusal, as a script may catch that. One that is broken is. */
function gatherChildren(script: Script, stored: Map<string, Script>, env: Environment) {
  const children = new Map(stored);
  const warnings: string[] = [];
  const literal = new Set<Script>();
  for (const { target: given } of findCallSites(script.tree).children) {
    if (given === undefined) continue;
    try {
      const target = childTargetOf(given);
      const child = children.get(target.key) ?? loadChild(target, script, env);
      children.set(target.key, child);
      literal.add(child);
    } catch (error) {
      const { kind, message } = failureOf(error);
      if (kind !== "not_found") throw error;
      warnings.push(`workflow(${JSON.stringify(given)}) will fail if it is reached. ${message}`);
    }
  }
  return { children, spokenFor: childrenSpokenFor(script, [...literal]), warnings };
}

export function preflightChild(child: Script, defaults: CallDefaults, env: Environment): CallSpec[] {
  requireCapabilities(env.executorFactory, { caps: declaresCap(child) });
  const calls = preflight(child, { ...defaults, grant: scriptGrantOf(defaults.grant, child.meta) }, env);
  requirePrices(calls, [child.meta.pi.budgets?.run, child.meta.pi.budgets?.phase]);
  return calls;
}

export function consentSubjectOf(script: Script, grant: Grant, env: Environment, inputs: object): ConsentSubject {
  return { project: env.project, sourceHash: script.hash, policyHash: hashJson(grant), inputsHash: hashJson(inputs) };
}

/** What a request would run. */
export function sourcesOf(request: LaunchRequest, env: Environment) {
  const { from } = request;
  const script = request.script ?? (from && storedScriptOf(from.run));
  if (!script) throw new WorkflowError("usage", "Give scriptPath, script, name or resumeFromRunId.");
  const args = request.args === undefined ? from?.run.record.args : normalizeArgs(request.args);
  const storedChildren = from && !request.script ? storedChildrenOf(from.run) : new Map();
  return { script, args, ...gatherChildren(script, storedChildren, env) };
}

export async function planLaunch(request: LaunchRequest, env: Environment): Promise<Plan> {
  let { from } = request;
  const stored = from?.run.record;
  const { script, args, children, spokenFor, warnings } = sourcesOf(request, env);
  const model = defaultModelOf(request, env);
  const thinking = model.thinking ?? stored?.thinking ?? env.thinking;
  const date = localDate(from?.kind === "resume" ? Date.parse(from.run.record.createdAt) : Date.now());
  const phaseModels = phaseModelsOf(request.phaseModels, stored, [script, ...children.values()], env);
  const stronger = request.escalateTo ?? stored?.escalateTo;
  const escalateTo = stronger === undefined ? undefined : env.allModels.choose(stronger);
  const defaults = { grant: grantOf(request, script, spokenFor, env), model, thinking, date, phaseModels, escalateTo };

  const own = preflight(script, { ...defaults, grant: scriptGrantOf(defaults.grant, script.meta) }, env);
  if (args !== undefined || !request.skipsMissingArgs) checkArgs(script, args);
  const calls = [...own, ...[...children.values()].flatMap((child) => preflightChild(child, defaults, env))];
  warnings.push(...checkMistakes({ script, calls: own, children: [...children.values()], isStored: !request.script }));
  const used = [
    ...calls,
    ...phaseModels,
    ...calls.flatMap(({ escalation }) => escalation ?? []),
    ...(escalateTo ? [escalateTo] : []),
  ];
  const kept = from ? keptDefaultsOf(from, { model: modelName(model.model), thinking }) : [];
  if (stored && stored.model !== modelName(model.model) && !from?.keepsFinished) {
    const advice = "To keep their answers, resume with --keep-finished.";
    warnings.push(`The default model was ${stored.model}, so the calls that used it run again. ${advice}`);
  }
  if (from?.successors[0]) {
    const advice = "To keep what that one finished, continue it instead.";
    warnings.push(`The run ${from.run.record.runId} was already continued as ${from.successors[0]}. ${advice}`);
  }

  if (from && hasLostBase(from, defaults.grant)) {
    warnings.push(
      "The run's snapshot is not used, so this is a rerun: it starts from today's files, and its writers run again.",
    );
    from = { ...from, kind: "rerun" };
  }

  const caps = mergeCaps(mergeCaps(stored?.caps, request.by, request.caps), "person", request.approverCaps ?? {});
  const isUntouched = ([kind]: [string, unknown]) => request.approverCaps?.[kind as keyof Caps] === undefined;
  const asked = Object.fromEntries(Object.entries(request.caps).filter(isUntouched));
  const lifts = request.by === "model" ? liftsOf(stored?.caps.person, asked) : [];
  const limits = limitsOf(script.meta, env, caps);
  requirePrices(used, [limits.budget, script.meta.pi.budgets?.phase]);
  warnings.push(...loweredLimitWarnings(script.meta, limits, caps));
  requireCapabilities(env.executorFactory, needsOfLaunch(script, defaults.grant, limits, calls, env));
  if (from?.followUps) requireCapabilities(env.executorFactory, { storedTurns: true });
  const checkout = await checkSite(defaults.grant, env).catch((error) => {
    if (!request.isDry) throw error;
    return void warnings.push(`A real run would be refused here. ${failureOf(error).message}`);
  });
  const agentTypes = definitionsOf(calls);
  const skills = [...new Set(calls.flatMap((call) => call.skills))];
  const notice = toolNoticeOf([script, ...children.values()], request, defaults.grant, env);
  const { write, shell } = defaults.grant.permissions;
  const { remote } = env.executorFactory;
  const seen = (calls.length > 0 ? used : [model, ...used]).map((choice) => choice.model);
  const mayHideModels = () => [script, ...children.values()].some(({ tree }) => findCallSites(tree).mayHideModels);
  const economy = planEconomy(request, seen, mayHideModels, env);
  warnings.push(...economy.warnings);
  const inputs = {
    // A provider keeps a batch for longer than a request.
    economy: economy.plan && true,
    // Consent to run here is no consent to send the code away.
    cluster: remote && [remote.address, remote.queue],
    children: [...children].map(([key, { hash }]) => [key, hash]),
    agentTypes: agentTypes.map((type) => consentViewOf(type, defaults.grant, env.installedTools)),
    skills: identitiesOf(skills),
    args: write || shell ? args : null,
  };
  const past = from && (await pastOf(from, env));
  const keepsId = from !== undefined && isSameJob(from, { script, args, children, defaults });
  return {
    by: request.by,
    script,
    args,
    defaults,
    kept,
    caps,
    limits,
    children,
    agentTypes,
    skills,
    from,
    keepsId,
    sample: request.sample ? { size: request.sample, isAgreed: false } : from && carriedSampleOf(from, keepsId),
    economy: economy.plan,
    economyTerms: economy.lines,
    checkout,
    models: [...new Set([model, ...used].map((choice) => modelName(choice.model)))],
    inherited: past?.calls ?? [],
    reuse: request.reuse ?? stored?.reuse,
    cache: cacheOf(request, env),
    warnings: [
      ...new Set([
        ...env.warnings,
        ...[script, ...children.values()].flatMap((file) => file.warnings ?? []),
        ...warnings,
        ...(past?.warnings ?? []),
        ...notice.warnings,
        ...calls.flatMap((call) => call.warnings),
        ...budgetWarningsOf(calls, [limits.budget, script.meta.pi.budgets?.phase, script.meta.pi.budgets?.agent]),
      ]),
    ],
    cautions: [...lifts, ...cautionsAbout(defaults.grant, from), ...cautionsOf(script.meta, limits, caps)],
    liftsPersonsCap: lifts.length > 0,
    authority: [...describeAuthority(defaults.grant, remote), ...describeChildNeeds(spokenFor), ...notice.lines],
    toolSwitch: notice.toolSwitch,
    consent: consentSubjectOf(script, defaults.grant, env, inputs),
  };
}
