// The owner's end of a run's control channel. It knows no command, and hands each to the run in the order of arrival.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { failureOf, WorkflowError } from "../../common/errors.ts";
import { writeJson } from "../../common/files.ts";
import { sha256 } from "../../common/hash.ts";
import type { RunHandle } from "../handle.ts";
import { type ControlReply, type ControlRequest, lineOf, lineReader, removeChannel, SOCKET_NAME } from "./protocol.ts";

/** A socket's whole path may have 103 bytes on macOS, which a run's folder often passes. */
const MAX_TEMP_FOLDER_BYTES = 70;
const REQUEST_WAIT_MS = 10_000;

/** mkdtemp makes a folder that only this user can enter. */
function newAddress(): string {
  if (process.platform === "win32") return `\\\\.\\pipe\\pi-workflow-${randomUUID()}`;
  const temp = resolve(tmpdir());
  return join(
    mkdtempSync(join(Buffer.byteLength(temp) > MAX_TEMP_FOLDER_BYTES ? "/tmp" : temp, "pi-run-")),
    SOCKET_NAME,
  );
}

async function serve(socket: Socket, run: RunHandle, token: string): Promise<void> {
  socket.on("error", () => {});
  socket.setTimeout(REQUEST_WAIT_MS, () => socket.destroy());
  const reply: ControlReply = {};
  try {
    const nextLine = lineReader(socket);
    socket.write(lineOf({}));
    const request: ControlRequest = JSON.parse((await nextLine()) ?? "");
    if (sha256(String(request.token)) !== sha256(token))
      throw new WorkflowError("policy_denied", "The command does not have the run's token.");
    socket.setTimeout(0);
    await run.send(request.command);
  } catch (error) {
    reply.failure = failureOf(error);
  }
  socket.end(lineOf(reply), () => socket.destroy());
}

/** Takes commands from the user's other processes until the run ends. */
export async function serveCommands(run: RunHandle): Promise<void> {
  const channel = { address: newAddress(), token: randomUUID() };
  const server = createServer((socket) => void serve(socket, run, channel.token)).unref();
  void run.released.then(() => {
    server.close();
    removeChannel(run.folder, channel);
  });
  server.on("error", () => {});
  server.listen(channel.address);
  writeJson(run.folder.path("control.json"), channel);
  await once(server, "listening");
}
