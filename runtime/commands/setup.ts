// /workflow-setup: edits the user's ceiling. Nothing is written before its last screen is confirmed.
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { describeAddition, formatPolicy, updateProject } from "../../policy/additions.ts";
import {
  type Addition,
  POLICY_FILE,
  PROJECTS_FILE,
  parsePolicy,
  readPolicy,
  readProjects,
  withDefaults,
} from "../../policy/ceiling.ts";
import { quoteForShell, wordsOf } from "../../policy/shell-rule.ts";
import { Declined, messageOf, WorkflowError } from "../common/errors.ts";
import { writeAtomic } from "../common/files.ts";
import { withLock } from "../common/lock.ts";
import type { Io, Reply } from "./io.ts";
import type { ParsedLine } from "./line.ts";
import type { Session } from "./session.ts";

type Policy = ReturnType<typeof withDefaults>;

const left = () => new Declined("Nothing was written.");

/** Today's value comes first, so that Enter keeps it. */
async function pick<Value>(io: Io, question: string, choices: [string, Value][], current: Value): Promise<Value> {
  const ordered = choices.toSorted((a, b) => Number(b[1] === current) - Number(a[1] === current));
  const label = await io.choose(
    question,
    ordered.map(([text]) => text),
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
async function editLines<Key extends keyof Addition & keyof Policy>(io: Io, title: string, key: Key, policy: Addition) {
  const isCommands = key === "verificationCommands";
  let text: string | undefined = ((policy[key] ?? []) as unknown[])
    .map((entry) => (isCommands ? asTyped(entry as string[]) : entry))
    .join("\n");
  for (let problem = ""; ; ) {
    text = await io.edit(title + problem, text);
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

/** A word with a line break fits on a line only as JSON. */
const asTyped = (argv: string[]): string =>
  argv.some((word) => /\p{Cc}/u.test(word))
    ? JSON.stringify(argv)
    : argv.map((word) => (/^[\w./:@+-]+$/.test(word) ? word : quoteForShell(word))).join(" ");

function parseArgv(line: string): unknown {
  if (/^\[\s*"/.test(line)) return JSON.parse(line);
  const words = wordsOf(line);
  if (typeof words !== "string") return words.map(({ value }) => value);
  throw new Error(`${line}: ${words}. No shell runs it. Give each command a line of its own, or use sh -c '…'.`);
}

async function takesBack(io: Io, where: string, addition: Addition): Promise<boolean> {
  const extras = describeAddition(addition);
  return (
    extras.length > 0 && !(await yesOrNo(io, [`${where} they may also:`, ...extras, "Keep that?"].join("\n"), true))
  );
}

async function interview({ io }: Session, today: Policy, todayHere: Addition) {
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
      ["Simple: only the programs that I list, inside the OS sandbox", "simple"],
      ["Sandboxed: any command, inside the OS sandbox", "sandboxed"],
      ["Unsandboxed: only the programs that I list, which keep all my powers", "unsandboxed"],
    ];
    policy.shellMode = await pick(io, "Which commands?", modes, policy.shellMode);
    if (policy.shellMode !== "sandboxed")
      policy.shellAllowlist = await editLines(io, "Allowed programs, one a line (npm, git…)", "shellAllowlist", policy);
  }
  permissions.network = await yesOrNo(io, "May they use the network?", permissions.network);
  if (permissions.network) {
    policy.networkAllowlist = await editLines(
      io,
      "Allowed hosts, one a line. Subdomains count; * is any public host",
      "networkAllowlist",
      policy,
    );
  }
  policy.extensionTools = await editLines(
    io,
    "Extension and MCP tools that agents may have, one a line (may be empty)",
    "extensionTools",
    policy,
  );
  const { env, sandbox, files } = policy;
  if (await takesBack(io, "In every project", { env, sandbox, files }))
    Object.assign(policy, { env: [], sandbox: { read: [] }, files: { ...files, allow: [] } });
  let here = { ...todayHere };
  if (await takesBack(io, "In this project", here))
    here = { verificationCommands: here.verificationCommands, files: here.files?.deny && { deny: here.files.deny } };
  if ([permissions, here.permissions].some((allowed) => allowed?.write || allowed?.shell)) {
    const title = (where: string) => `Commands that verify changes before apply, ${where}, one a line (npm test…)`;
    policy.verificationCommands = await editLines(io, title("in every project"), "verificationCommands", policy);
    const own = await editLines(io, title("in this project only"), "verificationCommands", here);
    here.verificationCommands = own.length > 0 ? own : undefined;
    policy.allowInPlace = await yesOrNo(
      io,
      "Allow --in-place, where agents work in your checkout itself?",
      policy.allowInPlace,
    );
  }
  return { policy, here };
}

/** A file that cannot be read counts as none, and its damage is told. */
function readToday(path: string) {
  try {
    return { today: withDefaults(readPolicy(path)), damage: "" };
  } catch (error) {
    return { today: withDefaults(), damage: `This replaces a file that could not be read. ${messageOf(error)}\n\n` };
  }
}

const changedMeanwhile = (path: string) =>
  new WorkflowError("storage", `${path} was changed meanwhile, so nothing was written. Run /workflow-setup again.`);

export async function runSetup(_line: ParsedLine, session: Session): Promise<Reply> {
  const { agentDir, project } = session.places;
  const path = join(agentDir, POLICY_FILE);
  if (!session.io.isAttended)
    throw new WorkflowError("not_approved", `/workflow-setup needs a person at a terminal. It edits ${path}.`);
  const projectsPath = join(agentDir, PROJECTS_FILE);
  const { today, damage } = readToday(path);
  const todayHere = readProjects(projectsPath)[project] ?? {};
  const { policy, here } = await interview(session, today, todayHere);
  const text = formatPolicy(policy);
  const changesHere = JSON.stringify(here) !== JSON.stringify(todayHere);
  const shown =
    damage + text + (changesHere ? `\nAnd in ${projectsPath}, for ${project}:\n${JSON.stringify(here)}` : "");
  if (!(await session.io.review(path, shown))) throw left();
  await withLock(path, async () => {
    if (!isDeepStrictEqual(readToday(path).today, today)) throw changedMeanwhile(path);
    if (changesHere)
      await updateProject(agentDir, project, (now) => {
        if (!isDeepStrictEqual(now, todayHere)) throw changedMeanwhile(projectsPath);
        return here;
      });
    writeAtomic(path, text);
  });
  return { text: `Wrote ${path}${changesHere ? ` and ${projectsPath}` : ""}. It counts from the next launch.` };
}
