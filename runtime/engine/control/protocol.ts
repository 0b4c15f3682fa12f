// How another process reaches a live run. On each connection: the owner greets, the sender asks, the owner replies.
// Each message is one line of JSON.
import { rmdirSync, rmSync } from "node:fs";
import type { Socket } from "node:net";
import { dirname } from "node:path";
import { createInterface } from "node:readline";
import { type Static, Type } from "typebox";
import type { Failure } from "../../common/errors.ts";
import { Format } from "../../common/format.ts";
import type { RunFolder } from "../../store/folder.ts";
import type { RunCommand } from "../handle.ts";

const ChannelSchema = Type.Object({
  /** A Unix socket, or on Windows a named pipe. */
  address: Type.String(),
  /** An agent's sandbox hides the run's folder, so to reach the socket is not enough. */
  token: Type.String(),
});

/** The content of control.json, which exists while the run takes commands. */
export type Channel = Static<typeof ChannelSchema>;
const channelFormat = new Format(ChannelSchema);

export const SOCKET_NAME = "control.sock";

export interface ControlRequest {
  token: string;
  command: RunCommand;
}

export interface ControlReply {
  failure?: Failure;
}

export const readChannel = (folder: RunFolder): Channel | undefined => channelFormat.read(folder.path("control.json"));

/** Never throws: what it leaves behind is of no use to anyone. */
export function removeChannel(folder: RunFolder, channel?: Channel): void {
  try {
    const address = (channel ?? readChannel(folder))?.address;
    if (address?.endsWith(`/${SOCKET_NAME}`)) {
      rmSync(address, { force: true });
      rmdirSync(dirname(address));
    }
  } catch {
    // The temp folder has been cleaned.
  }
  try {
    // By now it may be that of the run's next launch.
    if (!channel || readChannel(folder)?.token === channel.token) rmSync(folder.path("control.json"), { force: true });
  } catch {
    // The run's folder has gone.
  }
}

/** readline also ends a line at the two Unicode separators, which JSON leaves as they are. */
export const lineOf = (message: object): string =>
  `${JSON.stringify(message).replaceAll("\u2028", "\\u2028").replaceAll("\u2029", "\\u2029")}\n`;

/** Gives a function that reads the next line, or undefined once the other side has gone. */
export function lineReader(socket: Socket): () => Promise<string | undefined> {
  const reader = createInterface({ input: socket });
  socket.once("close", () => reader.close());
  reader.on("error", () => {});
  const lines = reader[Symbol.asyncIterator]();
  return async () => (await lines.next()).value;
}
