import assert from "node:assert/strict";
import { existsSync, globSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { Lab, script, until } from "../dev/lab/lab.ts";
import { stillAlive } from "../dev/lab/processes.ts";
import { acting, commitFiles, setPolicy, write, writing } from "../dev/lab/repository.ts";
import { LONG_MS } from "./fixtures/time-up.ts";

const lab = await Lab.open({ after });
const note = join(lab.home, "stuck-host");
const STUCK_EXTENSION = `import { appendFileSync, writeFileSync } from "node:fs";
export default (pi) => pi.registerTool({
  name: "stuck",
  label: "stuck",
  description: "Never ends, and goes on writing",
  parameters: { type: "object", properties: {} },
  execute: (_id, { file }, _signal, _onUpdate, { cwd }) => new Promise(() => {
    const scribble = () => appendFileSync(cwd + "/" + file, ".");
    if (file) scribble(), setInterval(scribble, 10);
    writeFileSync(${JSON.stringify(note)}, String(process.pid));
  }),
})`;
lab.write(join(lab.agentDir, "extensions/stuck.js"), STUCK_EXTENSION);
commitFiles(lab, { "a.txt": "a" });
setPolicy(lab, { extensionTools: ["stuck"], allowInPlace: true });
const pi = await lab.rpc(["-e", join(import.meta.dirname, "fixtures", "time-up.ts")]);
beforeEach(() => lab.model.reset());

const scribbling = (options = {}) =>
  acting([{ tool: "stuck", args: { file: "scribble.txt" } }], { tools: ["stuck", "write"], ...options });

/** Gives a run and its host, once its tool is stuck. */
async function startStuck(source: string, flags = "") {
  rmSync(note, { force: true });
  const runId = await pi.start(pi.lineFor(source, flags));
  return { runId, host: Number(await until(() => existsSync(note) && lab.read(note), "the tool to start")) };
}

/** Aborts such a run. Gives the host, when the run has ended. */
async function abortStuck(source: string, flags = "") {
  const { runId, host } = await startStuck(source, flags);
  await pi.command(`/workflow abort ${runId}`);
  await pi.outcome(runId);
  return host;
}

/** Starts another run, and gives the function that lets its one agent finish and checks that it was paid once. */
async function startSibling() {
  const { promise, resolve } = Promise.withResolvers<undefined>();
  lab.model.respond = ({ prompt }) => (prompt === "sibling" ? promise : undefined);
  const runId = await pi.start(pi.lineFor(script('return agent("sibling")')));
  await until(() => lab.model.open === 1);
  return async () => {
    resolve(undefined);
    assert.equal((await pi.outcome(runId)).result, "ok");
    assert.equal(lab.agentRequests.filter(({ prompt }) => prompt === "sibling").length, 1, "the sibling's requests");
  };
}

test("the call ends, its host takes no new agent, and stops once another run's agent has finished", async () => {
  const finishSibling = await startSibling();
  const source = script(`return ${acting([{ tool: "stuck" }])}`);
  const drained = await abortStuck(source);
  assert.notEqual(await abortStuck(source), drained);
  assert.deepEqual(stillAlive([drained]), [drained]);
  await finishSibling();
  await until(() => stillAlive([drained]).length === 0, "the drained host to stop");
});

test("what a writer goes on writing after its timeout gets into no other change, and is removed", async () => {
  const finishSibling = await startSibling();
  const body = `await ${scribbling({ timeoutMs: LONG_MS })}\nawait ${acting([write("b.txt", "b")])}`;
  const { runId } = await startStuck(writing(body));
  await pi.command("/time-up");
  const { changes, failures, runDir } = await pi.outcome(runId);
  assert.equal(failures[0].kind, "timeout");
  assert.deepEqual(
    changes.map(({ files, state }) => `${files} ${state}`),
    ["scribble.txt apart", "b.txt merged"],
  );
  await finishSibling();
  const scribbles = () => globSync("**/scribble.txt", { cwd: runDir });
  await until(() => scribbles().length === 0, "the stuck writer's folder to be removed");
});

test("in the user's checkout a stuck writer is dead when its call ends, and takes no other agent with it", async () => {
  const finishSibling = await startSibling();
  const host = await abortStuck(writing(`await ${scribbling()}`), "--in-place");
  assert.deepEqual(stillAlive([host]), []);
  await finishSibling();
});
