// What a call's request waits for: a sibling's cache ▶ the provider's gate ▶ a slot ▶ the budget.
// While it waits for the gate it holds neither a slot nor budget, and while it waits for those, no place in the gate.
import type { EventOf, PermitCommand } from "../../agents/executor.ts";
import type { Failure } from "../../common/errors.ts";
import type { Admission, Meter } from "../budget/meter.ts";
import type { Provider, ProviderWaiter } from "../traffic/providers.ts";
import { RETURNING } from "../traffic/scheduler.ts";
import type { SharedStart } from "../traffic/shared-starts.ts";
import type { Slots } from "../traffic/slots.ts";
import type { Retries } from "./retry.ts";

interface PermitParts {
  sharedStart: SharedStart;
  provider: Provider;
  waiter: ProviderWaiter;
  retries: Retries;
  slots: Slots;
  meter: Meter;
  /** A request that hangs must be sent again well within this. One that hangs again may really need its time. */
  runTimeMs: number;
  noteActivity(text: string): void;
}

/** The attempt that wants to send a request. */
interface Asker {
  isWaiting(): boolean;
  hasEnded(): boolean;
  /** Called in the moment of passing the gate, before any other request is looked at. */
  grant(permit: PermitCommand): void;
  refuse(failure: Failure): void;
}

export class Permits {
  readonly #parts: PermitParts;

  constructor(parts: PermitParts) {
    this.#parts = parts;
  }

  /** Any wait can undo what an earlier one found, so it starts over until all hold at once. */
  async obtain(request: EventOf<"request">, asker: Asker): Promise<void> {
    const { sharedStart, provider, waiter, retries, slots, meter } = this.#parts;
    const { isWaiting } = asker;
    // The meter of an attempt that has ended may already be the next one's.
    const giveBack = () => (asker.hasEnded() ? undefined : meter.refund());
    while (isWaiting()) {
      // It keeps its slot, or a new call would take it only to wait for the same reply.
      while (sharedStart.wait && isWaiting()) await sharedStart.wait;
      if (!provider.gate.isFree && isWaiting()) await this.#waitForGate();
      if (isWaiting()) await slots.take(RETURNING);
      if (!isWaiting()) return;
      const isProbe = retries.needsProbe;
      const verdict = await this.#askBudget(isProbe ? undefined : request, asker);
      if (!isWaiting()) return giveBack();
      if ("kind" in verdict) return asker.refuse(verdict);
      if (sharedStart.wait || !retries.pass(isProbe)) {
        meter.refund();
        continue;
      }
      // An outage's scout is still waiting for the provider.
      provider.setWaiting(waiter, provider.gate.outage !== undefined);
      if (!isWaiting()) return giveBack();
      if (!isProbe) sharedStart.noteSent();
      return asker.grant({
        type: "permit",
        maxOutput: verdict.cap,
        maxThinking: verdict.maxThinking,
        isProbe: isProbe || undefined,
        maxSilenceMs: (this.#parts.runTimeMs / 4) * 2 ** retries.stalls,
      });
    }
  }

  #waitForGate(): Promise<void> {
    const { provider, waiter, retries, slots } = this.#parts;
    // In line before its slot is free, or a new call would take both.
    const turn = provider.gate.turn(retries.ticket);
    slots.vacate();
    provider.setWaiting(waiter, true);
    return turn;
  }

  /** A probe has no `request`. The wait can last as long as an older call, which may need this one's slot to finish. */
  async #askBudget(request: EventOf<"request"> | undefined, asker: Asker): Promise<Admission | Failure> {
    const { meter, slots, retries, noteActivity } = this.#parts;
    const asked = new Promise<Admission | Failure>((answer) =>
      request ? meter.admit(request, answer, retries.thrift) : meter.admitProbe(answer),
    );
    if (!meter.isWaiting) return asked;
    slots.park();
    noteActivity("waiting for the budget");
    const verdict = await asked;
    if (!asker.isWaiting() || "kind" in verdict) return verdict;
    await slots.take(RETURNING);
    noteActivity("");
    return verdict;
  }
}
