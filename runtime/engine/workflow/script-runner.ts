// Runs the script: one event in, and everything that it caused handled in order, before the next.

import { setImmediate as nextTurn } from "node:timers/promises";
import { type Failure, failureOf, WorkflowError } from "../../common/errors.ts";
import { headline } from "../../common/text.ts";
import {
  type MessageOf,
  parseScriptMessage,
  type ScriptMessage,
  type Thrown,
  type WorkerTurn,
} from "../../sandbox/protocol.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { normalizeArgs } from "../../script/args.ts";
import type { Branches } from "../../workspace/branches.ts";
import type { Ledger } from "../budget/ledger.ts";
import { OPTION_NAMES } from "../call/call-spec.ts";
import type { Calls } from "../call/calls.ts";
import type { OpenCalls } from "../call/open-calls.ts";
import type { Questions } from "../call/questions.ts";
import type { RunLimits } from "../launch/limits.ts";
import { checkArgs } from "../launch/preflight.ts";
import type { Recorder } from "../recorder.ts";
import type { ChildScripts } from "./child-scripts.ts";
import type { Frame } from "./frame.ts";
import type { Inbox } from "./inbox.ts";
import type { Sampling } from "./sampling.ts";

/** The front end gets the event loop back this often while thousands of calls are admitted. */
const BUSY_MS = 15;

export type ScriptEnd = { value: unknown } | { error: Failure } | { isWaiting: true };

const WAITS_ON_NOTHING: Failure = {
  kind: "script_error",
  message: "The script waits for a promise that nothing can settle: no agent is running, and there are no timers.",
};

interface RunnerParts {
  sandbox: Sandbox;
  inbox: Inbox;
  ledger: Ledger;
  root: Frame;
  calls: Calls;
  openCalls: OpenCalls;
  questions: Questions;
  children: ChildScripts;
  branches: Branches | undefined;
  sampling: Sampling | undefined;
  recorder: Recorder;
  ending: AbortSignal;
  limits: RunLimits & { maxItems: number };
}

export class ScriptRunner {
  readonly #parts: RunnerParts;
  readonly #frames = new Map<number, Frame>();
  #unanswered = 0;

  constructor(parts: RunnerParts) {
    this.#parts = parts;
    this.#frames.set(0, parts.root);
    parts.ending.addEventListener("abort", () => parts.sandbox.stop());
  }

  /** Undefined if the run was ended from outside. */
  async run(): Promise<ScriptEnd | undefined> {
    const { sandbox, inbox, ledger, root, calls, openCalls, questions, recorder, ending, limits, sampling } =
      this.#parts;
    const { maxItems, maxAgents, budget } = limits;
    const setup = {
      ...root.setup,
      optionNames: OPTION_NAMES,
      maxItems,
      sampleSize: sampling?.size ?? null,
      outputBudget: budget.outputTokens ?? null,
    };
    let turn = await sandbox.start(root.script, setup, 2 * (maxAgents + maxItems));
    let afterwards: (() => void) | undefined;
    for (;;) {
      let end = await this.#absorb(turn);
      while (!end && !ending.aborted && this.#unanswered === 0 && sampling?.isHolding) {
        afterwards?.();
        afterwards = undefined;
        const released = await sampling.conclude();
        end = released ? await this.#handleAll(released) : { isWaiting: true };
      }
      if (ending.aborted) return undefined;
      if (end && "value" in end) sampling?.warnIfUnused();
      if (end) return end;
      if (this.#unanswered === 0) return { error: WAITS_ON_NOTHING };
      if (!inbox.hasImmediate) ledger.items.noteScriptIdle();
      ledger.serve();
      if (!inbox.hasReplays) openCalls.startQueued();
      afterwards?.();

      const pending = await inbox.next(
        ending,
        () => this.#unanswered === questions.count && questions.leaveUnanswered(),
      );
      if (!pending) return ending.aborted ? undefined : { isWaiting: true };
      if (pending.callId) await calls.mergeChangeOf(pending.callId);
      if (ending.aborted) return undefined;
      if (pending.callId) ledger.items.noteDelivery(pending.callId);
      if (pending.callId) recorder.record({ type: "call_delivered", callId: pending.callId });
      this.#unanswered--;
      afterwards = pending.afterwards;
      const delivery = pending.open();
      sampling?.noteDelivery(delivery);
      turn = await sandbox.deliver(delivery, pending.child);
    }
  }

  async #absorb({ messages, fatal }: WorkerTurn): Promise<ScriptEnd | undefined> {
    const parsed = messages
      .values()
      .map((json) =>
        parseScriptMessage(JSON.parse(json), "The script has broken the globals that the runtime gave it"),
      );
    const end = await this.#handleAll(this.#parts.sampling?.admit([...parsed]) ?? parsed);
    return fatal ? { error: this.#locate(fatal) } : end;
  }

  async #handleAll(messages: Iterable<ScriptMessage>): Promise<ScriptEnd | undefined> {
    let end: ScriptEnd | undefined;
    let busyUntil = performance.now() + BUSY_MS;
    for (const message of messages) {
      if (this.#parts.ending.aborted) return undefined;
      if (message.type === "returned") end ??= { value: message.value };
      else if (message.type === "threw") end ??= { error: this.#locate(message.error) };
      else await this.#handle(message);
      if (performance.now() < busyUntil) continue;
      await nextTurn();
      busyUntil = performance.now() + BUSY_MS;
    }
    return end;
  }

  async #handle(message: ScriptMessage): Promise<void> {
    const { calls, branches, recorder, inbox, sampling, ledger } = this.#parts;
    switch (message.type) {
      case "agent":
      case "plain": {
        this.#unanswered++;
        ledger.items.noteCall(message.place.branch);
        const callId = await calls.admit(message, this.#frameOf(message.place.workflow));
        return message.type === "agent" ? sampling?.noteAgent(message, callId) : undefined;
      }
      case "sample":
      case "sampled": {
        this.#unanswered++;
        const value = sampling?.firstItemsOf(message.id) ?? null;
        return inbox.addImmediate({ open: () => ({ id: message.id, value }) });
      }
      case "workflow":
        this.#unanswered++;
        return this.#startChild(message);
      case "workflow_ended": {
        const label = this.#frameOf(message.workflow).script.meta.name;
        if (message.error) recorder.record({ type: "work_lost", label, failure: this.#locate(message.error) });
        return recorder.record({ type: "child_ended", workflow: message.workflow });
      }
      case "dropped":
        return recorder.record({ type: "work_lost", label: message.label, failure: this.#locate(message.error) });
      case "fork":
        ledger.items.noteFork(message);
        return branches?.fork(message);
      case "join":
        ledger.items.noteJoin(message);
        return branches?.join(message);
      case "phase":
      case "log":
        return recorder.record(message);
    }
  }

  #frameOf(workflow: number): Frame {
    const frame = this.#frames.get(workflow);
    if (!frame) throw new WorkflowError("script_error", "The script has broken the globals that the runtime gave it.");
    return frame;
  }

  /** Nothing is delivered while a person decides, so that their speed cannot change the order of events. */
  async #startChild({ id, place, target, args: given, invalid }: MessageOf<"workflow">): Promise<void> {
    const { inbox, root, children, recorder, ending } = this.#parts;
    try {
      if (invalid) throw new WorkflowError("invalid_call", `workflow(): ${invalid}.`);
      if (place.workflow !== 0)
        throw new WorkflowError("invalid_call", "A child workflow cannot start another. Call both from the parent.");
      const child = await children.find(target, ending);
      const args = normalizeArgs(given);
      checkArgs(child, args);
      const frame = root.child(child, args, place.phase);
      this.#frames.set(id, frame);
      recorder.record({
        type: "child_started",
        workflow: id,
        name: child.meta.name,
        phases: child.meta.phases,
        parentPhase: place.phase,
      });
      inbox.addImmediate({ open: () => ({ id, child: frame.setup }), child });
    } catch (error) {
      const { kind, message } = failureOf(error);
      if (kind === "storage") throw error;
      const failure: Failure = {
        kind: kind === "policy_denied" || kind === "not_approved" ? "policy_denied" : "invalid_call",
        message,
      };
      recorder.record({ type: "work_lost", label: headline(`workflow(${JSON.stringify(target)})`, 80), failure });
      // The first line only: the rest quotes a file, which the script has no right to read.
      inbox.addImmediate({ open: () => ({ id, error: { ...failure, message: message.split("\n")[0] ?? "" } }) });
    }
  }

  /** Puts the file and line of the innermost frame that is the script's own, or a child's, before the message. */
  #locate({ kind = "script_error", message, stack }: Thrown): Failure {
    const paths = new Set([...this.#frames.values()].map(({ script }) => script.path));
    for (const frame of stack.split("\n")) {
      const [, start = "", line] = /^(.*?):(\d+)(?::\d+)?\)?$/.exec(frame) ?? [];
      const path = [...paths].find((candidate) => start.endsWith(`(${candidate}`) || start.endsWith(`at ${candidate}`));
      if (path) return { kind, message: `${path}:${line}: ${message}`, line: Number(line) };
    }
    return { kind, message };
  }
}
