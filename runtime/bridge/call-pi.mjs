// Has the user's pi serve one request: it has their models, credentials and extensions.
import { constants } from "node:os";
import { fileURLToPath } from "node:url";
import { execa } from "execa";

/** @import { FromPi, Reply, Request, ShowDialog, ToPi } from "./protocol.ts" */

/** It registers one command and nothing else, so it clashes with no copy of this package that pi has installed. */
const EXTENSION = fileURLToPath(new URL("../pi/bridge/extension.ts", import.meta.url));

const NO_PI =
  "pi-workflow needs the pi coding agent, and there is no `pi` on the PATH. Install it with " +
  "`npm install -g @earendil-works/pi-coding-agent`. Then start `pi` and type /login to set up a model.";

/** @param {string} cause */
const didNotStart = (cause) =>
  `pi ended before it took the command (${cause}). Check that \`pi\` starts in this folder, and that it has a model: ` +
  "type /login there, or set a provider's API key in the environment.";

/**
 * `ended` never rejects. It has a `problem` if pi never took the request.
 * @param {Request} request
 * @param {{ piFlags: string[], stdout: 1 | 2, showDialog: ShowDialog, onReply?: (reply: Reply) => void }} options
 */
export function callPi(request, { piFlags, stdout, showDialog, onReply }) {
  const subprocess = execa("pi", [...piFlags, "-e", EXTENSION, "--no-session", "-p", "/workflow-bridge"], {
    // pi would read a piped stdin to its end, as part of the prompt.
    stdio: ["ignore", stdout, 2],
    ipc: true,
    serialization: "json",
    buffer: false,
    reject: false,
    // Out of the terminal's reach, so that Ctrl+C comes to it once, from here. It ends when the channel closes.
    detached: process.platform !== "win32",
    cleanup: false,
  });
  const child = subprocess.nodeChildProcess;
  /** @param {ToPi["workflowBridge"]} workflowBridge */
  const tell = (workflowBridge) => child.connected && child.send({ workflowBridge }, () => {});
  /** @type {Map<number, AbortController>} */
  const dialogs = new Map();
  let wasReady = false;

  child.on("message", async (received) => {
    const message = /** @type {Partial<FromPi> | null} */ (received)?.workflowBridge;
    switch (message?.type) {
      case "ready":
        wasReady = true;
        return tell({ type: "request", request });
      case "dialog": {
        const closed = new AbortController();
        dialogs.set(message.id, closed);
        const text = await showDialog(message.dialog, closed.signal);
        dialogs.delete(message.id);
        return tell({ type: "answer", id: message.id, text });
      }
      case "close":
        return dialogs.get(message.id)?.abort();
      case "reply":
        return onReply?.(message.reply);
    }
  });

  const ended = subprocess.then(({ exitCode, signal, code }) => {
    for (const closed of dialogs.values()) closed.abort();
    if (signal) return { exitCode: 128 + constants.signals[signal], problem: undefined };
    if (wasReady) return { exitCode: exitCode ?? 1, problem: undefined };
    return { exitCode: 2, problem: code === "ENOENT" ? NO_PI : didNotStart(code ?? `exit code ${exitCode}`) };
  });
  return {
    ended,
    /** @param {NodeJS.Signals} signal */
    kill: (signal) => child.kill(signal),
  };
}
