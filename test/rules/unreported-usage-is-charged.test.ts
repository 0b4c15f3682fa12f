// Replies that the scripted model cannot give, fed straight to the host's side and the run's side of a request.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createAssistantMessageEventStream } from "@earendil-works/pi-ai";
import { exchange } from "../../runtime/agents/host/exchange.ts";
import { Requests } from "../../runtime/agents/host/requests.ts";
import { Account, Ledger } from "../../runtime/engine/budget/ledger.ts";
import { Meter } from "../../runtime/engine/budget/meter.ts";

const model: any = { api: "test", maxTokens: 8000, cost: { input: 1, output: 1, cacheWrite: 0 } };

/** One request under a budget of 5,000 output tokens, of which replays take some while it is in flight. */
async function charge(reply: object, replayed = 0) {
  const [ledger, account, warnings] = [new Ledger(1), new Account("the run", { output: 5000 }), [] as string[]];
  const context: any = { ledger, recorder: { warn: (message: string) => warnings.push(message) } };
  const meter = new Meter(context, [account], model, { maxTokens: undefined, maxTurns: undefined });
  meter.open();
  const requests: Requests = new Requests({
    exchange,
    ...{
      isMetered: true,
      patience: { pulseMs: 1000, stallMs: 4000 },
      pulse() {},
      replied() {},
      purposeOf: () => "turn",
    },
    emit(event) {
      if (event.type === "request") meter.admit(event, (verdict: any) => requests.permit(verdict.cap));
      if (event.type !== "reply") return;
      meter.settle(event);
      requests.cancel();
    },
  });
  const provider = () => {
    ledger.charge([account], { output: replayed, tokens: 0, cost: 0 });
    const stream = createAssistantMessageEventStream();
    stream.end({ content: [{ type: "text", text: "abc ".repeat(1000) }], stopReason: "stop", ...reply } as any);
    return stream;
  };
  await requests.wrap(provider)(model, { messages: [] } as any, {});
  return { hundreds: Math.round(account.spent.output / 100), warnings };
}

test("a reply with no usage, or that broke off after reporting one token, is charged by its length", async () => {
  assert.equal((await charge({ usage: {} })).hundreds, 10);
  assert.equal((await charge({ usage: { output: 1 }, stopReason: "error", errorMessage: "terminated" })).hundreds, 10);
});

test("a provider that ignores the cap gives a warning, and replays that use up the budget do not", async () => {
  assert.match((await charge({ usage: { output: 6000 } })).warnings[0], /5,000 output tokens, was passed/);
  assert.deepEqual(await charge({ usage: { output: 1000 } }, 4500), { hundreds: 55, warnings: [] });
});
