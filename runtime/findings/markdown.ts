// A report for a person to read, with what is new first.
import { headline, someOf } from "../common/text.ts";
import { type Finding, inState, type Result, tallyOf } from "./finding.ts";

const placeOf = ({ file, line }: { file: string; line: number }) => `\`${headline(file, 500)}:${line}\``;
const briefly = (finding: Finding) =>
  `**${finding.severity}** ${placeOf(finding)} ${headline(finding.title, 500)} (${finding.id})`;

function fully(finding: Finding): string {
  const { detail, verdict, reason, dismissal } = finding;
  const check = verdict === "confirmed" ? "Check" : "Unverified";
  const lapse = dismissal && `Its code has changed since it was dismissed as: ${dismissal}`;
  return [briefly(finding), detail, reason && `${check}: ${reason}`, lapse].filter(Boolean).join("\n");
}

const section = (title: string, items: string[]) =>
  items.length > 0 ? [`## ${title}`, items.map((item) => `- ${item.replaceAll("\n", "\n  ")}`).join("\n")] : [];

export function toMarkdown(result: Result, words: { title: string; verb: string; focus: string | undefined }): string {
  const { findings, dismissed, fixed, unknown, refuted, dropped, coverage, assessment } = result;
  const confirmed = findings.filter(({ verdict }) => verdict === "confirmed").length;
  const all = [...findings, ...dismissed, ...fixed, ...unknown];
  const text = [
    `# ${words.title}`,
    `${words.verb} ${coverage.covered} of ${coverage.files} files. Findings: ${confirmed} confirmed, ${findings.length - confirmed} unverified, ${refuted.length} refuted` +
      (dropped.length > 0 ? `, ${dropped.length} dropped for a file or line that does not exist.` : "."),
    ...(all.some(({ state }) => state !== "new") ? [`Against the baseline: ${tallyOf(all)}.`] : []),
    ...section("New", inState(findings, "new").map(fully)),
    ...(assessment ? ["## The change as a whole", assessment] : []),
    ...section("Not covered", coverage.gaps),
    ...section("Fixed", fixed.map(briefly)),
    ...section("Known", inState(findings, "known").map(briefly)),
    ...section(
      "Refuted",
      refuted.map((claim) => `${placeOf(claim)} ${claim.title}: ${claim.reason ?? "no reason given"}`),
    ),
    ...(words.focus ? [`Focus: ${words.focus}`] : []),
    ...(coverage.leftOut.length > 0 ? [`Left out: ${someOf(coverage.leftOut, 3)}`] : []),
  ].join("\n\n");
  // A CI runner takes such a line of its log as a command.
  return text.replace(/^(\s*)::|##(?=\[)/gm, (start) => `${start.slice(0, -1)}\\${start.slice(-1)}`);
}
