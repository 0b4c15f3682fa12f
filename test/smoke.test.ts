// A short pass over the main paths. `npm run compat` repeats it on other versions of pi and other runtimes.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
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

test("a long request arrives whole and with its length, also after a redirect, and its refusal is understood", async (t) => {
  const lengths: unknown[] = [];
  const gateway = createServer((request, response) => {
    lengths.push(request.headers["content-length"]);
    request
      .resume()
      .on("end", () => response.writeHead(307, { location: new URL(request.url, lab.model.url).href }).end());
  });
  await once(gateway.listen(0, "127.0.0.1"), "listening");
  const path = join(lab.agentDir, "models.json");
  const saved = lab.read(path);
  t.after(() => {
    lab.write(path, saved);
    gateway.close().closeAllConnections();
  });
  const long = "é審🚀 ".repeat(20_000);
  const ask = (step: object) => pi.run(script(`return agent(${JSON.stringify(long + plan(step))})`));

  assert.equal((await ask({ say: "direct" })).result, "direct");
  const direct = lab.agentRequests.at(-1);
  assert.ok(direct.prompt.startsWith(long), "the prompt was changed");
  assert.equal(Number(direct.headers["content-length"]), Buffer.byteLength(JSON.stringify(direct.body)));
  assert.equal((await ask({ status: 401 })).error?.kind, "auth");

  lab.write(path, saved.replace(lab.model.url, `http://127.0.0.1:${gateway.address().port}/v1`));
  assert.equal((await ask({ say: "redirected" })).result, "redirected");
  assert.ok(lengths.length > 0 && lengths.every(Boolean), `the gateway saw the lengths ${lengths}`);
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
