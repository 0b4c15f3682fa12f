// Tells whether runs have changed, by the sizes and times of their files. While nothing happens, a look at thousands of
// runs costs one stat, and a few more for each that is going.
import { statSync } from "node:fs";
import { join } from "node:path";
import { BASELINE_FILE } from "../findings/baseline.ts";
import { rootOf } from "../findings/repository.ts";
import { isGoing } from "../store/ownership.ts";
import { reviewPathOf } from "../store/review.ts";
import { readRawRecord, runDirsIn, runsFolderOf } from "../store/run-index.ts";
import { billsOfRemovedRuns } from "../store/spending.ts";
import { isOpen } from "../store/state.ts";
import { glanceOf, type HomeView, homeViewOf, type RunGlance, spendingOf } from "../views/home.ts";

/** For what nobody announces: a run that is removed or copied in, or is one of an earlier release. */
const SWEEP_EVERY_MS = 30_000;

function stampOf(path: string): string {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats ? `${stats.ino}-${stats.size}-${stats.mtimeMs}` : "";
  } catch {
    // Reading the run says why.
    return "unreadable";
  }
}

const baselineOf = (project: string) => join(rootOf(project).top, BASELINE_FILE);

interface Watched {
  dir: string;
  /** The folder's own. It changes when run.json or review.json is replaced. */
  folderStamp: string;
  rawRecord: Pick<ReturnType<typeof readRawRecord>, "status" | "owner" | "project">;
  isGoing: boolean;
  stamp: string;
  glance?: RunGlance | undefined;
}

export class RunWatch {
  readonly #agentDir: string;
  /** A page that outlives the server must not take the next one's counts for the same. */
  #revision = Date.now();
  #runs = new Map<string, Watched>();
  #going = new Set<Watched>();
  /** Those of the projects that have findings. */
  #baselines = new Set<string>();
  #swept = { stamp: "", at: 0 };
  #removed: HomeView["spending"] | undefined;

  constructor(agentDir: string) {
    this.#agentDir = agentDir;
  }

  dirOf(runId: string): string | undefined {
    if (!this.#runs.has(runId)) this.#sweep();
    return this.#runs.get(runId)?.dir;
  }

  stampOfAll(): string {
    const isAnnounced = stampOf(runsFolderOf(this.#agentDir)) !== this.#swept.stamp;
    if (isAnnounced || Date.now() - this.#swept.at > SWEEP_EVERY_MS) this.#sweep();
    else for (const run of this.#going) this.#look(run);
    return [this.#revision, ...[...this.#baselines].map(stampOf)].join();
  }

  stampOf(runId: string): string {
    if (!this.#runs.has(runId)) this.stampOfAll();
    const run = this.#runs.get(runId);
    if (!run) return "";
    this.#look(run);
    const { project } = run.rawRecord;
    return run.stamp + (typeof project === "string" ? stampOf(baselineOf(project)) : "");
  }

  home(): HomeView {
    this.stampOfAll();
    this.#removed ??= [...billsOfRemovedRuns(this.#agentDir).bills.values()]
      .filter(({ runId }) => !this.#runs.has(runId))
      .flatMap(spendingOf);
    // A launch has its folder before it has a run.json.
    const launched = [...this.#runs].filter(
      ([, { dir, rawRecord }]) => rawRecord.status || stampOf(join(dir, "run.json")),
    );
    for (const [runId, run] of launched) run.glance ??= glanceOf(runId, run.dir);
    const audited = new Set(launched.flatMap(([, { glance }]) => (glance?.findings ? glance.card.project : [])));
    this.#baselines = new Set([...audited].map(baselineOf));
    return homeViewOf(
      launched.flatMap(([, { glance }]) => glance ?? []),
      this.#removed,
    );
  }

  #sweep(): void {
    this.#swept = { stamp: stampOf(runsFolderOf(this.#agentDir)), at: Date.now() };
    const before = this.#runs;
    this.#runs = new Map();
    for (const { runId, dir } of runDirsIn(this.#agentDir)) {
      const known = before.get(runId);
      const run = known?.dir === dir ? known : { dir, folderStamp: "", rawRecord: {}, isGoing: false, stamp: "" };
      this.#runs.set(runId, run);
      before.delete(runId);
      if (run.isGoing || run.folderStamp !== stampOf(dir)) this.#look(run);
    }
    if (before.size === 0) return;
    for (const gone of before.values()) this.#going.delete(gone);
    this.#removed = undefined;
    this.#revision++;
  }

  #look(run: Watched): void {
    const { dir } = run;
    const folderStamp = stampOf(dir);
    if (folderStamp !== run.folderStamp) {
      const { status, owner, project } = readRawRecord(dir);
      Object.assign(run, { folderStamp, rawRecord: { status, owner, project } });
    }
    // An owner that is killed changes no file.
    run.isGoing = run.rawRecord.status !== undefined && isOpen(run.rawRecord.status) && isGoing(run);
    if (run.isGoing) this.#going.add(run);
    else this.#going.delete(run);
    const files = [join(dir, "run.json"), join(dir, "journal.jsonl"), reviewPathOf(run)];
    const stamp = [folderStamp, ...files.map(stampOf), run.isGoing].join();
    if (stamp === run.stamp) return;
    Object.assign(run, { stamp, glance: undefined });
    this.#revision++;
  }
}
