// /workflow-setup: the only writer of the user's ceiling. Nothing is written before its last screen is confirmed.
import { join } from "node:path";
import { type ExtensionUIContext, getAgentDir } from "@earendil-works/pi-coding-agent";
import { POLICY_FILE, type PolicyFile, parsePolicy, readPolicy, withDefaults } from "../../../policy/ceiling.ts";
import { Declined, messageOf, WorkflowError } from "../../common/errors.ts";
import { writeAtomic } from "../../common/files.ts";
import { withLock } from "../../common/lock.ts";
import { heading } from "../../ui/pager.ts";
import { showReview } from "../../ui/review-screen.ts";
import { printable } from "../../ui/text.ts";
import type { Io } from "../io/io.ts";
import type { Session } from "../session.ts";
import type { ParsedLine } from "./line.ts";

type Policy = ReturnType<typeof withDefaults>;

const left = () => new Declined("Nothing was written.");
const policyPath = () => join(getAgentDir(), POLICY_FILE);

/** Today's value comes first, so that Enter keeps it. */
async function pick<Value>(io: Io, question: string, choices: [string, Value][], current: Value): Promise<Value> {
  const ordered = choices.toSorted((a, b) => Number(b[1] === current) - Number(a[1] === current));
  const label = await io.choose(
    question,
    ordered.map(([text]) => text),
  );
  if (label === undefined)
    throw new WorkflowError(
      "not_approved",
      `/workflow-setup needs a person at an interactive pi. It edits ${policyPath()}.`,
    );
  const chosen = choices.find(([text]) => text === label);
  if (!chosen) throw left();
  return chosen[1];
}

const yesOrNo = (io: Io, question: string, current: boolean) =>
  pick(
    io,
    question,
    [
      ["Yes", true],
      ["No", false],
    ],
    current,
  );

/** Asks again, with what was typed and what is wrong with it, until the lines are valid. */
async function editLines<Key extends keyof PolicyFile & keyof Policy>(
  ui: ExtensionUIContext,
  title: string,
  key: Key,
  policy: Policy,
) {
  const isCommands = key === "verificationCommands";
  let text: string | undefined = (policy[key] as unknown[])
    .map((entry) => (isCommands ? JSON.stringify(entry) : entry))
    .join("\n");
  for (let problem = ""; ; ) {
    text = await ui.editor(printable(title + problem), text);
    if (text === undefined) throw left();
    const lines = text
      .split(isCommands ? "\n" : /[\n,]/)
      .map((line) => line.trim())
      .filter(Boolean);
    try {
      const entries = [...new Set(lines)].map((line) => (isCommands ? parseArgv(line) : oneWord(line)));
      return withDefaults(parsePolicy({ schemaVersion: 1, [key]: entries }, "Not valid"))[key];
    } catch (error) {
      problem = `\n${messageOf(error)}`;
    }
  }
}

function oneWord(entry: string): string {
  if (/\s/.test(entry)) throw new Error(`"${entry}" is more than a name. Give each name alone, on a line of its own.`);
  return entry;
}

function parseArgv(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    throw new Error(`${line} is not a JSON list. Write ${JSON.stringify(line.split(/\s+/))}`);
  }
}

async function interview({ ctx: { ui }, io }: Session, today: Policy): Promise<Policy> {
  const policy = structuredClone(today);
  const { permissions } = policy;
  permissions.write = await yesOrNo(
    io,
    "May workflow agents write files? They do so in private worktrees, until you apply.",
    permissions.write,
  );
  permissions.shell = await yesOrNo(io, "May they run commands?", permissions.shell);
  if (permissions.shell) {
    const modes: [string, Policy["shellMode"]][] = [
      ["Simple: only the programs that I list, which keep all their powers", "simple"],
      ["Sandboxed: any command, inside the OS sandbox", "sandboxed"],
    ];
    policy.shellMode = await pick(io, "Which commands?", modes, policy.shellMode);
    if (policy.shellMode === "simple")
      policy.shellAllowlist = await editLines(ui, "Allowed programs, one a line (npm, git…)", "shellAllowlist", policy);
  }
  permissions.network = await yesOrNo(io, "May they use the network?", permissions.network);
  if (permissions.network) {
    policy.networkAllowlist = await editLines(
      ui,
      "Allowed hosts, one a line. Subdomains count; * is any public host",
      "networkAllowlist",
      policy,
    );
  }
  policy.extensionTools = await editLines(
    ui,
    "Extension and MCP tools that agents may have, one a line (may be empty)",
    "extensionTools",
    policy,
  );
  if (permissions.write || permissions.shell) {
    const title = 'Commands that verify changes before apply, one JSON list a line, such as ["npm", "test"]';
    policy.verificationCommands = await editLines(ui, title, "verificationCommands", policy);
    policy.allowInPlace = await yesOrNo(
      io,
      "Allow --in-place, where agents work in your checkout itself?",
      policy.allowInPlace,
    );
  }
  return policy;
}

export async function runSetup(_line: ParsedLine, session: Session): Promise<void> {
  const { ctx } = session;
  const path = policyPath();
  let [today, damage] = [withDefaults(), ""];
  try {
    today = withDefaults(readPolicy(path));
  } catch (error) {
    damage = `This replaces a file that could not be read. ${messageOf(error)}\n\n`;
  }
  const policy = await interview(session, today);
  const text = `{\n${Object.entries(policy)
    .map(([key, value]) => `  "${key}": ${JSON.stringify(value)}`)
    .join(",\n")}\n}\n`;
  const asked =
    ctx.mode === "tui"
      ? session.tracker.widget.giveWayTo(
          showReview(ctx.ui, "Write this file?", [heading(path), { text: damage + text.trimEnd() }]),
        )
      : session.io.confirm(`Write ${path}?`, damage + text);
  if (!(await asked)) throw left();
  await withLock(path, () => writeAtomic(path, text));
  return session.io.answer(`Wrote ${path}. It counts from the next launch.`);
}
