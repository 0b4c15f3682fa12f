// Brings a pull request up to date with an outcome. It reads what is there first, so it can be run again at any point.
import { failureOf } from "../../common/errors.ts";
import { count } from "../../common/text.ts";
import { nearness, parseAnchor } from "../anchor.ts";
import { pairOff } from "../compare.ts";
import { type Finding, inState, type Report } from "../finding.ts";
import { type Comment, isUnprocessable, type PullRequest, type Thread } from "./client.ts";
import { closedRemark, isOfKind, remarkOf, type Subject, subjectOf, summaryMarker, summaryOf } from "./text.ts";

/** More would bury the change, and meet GitHub's limit on new content. The summary has the rest. */
const MAX_REMARKS = 30;
const MAX_LISTED_FILES = 3000;

export interface Reviewed extends Partial<Report> {
  name: string;
  status: string;
  error: { message: string } | null;
}

export interface Posted {
  summary: "added" | "updated" | "unchanged";
  commented: number;
  resolved: number;
  reopened: number;
  warnings: string[];
}

interface OwnThread extends Subject {
  thread: Thread;
  comment: Comment;
  /** Its file's name in the pull request now. */
  path: string;
}

type Files = Awaited<ReturnType<PullRequest["files"]>>;

/** GitHub takes a comment only on a line that a hunk shows. */
const isInPatch = (patch: string | undefined, line: number) =>
  [...(patch ?? "").matchAll(/^@@ -\S+ \+(\d+)(?:,(\d+))? @@/gm)].some(
    ([, start, length = 1]) => line >= Number(start) && line < Number(start) + Number(length),
  );

function ownThreads(threads: Thread[], files: Files, workflow: string): OwnThread[] {
  const renamed = new Map(files.map(({ filename, previous_filename }) => [previous_filename, filename]));
  return threads.flatMap((thread) => {
    const [comment] = thread.comments.nodes;
    const subject = comment?.viewerDidAuthor ? subjectOf(comment.body, workflow) : undefined;
    return comment && subject ? { ...subject, thread, comment, path: renamed.get(thread.path) ?? thread.path } : [];
  });
}

/** By the code, and not by id alone: no baseline has a pull request's findings, so nothing holds their ids still. */
function pairThreads(threads: OwnThread[], findings: Finding[], files: Files): Map<OwnThread, Finding> {
  const byFile = Map.groupBy(findings, ({ file }) => file);
  const changed = new Set(files.map(({ filename }) => filename));
  const pairs = threads.flatMap((own) =>
    // A file that the pull request adds, and then renames, leaves its old name nowhere.
    (changed.has(own.path) ? (byFile.get(own.path) ?? []) : findings).flatMap((finding) => {
      const score = isOfKind(own, finding) ? nearness(parseAnchor(own.anchor), parseAnchor(finding.anchor)) : 0;
      const cost = [Number(finding.file !== own.path), -score, Number(own.isClosed), Number(finding.id !== own.id)];
      return score > 0 ? { own, finding, cost } : [];
    }),
  );
  return new Map(pairOff(pairs, ({ own, finding }) => [own, finding]).map(({ own, finding }) => [own, finding]));
}

/** Gives the findings that were posted. One line that GitHub refuses fails a whole review, so each then goes alone. */
async function postRemarks(pull: PullRequest, head: string, workflow: string, findings: Finding[]): Promise<Finding[]> {
  if (findings.length === 0) return [];
  const remarks = findings.map((finding) => ({
    path: finding.file,
    line: finding.line,
    body: remarkOf(finding, workflow),
  }));
  try {
    await pull.addReview(head, `${count(findings.length, "new finding")}.`, remarks);
    return findings;
  } catch (error) {
    if (!isUnprocessable(error)) throw error;
  }
  const posted: Finding[] = [];
  for (const finding of findings.length > 1 ? findings : [])
    posted.push(...(await postRemarks(pull, head, workflow, [finding])));
  return posted;
}

/** Gives the findings that now have a thread. */
async function updateThreads(pull: PullRequest, head: string, workflow: string, report: Report, posted: Posted) {
  const { findings, coverage } = report;
  const files = await pull.files();
  const patches = new Map(
    files.flatMap(({ filename, patch, status }) => (status === "removed" ? [] : [[filename, patch]])),
  );
  const threads = ownThreads(await pull.threads(), files, workflow);
  const paired = pairThreads(threads, inState(findings, "new", "known", "dismissed"), files);
  const threaded = new Set(paired.values());
  const fresh = inState(findings, "new").filter(
    (one) => !threaded.has(one) && isInPatch(patches.get(one.file), one.line),
  );
  const added = await postRemarks(pull, head, workflow, fresh.slice(0, MAX_REMARKS));
  posted.commented = added.length;

  let mayResolve = true;
  async function setResolved({ id, isResolved }: Thread, wanted: boolean) {
    if (isResolved === wanted || !mayResolve) return;
    try {
      await pull.setResolved(id, wanted);
      posted[wanted ? "resolved" : "reopened"]++;
    } catch (error) {
      if (failureOf(error).kind !== "auth") throw error;
      mayResolve = false;
      posted.warnings.push(
        'Threads are marked but not resolved: for that, GitHub wants a token with "contents: write".',
      );
    }
  }
  const covered = new Set(coverage.covered.map((path) => coverage.prefix + path));
  const isWhole = coverage.gaps.length === 0 && files.length < MAX_LISTED_FILES;
  for (const own of threads) {
    const finding = paired.get(own);
    const hasLeft = isWhole && own.path.startsWith(coverage.prefix) && !patches.has(own.path);
    const isOver = finding ? finding.state === "dismissed" : covered.has(own.path) || hasLeft;
    // The mark comes second, so that a run that is cut off between the two does both again.
    if (isOver && !own.isClosed) {
      await setResolved(own.thread, true);
      const why = finding ? "Dismissed in the baseline." : `No longer found at ${head.slice(0, 7)}.`;
      await pull.editRemark(own.comment.id, closedRemark(own.comment.body, why));
    } else if (finding?.state === "new" && own.isClosed) {
      await setResolved(own.thread, false);
      await pull.editRemark(own.comment.id, remarkOf(finding, workflow));
    }
  }
  return new Set([...threaded, ...added]);
}

export async function comment(pull: PullRequest, outcome: Reviewed): Promise<Posted> {
  const { name: workflow, status, error, coverage } = outcome;
  const posted: Posted = { summary: "unchanged", commented: 0, resolved: 0, reopened: 0, warnings: [] };
  const { head, merge } = await pull.commits();
  const marker = summaryMarker(workflow);
  const earlier = (await pull.comments()).find(
    ({ body, viewerDidAuthor }) => viewerDidAuthor && body.startsWith(marker),
  );
  const isStale = coverage?.commit !== undefined && ![head, merge].includes(coverage.commit);
  if (isStale)
    posted.warnings.push(
      `The run saw commit ${coverage.commit}, but the pull request is at ${head}, so no line was commented on.`,
    );
  if (isStale && earlier?.body.startsWith(marker + head)) return posted;

  const findings = outcome.findings?.map((finding) => ({ ...finding, file: (coverage?.prefix ?? "") + finding.file }));
  const ending = status === "completed" ? [] : [`The run ended as ${status}${error ? `: ${error.message}` : ""}`];
  const gaps = [
    ...(coverage?.gaps ?? []),
    ...ending,
    ...(findings || ending.length > 0 ? [] : ["The run reported no findings"]),
  ];
  const threaded =
    findings && coverage && !isStale
      ? await updateThreads(pull, head, workflow, { findings, coverage: { ...coverage, gaps } }, posted)
      : new Set<Finding>();
  const commit = isStale || !coverage ? coverage?.commit : head;
  const body = summaryOf({ workflow, commit, findings, threaded, gaps, isStale });
  if (earlier?.body === body) return posted;
  await (earlier ? pull.editComment(earlier.id, body) : pull.addComment(body));
  return { ...posted, summary: earlier ? "updated" : "added" };
}
