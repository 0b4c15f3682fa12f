// The commands for the report and for Workflow Mode.
import { statSync } from "node:fs";
import { join } from "node:path";
import { realLocation, resolveLikePi } from "../../../policy/paths.ts";
import { WorkflowError } from "../../common/errors.ts";
import { readText, writeAtomic } from "../../common/files.ts";
import { lazy } from "../../common/lazy.ts";
import { didYouMean, someOf } from "../../common/text.ts";
import { openRun } from "../../store/stored-run.ts";
import { printableLine } from "../../ui/text.ts";
import type { Setting } from "../mode.ts";
import { findRun } from "../session.ts";
import { isEnabled } from "../startup.ts";
import type { Choice, Command } from "./command.ts";
import { RUN } from "./operands.ts";

const loadReport = lazy(() => import("../../ui/report/page.ts"));
const SHARED_FILE = 0o644;

function startsWith(path: string, opening: string): boolean {
  try {
    return readText(path)?.startsWith(opening) === true;
  } catch {
    return false;
  }
}

const report: Command = {
  name: "report",
  summary: "Write a run's timeline, costs, failures, results and diffs as one HTML file",
  operands: [RUN, { name: "file", isOptional: true }],
  flags: { yes: null },
  async run({ words: [reference, file], flags }, session) {
    const { ctx } = session;
    const { folder, record } = findRun(reference, session);
    const { renderReport, REPORT_OPENING } = await loadReport();
    const given = file ? resolveLikePi(file, ctx.cwd) : join(folder.dir, "report.html");
    const isFolder = /[\\/]$/.test(file ?? "") || statSync(given, { throwIfNoEntry: false })?.isDirectory();
    const path = isFolder ? join(given, `workflow-${record.runId}.html`) : given;
    const existing = statSync(path, { throwIfNoEntry: false });
    if (existing && !existing.isFile()) throw new WorkflowError("usage", `${path} is not a regular file.`);
    if (existing && !startsWith(path, REPORT_OPENING) && !flags.has("yes")) {
      const problem = `${path} exists, and is not a report.`;
      const agrees = await session.io.confirm("Overwrite the file?", printableLine(problem));
      if (agrees === undefined) throw new WorkflowError("wrong_state", `${problem} Add --yes to overwrite it.`);
      if (!agrees) return session.io.answer("No report was written.");
    }
    writeAtomic(realLocation(path), renderReport(openRun(folder.dir)), file ? SHARED_FILE : undefined);
    return session.io.answer(`Wrote the report to ${path}`, { path });
  },
};

const MODE_WORDS: Choice[] = [
  ["once", "For the next turn only"],
  ["on", "For this session"],
  ["off", "Turn it off"],
  ["toggle", "On if it is off, and off otherwise"],
  ["status", "Say whether it is on"],
];

const MODE_STATES: Record<Setting, string> = {
  on: "Workflow Mode is on: pi plans substantial requests as workflows. To end it: /workflow mode off",
  once: "Workflow Mode is on for the next turn only.",
  off: "Workflow Mode is off.",
};

const mode: Command = {
  name: "mode",
  summary: "Have pi plan substantial requests as workflows",
  operands: [{ name: MODE_WORDS.map(([word]) => word).join("|"), isOptional: true, choices: () => MODE_WORDS }],
  flags: {},
  run({ words: [typed = "status"] }, session) {
    const { setting, rivals } = session.mode;
    const [word, known] = [typed.toLowerCase(), MODE_WORDS.map(([name]) => name)];
    if (!known.includes(word))
      throw new WorkflowError("usage", `There is no mode "${typed}".${didYouMean(word, known)}`);
    const blocked = rivals.size > 0 ? `It stays off while another exclusive mode is on: ${someOf([...rivals])}.` : "";
    if (word === "status") return session.io.answer(`${MODE_STATES[setting]} ${blocked}`.trim(), { mode: setting });
    const wanted = (word === "toggle" ? (setting === "off" ? "on" : "off") : word) as Setting;
    if (wanted !== "off" && blocked) throw new WorkflowError("wrong_state", `${MODE_STATES.off} ${blocked}`);
    if (wanted !== "off" && !isEnabled(session.ctx))
      throw new WorkflowError("policy_denied", 'Workflows are off: workflows.json has "enabled": false.');
    session.mode.set(wanted);
    return session.io.answer(MODE_STATES[wanted], { mode: wanted });
  },
};

export const SCREEN_COMMANDS: Command[] = [report, mode];
