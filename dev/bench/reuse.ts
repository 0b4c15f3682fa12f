// Reuse, with the bundled audit: on a real repository, and on generated ones of growing size.
import { createHash } from "node:crypto";
import { appendFileSync } from "node:fs";
import { dirname, join, parse, resolve } from "node:path";
import type { Lab } from "../lab/lab.ts";
import { commitFiles } from "../lab/repository.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import type { ModelRequest, Step } from "../scripted-model/script.ts";
import { inLab } from "./contenders.ts";
import { endedChildrenCpuMs } from "./process-tree.ts";
import { rounded } from "./rounds.ts";

const SIZES = [2500, 10_000];
const [EDITED_FILES, FILES_A_FOLDER, TARGET_SECONDS] = [5, 100, 30];

/** It reads its file, greps for the file's name, and reports each TODO in other words each time. Its verifier reads. */
class Auditor {
  /** By file: a hash of all that its agent was shown. */
  seen = new Map<string, string>();
  verified = new Set<string>();
  #answers = 0;
  readonly #folderToSearch: (file: string) => string;

  constructor(folderToSearch = (_file: string) => ".") {
    this.#folderToSearch = folderToSearch;
  }

  readonly respond = ({ prompt, turn, messages }: ModelRequest): Step => {
    const path: string = JSON.parse(/"(?:[^"\\]|\\.)*"/.exec(prompt)?.[0] ?? '""');
    const read = { tool: "read", args: { path } };
    if (!prompt.startsWith("Audit")) {
      if (turn === 0) return read;
      this.verified.add(path);
      const ids = [...prompt.matchAll(/"id": (\d+)/g)].map(([, id]) => Number(id));
      const verdicts = ids.map((id) => ({ id, verdict: "confirmed", reason: `Traced, take ${++this.#answers}` }));
      return { tool: "StructuredOutput", args: { verdicts } };
    }
    const search = { pattern: `/${parse(path).name}`, literal: true, path: this.#folderToSearch(path) };
    if (turn === 0) return { ...read, also: [{ tool: "grep", args: search }] };
    const results = messages.filter(({ role }) => role === "tool").map(({ text }) => text);
    this.seen.set(path, createHash("sha1").update(JSON.stringify(results)).digest("hex"));
    const title = `Unfinished work, take ${++this.#answers}`;
    const findings = (results[0] ?? "")
      .split("\n")
      .flatMap((quote, nth) =>
        quote.includes("TODO") ? { quote, line: nth + 1, kind: "logic", severity: "low", title, detail: title } : [],
      );
    return { tool: "StructuredOutput", args: { findings } };
  };
}

/** As a CI job does it: a new clone and a new agent folder, with nothing of earlier audits but the cache. */
async function auditElsewhere(lab: Lab, auditor: Auditor, flags: string[], prepare = (_checkout: string) => {}) {
  return inLab([PACKAGE_ROOT], async (job) => {
    job.git("clone", "--quiet", lab.project, ".");
    prepare(job.project);
    [auditor.seen, auditor.verified] = [new Map(), new Set()];
    Object.assign(job.model, { respond: auditor.respond, keepsRequests: false });
    const [began, cpuBefore] = [performance.now(), endedChildrenCpuMs()];
    const limits = ["--max-cost", "10000", "--timeout", "6h", "--concurrency", "16"];
    const { stdout, stderr } = await job.bin(["run", "audit", "--yes", "--json", ...limits, ...flags]);
    const seconds = rounded((performance.now() - began) / 1000);
    const outcome = JSON.parse(String(stdout) || "{}");
    if (outcome.status !== "completed") throw new Error(`The audit ended as ${outcome.status}: ${stderr}`);
    const { seen, verified } = auditor;
    const cpuSeconds = rounded((endedChildrenCpuMs() - cpuBefore) / 1000);
    return {
      seconds,
      cpuSeconds,
      requests: job.model.traffic.requests,
      reused: outcome.reused?.calls ?? 0,
      seen,
      verified,
    };
  });
}

const figuresOf = ({ seen, verified, ...figures }: Awaited<ReturnType<typeof auditElsewhere>>) => figures;

/** Each of five files gains a line that names another, so that other agents' greps change too. */
function editorOf(files: string[]) {
  const step = Math.floor(files.length / (EDITED_FILES + 1));
  return (checkout: string) => {
    for (let nth = 1; nth <= EDITED_FILES; nth++)
      appendFileSync(join(checkout, files[nth * step] as string), `\n// TODO: see ./${files[nth * step + 1]}\n`);
  };
}

/** A last audit reuses nothing, and so shows what each agent would read after the edit. */
export const benchReuse = (repository: string | undefined) =>
  inLab([], async (lab) => {
    if (!repository) return "Give a repository, as in: npm run bench -- reuse=../eslint";
    lab.git("clone", "--quiet", resolve(process.env.INIT_CWD ?? ".", repository), ".");
    const [auditor, cache] = [new Auditor(), ["--cache", join(lab.home, "cache")]];
    const first = await auditElsewhere(lab, auditor, cache);
    const unchanged = await auditElsewhere(lab, auditor, cache);
    const edit = editorOf([...first.seen.keys()].sort());
    const edited = await auditElsewhere(lab, auditor, cache, edit);
    const { seen: today } = await auditElsewhere(lab, auditor, ["--fresh"], edit);
    const differing = [...today.keys()].filter((file) => today.get(file) !== first.seen.get(file));
    return {
      commit: lab.git("rev-parse", "--short", "HEAD"),
      files: first.seen.size,
      first: figuresOf(first),
      unchanged: figuresOf(unchanged),
      afterEdit: {
        ...figuresOf(edited),
        auditorsThatWouldReadOtherwise: differing.length,
        auditorsThatRan: edited.seen.size,
        ranNeedlessly: [...edited.seen.keys(), ...edited.verified].filter((file) => !differing.includes(file)),
        reusedWrongly: differing.filter((file) => !edited.seen.has(file)),
      },
    };
  });

/** One auditor in ten greps the whole repository, and the others their own folder. One file in twenty has a finding. */
export async function benchReuseAtScale() {
  const rows = [];
  for (const size of SIZES) {
    const pathOf = (nth: number) => `src/part${Math.floor(nth / FILES_A_FOLDER)}/unit${nth}x.js`;
    const textOf = (nth: number) =>
      `import "/${pathOf((nth + 1) % size)}";\n${nth % 20 ? "" : "// TODO\n"}${`export const value = ${nth};\n`.repeat(40)}`;
    const files = Array.from({ length: size }, (_, nth) => [pathOf(nth), textOf(nth)] as const);
    const row = await inLab([], async (lab) => {
      commitFiles(lab, Object.fromEntries(files));
      const auditor = new Auditor((file) => (file.endsWith("0x.js") ? "." : dirname(file)));
      const cache = ["--cache", join(lab.home, "cache")];
      const first = figuresOf(await auditElsewhere(lab, auditor, cache));
      const unchanged = figuresOf(await auditElsewhere(lab, auditor, cache));
      const afterEdit = figuresOf(await auditElsewhere(lab, auditor, cache, editorOf(files.map(([path]) => path))));
      return { files: size, first, unchanged, afterEdit };
    });
    rows.push(row);
  }
  return { rows, targetSeconds: TARGET_SECONDS };
}
