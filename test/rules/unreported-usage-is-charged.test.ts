// Replies that the scripted model cannot give, fed straight to the host's side and the run's side of a request.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createAssistantMessageEventStream } from "@earendil-works/pi-ai";
import { exchange } from "../../runtime/agents/host/exchange.ts";
import { Requests } from "../../runtime/agents/host/requests.ts";
import { systemClock } from "../../runtime/common/clock.ts";
import { Account } from "../../runtime/engine/budget/account.ts";
import { Ledger } from "../../runtime/engine/budget/ledger.ts";
import { Meter } from "../../runtime/engine/budget/meter.ts";

const MODEL = { api: "test", reasoning: true, maxTokens: 64_000, cost: { input: 1, output: 1, cacheWrite: 0 } };
const BROKEN = { usage: { output: 1 }, stopReason: "error", errorMessage: "terminated" };

/** One request under a budget of 50,000 output tokens. `meanwhile` happens while it is in flight. */
async function charge(reply: object, { api = "test", reasoning, meanwhile, margin = 1.25 }: any = {}) {
  const model: any = { ...MODEL, api, baseUrl: "" };
  const [ledger, account, warnings] = [new Ledger(1), new Account("the run", { output: 50_000 }), [] as string[]];
  const own = { maxTokens: undefined, maxTurns: undefined };
  const meter = new Meter({
    clock: systemClock,
    ledger,
    accounts: [account],
    model,
    own,
    kind: "",
    warn: (text) => warnings.push(text),
  });
  meter.open();
  const requests: Requests = new Requests({
    exchange,
    silenceLimits: { pulseMs: 1000, stallMs: 4000 },
    pulse() {},
    replied() {},
    storedReplyTo: () => undefined,
    purposeOf: () => "turn",
    emit(event) {
      if (event.type === "request")
        meter.admit(event, ({ cap }: any) => requests.permit({ type: "permit", maxOutput: cap }));
      if (event.type !== "reply") return;
      meter.settle(event);
      requests.cancel();
    },
  });
  const provider = () => {
    meanwhile?.(account);
    const stream = createAssistantMessageEventStream();
    stream.end({ content: [{ type: "text", text: "abc ".repeat(1000) }], stopReason: "stop", ...reply } as any);
    return stream;
  };
  await requests.wrap(provider)(model, { messages: [] } as any, { reasoning });
  return { hundreds: Math.round(account.spent.output / margin / 100), warnings };
}

test("a reply with no usage, or that broke off after reporting one token, is charged by its length, and a quarter more", async () => {
  assert.equal((await charge({ usage: {} })).hundreds, 10);
  assert.equal((await charge(BROKEN)).hundreds, 10);
});

test("a reply that broke off is charged for the time that it may have thought, within its thinking budget", async (t) => {
  let now = 0;
  t.mock.method(performance, "now", () => now);
  const meanwhile = () => {
    now += 100_000;
  };
  const hundredsOf = async (options: object) => (await charge(BROKEN, { meanwhile, ...options })).hundreds;
  assert.deepEqual(
    {
      byLevel: await hundredsOf({ reasoning: "low" }),
      byBudget: await hundredsOf({ reasoning: "low", api: "anthropic-messages" }),
      off: await hundredsOf({}),
    },
    { byLevel: 80, byBudget: 31, off: 10 },
  );
});

test("a provider that ignores the cap gives a warning, and replays that use up the budget do not", async () => {
  assert.match((await charge({ usage: { output: 60_000 } })).warnings[0], /50,000 output tokens, was passed/);
  const meanwhile = (account: Account) => {
    account.spent.output += 49_500;
  };
  assert.deepEqual(await charge({ usage: { output: 1000 } }, { meanwhile, margin: 1 }), {
    hundreds: 505,
    warnings: [],
  });
});
