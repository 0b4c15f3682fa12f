// The questions that come before a file is written.
import { createPatch } from "diff";
import { Declined, messageOf, WorkflowError } from "../../common/errors.ts";
import { readText } from "../../common/files.ts";
import { clip, count } from "../../common/text.ts";
import { isLegacy, Library } from "../../library/discovery.ts";
import type { Places } from "../../library/places.ts";
import { type Scope, savedPathOf, writeShared } from "../../library/saving.ts";
import type { Script } from "../../script/parse.ts";
import { printableLine } from "../../ui/text.ts";
import type { Flags } from "../line.ts";
import type { Session } from "../session.ts";

const MAX_COMPARED_LINES = 4000;
const MAX_SHOWN_LINES = 40;

const declined = () => new Declined("Nothing was changed.");

/** Throws if the person says no. False if nobody could be asked. */
export async function offerToCancel(question: string, details: string[], { io }: Session): Promise<boolean> {
  const agrees = await io.confirm(printableLine(question), details.join("\n"));
  if (agrees === false) throw declined();
  return agrees === true;
}

/** Throws unless the person agrees. Where nobody can be asked, --yes agrees. */
export async function confirm(question: string, details: string[], flags: Flags, session: Session): Promise<void> {
  if ((await offerToCancel(question, details, session)) || flags.has("yes")) return;
  const fix = "There is no UI to ask in, so nothing was changed. To agree, add --yes.";
  throw new WorkflowError("not_approved", [question, ...details, fix].join("\n"));
}

export function scopeFlagOf(flags: Flags): Scope | undefined {
  const [scope, other] = (["project", "user"] as const).filter((name) => flags.has(name));
  if (other) throw new WorkflowError("usage", "Give --project or --user, not both.");
  return scope;
}

/** The flag's scope, or the person's choice. Undefined if there is neither a flag nor anybody to ask. */
export async function offerScope(question: string, flags: Flags, { places, io }: Session): Promise<Scope | undefined> {
  const given = scopeFlagOf(flags);
  if (given) return given;
  const choices = new Map<string, Scope>([["Save for me, in every project", "user"]]);
  if (places.isTrusted) choices.set("Save in this project", "project");
  const chosen = await io.choose(question, [...choices.keys(), "Do not save"]);
  if (chosen === undefined) return undefined;
  const scope = choices.get(chosen ?? "");
  if (!scope) throw declined();
  return scope;
}

export async function chooseScope(question: string, flags: Flags, session: Session): Promise<Scope> {
  const scope = await offerScope(question, flags, session);
  if (!scope) throw new WorkflowError("usage", "Give --project or --user.");
  return scope;
}

function describeDifference(path: string, before: string, after: string): string[] {
  const [old = "", fresh = ""] = [before, after].map((text) => text.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n"));
  if (old === fresh) return ["Only the line endings or the byte order mark differ."];
  // Comparing takes the square of the length.
  if (`${old}${fresh}`.split("\n").length > MAX_COMPARED_LINES) return ["The two are too long to compare here."];
  const patch = createPatch(path, old, fresh, "", "", { context: 2 }).trimEnd().split("\n");
  const lines = patch.slice(patch.findIndex((line) => line.startsWith("@@")));
  const more = lines.length > MAX_SHOWN_LINES ? [`… and ${count(lines.length - MAX_SHOWN_LINES, "more line")}`] : [];
  return [...lines.slice(0, MAX_SHOWN_LINES).map((line) => clip(line, 200)), ...more];
}

interface Draft {
  path: string;
  content: string;
  /** Asked, with `details`, even if nothing is replaced. */
  question?: string | undefined;
  details?: string[] | undefined;
  /** Where nobody can be asked, `question` needs no --yes. */
  isHarmless?: boolean;
}

/** Writes a file. One that differs is replaced only after its changes were shown. False if it was there already. */
export async function writeReviewed(draft: Draft, flags: Flags, session: Session) {
  const { path, content, question, details = [], isHarmless } = draft;
  const read = () => readText(path, { keepBom: true });
  const before = read();
  if (before === content) return false;
  if (before !== undefined) {
    await confirm(`Replace ${path}?`, [...details, ...describeDifference(path, before, content)], flags, session);
  } else if (question) {
    const facts = [...details, `It goes to ${path}`];
    await (isHarmless ? offerToCancel(question, facts, session) : confirm(question, facts, flags, session));
  }
  if (read() !== before) throw new WorkflowError("conflict", `${path} changed meanwhile, and is left as it is.`);
  writeShared(path, content);
  return true;
}

/** Whether the name now leads to the file, and what it led to before. */
function describeStanding(name: string, path: string, places: Places): string[] {
  const library = new Library(places);
  try {
    const { path: winner, warnings = [] } = library.find(name);
    const why = warnings.find((warning) => warning.startsWith(path));
    if (winner !== path) return [why ?? `Here ${winner} has the same name, and wins over it.`];
  } catch (error) {
    return [`Here its name leads to another file: ${messageOf(error)}`];
  }
  const shadows = library.list().workflows.find(({ script }) => script.path === path)?.shadows ?? [];
  return [
    ...shadows.map((other) => `It wins over ${other}${isLegacy(other) ? ", which you can now delete" : ""}.`),
    `To run it: /workflow run ${/\s/.test(name) ? `"${name}"` : name}`,
  ];
}

/** Saves a script under its name. Gives the lines that say what came of it. */
export async function saveScript(
  { meta: { name }, source }: Script,
  { scope, ...review }: Omit<Draft, "path" | "content"> & { scope: Scope },
  flags: Flags,
  session: Session,
): Promise<string[]> {
  const places = session.places;
  const path = savedPathOf(name, scope, places);
  const isNew = await writeReviewed({ path, content: source, ...review }, flags, session);
  return [
    isNew ? `Saved ${name} as ${path}` : `${name} is already saved as ${path}`,
    ...describeStanding(name, path, places),
  ];
}
