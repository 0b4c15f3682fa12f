// Whether the memory of `extract` follows its table's size: the same rows, narrow and wide, up to the limits.
import { appendFileSync, statSync } from "node:fs";
import { MIB } from "../../runtime/common/files.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import type { ModelRequest, Step } from "../scripted-model/script.ts";
import { inLab } from "./contenders.ts";
import { costOf } from "./process-tree.ts";

const SIZES = [
  { rows: 10_000, rowBytes: 2000 },
  { rows: 100_000, rowBytes: 200 },
  { rows: 100_000, rowBytes: 2000 },
];
const ROWS_A_WRITE = 1000;
const KINDS = ["bug", "question", "praise"];

const kindOf = (key: string) => KINDS[Number(key) % KINDS.length];

function respond({ prompt }: ModelRequest): Step {
  const rows = [...prompt.matchAll(/^(\d+): \{"key":"(\d+)"/gm)];
  return {
    tool: "StructuredOutput",
    args: { rows: rows.map(([, id, key = ""]) => ({ id: Number(id), kind: kindOf(key) })) },
  };
}

const label = ({ rows, rowBytes }: (typeof SIZES)[number]) =>
  inLab([PACKAGE_ROOT], async (lab) => {
    const file = lab.write("tickets.csv", "key,text\n");
    const lineOf = (key: number) => `${`${key},Ticket`.padEnd(rowBytes - 1, ` says ${key} things`)}\n`;
    for (let from = 0; from < rows; from += ROWS_A_WRITE)
      appendFileSync(file, Array.from({ length: ROWS_A_WRITE }, (_, nth) => lineOf(from + nth)).join(""));
    Object.assign(lab.model, { respond, keepsRequests: false });

    const pi = await lab.rpc(["--no-session"]);
    const args = JSON.stringify({ file, task: "Sort each ticket.", columns: { kind: KINDS } });
    const runId = await pi.start(`/workflow run extract --max-cost 100000 ${args}`);
    const hasEnded = ({ message }: { message?: { customType?: string } }) => message?.customType === "workflow-result";
    const cost = await costOf(pi.child.pid as number, () => pi.waitFor(hasEnded, 0, 3_600_000));
    const { result, error } = await pi.outcome(runId);
    const right = result?.filter(({ key, kind }: { key: string; kind: string }) => kind === kindOf(key)).length;
    if (right !== rows) throw new Error(`${right} of ${rows} rows have their own answer. ${error?.message ?? ""}`);
    return { rows, fileMb: Math.round(statSync(file).size / MIB), requests: lab.model.traffic.requests, ...cost };
  });

export async function benchTable() {
  const results = [];
  for (const size of SIZES) results.push(await label(size));
  return results;
}
