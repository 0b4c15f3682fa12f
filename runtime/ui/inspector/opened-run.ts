import type { ThemeColor } from "@earendil-works/pi-coding-agent";
import { WorkflowError } from "../../common/errors.ts";
import type { RunHandle } from "../../engine/handle.ts";
import { open } from "../../engine/open.ts";
import { type JournalEvent, parseLine } from "../../store/events.ts";
import type { RunView } from "../../store/outcome.ts";
import { RepeatExpander } from "../../store/repeats.ts";
import { type CallState, type CallStatus, callOf, isOpen } from "../../store/state.ts";
import { type CallTexts, textsOf } from "../call-texts.ts";
import { clock, dollars } from "../text.ts";
import { type Look, type PageContext, type Shell, type Source, those } from "./page.ts";
import { Tail } from "./tail.ts";

export type LiveRun = RunView & Pick<RunHandle, "send">;

/** What the pages of one run share. It holds no state of the run's, as a live run may become a stored one. */
export class OpenedRun {
  readonly runId: string;
  readonly shell: Shell;
  readonly journal: Tail<JournalEvent>;
  readonly #source: Source;

  constructor({ shell, source }: PageContext, runId: string) {
    [this.runId, this.shell, this.#source] = [runId, shell, source];
    this.journal = new Tail(this.view.folder.path("journal.jsonl"), () => {
      const repeats = new RepeatExpander();
      return (value, where) => repeats.eventsOf(parseLine(value, where)) ?? [];
    });
  }

  get view(): RunView {
    return this.#source.view(this.runId);
  }

  /** Set while the run is going, in whatever process. */
  get live(): LiveRun | undefined {
    const { folder, record, state } = this.view;
    const send: LiveRun["send"] = async (command) => open(this.runId, this.#source.places).send(command);
    return isOpen(state.status) ? { folder, record, state, send } : undefined;
  }

  call(callId: string): CallState {
    const call = callOf(this.view.state, callId);
    if (!call) throw new WorkflowError("not_found", `The run's journal has no call ${callId}.`);
    return call;
  }

  textsOf(callId: string): CallTexts {
    return textsOf(this.call(callId), this.journal.read());
  }
}

const MARKS: Record<CallStatus, [string, ThemeColor]> = {
  queued: ["○", "dim"],
  running: ["●", "accent"],
  completed: ["✓", "success"],
  failed: ["✗", "error"],
  skipped: ["⊘", "warning"],
  cancelled: ["⊘", "dim"],
  budget_exhausted: ["$", "warning"],
  waiting: ["?", "warning"],
};

export function callLook(call: CallState): Required<Omit<Look, "depth">> {
  const {
    callId,
    label,
    status,
    note,
    totalUsage,
    startedAt,
    endedAt = Date.now(),
    isReplayed,
    wasSteered,
    model,
  } = call;
  const hasStarted = startedAt !== undefined;
  const tags = those(isReplayed && "replayed", wasSteered && "steered");
  return {
    mark: isReplayed ? ["↺", "success"] : MARKS[status],
    label,
    keepsEnd: true,
    note: (wasSteered ? "(steered) " : "") + (note || (status === "queued" ? status : "")),
    aside: hasStarted ? clock(endedAt - startedAt) : "",
    cost: isReplayed ? "replayed" : hasStarted || totalUsage.costUsd > 0 ? dollars(totalUsage.costUsd) : "",
    keywords: [callId, status, model, ...tags].join(" "),
  };
}
