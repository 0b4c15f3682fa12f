// What every executor owes a run. Each capability is either kept, or refused before any request.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { type Lab, script, until } from "../../dev/lab/lab.ts";
import type { RpcPi } from "../../dev/lab/rpc-pi.ts";
import type { Capability } from "../../runtime/engine/executor-factory.ts";
import type { TestEngine } from "./engine.ts";

/** A reply: an answer, a value for the schema, a tool call and one more turn, a server error, a 429, or 400 tokens. */
type Move = { say?: string; value?: object; goOn?: true; fails?: true; isThrottled?: true; isLong?: true };
/** `heard` is what the conversation holds besides the prompt. */
type Asked = { prompt: string; heard: string };

export interface Subject {
  respond(model: (asked: Asked) => Move | Promise<Move>): void;
  /** Rejects with the refusal. */
  start(
    body: string,
    options?: { pi?: object; budget?: number },
  ): Promise<{ outcome(): Promise<any>; steer(text: string): Promise<unknown>; abort(): Promise<unknown> }>;
  openRequests(): number;
}

export const inMemory = (engine: TestEngine): Subject => ({
  respond(model) {
    engine.provider = async ({ prompt, before, steering }) => {
      const heard = [...before, ...steering].join();
      const { say, value, goOn, fails, isThrottled, isLong } = await model({ prompt, heard });
      if (isThrottled) return { fault: { cause: "rate_limit" } };
      if (fails) return { fault: { cause: "transient" } };
      return { value: value ?? say ?? "long", tool: goOn, usage: isLong && { output: 400 } };
    };
  },
  async start(body, { pi = {}, budget } = {}) {
    const run = await engine.start(body, { meta: { pi }, caps: budget ? { outputTokens: budget } : {} });
    return {
      outcome: () => run.done,
      steer: (text) => run.send({ type: "steer", callId: "c1", text }),
      abort: () => run.send({ type: "abort" }),
    };
  },
  openRequests: () => engine.executor.inFlight,
});

/** For a pi with run-controls.ts, and a ceiling that allows writing. */
export const throughPi = (lab: Lab, pi: RpcPi): Subject => ({
  respond(model) {
    lab.model.respond = async ({ tools, messages }) => {
      if (tools.workflow_run) return undefined;
      const said = messages.filter(({ role }) => role === "user").map(({ text }) => text);
      const prompt = said.findLast((text) => text.startsWith("job")) ?? "";
      const move = await model({ prompt, heard: said.filter((text) => text !== prompt).join() });
      if (move.value) return { tool: "StructuredOutput", args: move.value };
      if (move.goOn) return { tool: "ls", args: {} };
      if (move.fails) return { status: 500 };
      if (move.isThrottled) return { status: 429 };
      return move.isLong ? { words: 400 } : { say: move.say };
    };
  },
  async start(body, { pi: meta = {}, budget } = {}) {
    const runId = await pi.start(pi.lineFor(script(body, { pi: meta }), budget ? `--budget ${budget}` : ""));
    return {
      outcome: () => pi.outcome(runId),
      steer: (text) => pi.command(`/steer c1 ${text}`),
      abort: () => pi.command(`/workflow abort ${runId}`),
    };
  },
  openRequests: () => lab.model.open,
});

export function executorContract(name: string, lacks: Capability[], subjectFor: (t) => Subject): void {
  async function run(subject: Subject, body: string, options = {}) {
    return (await subject.start(body, options)).outcome();
  }

  function capability(needed: Capability, promise: string, check: (subject: Subject) => Promise<void>) {
    if (!lacks.includes(needed)) return test(promise, (t) => check(subjectFor(t)));
    return test(`it lacks ${needed}, and refuses the launch`, (t) =>
      assert.rejects(check(subjectFor(t)), /cannot work on/));
  }

  describe(`the contract of every executor: ${name}`, () => {
    test("each call gets its own answer, as text or as a value, and a failed request is sent again", async (t) => {
      const subject = subjectFor(t);
      let tries = 0;
      subject.respond(({ prompt }) => {
        if (prompt === "job value") return { value: { n: 7 } };
        return ++tries === 1 ? { fails: true } : { say: `re ${prompt}` };
      });
      const body = `return [await agent("job text"), await agent("job value", { schema: { type: "object", properties: { n: { type: "integer" } } } })]`;
      const { result, usage } = await run(subject, body, { pi: { retry: { baseDelayMs: 1, maxDelayMs: 1 } } });
      assert.deepEqual({ result, tries }, { result: ["re job text", { n: 7 }], tries: 2 });
      assert.ok(usage.input > 0 && usage.output > 0, "the usage was not reported");
    });

    test("a throttled request in the middle of a conversation counts as no try and no turn", async (t) => {
      const subject = subjectFor(t);
      const throttled = Array(6).fill({ isThrottled: true });
      const moves: Move[] = [{ goOn: true }, ...throttled, { say: "done" }];
      subject.respond(({ prompt }) => (prompt === "job" ? moves.shift() : { say: "OK" }));
      const pi = { retry: { baseDelayMs: 1, maxDelayMs: 1 } };
      const { result, failures } = await run(subject, `return agent("job", { maxTurns: 2 })`, { pi });
      assert.deepEqual({ result, failures, left: moves }, { result: "done", failures: [], left: [] });
    });

    test("an abort ends the run and its open request", async (t) => {
      const subject = subjectFor(t);
      subject.respond(() => new Promise(() => {}));
      const started = await subject.start(`return agent("job")`);
      await until(() => subject.openRequests() === 1);
      await started.abort();
      assert.equal((await started.outcome()).status, "cancelled");
      await until(() => subject.openRequests() === 0);
    });

    capability("caps", "a budget is never passed", async (subject) => {
      subject.respond(() => ({ isLong: true }));
      const body = `return parallel([1, 2, 3, 4].map((n) => () => agent("job " + n)))`;
      const { status, usage } = await run(subject, body, { budget: 1000 });
      assert.equal(status, "budget_exhausted");
      assert.ok(usage.output > 0 && usage.output <= 1000, `${usage.output} tokens were spent`);
    });

    capability("caps", "an agent gets no request beyond its maxTurns", async (subject) => {
      let requests = 0;
      subject.respond(() => {
        requests++;
        return { goOn: true };
      });
      const { failures } = await run(subject, `return parallel([() => agent("job", { maxTurns: 2 })])`);
      assert.deepEqual({ kind: failures[0]?.kind, requests }, { kind: "agent_limit", requests: 2 });
    });

    capability("steering", "a person's message reaches the model", async (subject) => {
      const steered = Promise.withResolvers<void>();
      subject.respond(async ({ heard }) => {
        await steered.promise;
        return heard.includes("Go left") ? { say: "went left" } : { goOn: true };
      });
      const started = await subject.start(`return agent("job", { maxTurns: 50 })`);
      await until(() => subject.openRequests() === 1);
      await started.steer("Go left");
      steered.resolve();
      assert.equal((await started.outcome()).result, "went left");
    });

    capability("storedTurns", "a fork has the conversation that it names", async (subject) => {
      subject.respond(({ heard }) => ({ say: `after ${heard}` }));
      const body = `await agent("job one", { as: "first" }); return agent("job two", { from: "first" })`;
      assert.equal((await run(subject, body)).result, "after job one");
    });

    capability("workspaces", "a command's change is kept apart from the checkout", async (subject) => {
      const body = `return agent.exec(["node", "-e", "fs.writeFileSync('made.txt', 'x')"])`;
      const { changes } = await run(subject, body, { pi: { permissions: { write: true, shell: true } } });
      assert.deepEqual(changes[0]?.files, ["made.txt"]);
    });
  });
}
