// The project's files as agent.report() needs them: their lines whatever their encoding, behind the agents' guard.
import { accessSync, closeSync, constants, existsSync, openSync, readFileSync, readSync, statSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Bounds } from "../../policy/paths.ts";
import { isBinary } from "../common/files.ts";
import { checkFile } from "./withheld.ts";

const START_BYTES = 8000;

/** Paths start at the project. */
export interface Sources {
  mayRead(path: string): Promise<boolean>;
  /** Undefined if there is no such file. */
  read(path: string): Promise<string | undefined>;
  /** It is there, but an agent's `read` fails on it. */
  isUnreadable(path: string): Promise<boolean>;
}

function startsAsText(file: string): boolean {
  const [descriptor, start] = [openSync(file, "r"), Buffer.allocUnsafe(START_BYTES)];
  try {
    return !isBinary(start.toString("utf8", 0, readSync(descriptor, start)));
  } finally {
    closeSync(descriptor);
  }
}

export function sourcesIn(bounds: Bounds): Sources {
  /** The promised calls take several times the CPU, so these give way instead. */
  async function fileAt(path: string): Promise<string | undefined> {
    const file = await nextTurn(join(bounds.root, path));
    return existsSync(file) && statSync(file).isFile() ? file : undefined;
  }
  const isAllowed = (file: string) =>
    checkFile(file, "read", bounds).then(
      () => true,
      () => false,
    );
  function isOpen(file: string): boolean {
    try {
      accessSync(file, constants.R_OK);
      return true;
    } catch {
      return !existsSync(file);
    }
  }
  return {
    mayRead: async (path) => isOpen(join(bounds.root, path)) && isAllowed(join(bounds.root, path)),
    read: (path) => fileAt(path).then((file) => file && readFileSync(file, "utf8")),
    async isUnreadable(path) {
      const file = await fileAt(path);
      return file !== undefined && !(isOpen(file) && startsAsText(file)) && isAllowed(file);
    },
  };
}
