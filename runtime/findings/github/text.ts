// What is posted on a pull request. Agents have read that pull request, so its author may have written their words.
import { count, headline } from "../../common/text.ts";
import { type Finding, inState, tallyOf } from "../finding.ts";

/** GitHub takes 65,536 characters. This leaves room for the lines around the lists. */
const MAX_LISTS_LENGTH = 55_000;
const MAX_GAPS = 10;
const BREAK = "\u200b";

/** Bots read a comment's source, code spans too. So mentions, commands, references and addresses are broken in two. */
const inert = (text: string) =>
  text
    .replace(/\p{Cf}|\p{Cc}/gu, "")
    .replace(/@|#(?=\d)|(?<![\w.)\]/])\/(?=\w)|:(?=\/\/)|\b(www(?=\.)|gh(?=-\d))|<(?=!--)/gi, `$&${BREAK}`);

const code = (text: string) => `\`${inert(headline(text, 300).replaceAll("`", "'"))}\``;

/** One line that shows as it was written, but for its code spans. */
export const plain = (text: string, maxLength: number): string =>
  inert(headline(text, maxLength))
    .split(/(?<!`)(`[^`]+`)(?!`)/)
    .map((part, index) => (index % 2 === 1 ? part : part.replace(/[\\`*_[\]<>&!|~$#]/g, "\\$&")))
    .join("");

const nameIn = (workflow: string) => encodeURIComponent(workflow.toWellFormed()).replaceAll("--", "-%2D");
export const summaryMarker = (workflow: string): string => `<!-- pi-workflow summary ${nameIn(workflow)} `;

/** What a thread is about. The next push's run has no other memory of it. */
export interface Subject {
  id: string;
  kind: string;
  anchor: string;
  /** We have closed it. A thread that a person resolved is left as it is. */
  isClosed: boolean;
}

export function subjectOf(body: string, workflow: string): Subject | undefined {
  const [, name, id = "", kind = "", anchor = "", closed] =
    /^<!-- pi-workflow finding (\S+) (\w+) (\S+) ([\w:]+)( closed)? -->/.exec(body) ?? [];
  return name === nameIn(workflow) ? { id, kind, anchor, isClosed: closed !== undefined } : undefined;
}

export const isOfKind = (subject: Subject, { kind }: Finding): boolean => subject.kind === nameIn(kind);

const labelOf = ({ severity, verdict }: Finding) => `**${severity}**${verdict === "confirmed" ? "" : " (unverified)"}`;

export function remarkOf(finding: Finding, workflow: string): string {
  const { id, kind, anchor, title, detail, reason, dismissal } = finding;
  return [
    `<!-- pi-workflow finding ${nameIn(workflow)} ${id} ${nameIn(kind)} ${anchor} -->\n${labelOf(finding)} ${plain(title, 500)}`,
    detail && `Why: ${plain(detail, 4000)}`,
    reason && `Check: ${plain(reason, 2000)}`,
    dismissal && `Its code has changed since it was dismissed as: ${plain(dismissal, 1000)}`,
    `<sub>Finding ${id}, reported by a model.</sub>`,
  ]
    .filter(Boolean)
    .join("\n\n");
}

export const closedRemark = (body: string, why: string): string =>
  body.replace(/ -->\s*/, ` closed -->\n**${why}**\n\n`);

/** As many of the items as fit in `room`, which shrinks. */
function listOf(title: string, items: string[], room: { length: number }): string[] {
  const shown = items.filter((item) => {
    room.length -= item.length + 3;
    return room.length > 0;
  });
  const more = items.length > shown.length ? [`and ${items.length - shown.length} more, in the run's outcome`] : [];
  return items.length > 0 ? [`#### ${title}`, [...shown, ...more].map((item) => `- ${item}`).join("\n")] : [];
}

export interface Summary {
  workflow: string;
  commit: string | undefined;
  /** Undefined if the run reported none, as when it failed. */
  findings: Finding[] | undefined;
  /** The findings that have a thread, which has their details. */
  threaded: Set<Finding>;
  gaps: string[];
  isStale: boolean;
}

export function summaryOf({ workflow, commit, findings, threaded, gaps, isStale }: Summary): string {
  const room = { length: MAX_LISTS_LENGTH };
  const briefly = (finding: Finding) =>
    `${labelOf(finding)} ${code(`${finding.file}:${finding.line}`)} ${plain(finding.title, 300)} (${finding.id})`;
  const fully = (finding: Finding) =>
    briefly(finding) + (threaded.has(finding) || !finding.detail ? "" : `\\\n  Why: ${plain(finding.detail, 1000)}`);
  const shownGaps = gaps.slice(0, MAX_GAPS).map((gap) => `Gap: ${plain(gap, 500)}`);
  const gapList = listOf(
    "Not covered",
    [...shownGaps, ...(gaps.length > MAX_GAPS ? [`and ${count(gaps.length - MAX_GAPS, "more gap")}`] : [])],
    room,
  );
  const at = commit ? ` at ${commit.slice(0, 7)}` : "";
  return [
    `${summaryMarker(workflow)}${commit ?? "none"} -->\n### ${plain(workflow, 100)}: ${findings ? tallyOf(findings) : "no result"}`,
    gaps.length > 0 ? `**The review${at} is incomplete.**` : `Reviewed${at}.`,
    ...(isStale ? ["That is not this pull request's latest commit, so no line has been commented on."] : []),
    ...listOf("New", inState(findings ?? [], "new").map(fully), room),
    ...gapList,
    ...listOf(
      "Fixed",
      inState(findings ?? [], "fixed").map((finding) => briefly({ ...finding, verdict: "confirmed" })),
      room,
    ),
  ].join("\n\n");
}
