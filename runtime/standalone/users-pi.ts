// The pi that a launch starts. Only it can tell the user's models, as their extensions have a say in those.
import { accessSync, constants, realpathSync, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { batched } from "../agents/host-protocol.ts";
import { type PiCommand, PiProcess } from "../agents/pi-process.ts";
import { Deadline } from "../common/deadline.ts";
import { WorkflowError } from "../common/errors.ts";
import { type FromUsersPi, type Greeting, SERVE_COMMAND, type ToUsersPi, unwrap, wrap } from "./protocol.ts";

const EXTENSION = fileURLToPath(new URL("../loader/serving.ts", import.meta.url));
/** For a program that has pi among its dependencies, beside this package. */
const SIBLINGS = fileURLToPath(new URL("../../../.bin", import.meta.url));
/** On Windows, npm's shim is a batch file, which cannot be given an IPC channel. Its script lies beside it. */
const NAMES =
  process.platform === "win32" ? ["pi.exe", "node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js"] : ["pi"];
/** It may have to install a project's packages first. */
const BOOT_LIMIT_MS = 600_000;

export const NO_PI =
  "A launch needs the pi coding agent, and there is no `pi` on the PATH. Install it with " +
  "`npm install -g @earendil-works/pi-coding-agent`. Then start `pi` and type /login to set up a model.";

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** A script is given to Node directly, so that it gets the flags of an agent host. */
export function findPi(): Pick<PiCommand, "execPath" | "piArguments"> | undefined {
  const folders = [...(process.env.PATH ?? "").split(delimiter).filter(Boolean), SIBLINGS];
  const found = folders.flatMap((folder) => NAMES.map((name) => join(folder, name))).find(isProgram);
  if (!found) return undefined;
  const real = realpathSync(found);
  return /\.[cm]?js$/.test(real)
    ? { execPath: process.execPath, piArguments: [real] }
    : { execPath: found, piArguments: [] };
}

export interface PiRequest extends PiCommand {
  trustFlag: boolean | undefined;
  /** Gets what pi and its extensions say while they start. */
  warn(text: string): void;
}

export class UsersPi {
  readonly process: PiProcess;
  /** Rejects with the reason if it does not start. */
  readonly greeting: Promise<Greeting>;
  readonly send: (message: ToUsersPi) => void;
  hasGreeted = false;
  onMessage: (message: FromUsersPi) => void = () => {};

  constructor({ trustFlag, warn, ...command }: PiRequest) {
    const trust = trustFlag === undefined ? [] : [trustFlag ? "--approve" : "--no-approve"];
    const words = [...trust, "--no-prompt-templates", "--no-themes", "--no-session", "-e", EXTENSION];
    // pi would read an open stdin to its end, as part of the prompt.
    this.process = new PiProcess(command, [...words, "-p", `/${SERVE_COMMAND}`], "ignore");
    const { child, exited } = this.process;
    this.send = batched((messages) => child.connected && child.send(wrap(messages), () => {}));

    const { promise, resolve, reject } = Promise.withResolvers<Greeting>();
    const boot = new Deadline(BOOT_LIMIT_MS, () => void this.process.stop());
    this.greeting = promise.finally(() => boot.cancel());
    child.on("message", (received) => {
      for (const message of unwrap<FromUsersPi>(received)) {
        if (message.type === "refused") reject(new WorkflowError(message.failure.kind, message.failure.message));
        else if (message.type !== "greeting") this.onMessage(message);
        else {
          const said = this.process.takeStderr();
          if (said) warn(said);
          this.hasGreeted = true;
          resolve(message);
        }
      }
    });
    void exited.then((cause) => {
      if (this.hasGreeted) return;
      const advice = "Check that `pi` starts in this folder, and that it has a model.";
      reject(
        new WorkflowError(
          "host_lost",
          `pi did not start (${cause}). ${advice}\n${this.process.takeStderr()}`.trimEnd(),
        ),
      );
    });
  }
}
