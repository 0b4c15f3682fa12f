import assert from "node:assert/strict";
import { test } from "node:test";
import { Lab, script, until } from "../dev/lab/lab.ts";

test("siblings send the same start, and with a long one they wait until the first reply has begun", async (t) => {
  const lab = await Lab.open(t);
  const pi = await lab.rpc();
  const source = script('return parallel(["a", "b", "c", "d"].map((name) => () => agent("Task " + name)))');
  const startsOf = () => new Set(lab.agentRequests.map(({ system, body }) => JSON.stringify([system, body.tools])));

  // A short start saves nothing, so no reply is needed for all four to be sent.
  lab.model.respond = () => until(() => lab.model.requests.length === 4).then(() => undefined);
  await pi.run(source);
  assert.equal(startsOf().size, 1);

  lab.model.reset();
  lab.write("AGENTS.md", "A rule of this project.\n".repeat(1000));
  const events: string[] = [];
  lab.model.respond = async () => {
    const isFirst = events.push("request") === 1;
    if (isFirst) await new Promise((resolve) => setTimeout(resolve, 300));
    else await until(() => lab.model.requests.length === 4);
    events.push("reply");
    return undefined;
  };
  assert.deepEqual((await pi.run(source)).result, ["ok", "ok", "ok", "ok"]);
  assert.deepEqual(events.slice(0, 5), ["request", "reply", "request", "request", "request"]);
  assert.equal(startsOf().size, 1);
});
