import { statSync } from "node:fs";
import { extname, join } from "node:path";
import { realLocation, resolveLikePi } from "../../policy/paths.ts";
import { WorkflowError } from "../common/errors.ts";
import { readText, writeAtomic } from "../common/files.ts";
import { outcomeOf } from "../store/outcome.ts";
import { openRun } from "../store/stored-run.ts";
import { EXPORTS } from "../tables/export.ts";
import { DOCUMENT_OPENING, renderDocument } from "../ui/report/document.ts";
import { printableLine } from "../ui/text.ts";
import { withoutSecrets } from "../views/secrets.ts";
import { REPORT_OPENING, renderReport } from "../web/report.ts";
import type { Reply } from "./io.ts";
import type { ParsedLine } from "./line.ts";
import { findRun, type Session } from "./session.ts";

const SHARED_FILE = 0o644;

function isReport(path: string): boolean {
  try {
    const text = readText(path);
    return [REPORT_OPENING, DOCUMENT_OPENING].some((opening) => text?.startsWith(opening));
  } catch {
    return false;
  }
}

export async function report({ words: [reference, file], flags }: ParsedLine, session: Session): Promise<Reply> {
  const { folder, record } = findRun(reference, session);
  const given = file ? resolveLikePi(file, session.places.project) : join(folder.dir, "report.html");
  const isFolder = /[\\/]$/.test(file ?? "") || statSync(given, { throwIfNoEntry: false })?.isDirectory();
  const path = isFolder ? join(given, `workflow-${record.runId}.html`) : given;
  const run = openRun(folder.dir);
  const exported = EXPORTS[extname(path).toLowerCase()];
  if (exported && !run.state.result)
    throw new WorkflowError(
      "wrong_state",
      `The run ${record.runId} is ${run.state.status}, and has no result to write.`,
    );
  const render = async () =>
    /\.(md|markdown)$/i.test(path) ? withoutSecrets(await renderDocument(run), run) : renderReport(run, session.places);
  const content = exported ? exported(outcomeOf(run).result) : await render();
  const existing = statSync(path, { throwIfNoEntry: false });
  if (existing && !existing.isFile()) throw new WorkflowError("usage", `${path} is not a regular file.`);
  if (existing && !isReport(path) && !flags.has("yes")) {
    const problem = `${path} exists, and is not a report.`;
    const agrees = await session.io.confirm("Overwrite the file?", printableLine(problem));
    if (agrees === undefined) throw new WorkflowError("wrong_state", `${problem} Add --yes to overwrite it.`);
    if (!agrees) return { text: "No report was written." };
  }
  writeAtomic(realLocation(path), content, file ? SHARED_FILE : undefined);
  return { text: `Wrote the ${exported ? "result" : "report"} to ${path}`, view: { path } };
}
