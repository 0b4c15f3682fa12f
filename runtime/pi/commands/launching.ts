// The commands that start a run.
import { WorkflowError } from "../../common/errors.ts";
import type { ReplayMode } from "../../engine/call/history.ts";
import { Library } from "../../library/discovery.ts";
import { normalizeArgs } from "../../script/args.ts";
import type { Outcome } from "../../store/outcome.ts";
import { resultTextOf } from "../../ui/result.ts";
import { describeOutcome } from "../../ui/summary.ts";
import type { Session } from "../desk.ts";
import { type LaunchIntent, launch, waitFor } from "../launch.ts";
import { RESULT_MESSAGE } from "../names.ts";
import { answer, writeStderr, writeStdout } from "../output.ts";
import { whereIs } from "../runs.ts";
import { placesOf } from "../startup.ts";
import type { Command } from "./command.ts";
import { LAUNCH_FLAGS, launchOptionsOf } from "./flags.ts";
import { type ParsedLine, unquoteJson } from "./line.ts";
import { CALL, RUN, SCRIPT } from "./operands.ts";

/** With no UI: the whole outcome, as one message in pi's JSON stream, or on stdout. */
export async function printOutcome(outcome: Outcome, asJson: boolean, { pi, ctx }: Session): Promise<void> {
  if (ctx.mode === "json") {
    const content = describeOutcome(outcome).join("\n");
    pi.sendMessage({ customType: RESULT_MESSAGE, content, display: true, details: outcome }, { triggerTurn: false });
  } else if (asJson) {
    await writeStdout(JSON.stringify(outcome, null, 2));
  } else if (outcome.status === "completed" || outcome.result !== null) {
    await writeStdout(resultTextOf(outcome.result));
  }
}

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

async function start({ flags, rest }: ParsedLine, session: Session, what: Pick<LaunchIntent, "script" | "from">) {
  const intent = {
    by: "person",
    args: rest || undefined,
    warnings: misplacedFlags(rest),
    ...launchOptionsOf(flags),
    ...what,
  } as const;
  const run = await launch(intent, session);
  const { runId, name } = run.record;
  // The TUI has a card for it.
  if (session.ctx.mode === "tui") return;
  if (session.ctx.hasUI) return answer(session, `Started the workflow ${name}. Run: ${runId}`);
  const outcome = await waitFor(run);
  writeStderr(describeOutcome(outcome).join("\n"));
  await printOutcome(outcome, flags.has("json"), session);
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
  flags: { ...LAUNCH_FLAGS, script: "<path>", replay: "prefix" },
  async run(line, session) {
    const { flags, words, rest } = line;
    const reference = words[0] as string;
    const { live } = whereIs(reference, session);
    const changesSomething = rest !== "" || [...flags.keys()].some((name) => name !== "json" && name !== "yes");
    if (live?.state.status === "paused" && !changesSomething) {
      live.setPaused(false);
      return answer(session, `The run ${live.record.runId} goes on.`);
    }
    const path = flags.get("script");
    const script = path === undefined ? undefined : new Library(placesOf(session.ctx)).read(path);
    return start(line, session, {
      script,
      from: { kind: "resume", reference, replay: replayModeOf(flags.get("replay")) },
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
