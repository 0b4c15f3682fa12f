// llama.cpp's server and nginx, and what each one's own log says that it did.
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { until } from "../lab/lab.ts";
import { freePort } from "../lab/ports.ts";
import type { Tokens } from "./setup.ts";

export const CONTEXT_TOKENS = 8192;
const SLOTS = 2;
const CRASH_MARK = "\n--- killed ---\n";
export const PATIENCE_MS = 10 * 60_000;

/** Starts a server, and waits until it answers. Gives the function that kills it. */
async function serve(program: string, args: string[], url: string, log: string) {
  const toLog = { file: log, append: true };
  const subprocess = execa(program, args, { stdout: toLog, stderr: toLog, buffer: false, reject: false });
  let hasEnded = false;
  void subprocess.then(() => {
    hasEnded = true;
  });
  const answers = async () => {
    if (hasEnded) throw new Error(`${program} did not start. See ${log}`);
    return (await fetch(`${url}/health`).catch(() => undefined))?.ok;
  };
  await until(answers, program, PATIENCE_MS);
  return async () => {
    subprocess.kill("SIGKILL");
    await subprocess;
  };
}

/** The last token of a reply is never read back in, so a slot ends with one fewer than it has seen. */
function finishedIn(log: string): Tokens[] {
  const timings = /task (\d+) \| \nprompt eval time.*?(\d+) tokens.*\n *eval time.*?(\d+) tokens/g;
  const releases = log.matchAll(/task (\d+) \| stop processing: n_tokens = (\d+)/g);
  const held = new Map(releases.map(([, task, tokens]) => [task, Number(tokens)]));
  return [...log.matchAll(timings)].map(([, task, read, written]) => {
    const [input, output] = [Number(read), Number(written)];
    return { input, cacheRead: Number(held.get(task)) + 1 - input - output, output };
  });
}

export async function startLlama(weights: string, logDir: string) {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const log = join(logDir, "llama-server.log");
  const options = {
    "--model": weights,
    "--chat-template-file": join(import.meta.dirname, "tools.jinja"),
    "--port": port,
    "--parallel": SLOTS,
    "--ctx-size": SLOTS * CONTEXT_TOKENS,
    "--flash-attn": "on",
    "--temp": 0,
    "--cache-ram": 1024,
  };
  const start = () => serve("llama-server", Object.entries(options).flat().map(String), url, log);
  let kill = await start();
  const read = () => readFileSync(log, "utf8");
  return {
    url,
    stop: () => kill(),
    async crash(downMs: number) {
      await kill();
      appendFileSync(log, CRASH_MARK);
      await sleep(downMs);
      kill = await start();
    },
    /** Counts from now on. */
    watch() {
      const from = read().length;
      // Task numbers start again with each process.
      const lives = () => read().slice(from).split(CRASH_MARK);
      const count = (words: string) => (lives().at(-1) ?? "").split(words).length - 1;
      const begun = () => count("| processing task");
      return {
        begun,
        /** Waits until the server has finished or dropped each request that it began. */
        async finished() {
          await until(() => count("| stop processing") >= begun(), "idle slots", PATIENCE_MS);
          return lives().flatMap(finishedIn);
        },
      };
    },
  };
}
export type Llama = Awaited<ReturnType<typeof startLlama>>;

/** Answers 429, with a page of HTML and no Retry-After, above two open requests or one new request a second. */
export async function startNginx(upstream: string, logDir: string) {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const config = join(logDir, "nginx.conf");
  const accessLog = join(logDir, "nginx-access.log");
  writeFileSync(
    config,
    `daemon off;
master_process off;
user ${userInfo().username};
error_log stderr;
pid "${join(logDir, "nginx.pid")}";
events {}
http {
  log_format status '$status $time_iso8601';
  access_log "${accessLog}" status;
  limit_req_zone $server_port zone=rate:1m rate=1r/s;
  limit_conn_zone $server_port zone=open:1m;
  limit_req_status 429;
  limit_conn_status 429;
  server {
    listen 127.0.0.1:${port};
    location /health {
      access_log off;
      return 200;
    }
    location / {
      limit_req zone=rate;
      limit_conn open ${SLOTS};
      proxy_pass ${upstream};
      proxy_http_version 1.1;
      proxy_buffering off;
      proxy_read_timeout ${PATIENCE_MS}ms;
    }
  }
}
`,
  );
  const stop = await serve("nginx", ["-c", config], url, join(logDir, "nginx.log"));
  return {
    url,
    stop,
    refusals: () => readFileSync(accessLog, "utf8").match(/^429 /gm)?.length ?? 0,
  };
}
export type Nginx = Awaited<ReturnType<typeof startNginx>>;
