// Runs the script: one event in, and everything that it caused handled in order, before the next.
import { once } from "node:events";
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
import type { Script } from "../../script/parse.ts";
import { OPTION_NAMES } from "../call/call-spec.ts";
import { Calls } from "../call/calls.ts";
import type { RunContext } from "../context.ts";
import { recordChild } from "../launch/create.ts";
import { MIN_ITEM_LIMIT } from "../launch/limits.ts";
import { preflightChild } from "../launch/plan.ts";
import { checkArgs } from "../launch/preflight.ts";
import { childTargetOf, loadChild } from "./children.ts";
import { Frame } from "./frame.ts";
import { Inbox } from "./inbox.ts";

/** The front end gets the event loop back this often while thousands of calls are admitted. */
const BUSY_MS = 15;

export type ScriptEnd = { value: unknown } | { error: Failure };

const WAITS_ON_NOTHING: Failure = {
  kind: "script_error",
  message: "The script waits for a promise that nothing can settle: no agent is running, and there are no timers.",
};

export class ScriptRunner {
  readonly calls: Calls;
  readonly #context: RunContext;
  readonly #inbox = new Inbox();
  readonly #sandbox: Sandbox;
  readonly #frames = new Map<number, Frame>();
  /** By key: the script, or why it was refused, so that a person is asked once. */
  readonly #children: Map<string, Script | Failure>;
  readonly #maxItems: number;
  #unanswered = 0;

  constructor(context: RunContext, sandbox: Sandbox) {
    const { plan, env, ending } = context;
    this.#context = context;
    this.calls = new Calls(context, this.#inbox);
    this.#children = new Map(plan.children);
    this.#maxItems = Math.max(MIN_ITEM_LIMIT, env.settings.maxAgents);
    this.#sandbox = sandbox;
    ending.addEventListener("abort", () => this.#sandbox.stop());
  }

  /** Undefined if the run was ended from outside. */
  async run(): Promise<ScriptEnd | undefined> {
    const { plan, recorder, ending } = this.#context;
    const root = new Frame(this.#context, plan.script, plan.args);
    this.#frames.set(0, root);
    const outputBudget = plan.limits.budget.outputTokens ?? null;
    const setup = { ...root.setup, optionNames: OPTION_NAMES, maxItems: this.#maxItems, outputBudget };
    let turn = await this.#sandbox.start(plan.script, setup, 2 * (plan.limits.maxAgents + this.#maxItems));
    let afterwards: (() => void) | undefined;
    for (;;) {
      const end = await this.#absorb(turn);
      if (ending.aborted) return undefined;
      if (end) return end;
      if (this.#unanswered === 0) return { error: WAITS_ON_NOTHING };
      if (!this.#inbox.hasReplays) this.calls.startEnlisted();
      afterwards?.();

      const pending = await this.#inbox.next(ending);
      if (!pending) return undefined;
      if (pending.callId) await this.calls.mergeChangeOf(pending.callId);
      if (ending.aborted) return undefined;
      if (pending.callId) recorder.record({ type: "call_delivered", callId: pending.callId });
      this.#unanswered--;
      afterwards = pending.afterwards;
      turn = await this.#sandbox.deliver(pending.open(), pending.child);
    }
  }

  async #absorb({ messages, fatal }: WorkerTurn): Promise<ScriptEnd | undefined> {
    let end: ScriptEnd | undefined;
    let busyUntil = performance.now() + BUSY_MS;
    for (const json of messages) {
      if (this.#context.ending.aborted) return undefined;
      const message = parseScriptMessage(
        JSON.parse(json),
        "The script has broken the globals that the runtime gave it",
      );
      if (message.type === "returned") end ??= { value: message.value };
      else if (message.type === "threw") end ??= { error: this.#locate(message.error) };
      else await this.#handle(message);
      if (performance.now() < busyUntil) continue;
      await nextTurn();
      busyUntil = performance.now() + BUSY_MS;
    }
    return fatal ? { error: this.#locate(fatal) } : end;
  }

  async #handle(message: ScriptMessage): Promise<void> {
    const { recorder } = this.#context;
    switch (message.type) {
      case "agent":
        this.#unanswered++;
        return this.calls.admit(message, this.#frameOf(message.place.workflow));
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
        return this.#context.workspace?.branches.fork(message);
      case "join":
        return this.#context.workspace?.branches.join(message);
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
    const { recorder } = this.#context;
    try {
      if (invalid) throw new WorkflowError("invalid_call", `workflow(): ${invalid}.`);
      if (place.workflow !== 0)
        throw new WorkflowError("invalid_call", "A child workflow cannot start another. Call both from the parent.");
      const child = await this.#childFor(target);
      const args = normalizeArgs(given);
      checkArgs(child, args);
      const frame = new Frame(this.#context, child, args, { frame: this.#frameOf(0), phase: place.phase });
      this.#frames.set(id, frame);
      recorder.record({
        type: "child_started",
        workflow: id,
        name: child.meta.name,
        phases: child.meta.phases,
        parentPhase: place.phase,
      });
      this.#inbox.addImmediate({ open: () => ({ id, child: frame.setup }), child });
    } catch (error) {
      const { kind, message } = failureOf(error);
      if (kind === "storage") throw error;
      const failure: Failure = {
        kind: kind === "policy_denied" || kind === "not_approved" ? "policy_denied" : "invalid_call",
        message,
      };
      recorder.record({ type: "work_lost", label: headline(`workflow(${JSON.stringify(target)})`, 80), failure });
      // The first line only: the rest quotes a file, which the script has no right to read.
      this.#inbox.addImmediate({ open: () => ({ id, error: { ...failure, message: message.split("\n")[0] ?? "" } }) });
    }
  }

  async #childFor(given: unknown): Promise<Script> {
    const { plan, env, ending, approveChild } = this.#context;
    const target = childTargetOf(given);
    let child = this.#children.get(target.key);
    if (!child) {
      const script = loadChild(target, plan.script, env);
      preflightChild(script, plan.defaults, env);
      // A dialog that nobody answers must not hold up the run's end.
      const ended = once(ending, "abort").then((): Failure => ({ kind: "cancelled", message: "The run ended first." }));
      child = await Promise.race([approveChild(script, ending).then(() => script, failureOf), ended]);
      this.#children.set(target.key, child);
      for (const warning of script.warnings ?? []) this.#context.recorder.warn(warning);
      if (child === script) recordChild(this.#context, target.key, script);
    }
    if ("kind" in child) throw new WorkflowError(child.kind, child.message);
    return child;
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
