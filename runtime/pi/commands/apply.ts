import { existsSync } from "node:fs";
import { BorderedLoader } from "@earendil-works/pi-coding-agent";
import { type Ceiling, loadCeiling } from "../../../policy/ceiling.ts";
import { hasConsent, rememberConsent } from "../../../policy/consent.ts";
import { providerConfigsOf, shellEnvironment } from "../../../policy/shell-env.ts";
import { Declined, failureOf, messageOf, WorkflowError } from "../../common/errors.ts";
import { hashJson } from "../../common/hash.ts";
import { count, someOf } from "../../common/text.ts";
import { findCallId } from "../../engine/launch/past.ts";
import { openEnded } from "../../engine/open.ts";
import { type Places, placesAt } from "../../library/places.ts";
import { changeIdOf, changeList } from "../../store/changes.ts";
import type { RunView } from "../../store/outcome.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import { printableLine } from "../../ui/text.ts";
import { checkReadable, discardedBy, land, mergeWithCheckout, type Step, treesOf } from "../../workspace/apply.ts";
import { inspectCheckout } from "../../workspace/checkout.ts";
import { type Verification, verify } from "../../workspace/verify.ts";
import { findRun, hostOf, type Session } from "../session.ts";
import { placesOf } from "../startup.ts";
import { confirmReview } from "./apply-review.ts";
import type { ParsedLine } from "./line.ts";

const wrongState = (message: string) => new WorkflowError("wrong_state", message);

/** The run's merged result, or the named changes in the order in which they were made. */
function choose({ record: { runId }, state }: StoredRun, named: string[]): { steps: Step[]; changeIds: string[] } {
  const { base, resultTree, byId } = state.changes;
  const all = changeList(state.changes);
  if (named.length === 0) {
    const changeIds = all.filter((change) => change.state === "merged").map(({ changeId }) => changeId);
    // What is in the checkout already may have been edited there, and must not be merged in again.
    const isBegun = all.some(
      ({ changeId, state }) => state === "applied" && byId.get(changeId)?.placement === "merged",
    );
    if (isBegun && changeIds.length > 0) return { steps: changeIds.flatMap((id) => byId.get(id) ?? []), changeIds };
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

/** A resumed run's result holds its predecessors' changes, so it can conflict with what they have applied. */
function appliedPredecessor({ record: { resumedFrom } }: RunView, session: Session): string | undefined {
  try {
    const earlier = resumedFrom && findRun(resumedFrom, session);
    return earlier && (earlier.state.changes.applies.length > 0 ? resumedFrom : appliedPredecessor(earlier, session));
  } catch {
    // It has been removed, and has no undo to offer.
    return undefined;
  }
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

async function waive({ flags }: ParsedLine, { io }: Session): Promise<void> {
  const agrees =
    flags.has("no-verify") ||
    (await io.confirm("Apply it unverified?", "Nothing will test these changes before they are written."));
  if (agrees === false) throw new Declined("Nothing was changed.");
  if (agrees === undefined)
    throw new WorkflowError(
      "not_approved",
      "Nothing was changed. With no verification command, add --no-verify to apply it unverified.",
    );
}

/** In a terminal, Escape ends it: tests can hang, and the checkout must not be written long after the person has left. */
async function verifyInView(verification: Omit<Verification, "onStart">, { ctx, io }: Session): Promise<void> {
  const onStart = (argv: string[]) => io.progress(printableLine(`Verifying: ${argv.join(" ")}`));
  if (ctx.mode !== "tui") return verify({ ...verification, onStart });
  let verdict: Promise<void> | undefined;
  await ctx.ui.custom<void>((tui, theme, _keybindings, done) => {
    const loader = new BorderedLoader(tui, theme, "Verifying the changes on a copy…");
    verdict = verify({ ...verification, signal: loader.signal, onStart });
    verdict.then(done, () => done());
    return loader;
  });
  return verdict;
}

export async function apply(line: ParsedLine, session: Session): Promise<void> {
  const { ctx } = session;
  const [reference, ...named] = line.words;
  const run = await openEnded(reference, hostOf(session));
  const { folder, record, state } = run;
  if (state.changes.byId.size === 0) throw wrongState(`The run ${record.runId} has made no changes.`);
  if (!existsSync(folder.changesDir)) throw wrongState(`The changes of the run ${record.runId} have been cleaned up.`);
  const here = placesOf(ctx);
  const places = placesAt(existsSync(record.project) ? record.project : here.project, here);
  const ceiling = loadCeiling(places);
  const checkout = await inspectCheckout(places.project);
  const trees = treesOf(folder, checkout);
  const merged = (steps: Step[]) => mergeWithCheckout(trees, checkout, steps, places.agentDir, ceiling.worktree.copy);
  const { top } = checkout;

  if (line.flags.has("undo")) {
    const last = state.changes.applies.at(-1);
    if (named.length > 0)
      throw new WorkflowError("usage", "--undo takes back the run's last apply as a whole. Name no change.");
    if (!last) throw wrongState(`The run ${record.runId} has no apply to undo.`);
    const steps = [{ from: last.after, to: last.before }];
    await confirmReview({ title: `Undo the last apply of ${record.runId}?`, top, trees, steps }, line, session);
    const files = await land(folder, trees, top, await merged(steps), { type: "apply_undone" });
    return session.io.answer(`Undid the apply: ${count(files, "file")} changed back.`);
  }

  // A damaged policy would otherwise read as "no verification command".
  if (ceiling.problems.length > 0) throw new WorkflowError("invalid_file", ceiling.problems.join(" "));
  const { steps, changeIds } = choose(run, named);
  await checkReadable(trees, steps);
  const commands = describeVerification(ceiling);
  const checkUnattended = async () => {
    if (!(await noteProjectCommands(ceiling, places)).areNew || !line.flags.has("yes")) return;
    throw new WorkflowError(
      "not_approved",
      `The project's policy has verification commands that you have not seen. Nothing has run.\n${commands.join("\n")}\nTo accept them, give the command again.`,
    );
  };
  const title = `Apply ${count(changeIds.length, "change")} of ${record.runId}?`;
  const discarded = state.changes.base && (await discardedBy(trees, steps, state.changes.base));
  await confirmReview({ title, top, trees, steps, discarded, notes: commands, checkUnattended }, line, session);
  const hasCommands = ceiling.verification.user.length + ceiling.verification.project.length > 0;
  if (!hasCommands) await waive(line, session);
  else if (line.flags.has("no-verify"))
    session.io.warn("--no-verify is only for when there is no verification command. The policy's commands run.");

  const step = await merged(steps).catch((error) => {
    const earlier = failureOf(error).kind === "conflict" && appliedPredecessor(run, session);
    if (!earlier) throw error;
    const hint = `This run goes on from ${earlier}, which you have applied. Take that back first: /workflow apply ${earlier} --undo`;
    throw new WorkflowError("conflict", `${messageOf(error)}\n${hint}`);
  });
  const env = shellEnvironment(process.env, places.agentDir, providerConfigsOf(ctx.modelRegistry));
  if (hasCommands) await verifyInView({ trees, checkout, step, ceiling, agentDir: places.agentDir, env }, session);
  const files = await land(folder, trees, top, step, {
    type: "changes_applied",
    changeIds,
    before: step.from,
    after: step.to,
  });
  const how = hasCommands ? "Verified and applied" : "Applied, unverified,";
  return session.io.answer(
    `${how} ${count(changeIds.length, "change")}: ${count(files, "file")} written. To take it back: /workflow apply ${record.runId} --undo`,
  );
}
