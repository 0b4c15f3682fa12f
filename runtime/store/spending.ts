// What runs have cost, by time and model. It holds no prompt and no answer, and outlives the runs.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { type Static, Type } from "typebox";
import { sync } from "../common/durable.ts";
import { messageOf } from "../common/errors.ts";
import { MIB, PRIVATE_FILE, readText, writing } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { SpentSchema } from "./record.ts";

const BillSchema = Type.Object({
  formatVersion: Type.Literal(1),
  runId: Type.String(),
  project: Type.String(),
  workflow: Type.String(),
  spent: Type.Array(SpentSchema),
});
const billFormat = new Format(BillSchema);
export type Bill = Omit<Static<typeof BillSchema>, "formatVersion">;

const pathIn = (agentDir: string) => join(agentDir, "workflow-spend.jsonl");

/** For a run that is about to be removed. The newline in front keeps it apart from a line that a kill has torn. */
export async function keepBill(agentDir: string, bill: Bill): Promise<void> {
  const path = pathIn(agentDir);
  writing(path, () =>
    appendFileSync(path, `\n${JSON.stringify({ formatVersion: 1, ...bill })}`, { mode: PRIVATE_FILE }),
  );
  await Promise.all([sync(path), sync(agentDir)]);
}

/** By run. A damaged line is named, and costs only its own run. */
export function billsOfRemovedRuns(agentDir: string): { bills: Map<string, Bill>; problems: string[] } {
  const path = pathIn(agentDir);
  const bills = new Map<string, Bill>();
  const problems: string[] = [];
  for (const [index, line] of (readText(path, { maxBytes: 500 * MIB }) ?? "").split("\n").entries()) {
    if (!line.trim()) continue;
    try {
      const bill = billFormat.parse(JSON.parse(line), "invalid_file", "It is no bill");
      bills.set(bill.runId, bill);
    } catch (error) {
      problems.push(`${path}:${index + 1} is damaged, so its run is not counted. ${messageOf(error)}`);
    }
  }
  return { bills, problems };
}
