// A real valkey-server on loopback, and workers that are pi processes with homes of their own.
import { mkdirSync } from "node:fs";
import { execa } from "execa";
import { Redis } from "ioredis";
import { PACKAGE_ROOT } from "../paths.ts";
import { Lab, until } from "./lab.ts";
import { freePort } from "./ports.ts";
import { setPolicy } from "./repository.ts";

export const PASSWORD = "s3cret/pass#word";

/** It keeps nothing on disk, so a restart is the worst kind: every job, lock and message is gone. */
export async function startServer(lab: Lab) {
  const port = await freePort();
  const flags = ["--bind", "127.0.0.1", "--port", String(port), "--save", "", "--requirepass", PASSWORD];
  const spawn = () => execa("valkey-server", flags, { cwd: lab.home, reject: false, stdio: "ignore" });
  let process = spawn();
  const redis = new Redis({ host: "127.0.0.1", port, password: PASSWORD, retryStrategy: () => 50 });
  redis.on("error", () => {});
  const server = {
    redis,
    url: `redis://127.0.0.1:${port}`,
    urlWithPassword: `redis://:${encodeURIComponent(PASSWORD)}@127.0.0.1:${port}`,
    async stop() {
      process.kill("SIGKILL");
      await process;
      await until(() => redis.status !== "ready");
    },
    async start() {
      process = spawn();
      await until(() => redis.status === "ready");
    },
  };
  lab.onClose(() => {
    redis.disconnect();
    return server.stop();
  });
  await until(() => redis.status === "ready", "valkey-server");
  return server;
}

/** It shares the scripted model with `user`, and nothing else. Its key for the model is `key`. */
export async function startWorker(user: Lab, cluster: object, { concurrency = 4, key = "worker-key" } = {}) {
  const lab = new Lab();
  user.onClose(() => lab.close());
  mkdirSync(lab.project);
  user.model.writeAgentDir(lab.agentDir, { packages: [PACKAGE_ROOT] });
  lab.write(`${lab.agentDir}/models.json`, {
    providers: { scripted: { ...user.model.providerConfig(), apiKey: key } },
  });
  lab.settings({ cluster });
  setPolicy(lab);
  lab.env.PI_WORKFLOW_CLUSTER_PASSWORD = PASSWORD;
  const process = lab.pi(["-p", `/workflow worker --concurrency ${concurrency}`]);
  lab.onClose(() => void (process.kill() && setTimeout(() => process.kill("SIGKILL"), 3000).unref()));
  const worker = { lab, process, log: "", name: "" };
  process.nodeChildProcess.stderr?.on("data", (data) => {
    worker.log += data;
  });
  worker.name = await until(() => {
    if (process.nodeChildProcess.exitCode !== null) throw new Error(`The worker exited: ${worker.log}`);
    return /The worker (\S+) serves/.exec(worker.log)?.[1];
  });
  return worker;
}
