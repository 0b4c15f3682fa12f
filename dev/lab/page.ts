import { createInterface } from "node:readline";
import type { Lab } from "./lab.ts";

/** A real `pi-workflow ui`, once it has printed its address. */
export async function startUi(lab: Lab, flags = ["--port", "0", "--no-open"], cwd = lab.project) {
  const server = lab.bin(["ui", ...flags], { cwd, stdin: "pipe" });
  const { stdout, stderr, pid } = server.nodeChildProcess;
  let said = "";
  stderr?.on("data", (text) => {
    said += text;
  });
  for await (const line of createInterface({ input: stdout as NodeJS.ReadableStream })) {
    const url = /http:\S+/.exec(line)?.[0];
    if (!url) continue;
    stdout?.resume();
    async function stop(signal: NodeJS.Signals = "SIGTERM") {
      server.kill(signal);
      return (await server).exitCode;
    }
    return { url, pid: pid as number, stop };
  }
  throw new Error(`pi-workflow ui printed no address: ${said}`);
}
