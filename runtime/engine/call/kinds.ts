// What differs between the kinds of call until they are admitted: how each is checked, and what its fingerprint covers.
import { modelName } from "../../agents/models.ts";
import { type Failure, failureOf, WorkflowError } from "../../common/errors.ts";
import { clip, count, didYouMean, headline } from "../../common/text.ts";
import type { MessageOf } from "../../sandbox/protocol.ts";
import type { FactOf } from "../../store/events.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { Environment } from "../environment.ts";
import { requireCapabilities } from "../executor-factory.ts";
import { needsOfCall } from "../launch/capabilities.ts";
import type { Plan } from "../launch/plan.ts";
import type { Frame } from "../workflow/frame.ts";
import { type CallDefaults, type CallSpec, fingerprintOf, OPTION_NAMES, specOf } from "./call-spec.ts";
import { refuseMisspeltRestriction } from "./call-tools.ts";
import type { Source } from "./forks.ts";
import type { AgentCall, PlainCall } from "./live-call.ts";
import { describePlainCall, isFinalReport, plainFingerprintOf, plainSpecOf } from "./plain-spec.ts";

const MAX_LABEL_LENGTH = 200;
const MAX_UNKNOWN_OPTIONS = 50;
/** In one run, of the calls that no model answers. They do not count toward maxAgents. */
const MAX_PLAIN_CALLS = 20_000;
/** A large job reads around each agent, where an endless loop starts none. */
const PLAIN_CALLS_PER_AGENT = 5;

/** What `call_queued` says of a call itself. An empty label becomes its id. */
export type Queued = Pick<
  FactOf<"call_queued">,
  "workflow" | "label" | "phase" | "position" | "kind" | "fingerprint" | "model" | "isWriter"
>;

/** How a call is known in a store of answers. */
export interface Key {
  fingerprint: string;
  model?: string;
}

/** A call that asks to be admitted. */
export interface Candidate {
  /** What the journal says of it. */
  queued: Queued;
  prompt: string;
  call: Omit<AgentCall, "callId"> | Omit<PlainCall, "callId"> | Failure;
  /** Today's first. With none, no stored answer stands for it. */
  keys?: Key[];
  /** The conversation that it names, valid or not, and the one that it forks. */
  named?: Source | undefined;
  forked?: Source | undefined;
}

type Message = MessageOf<"agent" | "plain">;

interface KindsParts {
  env: Environment;
  past: Pick<Plan, "defaults" | "kept">;
  workspace: Workspace | undefined;
  warn(message: string): void;
}

const nameOf = (option: unknown) =>
  typeof option === "string" || typeof option === "number" ? clip(String(option), MAX_LABEL_LENGTH) : undefined;

export class Kinds {
  readonly #parts: KindsParts;
  readonly #unknownOptions = new Set<string>();
  #plainCalls = 0;

  constructor(parts: KindsParts) {
    this.#parts = parts;
  }

  candidateOf(message: Message, frame: Frame): Candidate {
    const { workspace } = this.#parts;
    const { place, options } = message;
    const prompt = message.type === "agent" ? message.prompt : describePlainCall(message);
    const phase = nameOf(options.phase) ?? place.phase;
    const label = nameOf(options.label) || (place.item ? `${place.item}: ` : "") + headline(prompt, 60);
    const isNamed = message.type === "plain" || nameOf(options.label) || place.item;
    const queued: Queued = {
      workflow: place.workflow,
      label,
      phase,
      position: isNamed ? undefined : (place.position ?? "/"),
    };
    const tree = workspace?.branches.treeOf(place.branch);
    const changedTree = tree === workspace?.base.fact.tree ? undefined : tree;
    const common = { frame, allowances: frame.allowancesOf(phase), stage: place.stage, tree };
    const defaults = () => frame.defaultsOf(phase);
    let named: Source | undefined;
    // A report that is refused would lose all that the run has paid for.
    if (message.type === "plain" && ++this.#plainCalls > MAX_PLAIN_CALLS * (message.kind === "report" ? 2 : 1))
      return { queued: { ...queued, kind: message.kind }, prompt, call: this.#tooManyPlainCalls() };
    try {
      if (message.type === "plain") {
        queued.kind = message.kind;
        if (message.invalid) throw new WorkflowError("invalid_call", `agent.${message.kind}(): ${message.invalid}.`);
        const plain = plainSpecOf(message, defaults().grant, this.#parts.env.project);
        queued.isWriter = plain.kind === "exec" || undefined;
        return {
          queued,
          prompt,
          call: { ...common, plain },
          keys: isFinalReport(plain) ? [] : [{ fingerprint: plainFingerprintOf(plain, changedTree) }],
        };
      }
      this.#warnOfUnknown(message.unknownOptions);
      // First, so that the forks of an invalid call learn why it failed.
      const [as, from] = [options.as, options.from].map((name) => (typeof name === "string" && name) || undefined);
      const forked = from === undefined ? undefined : frame.names.find(from);
      named = as === undefined ? undefined : frame.names.take(as, from);
      const spec = this.#checkAgent(message, defaults());
      const refusal = common.allowances.map((allowance) => allowance.refusal).find(Boolean);
      if (refusal) return { queued, prompt, call: refusal, named };
      for (const allowance of common.allowances) allowance.countCall();
      this.#plainCalls -= PLAIN_CALLS_PER_AGENT;
      const keys = [spec, ...this.#keptSpecsOf(message, defaults())].map((made) => ({
        fingerprint: fingerprintOf(prompt, made, changedTree, forked?.identity),
        model: modelName(made.model),
      }));
      queued.isWriter = spec.isWriter || undefined;
      const source = forked && { identity: forked.identity, end: forked.forkWith(tree) };
      return { queued, prompt, call: { ...common, prompt, spec, phase, source }, keys, named, forked };
    } catch (error) {
      return { queued, prompt, call: failureOf(error, "invalid_call"), named };
    }
  }

  #tooManyPlainCalls(): Failure {
    const message = `A run may make ${count(MAX_PLAIN_CALLS, "call")} that no model answers, and ${PLAIN_CALLS_PER_AGENT} more for each agent.`;
    // A script that goes on regardless is in a loop that ignores its errors.
    if (this.#plainCalls > 2 * MAX_PLAIN_CALLS) throw new WorkflowError("sandbox_limit", message);
    return { kind: "budget_exhausted", message };
  }

  #warnOfUnknown(options: string[]): void {
    for (const name of options.map((option) => clip(option, 60))) {
      if (this.#unknownOptions.has(name) || this.#unknownOptions.size >= MAX_UNKNOWN_OPTIONS) continue;
      this.#unknownOptions.add(name);
      // Whoever writes allowedTools does not mean its opposite.
      const nearest = didYouMean(name.replace(/^allowed_?/i, ""), OPTION_NAMES);
      this.#parts.warn(`agent() has no option "${name}", so it is ignored.${nearest}`);
    }
  }

  #checkAgent({ prompt, options, unknownOptions, invalid }: MessageOf<"agent">, defaults: CallDefaults): CallSpec {
    const { env, warn } = this.#parts;
    if (invalid || !prompt.trim())
      throw new WorkflowError("invalid_call", `agent(): ${invalid ?? "the prompt is empty"}.`);
    unknownOptions.forEach(refuseMisspeltRestriction);
    const spec = specOf(options, defaults, env);
    requireCapabilities(env.executorFactory, needsOfCall(spec, env));
    for (const warning of spec.warnings) warn(warning);
    return spec;
  }

  /** For --keep-finished: the call as each earlier default model made it. That model need not exist any more. */
  #keptSpecsOf({ options }: Message, defaults: CallDefaults): CallSpec[] {
    const { past, env } = this.#parts;
    return past.kept.map(({ model: name, thinking }) => {
      const slash = name.indexOf("/");
      const model = { ...defaults.model.model, provider: name.slice(0, slash), id: name.slice(slash + 1) };
      const isPhasesOwn = defaults.model !== past.defaults.model;
      return specOf(options, { ...defaults, thinking, model: isPhasesOwn ? defaults.model : { model } }, env);
    });
  }
}
