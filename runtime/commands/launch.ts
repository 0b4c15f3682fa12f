// The commands that start a run.
import { WorkflowError } from "../common/errors.ts";
import { answerQuestion } from "../engine/answer.ts";
import type { ReplayMode } from "../engine/call/history.ts";
import { readAnswers } from "../engine/dry/given-answers.ts";
import { locate } from "../engine/open.ts";
import { dryRun, type StartRequest } from "../engine/start.ts";
import { Library } from "../library/discovery.ts";
import { placesOf } from "../pi/startup.ts";
import { normalizeArgs } from "../script/args.ts";
import { RunFolder } from "../store/folder.ts";
import { exitCodeOf, outcomeOf } from "../store/outcome.ts";
import { isOpen } from "../store/state.ts";
import { resultMessageOf } from "../ui/result.ts";
import { describeDetached, describeOutcome, madeUpNote } from "../ui/summary.ts";
import type { Command } from "./command.ts";
import { LAUNCH_FLAGS, launchOptionsOf } from "./flags.ts";
import { type Flags, firstWord, type ParsedLine, unquoteJson } from "./line.ts";
import { CALL, QUESTION, RUN, SCRIPT } from "./operands.ts";
import { findRun, hostOf, launch, type Session } from "./session.ts";

const isJson = (text: string) => typeof normalizeArgs(unquoteJson(text)) !== "string";

const LAUNCH_FLAG = `\\s--(${Object.keys(LAUNCH_FLAGS).join("|")})(?==|\\s|$)`;
const flagsIn = (text: string) => [...text.matchAll(new RegExp(LAUNCH_FLAG, "g"))].map(([, name]) => name);

/** As in "src --max-cost 2 --json". */
const LIMIT_AT_END = /\s--(max-[a-z]+|budget|concurrency|timeout)[=\s]+\$?[\d.,_]*\d\w*(\s+--\S+(\s+[^\s-]\S*)?)*\s*$/i;

/** A cap that lands in the args would silently not hold. */
function misplacedFlags(args: string): string[] {
  if (isJson(args)) return [];
  const advice = "A flag goes straight after the name.";
  // Plain text may well speak of a flag. After the end of JSON it can only be meant as one.
  const [, start = "", afterJson] = new RegExp(`^(.*[\\]}]'?)\\s*${LAUNCH_FLAG}`, "s").exec(args) ?? [];
  if (isJson(start)) throw new WorkflowError("usage", `--${afterJson} stands after the args. ${advice}`);
  const [, limit = ""] = LIMIT_AT_END.exec(args) ?? [];
  if (Object.hasOwn(LAUNCH_FLAGS, limit.toLowerCase())) {
    const otherwise = "If it is part of the text, end the text with a full stop.";
    throw new WorkflowError("usage", `--${limit} stands after the args, so it would not hold. ${advice} ${otherwise}`);
  }
  return flagsIn(args).map((name) => `--${name} stands after the args, so it is part of them. ${advice}`);
}

async function showDryRun(request: StartRequest & { by: "person" }, flags: Flags, session: Session): Promise<void> {
  const { ctx, io } = session;
  const path = flags.get("answers");
  const answers = path === undefined ? undefined : readAnswers(new Library(placesOf(ctx)).pathOf(path));
  const outcome = await dryRun(request, hostOf(session), answers);
  // Not as a run's result, which the model would be sent.
  if (ctx.hasUI) return io.answer(resultMessageOf(outcome, [], "person").content, outcome, flags.has("json"));
  io.log(describeOutcome(outcome).join("\n"));
  io.setExitCode(exitCodeOf(outcome));
  await io.printOutcome(outcome, flags.has("json"));
  for (const note of madeUpNote(outcome, "above")) io.log(note);
}

/** Whoever gives answers does not mean to pay. */
function isDry(flags: Flags): boolean {
  if (flags.has("answers") && !flags.has("dry-run")) throw new WorkflowError("usage", "--answers needs --dry-run.");
  return flags.has("dry-run");
}

async function start(
  { flags, rest }: ParsedLine,
  session: Session,
  what: Pick<StartRequest, "script" | "from" | "warnings">,
) {
  const request = {
    by: "person",
    args: rest || undefined,
    warnings: misplacedFlags(rest),
    detach: flags.has("detach"),
    ...launchOptionsOf(flags),
    ...what,
  } as const;
  if (isDry(flags)) return showDryRun(request, flags, session);
  const run = await launch(request, session);
  const { runId, name } = run.record;
  const { ctx, io } = session;
  if (request.detach) return io.answer(describeDetached(run), outcomeOf(run), flags.has("json"));
  const outcome = await io.waitFor(run);
  // The TUI has a card for it.
  if (!outcome) return ctx.mode === "tui" ? undefined : io.answer(`Started the workflow ${name}. Run: ${runId}`);
  io.log(describeOutcome(outcome).join("\n"));
  await io.printOutcome(outcome, flags.has("json"));
}

function replayModeOf(typed = "content"): ReplayMode {
  const mode = typed.toLowerCase();
  if (mode === "content" || mode === "prefix") return mode;
  throw new WorkflowError("usage", `--replay must be "content" or "prefix", but is "${typed}".`);
}

const LAUNCHING = { flags: LAUNCH_FLAGS, launches: true, takesArgs: true };

export const run: Command = {
  ...LAUNCHING,
  name: "run",
  summary: "Run a saved workflow or a script file",
  operands: [SCRIPT],
  run: (line, session) =>
    start(line, session, { script: new Library(placesOf(session.ctx)).open(line.words[0] as string) }),
};

export const resume: Command = {
  ...LAUNCHING,
  name: "resume",
  summary: "Unpause a run, or go on from its journal and pay only for what is unfinished",
  operands: [RUN],
  flags: { ...LAUNCH_FLAGS, script: "<path>", replay: "prefix", "keep-finished": null },
  async run(line, session) {
    const { flags, words, rest } = line;
    const reference = words[0] as string;
    const { dir, live: here } = locate(reference, placesOf(session.ctx));
    const isPaused = new RunFolder(dir).readRecord().status === "paused";
    const live = here ?? (isPaused ? findRun(reference, session) : undefined);
    const changesSomething =
      rest !== "" ||
      [...flags.keys()].some((name) => !["json", "yes", live?.record.isDetached && "detach"].includes(name));
    if (live?.state.status === "paused" && !changesSomething) {
      await live.send({ type: "unpause" });
      return session.io.answer(`The run ${live.record.runId} goes on.`);
    }
    const path = flags.get("script");
    const script = path === undefined ? undefined : new Library(placesOf(session.ctx)).read(path);
    return start(line, session, {
      script,
      from: {
        kind: "resume",
        reference,
        replay: replayModeOf(flags.get("replay")),
        keepsFinished: flags.has("keep-finished"),
      },
    });
  },
};

export const rerun: Command = {
  ...LAUNCHING,
  name: "rerun",
  summary: "Run it again on today's files, and pay only for the agents whose files changed",
  operands: [RUN],
  run: (line, session) => start(line, session, { from: { kind: "rerun", reference: line.words[0] as string } }),
};

export const retry: Command = {
  ...LAUNCHING,
  name: "retry",
  summary: "Resume a run, and run one of its calls again",
  operands: [RUN, CALL],
  takesArgs: false,
  run: (line, session) =>
    start(line, session, { from: { kind: "resume", reference: line.words[0] as string, retry: line.words[1] } }),
};

export const resolve: Command = {
  ...LAUNCHING,
  name: "resolve",
  summary: "Resume a run, and have its agents resolve their conflicts",
  operands: [RUN],
  takesArgs: false,
  run: (line, session) =>
    start(line, session, {
      from: { kind: "resume", reference: line.words[0] as string, resolves: true, keepsFinished: true },
    }),
};

/** Quotes around the whole of a text only hold it together. */
const unquoted = (text: string) => (/^["'“]/.test(text) && firstWord(text)[1] === "" ? firstWord(text)[0] : text);

export const followup: Command = {
  ...LAUNCHING,
  name: "followup",
  summary: "Resume a run, and give one of its agents a message in its old conversation",
  operands: [RUN, CALL],
  restName: "text",
  run(line, session) {
    const [reference, call] = line.words as [string, string];
    const text = unquoted(line.rest)?.trim();
    if (!text) throw new WorkflowError("usage", "<text> is missing.");
    const warnings = flagsIn(line.rest).map(
      (name) => `--${name} stands in the text, so the agent gets it. A flag goes straight after the call.`,
    );
    // Under another --model the old call would otherwise match nothing.
    const from = { kind: "resume", reference, followUp: { call, text }, keepsFinished: true } as const;
    return start({ ...line, rest: "" }, session, { from, warnings });
  },
};

export const answer: Command = {
  ...LAUNCHING,
  name: "answer",
  summary: "Answer a run's question, and resume the run if it has ended to wait for that",
  operands: [RUN, QUESTION],
  restName: "value",
  async run(line, session) {
    const [reference, call] = line.words as [string, string];
    const { io } = session;
    const run = findRun(reference, session);
    if (isDry(line.flags) && isOpen(run.state.status))
      throw new WorkflowError("usage", "The run is still going, so an answer would be real. Leave out --dry-run.");
    const text = line.rest ? (line.isSplit ? line.rest : unquoted(line.rest)) : undefined;
    const result = await answerQuestion(run, call, text, hostOf(session));
    if (result === "nobody to ask") throw new WorkflowError("usage", "<value> is missing.");
    if (result === "dismissed") return;
    if (result !== "answered") return start({ ...line, rest: "" }, session, { from: result });
    const unused = [...line.flags.keys()].filter((name) => !["json", "yes", "detach"].includes(name));
    if (unused.length > 0) io.warn(`The run was still going, so --${unused.join(" and --")} had no effect.`);
    await io.answer(`The run ${run.record.runId} has its answer.`, outcomeOf(run), line.flags.has("json"));
  },
};
