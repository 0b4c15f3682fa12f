// The calls that an earlier run settles: how they are found, charged and given to the script.
import { isNowAllowed } from "../../../policy/lacking.ts";
import type { Usage } from "../../agents/usage.ts";
import { hasConversation } from "../../store/conversations.ts";
import type { RunFolder } from "../../store/folder.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { Ledger } from "../budget/ledger.ts";
import { amountsOf } from "../budget/pricing.ts";
import type { Environment } from "../environment.ts";
import type { Plan } from "../launch/plan.ts";
import type { Recorder } from "../recorder.ts";
import type { Inbox } from "../workflow/inbox.ts";
import { endFactOf, failureDelivery } from "./call-end.ts";
import type { CallSpec } from "./call-spec.ts";
import type { Source } from "./forks.ts";
import { History, type Match } from "./history.ts";
import type { Call, CallEnd } from "./live-call.ts";
import type { AdmittedCall } from "./open-call.ts";
import type { PlainSpec } from "./plain-spec.ts";

export interface ReplaysParts {
  env: Environment;
  past: Pick<Plan, "from" | "inherited" | "defaults" | "kept">;
  inbox: Inbox;
  recorder: Recorder;
  folder: RunFolder;
  workspace: Workspace | undefined;
  /** Replays count against budgets. */
  ledger: Pick<Ledger, "charge">;
}

export class Replays {
  readonly history: History | undefined;
  readonly #parts: ReplaysParts;

  constructor(parts: ReplaysParts) {
    const { from, inherited } = parts.past;
    this.#parts = parts;
    this.history = from && new History(inherited, from.replay ?? "content");
  }

  matchAgent(fingerprint: string, spec: CallSpec, forked: Source | undefined): Match | undefined {
    const { folder, env } = this.#parts;
    const match = this.history?.match(fingerprint);
    if (!match) return undefined;
    if ("why" in match) {
      if (forked?.isLive) return { index: match.index, why: `its source, "${spec.from}", ran live` };
      return env.executorFactory.capabilities.storedTurns ? match : { ...match, unfinished: undefined };
    }
    const { conversation } = match.answer;
    const canBeForked = conversation !== undefined && spec.as !== undefined && hasConversation(folder, conversation);
    return spec.as === undefined || canBeForked
      ? match
      : { index: match.index, why: "its conversation was not stored" };
  }

  /** A command that failed for lack of something runs again once the policy gives that. */
  whyLapsed(match: Match | undefined, spec: PlainSpec): string | undefined {
    const rule = spec.kind === "exec" ? spec.grant.shell : undefined;
    if (!(rule?.env || rule?.read) || !match || !("answer" in match)) return undefined;
    const { stderr } = this.#parts.folder.get(match.answer.value) as { stderr: string };
    return isNowAllowed(stderr, rule) ? "the policy now gives what it lacked" : undefined;
  }

  charge({ allowances }: AdmittedCall, usage: Usage): void {
    const accounts = allowances.flatMap(({ account }) => account ?? []);
    this.#parts.ledger.charge(accounts, amountsOf(usage));
  }

  /** Ends the call as its match ended, and gives that end. Undefined if it has to run. With no `id`, the script hears nothing. */
  async replay(
    id: number | undefined,
    call: Call | AdmittedCall,
    match: Match | undefined,
  ): Promise<CallEnd | undefined> {
    const { recorder, folder, past, workspace, inbox } = this.#parts;
    const { callId, frame } = call;
    if (match && "answer" in match) {
      const { index, order, answer } = match;
      const change = past.inherited[index]?.change;
      if (change) await workspace?.keep(callId, change.from, change.to);
      this.charge(call, answer.usage);
      recorder.record({ type: "call_ended", callId, status: "completed" });
      if (id !== undefined) {
        const open = () => ({ id, value: folder.get(answer.value), outputTokens: answer.usage.output });
        inbox.addReplay(order, { callId, open });
      }
      return { conversation: answer.conversation };
    }
    if (!match?.carried?.failed) return undefined;
    const { order, usage, ...end } = match.carried.failed;
    this.charge(call, usage);
    recorder.record(await endFactOf(folder, callId, end));
    if (id === undefined) return end;
    const delivery = failureDelivery(id, end.failure, "spec" in call ? frame : undefined);
    inbox.addReplay(order, { callId, open: () => ({ ...delivery, outputTokens: usage.output }) });
    return end;
  }
}
