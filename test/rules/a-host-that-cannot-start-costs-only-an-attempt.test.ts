import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { AgentHostPool } from "../../runtime/agents/pool.ts";

// Node reports some failures of a spawn as an event, and throws others, among them a lack of memory.
const FOLDERS = { ENOENT: join(import.meta.dirname, "missing"), ENOTDIR: import.meta.filename };

for (const [code, cwd] of Object.entries(FOLDERS)) {
  test(`an agent host that fails to spawn with ${code} is a lost host, which the run may try again`, async () => {
    const launch = { cwd, agentDir: cwd, piArguments: [], apiKey: undefined, configStamp: "" };
    const providers: any = { relayedModel: () => undefined };
    const executor = new AgentHostPool().executor(launch, providers, 16);
    executor.warm();
    const spec: any = { prompt: "p", tools: [], model: {} };
    const { failure }: any = await new Promise((go) => executor.start(spec, go, { callId: "c1" }));
    assert.equal(failure.kind, "host_lost");
    assert.match(failure.message, new RegExp(`did not start .*${code}`));
  });
}
