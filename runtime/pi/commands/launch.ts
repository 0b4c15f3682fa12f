// The commands that start a run.
import { WorkflowError } from "../../common/errors.ts";
import type { ReplayMode } from "../../engine/call/history.ts";
import { locate } from "../../engine/open.ts";
import type { StartRequest } from "../../engine/start.ts";
import { Library } from "../../library/discovery.ts";
import { normalizeArgs } from "../../script/args.ts";
import { RunFolder } from "../../store/folder.ts";
import { outcomeOf } from "../../store/outcome.ts";
import { describeDetached, describeOutcome } from "../../ui/summary.ts";
import { findRun, launch, type Session } from "../session.ts";
import { placesOf } from "../startup.ts";
import type { Command } from "./command.ts";
import { LAUNCH_FLAGS, launchOptionsOf } from "./flags.ts";
import { type ParsedLine, unquoteJson } from "./line.ts";
import { CALL, RUN, SCRIPT } from "./operands.ts";

const isJson = (text: string) => typeof normalizeArgs(unquoteJson(text)) !== "string";

/** A cap that lands in the args would silently not hold. */
function misplacedFlags(args: string): string[] {
  if (isJson(args)) return [];
  const flag = `\\s--(${Object.keys(LAUNCH_FLAGS).join("|")})(?==|\\s|$)`;
  const advice = "A flag goes straight after the name.";
  // Plain text may well speak of a flag. After the end of JSON it can only be meant as one.
  const [, start = "", afterJson] = new RegExp(`^(.*[\\]}]'?)\\s*${flag}`, "s").exec(args) ?? [];
  if (isJson(start)) throw new WorkflowError("usage", `--${afterJson} stands after the args. ${advice}`);
  return [...args.matchAll(new RegExp(flag, "g"))].map(
    ([, name]) => `--${name} stands after the args, so it is part of them. ${advice}`,
  );
}

async function start({ flags, rest }: ParsedLine, session: Session, what: Pick<StartRequest, "script" | "from">) {
  const request = {
    by: "person",
    args: rest || undefined,
    warnings: misplacedFlags(rest),
    detach: flags.has("detach"),
    ...launchOptionsOf(flags),
    ...what,
  } as const;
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
