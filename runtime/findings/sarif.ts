// SARIF 2.1.0, as GitHub's code scanning reads it.
import { sha256 } from "../common/hash.ts";
import type { Finding, Result } from "./finding.ts";

const LEVELS = { high: "error", medium: "warning", low: "note" };
/** GitHub rejects a file with more. */
const MAX_RESULTS = 25_000;

/** GitHub titles an alert by its rule. These are the bundled workflows' kinds, and any other is its own title. */
const TITLES = new Map([
  ["injection", "Untrusted input reaches a query, a command, a path or a page"],
  ["access-control", "A check of identity or permission is missing or wrong"],
  ["secret", "A secret is exposed"],
  ["crash", "An input or a state causes a crash"],
  ["logic", "The code gives a wrong result"],
  ["error-handling", "An error is lost or mishandled"],
  ["concurrency", "A race or a deadlock"],
  ["resource", "A resource leaks or grows without bound"],
  ["data-loss", "Data is lost or corrupted"],
  ["compatibility", "A caller or stored data is left broken"],
  ["other", "A defect"],
]);

function ruleOf(kind: string) {
  const text = TITLES.get(kind) ?? kind;
  const help = {
    text: "An agent reported this. The alert's message says what triggers it, and whether that was verified.",
  };
  return { id: kind, name: kind, shortDescription: { text }, fullDescription: { text }, help };
}

function resultOf({ id, state, file, line, severity, kind, title, detail, verdict, reason }: Finding, prefix: string) {
  const check = state === "unknown" ? "This run did not cover it." : reason && `Check (${verdict}): ${reason}`;
  const uri = (prefix + file).toWellFormed().split("/").map(encodeURIComponent).join("/");
  return {
    ruleId: kind,
    level: LEVELS[severity],
    // Brackets would make a link.
    message: {
      text:
        [title, detail, check]
          .filter(Boolean)
          .join("\n")
          .replace(/[\\[\]]/g, "\\$&") || kind,
    },
    locations: [{ physicalLocation: { artifactLocation: { uri }, region: { startLine: line } } }],
    // The one fingerprint that GitHub reads.
    partialFingerprints: { primaryLocationLineHash: `${id}:1` },
    baselineState: state === "new" ? "new" : "unchanged",
    properties: { id, state, severity, verdict },
  };
}

interface Subject {
  workflow: string;
  prefix: string;
  focus: string | undefined;
  scope: string | undefined;
}

/**
 * GitHub closes each alert that the latest upload of its category lacks. So the baseline's findings in files that were
 * not covered stay in, and a run with a gap has a category of its own, which the next run without one empties.
 */
export function toSarif(result: Result, { workflow, prefix, focus = "", scope = "" }: Subject) {
  const { coverage, dropped, assessment } = result;
  const open = [...result.findings, ...result.unknown];
  const gaps = [
    ...coverage.gaps,
    ...(open.length > MAX_RESULTS ? [`Only the first ${MAX_RESULTS} findings are listed`] : []),
  ];
  const category = `${workflow}-${sha256([prefix, focus, scope].join("\0")).slice(0, 8)}`;
  const runOf = (id: string, findings: Finding[]) => {
    const rules = [...new Set(findings.map(({ kind }) => kind))].sort().map(ruleOf);
    return {
      results: findings.map((finding) => resultOf(finding, prefix)),
      tool: { driver: { name: `pi-workflow-runtime ${workflow}`, rules } },
      automationDetails: { id: `${id}/` },
    };
  };
  const notifications = gaps.map((text) => ({ level: "warning", message: { text } }));
  const run = {
    ...runOf(gaps.length > 0 ? `${category}-partial` : category, open.slice(0, MAX_RESULTS)),
    // GitHub rejects the whole file if this is false.
    invocations: [{ executionSuccessful: true, toolExecutionNotifications: notifications }],
    properties: { files: coverage.files, covered: coverage.covered, dropped: dropped.length, assessment },
  };
  return {
    $schema: "https://json.schemastore.org/sarif-2.1.0.json",
    version: "2.1.0",
    runs: gaps.length > 0 ? [run] : [run, runOf(`${category}-partial`, [])],
  };
}
