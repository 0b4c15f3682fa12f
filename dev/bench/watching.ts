// What it costs to follow another pi's run: a real run's journal is played into a copy, and its end read as it grows.
import { appendFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { RunFolder } from "../../runtime/store/folder.ts";
import { thisProcess } from "../../runtime/store/ownership.ts";
import { RunReader } from "../../runtime/store/run-reader.ts";

const READS = 100;
const EVENTS_PER_READ = 4;

/** In milliseconds. */
export async function watchingCostOf(runDir: string) {
  const [run, copy] = [new RunFolder(runDir), new RunFolder(mkdtempSync(join(tmpdir(), "workflow-bench-")))];
  const journal = copy.path("journal.jsonl");
  const reader = new RunReader(copy.dir);
  const timedRead = () => {
    const start = performance.now();
    reader.read();
    return Math.round((performance.now() - start) * 100) / 100;
  };
  try {
    await copy.writeRecord({ ...run.readRecord(), status: "running", owner: thisProcess() });
    mkdirSync(join(copy.dir, "owner.lock"));
    const lines = readFileSync(run.path("journal.jsonl"), "utf8").split(/(?<=\n)/);
    const later = lines.splice(-READS * EVENTS_PER_READ);
    writeFileSync(journal, lines.join(""));
    const first = timedRead();
    const times = Array.from({ length: READS }, () => {
      appendFileSync(journal, later.splice(0, EVENTS_PER_READ).join(""));
      return timedRead();
    });
    return { first, median: times.sort((a, b) => a - b)[READS / 2] };
  } finally {
    rmSync(copy.dir, { recursive: true });
  }
}
