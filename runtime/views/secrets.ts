// A report is passed on. Its findings are masked already, but the answers and prompts behind them quote the same lines.
import { join } from "node:path";
import { readText } from "../common/files.ts";
import { Code } from "../findings/anchor.ts";
import { redactorFor } from "../findings/redact.ts";
import { rootOf, textAt } from "../findings/repository.ts";
import type { StoredRun } from "../store/stored-run.ts";
import { textsOf } from "../ui/call-texts.ts";
import { MAX_FILE_BYTES, reportOf, secretLinesIn } from "./findings.ts";

/** The page acts on these, and a flagged line may well have a literal such as "secret" or "1234". */
const OWN_WORDS = /^(type|kind|status|state|severity|verdict|id|anchor|runId|callId|changeId)$/;

/** What cannot be read is in no report either. */
async function orNothing<Value>(read: () => Value): Promise<Awaited<Value> | undefined> {
  try {
    return await read();
  } catch {
    return undefined;
  }
}

/** Each text in a value, and the `quote` of each claim of a secret. A claim that was refuted may still be right. */
function gather(value: unknown, texts: string[], flagged: string[]): void {
  if (typeof value === "string") texts.push(value);
  if (typeof value !== "object" || value === null) return;
  const { kind, quote } = value as Record<string, unknown>;
  if (kind === "secret" && typeof quote === "string") flagged.push(quote);
  for (const part of Object.values(value)) gather(part, texts, flagged);
}

/** Of the files in which the run has found a secret: as they are today, and as they were at its commit. */
async function gatherFiles(run: StoredRun, texts: string[], flagged: string[]): Promise<void> {
  const { findings = [], coverage } = reportOf(run) ?? {};
  const secrets = findings.filter(({ kind }) => kind === "secret");
  for (const [file, inFile] of Map.groupBy(secrets, (finding) => finding.file)) {
    const { top } = rootOf(run.record.project);
    for (const text of [
      await orNothing(() => readText(join(top, file), { maxBytes: MAX_FILE_BYTES })),
      await orNothing(() => coverage?.commit && textAt(coverage.commit, file, top)),
    ]) {
      if (!text) continue;
      texts.push(text);
      flagged.push(...secretLinesIn(new Code(text), inFile));
    }
  }
}

/** A copy of a text or a JSON value about the run, with `[secret]` for each credential. */
export async function withoutSecrets<Shown>(shown: Shown, run: StoredRun): Promise<Shown> {
  const [texts, flagged]: [string[], string[]] = [[], []];
  gather(shown, texts, flagged);
  // As the agents gave them: what is shown may be cut short, or have its quotes escaped.
  for (const call of run.state.calls.values()) {
    const { answer, replaced } = textsOf(call, run.events);
    for (const stored of answer ? [answer, ...replaced] : replaced)
      gather(await orNothing(() => run.folder.get(stored)), texts, flagged);
  }
  await gatherFiles(run, texts, flagged);
  const redact = await redactorFor(texts.join("\n"), flagged.join("\n"));
  const mask = (key: string, value: unknown) =>
    typeof value === "string" && !OWN_WORDS.test(key) ? redact(value) : value;
  return JSON.parse(JSON.stringify(shown, mask));
}
