// Where a workflow may be written, and the writing.
import { lstatSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { isInside, realLocation } from "../../policy/paths.ts";
import { WorkflowError } from "../common/errors.ts";
import { namesIn, writeAtomic, writing } from "../common/files.ts";
import { clip } from "../common/text.ts";
import { isLegacy, isPath, keyOf, refuseEscape, stemOf } from "./discovery.ts";
import { BUNDLED, foldersOf, type Places, projectFolders, type WorkflowFolder } from "./places.ts";

export type Scope = "project" | "user";

const MAX_NAME_BYTES = 200;
/** What some system that a team may check the file out on does not allow, and what discovery would pass over. */
const UNFIT_NAME = /[<>:"|?*\p{Cc}\p{Cf}\p{Cs}]|^[.-]|\.$|^(con|prn|aux|nul|com\d|lpt\d)$/iu;

export function checkFileName(name: string): void {
  if (!isPath(name) && !UNFIT_NAME.test(name) && Buffer.byteLength(name) <= MAX_NAME_BYTES) return;
  throw new WorkflowError(
    "invalid_script",
    `The name ${JSON.stringify(clip(name, 80))} is a path, or cannot be a file's name. ` +
      'Give meta.name letters, digits, "-" and "_".',
  );
}

const untrusted = ({ project }: Places) =>
  new WorkflowError("policy_denied", `The project ${project} is not trusted. Trust it, or start pi with --approve.`);

const ownFolders = (places: Places) =>
  foldersOf("workflows", { ...places, isTrusted: false }).leading.filter(({ origin }) => origin === "user");

/** The file that holds, or would hold, the workflow of this name. */
export function savedPathOf(name: string, scope: Scope, places: Places): string {
  checkFileName(name);
  if (scope === "project" && !places.isTrusted) throw untrusted(places);
  const folder = (scope === "project" ? projectFolders("workflows", places) : ownFolders(places))[0] as WorkflowFolder;
  refuseEscape(folder);
  // Beside Audit.mjs, a new audit.js would be a duplicate.
  const taken = namesIn(folder.path).find((file) => /\.m?js$/i.test(file) && keyOf(stemOf(file)) === keyOf(name));
  return join(folder.path, taken ?? `${name}.js`);
}

/** Where a script really lies, if it is the user's own or in a trusted project. */
export function editablePathOf(path: string, places: Places): string {
  const real = realLocation(path);
  const isIn = (folder: string) => isInside(realLocation(folder), real);
  const refuse = (why: string) => new WorkflowError("policy_denied", `${path} ${why}`);
  if (isLegacy(path)) throw refuse("is legacy JSON. To turn it into a script, run it and then use /workflow save.");
  if (isIn(BUNDLED)) throw refuse("is bundled, and is never changed. Copy it into your own workflows first.");
  const own = ownFolders(places);
  if (own.some((folder) => isIn(folder.path))) return real;
  if (!isIn(places.project)) throw refuse(`is neither in this project nor in ${own[0]?.path}.`);
  if (!places.isTrusted) throw untrusted(places);
  return real;
}

/** For files that people share and edit: they get the usual permissions, or keep those that they have. */
export function writeShared(path: string, content: string): void {
  const existing = writing(path, () => {
    mkdirSync(dirname(path), { recursive: true });
    return lstatSync(path, { throwIfNoEntry: false });
  });
  writeAtomic(path, content, existing?.isFile() ? existing.mode : 0o666);
}
