// Whether findings keep their identity: the bundled audit, over the last commits of a real repository.
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { accept, editBaseline } from "../../runtime/findings/baseline.ts";
import { locateRun } from "../../runtime/store/stored-run.ts";
import { until } from "../lab/lab.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import type { ModelRequest, Step } from "../scripted-model/script.ts";
import { inLab } from "./contenders.ts";
import { commitsOf, git, Score, sloppyAuditor } from "./history.ts";

const SOURCE = /\.[cm]?[jt]sx?$/;
const NOT_OURS = /(^|\/)(fixtures|vendor|dist)\//;

export async function benchFindings(repository: string | undefined) {
  if (!repository) return "Give it a repository of JavaScript: findings=<path>";
  return inLab([PACKAGE_ROOT], async (lab) => {
    const { project } = lab;
    git(project, "clone", "--quiet", resolve(process.env.INIT_CWD ?? ".", repository), ".");
    const [first = "", ...later] = commitsOf(project);
    const findIn = sloppyAuditor();
    /** Of this launch. The verifier refutes any other, so that no finding is known only because it was checked again. */
    const titles = new Set<string>();
    const respond = ({ prompt, turn }: ModelRequest): Step => {
      const path: string = JSON.parse(/"(?:[^"\\]|\\.)*"/.exec(prompt)?.[0] ?? '""');
      if (!prompt.startsWith("Audit")) {
        const claims: { id: number; title: string }[] = JSON.parse(/^\[$.*?^\]$/ms.exec(prompt)?.[0] ?? "[]");
        const verdicts = claims.map(({ id, title }) => ({
          id,
          verdict: titles.has(title) ? "confirmed" : "refuted",
          reason: "",
        }));
        return { tool: "StructuredOutput", args: { verdicts } };
      }
      if (turn === 0) return { tool: "read", args: { path, limit: 100 } };
      const findings = findIn(lab.read(path));
      for (const { title } of findings) titles.add(title);
      return { tool: "StructuredOutput", args: { findings } };
    };
    Object.assign(lab.model, { respond, keepsRequests: false });

    const [score, pi] = [new Score(), await lab.rpc(["--no-session"])];
    // Only what a commit edits is audited: for any other file, the same code would give the same ids.
    const filesOf = (from: string, to: string) =>
      git(project, "diff", "--name-only", "--no-renames", from, to)
        .split("\n")
        .filter((path) => SOURCE.test(path) && !NOT_OURS.test(path));
    async function audit(commit: string, paths: string[]) {
      git(project, "checkout", "--quiet", commit);
      const path = paths.filter((each) => existsSync(join(project, each)));
      if (path.length === 0) return [];
      titles.clear();
      const runId = await pi.start(`/workflow run audit --fresh --max-cost 1000 ${JSON.stringify({ path })}`);
      const outcome = join(locateRun(lab.agentDir, project, runId), "result.json");
      await until(() => existsSync(outcome), `the audit of ${commit}`, 3_600_000);
      const { findings, coverage, error } = JSON.parse(lab.read(outcome));
      if (coverage?.gaps.length !== 0) throw new Error(`The audit of ${commit}: ${error?.message ?? coverage.gaps}`);
      await editBaseline(project, (entries) => accept(entries, findings));
      return findings;
    }
    const edits = later.map((to, index) => ({ from: later[index - 1] ?? first, to }));
    const edited = [...new Set(edits.flatMap(({ from, to }) => filesOf(from, to)))];
    const baseline = (await audit(first, edited)).length;
    for (const { from, to } of edits) score.add(project, from, to, await audit(to, filesOf(from, to)));
    return { commits: edits.length, files: edited.length, baseline, ...score.counts, hiddenAt: score.hidden };
  });
}
