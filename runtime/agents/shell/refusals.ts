// What a failed command lacked, as far as its output names it. Linux gives no record of what a sandbox refused.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { type Lacking, REFUSAL_MARK } from "../../../policy/lacking.ts";
import { isInside, realLocation } from "../../../policy/paths.ts";
import { hasSecretName } from "../../../policy/secret-names.ts";
import { someOf } from "../../common/text.ts";
import { isVisible, type View } from "./view.ts";

const MAX_NAMES = 200;
const NO_NETWORK =
  /\b(ENOTFOUND|EAI_AGAIN|ENETUNREACH|ECONNREFUSED)\b|not resolve host|in name resolution|network is unreachable|connection refused|blocked.by.(network.)?allowlist/i;

interface Circumstances {
  withheld: readonly string[];
  /** Absent with no sandbox. */
  view: View | undefined;
  /** The user's folder that the command's own is a copy of, or is. */
  folder: string;
  agentDir: string;
}

export interface Refusals {
  /** For the agent, the script and the user. It is empty if nothing was found. */
  note: string;
  /** The part that a person can be asked to allow. */
  lacking: Lacking | undefined;
}

const distinct = (names: string[] | null) => [...new Set(names)].slice(0, MAX_NAMES);

function hiddenPathsIn(text: string, view: View): string[] {
  const named = distinct(text.match(/(?<=^|[\s'"`‘(=[]|file:\/\/)\/[^\s'"`’:,;()<>[\]\0]+/gm));
  const reals = named
    .map((path) => path.replace(/\.+$/, ""))
    .filter((path) => existsSync(path))
    .map((path) => realLocation(path));
  const inView = [...view.writable, ...view.shown];
  // Output is full of the folders above its own, and /dev and /proc are there.
  return distinct(reals).filter(
    (path) =>
      !isVisible(path, view) &&
      !inView.some((folder) => isInside(path, folder)) &&
      !/^\/(dev|proc|sys|tmp$)/.test(path),
  );
}

/** `text` is the command and the end of its output. */
export function refusalsIn(text: string, { withheld, view, folder, agentDir }: Circumstances): Refusals {
  const words = new Set(text.match(/\w+/g));
  const env = withheld.filter((name) => words.has(name) && /[A-Z_].*[A-Z_].*[A-Z_]/.test(name));
  const paths = view ? hiddenPathsIn(text, view) : [];
  const names = distinct(
    (text.match(/[\w./-]+/g) ?? [])
      .map((word) => basename(word).replace(/\.+$/, ""))
      .filter((name) => name.includes(".") && hasSecretName(name)),
  );
  const secrets = names.filter((name) => existsSync(join(folder, name)) && !isPresent(name));
  function isPresent(name: string) {
    return view === undefined ? false : view.original === undefined && isVisible(join(folder, name), view);
  }
  const isOfferable = (path: string) =>
    !hasSecretName(path) &&
    !isInside(realLocation(agentDir), path) &&
    !isInside(path, homedir()) &&
    !(view?.original && (isInside(view.original, path) || isInside(path, view.original)));
  const read = paths.filter(isOfferable);
  const lines = [
    env.length > 0 && `These variables were withheld: ${someOf(env, 10)}. "env" passes them.`,
    paths.length > 0 && `The sandbox hid ${someOf(paths)}. "sandbox": { "read" } shows a folder.`,
    secrets.length > 0 &&
      `These may be withheld as secrets: ${someOf(secrets)}. "files": { "allow" } gives such a file, and "worktree": { "copy" } an ignored one.`,
    view &&
      /EROFS|read-only file system/i.test(text) &&
      "The sandbox lets a command write only its own files and $TMPDIR.",
    view &&
      NO_NETWORK.test(text) &&
      'The sandbox reaches only the hosts in "networkAllowlist", this machine included, in a run that has the network permission.',
  ].filter((line) => typeof line === "string");
  return {
    note: lines.length > 0 ? `${REFUSAL_MARK} ${lines.join(" ")}` : "",
    lacking: env.length + read.length > 0 ? { env, read } : undefined,
  };
}
