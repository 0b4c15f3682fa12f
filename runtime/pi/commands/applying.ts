import { existsSync } from "node:fs";
import { type Ceiling, loadCeiling } from "../../../policy/ceiling.ts";
import { hasConsent, rememberConsent } from "../../../policy/consent.ts";
import { providerConfigsOf, shellEnvironment } from "../../../policy/shell-env.ts";
import { WorkflowError } from "../../../policy/support/errors.ts";
import { hashJson } from "../../../policy/support/hash.ts";
import { count, someOf } from "../../../policy/support/text.ts";
import { type Places, placesAt } from "../../library/places.ts";
import { findCallId } from "../../run/past.ts";
import { changeIdOf, changeList } from "../../store/changes.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import { printable, printableLine } from "../../ui/text.ts";
import { land, mergeWithCheckout, type Step, treesOf } from "../../workspace/apply.ts";
import { inspectCheckout } from "../../workspace/checkout.ts";
import type { Trees } from "../../workspace/trees.ts";
import { verify } from "../../workspace/verify.ts";
import type { Session } from "../desk.ts";
import { answer, warn, writeStderr } from "../output.ts";
import { placesOf } from "../startup.ts";
import type { ParsedLine } from "./line.ts";
import { findEndedRun } from "./tidying.ts";

const MAX_DIFF_LINES = 600;
const MAX_DIFF_COLUMNS = 400;
/** What is in these folders steers pi and its agents from then on. */
const STEERS_AGENTS = /(^|\/)\.(pi|agents|claude)(\/|$)/i;

const wrongState = (message: string) => new WorkflowError("wrong_state", message);

/** The run's merged result, or the named changes in the order in which they were made. */
function choose({ record: { runId }, state }: StoredRun, named: string[]): { steps: Step[]; changeIds: string[] } {
  const { base, resultTree, byId } = state.changes;
  const all = changeList(state.changes);
  if (named.length === 0) {
    const changeIds = all.filter((change) => change.state === "merged").map(({ changeId }) => changeId);
    if (base && resultTree && changeIds.length > 0) return { steps: [{ from: base.tree, to: resultTree }], changeIds };
    const others = all.filter((change) => change.state !== "applied").map(({ changeId }) => changeId);
    const hint = others.length > 0 ? ` To take one that is kept apart, name it: ${someOf(others)}.` : "";
    throw wrongState(`The run ${runId} has no merged changes left to apply.${hint}`);
  }
  const wanted = named.map((word) => (/^d\d+$/i.test(word) ? word.toLowerCase() : changeIdOf(findCallId(state, word))));
  const unknown = wanted.find((changeId) => !byId.has(changeId));
  if (unknown)
    throw new WorkflowError(
      "not_found",
      `The run ${runId} has no change ${unknown}. It has: ${someOf([...byId.keys()], 20)}.`,
    );
  const picked = [...byId.values()].filter(({ changeId }) => wanted.includes(changeId));
  return { steps: picked, changeIds: picked.map(({ changeId }) => changeId) };
}

async function review(trees: Trees, steps: Step[]): Promise<{ diff: string; facts: string[] }> {
  const paths = new Set<string>();
  let diff = "";
  for (const { from, to } of steps) {
    for (const { path } of await trees.changesBetween(from, to)) paths.add(path);
    diff += (await trees.patch(from, to, { isBinary: false })).toString();
  }
  const lines = diff.trimEnd().split("\n");
  const shown = lines
    .slice(0, MAX_DIFF_LINES)
    .map((line) => (line.length > MAX_DIFF_COLUMNS ? `${line.slice(0, MAX_DIFF_COLUMNS)}… (cut)` : line));
  if (lines.length > MAX_DIFF_LINES)
    shown.push(`… ${lines.length - MAX_DIFF_LINES} more lines. The whole patches are in ${trees.dir}`);
  const steering = [...paths].filter((path) => STEERS_AGENTS.test(path));
  const facts = [
    `${count(paths.size, "file")}: ${someOf([...paths], 12)}`,
    ...(steering.length > 0
      ? [`WARNING: it changes what pi and its agents load and may do: ${someOf(steering, 20)}`]
      : []),
  ];
  return { diff: shown.join("\n"), facts };
}

function describeVerification({ verification: { user, project }, shell }: Ceiling): string[] {
  const where = shell.isSandboxed ? "in the OS sandbox" : "with no OS sandbox";
  const rows = [
    ...user.map((argv) => `  ${JSON.stringify(argv)}`),
    ...project.map((argv) => `  ${JSON.stringify(argv)} (from the project's policy)`),
  ];
  return rows.length > 0
    ? [`Verified first, on a copy, ${where}:`, ...rows]
    : ["There is no verification command. /workflow-setup adds one."];
}

/** Shows the change and asks. With no UI, `--yes` answers. */
async function confirm(
  title: string,
  diff: string,
  facts: string[],
  { flags }: ParsedLine,
  session: Session,
): Promise<void> {
  const { ctx } = session;
  const summary = facts.map(printableLine).join("\n");
  await answer(session, ctx.hasUI ? diff : `${diff}\n\n${summary}`);
  if (ctx.hasUI ? await ctx.ui.confirm(title, summary) : flags.has("yes")) return;
  throw new WorkflowError(
    "not_approved",
    `Nothing was changed.${ctx.hasUI ? "" : " To go ahead with no UI, add --yes."}`,
  );
}

/** A project's file is trusted without a question, so its commands run only once the user has had them on screen. */
async function noteProjectCommands(
  { verification }: Ceiling,
  { agentDir, project }: Places,
): Promise<{ areNew: boolean }> {
  const subject = {
    project,
    sourceHash: "",
    policyHash: hashJson(verification.project),
    inputsHash: "verificationCommands",
  };
  const areNew = verification.project.length > 0 && !hasConsent(agentDir, subject);
  if (areNew) await rememberConsent(agentDir, subject, "the project's verification commands");
  return { areNew };
}

async function waive({ flags }: ParsedLine, { ctx }: Session): Promise<void> {
  if (
    flags.has("no-verify") ||
    (await ctx.ui.confirm("Apply it unverified?", "Nothing will test these changes before they are written."))
  )
    return;
  throw new WorkflowError(
    "not_approved",
    `Nothing was changed.${ctx.hasUI ? "" : " With no verification command, add --no-verify to apply it unverified."}`,
  );
}

export async function apply(line: ParsedLine, session: Session): Promise<void> {
  const { ctx } = session;
  const [reference, ...named] = line.words;
  const run = await findEndedRun(reference, session);
  const { folder, record, state } = run;
  if (state.changes.byId.size === 0) throw wrongState(`The run ${record.runId} has made no changes.`);
  if (!existsSync(folder.changesDir)) throw wrongState(`The changes of the run ${record.runId} have been cleaned up.`);
  const here = placesOf(ctx);
  const places = placesAt(existsSync(record.project) ? record.project : here.project, here);
  const ceiling = loadCeiling(places);
  const checkout = await inspectCheckout(places.project);
  const trees = treesOf(folder, checkout);
  const merged = (steps: Step[]) => mergeWithCheckout(trees, checkout, steps, places.agentDir, ceiling.worktree.copy);
  const target = `the run ${record.runId} in ${checkout.top}`;

  if (line.flags.has("undo")) {
    const last = state.changes.applies.at(-1);
    if (named.length > 0)
      throw new WorkflowError("usage", "--undo takes back the run's last apply as a whole. Name no change.");
    if (!last) throw wrongState(`The run ${record.runId} has no apply to undo.`);
    const steps = [{ from: last.after, to: last.before }];
    const { diff, facts } = await review(trees, steps);
    await confirm(`Undo the last apply of ${target}?`, diff, facts, line, session);
    const files = await land(folder, trees, checkout.top, await merged(steps), { type: "apply_undone" });
    return answer(session, `Undid the apply: ${count(files, "file")} changed back.`);
  }

  // A damaged policy would otherwise read as "no verification command".
  if (ceiling.problems.length > 0) throw new WorkflowError("invalid_file", ceiling.problems.join(" "));
  const { steps, changeIds } = choose(run, named);
  const { diff, facts } = await review(trees, steps);
  const commands = describeVerification(ceiling);
  if (!ctx.hasUI && (await noteProjectCommands(ceiling, places)).areNew && line.flags.has("yes")) {
    throw new WorkflowError(
      "not_approved",
      `The project's policy has verification commands that you have not seen. Nothing has run.\n${commands.join("\n")}\nTo accept them, give the command again.`,
    );
  }
  await confirm(
    `Apply ${count(changeIds.length, "change")} of ${target}?`,
    diff,
    [...facts, ...commands],
    line,
    session,
  );
  const hasCommands = ceiling.verification.user.length + ceiling.verification.project.length > 0;
  if (!hasCommands) await waive(line, session);
  else if (line.flags.has("no-verify"))
    warn(ctx, "--no-verify is only for when there is no verification command. The policy's commands run.");

  const step = await merged(steps);
  const onStart = (argv: string[]) =>
    ctx.hasUI ? ctx.ui.notify(printable(`Verifying: ${argv.join(" ")}`)) : writeStderr(`Verifying: ${argv.join(" ")}`);
  const env = shellEnvironment(process.env, places.agentDir, providerConfigsOf(ctx.modelRegistry));
  if (hasCommands) await verify({ trees, checkout, step, ceiling, agentDir: places.agentDir, env, onStart });
  const files = await land(folder, trees, checkout.top, step, {
    type: "changes_applied",
    changeIds,
    before: step.from,
    after: step.to,
  });
  const how = hasCommands ? "Verified and applied" : "Applied, unverified,";
  return answer(
    session,
    `${how} ${count(changeIds.length, "change")}: ${count(files, "file")} written. To take it back: /workflow apply ${record.runId} --undo`,
  );
}
