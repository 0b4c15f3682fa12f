// The files that no agent or script gets: those that a rule denies, and the secrets that git does not track.
import { createReadStream, lstatSync, type Stats, statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { FileRule } from "../../policy/file-rules.ts";
import { type Access, type Bounds, checkPath, isGitFolder, realLocation } from "../../policy/paths.ts";
import { hasSecretName, isDependency } from "../../policy/secret-names.ts";
import { WorkflowError } from "../common/errors.ts";
import { MIB } from "../common/files.ts";
import { lazy } from "../common/lazy.ts";
import { encodeNames, onDisk, pathFrom, someNames } from "./names.ts";
import { isTracked, repositoryOf, trackedIn } from "./tracked.ts";

const loadMatching = lazy(() => import("../../policy/file-matching.ts"));
const loadScanner = lazy(() => import("../../policy/secret-text.ts"));

/** The scanner reads about 30 MB a second. Of a larger file, such as a log, a tool has only what it shows scanned. */
const SCANNED_WHOLE_BYTES = 4 * MIB;
/** More than the longest private key, so that none is cut in two. */
const OVERLAP = 16_384;
const MAX_VERDICTS = 50_000;
const HOW_TO_ALLOW = "The user can allow a secret with files.allow in workflow-policy.json.";

export type FileBounds = Pick<Bounds, "root" | "standsFor" | "files">;

const named = (file: string) => (file.isWellFormed() ? file : encodeNames(file));

const verdicts = new Map<string, Promise<string | undefined>>();

async function scan(file: string): Promise<string | undefined> {
  const { credentialIn } = await loadScanner();
  let before = "";
  for await (const chunk of createReadStream(named(file), { encoding: "utf8", highWaterMark: MIB })) {
    const found = await credentialIn(before + chunk, file);
    if (found) return found;
    before = chunk.slice(-OVERLAP);
  }
  return undefined;
}

function credentialInFile(file: string, { ino, size, ctimeMs }: Stats): Promise<string | undefined> {
  if (verdicts.size > MAX_VERDICTS) verdicts.clear();
  const key = `${ino} ${size} ${ctimeMs} ${file}`;
  // What we cannot open, no tool can.
  const verdict = verdicts.get(key) ?? scan(file).catch((error) => (error.syscall ? undefined : Promise.reject(error)));
  verdicts.set(key, verdict);
  return verdict;
}

/** A file as it was named and as its symlinks lead, each from the root. */
function waysTo(path: string, { root }: FileBounds): { real: string; ways: string[] } {
  const [real, realRoot] = [realLocation(path), realLocation(root)];
  const written = pathFrom(path.startsWith(realRoot) ? realRoot : root, path);
  return { real, ways: [...new Set([written, pathFrom(realRoot, real)])] };
}

/** Rules speak of the user's checkout, also where the agent has a copy. */
async function ruleFor(rules: FileRule[] = [], ways: string[], { root, standsFor = root }: FileBounds) {
  if (rules.length === 0) return undefined;
  const paths = ways.map((way) => resolve(standsFor, way));
  return (await loadMatching()).ruleCovering(rules, paths);
}

/** Whether the file could be a secret at all. A worktree has none: its snapshot left them out. */
async function isJudged(real: string, ways: string[], bounds: FileBounds): Promise<boolean> {
  if (bounds.standsFor !== undefined || ways.every(isDependency)) return false;
  return !(await isTracked(real)) && !(await ruleFor(bounds.files?.allow, ways, bounds));
}

export async function whyDenied(ways: string[], access: Access, bounds: FileBounds): Promise<string | undefined> {
  const denial = await ruleFor(bounds.files?.deny, ways, bounds);
  if (denial) return `is denied by ${denial.source}.`;
  const lock = access === "write" ? await ruleFor(bounds.files?.unwritable, ways, bounds) : undefined;
  return lock && `may not be changed, by ${lock.source}.`;
}

/** By the rules alone. `way` starts at the root, and need not exist. */
export const isDenied = async (way: string, access: Access, bounds: FileBounds): Promise<boolean> =>
  (await whyDenied([way], access, bounds)) !== undefined;

export const isAllowed = async (way: string, bounds: FileBounds): Promise<boolean> =>
  (await ruleFor(bounds.files?.allow, [way], bounds)) !== undefined;

/** The rest of a sentence that starts with the file's name, or undefined if the file may be had. */
export async function whyWithheld(
  path: string,
  access: Access,
  bounds: FileBounds,
  maxScannedBytes = SCANNED_WHOLE_BYTES,
): Promise<string | undefined> {
  const { real, ways } = waysTo(path, bounds);
  const denial = await whyDenied(ways, access, bounds);
  if (denial) return denial;
  if (ways.some((way) => way.split("/").some(isGitFolder)))
    return "is inside .git, where tokens are kept. The git tool shows the history.";
  const stats = statSync(named(real), { throwIfNoEntry: false });
  if (!stats?.isFile() || !(await isJudged(real, ways, bounds))) return undefined;
  if (ways.some(hasSecretName))
    return `is withheld: git does not track it, and its name is that of a secret. ${HOW_TO_ALLOW}`;
  const credential = stats.size <= maxScannedBytes && (await credentialInFile(real, stats));
  return credential ? `is withheld: git does not track it, and it holds ${credential}. ${HOW_TO_ALLOW}` : undefined;
}

const refusal = (path: string, why: string) => new WorkflowError("policy_denied", `${path} ${why}`);

/** Throws unless the absolute `path` is within bounds, and is not withheld. */
export async function checkFile(path: string, access: Access, bounds: Bounds): Promise<void> {
  checkPath(path, access, bounds);
  // An edit shows the lines around it, wherever in the file they are.
  const why = await whyWithheld(path, access, bounds, access === "write" ? Number.POSITIVE_INFINITY : undefined);
  if (why) throw refusal(path, why);
}

/** For a file that has passed `checkFile`. If it was too large for that to scan, this throws for a part with a credential. */
export async function checkerOfParts(path: string, bounds: FileBounds) {
  const { real, ways } = waysTo(path, bounds);
  // If it is missing, pi has read it by another spelling.
  const size = statSync(real, { throwIfNoEntry: false })?.size ?? Number.POSITIVE_INFINITY;
  if (size <= SCANNED_WHOLE_BYTES || !(await isJudged(real, ways, bounds))) return undefined;
  return async (text: string): Promise<void> => {
    const credential = await (await loadScanner()).credentialIn(text, real);
    if (credential) throw refusal(path, `holds ${credential} in this part. Read another. ${HOW_TO_ALLOW}`);
  };
}

/** Those of the files, named from `top`, that are withheld. A link is judged as a link: what it leads to has its own turn. */
export async function withheldAmong(
  top: string,
  files: readonly string[],
  bounds: FileBounds,
  maxScannedBytes = Number.POSITIVE_INFINITY,
): Promise<string[]> {
  const withheld: string[] = [];
  const [root, realTop] = [realLocation(bounds.root), realLocation(top)];
  const repository = bounds.standsFor ? undefined : repositoryOf(realTop);
  const tracked = repository ? await trackedIn(repository) : new Set();
  const prefix = repository ? pathFrom(repository, realTop).replace(/(?<=.)$/, "/") : "";
  for (const file of files) {
    const path = join(top, file);
    const mayBeSecret =
      !bounds.standsFor &&
      !tracked.has(prefix + file) &&
      lstatSync(onDisk(top, file), { throwIfNoEntry: false })?.isFile();
    const why = mayBeSecret
      ? await whyWithheld(path, "read", bounds, maxScannedBytes)
      : bounds.files?.deny.length && (await whyDenied([pathFrom(root, join(realTop, file))], "read", bounds));
    if (why) withheld.push(file);
  }
  return withheld;
}

export const describeWithheld = (files: string[]): string =>
  `These are secret or denied, so the run goes without them: ${someNames(files)}. ${HOW_TO_ALLOW}`;
