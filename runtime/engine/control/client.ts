// Sends a command to a run that another process owns.
import { connect } from "node:net";
import { hostname } from "node:os";
import { AGENT_HOST_MARK } from "../../agents/host-protocol.ts";
import { WorkflowError } from "../../common/errors.ts";
import type { RunView } from "../../store/outcome.ts";
import type { RunCommand } from "../handle.ts";
import { type ControlReply, type ControlRequest, lineOf, lineReader, readChannel } from "./protocol.ts";

const GREETING_WAIT_MS = 10_000;

const unreachable = ({ record: { runId, owner } }: RunView, why: string) =>
  new WorkflowError(
    "wrong_state",
    `The run ${runId} belongs to another pi (process ${owner.pid} on ${owner.host}), ${why}`,
  );

/** Gives the owner's reply. Throws if there is none. */
export async function sendToOwner(run: RunView, command: RunCommand): Promise<ControlReply> {
  if (process.env[AGENT_HOST_MARK])
    throw new WorkflowError("policy_denied", "A workflow's agent cannot control a run.");
  if (run.record.owner.host !== hostname()) throw unreachable(run, "on another machine. Control it there.");
  const channel = readChannel(run.folder);
  if (!channel) throw unreachable(run, "which takes no commands now. Try again, or control it there.");

  const socket = connect(channel.address);
  let cause = "it hung up";
  socket.on("error", (error) => {
    cause = error.message;
  });
  socket.setTimeout(GREETING_WAIT_MS, () => socket.destroy(new Error("it is silent, and may be suspended")));
  const readLine = lineReader(socket);
  const nextLine = () => readLine().catch(() => undefined);
  try {
    // Without the greeting, a suspended owner would obey hours after the sender was told that it had not.
    if (!(await nextLine())) throw unreachable(run, `which cannot be reached: ${cause}. Nothing has changed.`);
    socket.setTimeout(0);
    socket.write(lineOf({ token: channel.token, command } satisfies ControlRequest));
    const reply = await nextLine();
    if (!reply) throw unreachable(run, `which did not reply: ${cause}. See /workflow status ${run.record.runId}`);
    return JSON.parse(reply);
  } finally {
    socket.destroy();
  }
}
