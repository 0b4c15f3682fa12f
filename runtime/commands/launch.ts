// The commands that start a run.

import { resolveLikePi } from "../../policy/paths.ts";
import { WorkflowError } from "../common/errors.ts";
import { lazy } from "../common/lazy.ts";
import type { ReplayMode } from "../engine/call/history.ts";
import { locate } from "../engine/open.ts";
import type { StartRequest } from "../engine/start.ts";
import { normalizeArgs } from "../script/args.ts";
import { RunFolder } from "../store/folder.ts";
import { outcomeOf } from "../store/outcome.ts";
import { followUpsOf, noteSent, readReview, unsentOf } from "../store/review.ts";
import { isOpen } from "../store/state.ts";
import { describeDetached } from "../ui/summary.ts";
import type { Command } from "./command.ts";
import { ARGS_FLAG, failOnOf, LAUNCH_FLAGS, launchOptionsOf } from "./flags.ts";
import { type Reply, replyWith } from "./io.ts";
import { type ParsedLine, unquoted, unquoteJson } from "./line.ts";
import { CALL, QUESTION, RUN, SCRIPT } from "./operands.ts";
import { environmentOf, findRun, launch, loadLibrary, loadStart, type Session } from "./session.ts";

const loadAnswer = lazy(() => import("../engine/answer.ts"));
const loadGivenAnswers = lazy(() => import("../engine/dry/given-answers.ts"));

const isJson = (text: string) => typeof normalizeArgs(unquoteJson(text)) !== "string";

const LAUNCH_FLAG = `\\s--(${Object.keys({ ...LAUNCH_FLAGS, ...ARGS_FLAG }).join("|")})(?==|\\s|$)`;
const flagsIn = (text: string) => [...text.matchAll(new RegExp(LAUNCH_FLAG, "g"))].map(([, name]) => name);

/** As in "src --max-cost 2 --json". */
const LIMIT_AT_END =
  /\s--(max-[a-z]+|budget|concurrency|timeout|fail-on)[=\s]+(?:\$?[\d.,_]*\d\w*|high|medium|low)(\s+--\S+(\s+[^\s-]\S*)?)*\s*$/i;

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

async function runDry(request: StartRequest & { by: "person" }, { flags, answers }: ParsedLine, session: Session) {
  const path = flags.get("answers");
  const { readAnswers } = await loadGivenAnswers();
  const given = path === undefined ? answers : readAnswers(resolveLikePi(path, session.places.project));
  return (await loadStart()).dryRun(request, session, given, session.signal);
}

/** Whoever gives answers does not mean to pay. */
function isDry({ flags, answers }: ParsedLine): boolean {
  if ((answers || flags.has("answers")) && !flags.has("dry-run"))
    throw new WorkflowError("usage", "--answers needs --dry-run.");
  return flags.has("dry-run");
}

async function start(
  line: ParsedLine,
  session: Session,
  what: Pick<StartRequest, "script" | "from" | "warnings">,
  onLaunch?: () => Promise<void>,
): Promise<Reply | undefined> {
  const { flags, rest, args } = line;
  const request = {
    by: "person",
    args,
    warnings: misplacedFlags(rest),
    detach: flags.has("detach"),
    ...launchOptionsOf(flags),
    ...what,
  } as const;
  const failOn = failOnOf(flags);
  if (failOn && request.detach)
    throw new WorkflowError("usage", "A detached launch ends too soon for --fail-on. Give that to /workflow wait.");
  if (isDry(line)) return { outcome: await runDry(request, line, session) };
  const run = await launch(request, session);
  await onLaunch?.();
  if (request.detach) return { text: describeDetached(run), view: outcomeOf(run) };
  const outcome = await session.io.waitFor(run);
  if (outcome) return replyWith(outcome, failOn);
  if (session.io.showsLaunches) return undefined;
  return { text: `Started the workflow ${run.record.name}. Run: ${run.record.runId}`, view: outcomeOf(run) };
}

function replayModeOf(typed = "content"): ReplayMode {
  const mode = typed.toLowerCase();
  if (mode === "content" || mode === "prefix") return mode;
  throw new WorkflowError("usage", `--replay must be "content" or "prefix", but is "${typed}".`);
}

const LAUNCHING = { flags: LAUNCH_FLAGS, launches: true };
const WITH_ARGS = { flags: { ...LAUNCH_FLAGS, ...ARGS_FLAG }, launches: true, takesArgs: true };

export const run: Command = {
  ...WITH_ARGS,
  name: "run",
  summary: "Run a saved workflow or a script file",
  operands: [SCRIPT],
  async run(line, session) {
    // pi has the last word on whether the project is trusted, and so on what a name means.
    const { library } = await environmentOf(session);
    return start(line, session, { script: library.open(line.words[0] as string) });
  },
};

export const resume: Command = {
  ...WITH_ARGS,
  name: "resume",
  summary: "Go on, and pay only for what is unfinished",
  operands: [RUN],
  flags: { ...WITH_ARGS.flags, script: "<path>", replay: "prefix", "keep-finished": null },
  async run(line, session) {
    const { flags, words } = line;
    const reference = words[0] as string;
    const { dir, live: here } = locate(reference, session.places);
    const isPaused = new RunFolder(dir).readRecord().status === "paused";
    const live = here ?? (isPaused ? findRun(reference, session) : undefined);
    const changesSomething =
      line.args !== undefined ||
      line.answers !== undefined ||
      [...flags.keys()].some((name) => !["json", "yes", live?.record.isDetached && "detach"].includes(name));
    if (live?.state.status === "paused" && !changesSomething) {
      await live.send({ type: "unpause" });
      return { text: `The run ${live.record.runId} goes on.`, view: outcomeOf(live) };
    }
    const path = flags.get("script");
    const script = path === undefined ? undefined : new (await loadLibrary()).Library(session.places).read(path);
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
  ...WITH_ARGS,
  name: "rerun",
  summary: "Run again, and pay only where files changed",
  operands: [RUN],
  run: (line, session) => start(line, session, { from: { kind: "rerun", reference: line.words[0] as string } }),
};

export const retry: Command = {
  ...LAUNCHING,
  name: "retry",
  summary: "Resume a run, and run one of its calls again",
  operands: [RUN, CALL],
  run: (line, session) =>
    start(line, session, { from: { kind: "resume", reference: line.words[0] as string, retry: line.words[1] } }),
};

export const resolve: Command = {
  ...LAUNCHING,
  name: "resolve",
  summary: "Have the agents resolve their conflicts",
  operands: [RUN],
  run: (line, session) =>
    start(line, session, {
      from: { kind: "resume", reference: line.words[0] as string, resolves: true, keepsFinished: true },
    }),
};

export const followup: Command = {
  ...LAUNCHING,
  name: "followup",
  summary: "Resume a run, with a message to one agent",
  operands: [RUN, CALL],
  restName: "text",
  run(line, session) {
    const [reference, call] = line.words as [string, string];
    const text = unquoted(line.rest).trim();
    if (!text) throw new WorkflowError("usage", "<text> is missing.");
    const warnings = flagsIn(line.rest).map(
      (name) => `--${name} stands in the text, so the agent gets it. A flag goes straight after the call.`,
    );
    // Under another --model the old call would otherwise match nothing.
    const from = {
      kind: "resume",
      reference,
      followUps: [{ call, text }],
      keepsFinished: true,
    } satisfies StartRequest["from"];
    return start({ ...line, rest: "" }, session, { from, warnings });
  },
};

export const feedback: Command = {
  ...LAUNCHING,
  name: "feedback",
  summary: "Send your review's comments to the agents",
  operands: [RUN],
  async run(line, session) {
    const { folder, record, state } = findRun(line.words[0], session);
    const comments = unsentOf(readReview(folder), state.changes);
    if (comments.length === 0) {
      const advice = `To write some: /workflow apply ${record.runId} --each`;
      throw new WorkflowError("wrong_state", `The review of ${record.runId} has no comments to send. ${advice}`);
    }
    const followUps = followUpsOf(comments, state.changes);
    const from = { kind: "resume", reference: record.runId, followUps, keepsFinished: true } as const;
    // From then on they are in the journal, which owes them to the agents even if this launch stops short.
    return start(line, session, { from }, () => noteSent(folder, comments));
  },
};

export const answer: Command = {
  ...LAUNCHING,
  name: "answer",
  summary: "Answer a run's question, so that it goes on",
  operands: [RUN, QUESTION],
  restName: "value",
  async run(line, session) {
    const [reference, call] = line.words as [string, string];
    const { io } = session;
    const run = findRun(reference, session);
    if (isDry(line) && isOpen(run.state.status))
      throw new WorkflowError("usage", "The run is still going, so an answer would be real. Leave out --dry-run.");
    const text = line.rest ? (line.isSplit ? line.rest : unquoted(line.rest)) : undefined;
    const result = await (await loadAnswer()).answerQuestion(run, call, text, session);
    if (result === "nobody to ask") throw new WorkflowError("usage", "<value> is missing.");
    if (result === "dismissed") return undefined;
    if (result !== "answered") return start({ ...line, rest: "" }, session, { from: result });
    const unused = [...line.flags.keys()].filter((name) => !["json", "yes", "detach"].includes(name));
    if (unused.length > 0) io.warn(`The run was still going, so --${unused.join(" and --")} had no effect.`);
    return { text: `The run ${run.record.runId} has its answer.`, view: outcomeOf(run) };
  },
};
