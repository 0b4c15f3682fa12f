// A short pass over the main paths. `npm run compat` repeats it on other versions of pi and other runtimes.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { Lab, plan, script, until } from "../dev/lab/lab.ts";
import { descendantsOf, stillAlive } from "../dev/lab/processes.ts";
import { acting, bash, commitFiles, read, setPolicy, write, writing } from "../dev/lab/repository.ts";

const lab = await Lab.open({ after });
commitFiles(lab, { "note.txt": "the note" });
setPolicy(lab);
const pi = await lab.rpc();

test("print mode runs guarded agents and structured output, and a model's tool call resumes it for free", async () => {
  const calls = [
    acting([read("note.txt")]),
    acting([read("../agent/models.json")]),
    'agent("Count", { schema: { type: "integer" } })',
  ];
  const printed = await lab.json(
    `/workflow run --json ${lab.write("scripts/read.js", script(`return parallel([${calls}])`))}`,
  );
  assert.deepEqual([printed.result[0], printed.result[2], printed.exitCode], ["the note", 1, 0]);
  assert.match(printed.result[1], /outside the project/);

  const { details } = await pi.tool("workflow_run", { resumeFromRunId: printed.runId, confirmRun: true });
  assert.equal((await pi.outcome(details.runId)).calls.replayed, 3);
});

test("a budget caps the request, and a 429 is retried", async () => {
  const prompts = [plan({ status: 429, times: 1, say: "fine" }), plan({ words: 5000 })];
  const body = `const first = await agent(${JSON.stringify(prompts[0])}); log(first); return agent(${JSON.stringify(prompts[1])})`;
  const { status, calls, usage } = await pi.run(script(body, { pi: { retry: { baseDelayMs: 1 } } }), "--budget 300");
  assert.deepEqual([status, calls.completed, usage.output], ["budget_exhausted", 1, 300]);
});

test("a provider may redirect from the start, or begin to in the middle of a run", async (t) => {
  const path = join(lab.agentDir, "models.json");
  const saved = lab.read(path);
  t.after(() => void lab.write(path, saved));
  const source = script(`return ${acting([read("note.txt"), read("note.txt"), read("note.txt")])}`);
  for (const proxied of [0, 2]) {
    let arrivals = 0;
    const gateway = createServer({ keepAliveTimeout: 0 }, (incoming, response) => {
      const { method, headers } = incoming;
      const location = new URL(incoming.url, lab.model.url).href;
      const passBack = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
      if (++arrivals <= proxied) incoming.pipe(request(location, { method, headers }, passBack));
      else incoming.resume().on("end", () => response.writeHead(307, { location }).end());
    });
    t.after(() => gateway.close().closeAllConnections());
    await once(gateway.listen(0, "127.0.0.1"), "listening");
    lab.write(path, saved.replace(lab.model.url, `http://127.0.0.1:${gateway.address().port}/v1`));
    const before = lab.agentRequests.length;
    const { result, failures } = await pi.run(source);
    assert.deepEqual(
      { result, failures, served: lab.agentRequests.length - before, arrivals },
      { result: "the note", failures: [], served: 4, arrivals: proxied > 0 ? 5 : 4 },
    );
  }
});

test("a writer works in a worktree until its change is applied", async () => {
  const outcome = await pi.run(writing(`return ${acting([write("new.txt", "new"), bash("git status --short")])}`));
  assert.equal(outcome.result.trim(), "?? new.txt");
  assert.equal(lab.git("status", "--short"), "");
  await pi.command(`/workflow apply ${outcome.runId}`);
  assert.equal(lab.read("new.txt"), "new");
});

test("runaway scripts end, and agents do not outlive a killed pi", async () => {
  assert.equal(
    (await pi.run(script("const down = (n) => down(n + 1) + 1; return down(0)"))).error.kind,
    "sandbox_limit",
  );
  const spinning = await pi.start(pi.lineFor(script("while (true) {}")));
  await pi.command(`/workflow abort ${spinning}`);
  assert.equal((await pi.outcome(spinning)).status, "cancelled");

  await pi.start(pi.lineFor(script(`return agent(${JSON.stringify(plan({ ms: 600_000 }))})`)));
  await until(() => lab.model.open === 1);
  const hosts = descendantsOf(pi.child.pid as number);
  assert.ok(hosts.length > 0);
  pi.child.kill("SIGKILL");
  await until(() => stillAlive(hosts).length === 0);
});
