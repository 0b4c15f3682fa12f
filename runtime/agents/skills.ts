// Agent Skills: a folder with a SKILL.md, whose text an agent gets if its call or its type names the skill.
import { existsSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { isInside, realLocation } from "../../policy/paths.ts";
import { messageOf } from "../common/errors.ts";
import { MIB, namesIn, readText } from "../common/files.ts";
import { sha256 } from "../common/hash.ts";
import type { Entry } from "./catalog.ts";

export interface Skill {
  name: string;
  path: string;
  text: string;
  /** Its real folder, if that has files which the text may speak of. */
  folder?: string | undefined;
}

const SKILL_FILE = "SKILL.md";
/** Collections sort their skills into categories. The limit also ends a loop of links. */
const MAX_DEPTH = 4;
const NOT_FOR_THE_AGENT = /^(\.|(skill|readme|licen[cs]e|changelog)(\.(md|txt))?$)/i;
const FRONTMATTER = /^\s*(?:<!--.*?-->\s*)?---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|$)/s;

/** `place` is a folder of skills, one skill's folder, or a skill's file. */
function skillFilesAt(place: string, depth = 0): string[] {
  const stats = existsSync(place) ? statSync(place) : undefined;
  if (!stats?.isDirectory()) return stats && depth <= 1 && /\.md$/i.test(place) ? [place] : [];
  const names = namesIn(place);
  const own = names.find((name) => name.toLowerCase() === SKILL_FILE.toLowerCase());
  if (own) return [join(place, own)];
  const inner = depth < MAX_DEPTH ? names.filter((name) => !name.startsWith(".") && name !== "node_modules") : [];
  return inner.flatMap((name) => skillFilesAt(join(place, name), depth + 1));
}

const hasOwnFolder = (path: string) => basename(path).toLowerCase() === SKILL_FILE.toLowerCase();
const nameByPlace = (path: string) =>
  hasOwnFolder(path) ? basename(dirname(path)) : basename(path).slice(0, -".md".length);

function readSkill(path: string): Entry<Skill> {
  try {
    // The text goes to a model and the folder is opened to it, so a link in a repository may lead only to another skill.
    const real = realpathSync(path);
    if (basename(real) !== basename(path)) throw new Error(`it is a symlink to a file that is no ${basename(path)}`);
    const written = (readText(real, { maxBytes: MIB }) ?? "").replace(/\r\n?/g, "\n");
    const [head = "", keys = ""] = FRONTMATTER.exec(written) ?? [];
    const text = written.slice(head.length).trim();
    if (!text) throw new Error("it has no instructions");
    const name = /^name:[ \t]*["']?([^\n"'#]*[^\s"'#])/m.exec(keys)?.[1] ?? nameByPlace(path);
    const folder = dirname(real);
    const hasFiles = hasOwnFolder(path) && namesIn(folder).some((file) => !NOT_FOR_THE_AGENT.test(file));
    if (hasFiles && isInside(folder, realLocation(homedir()))) throw new Error("its folder holds all your files");
    return { name, path, thing: { name, path, text, folder: hasFiles ? folder : undefined } };
  } catch (error) {
    return { name: nameByPlace(path), path, problem: `The skill ${path} cannot be used: ${messageOf(error)}` };
  }
}

/** A skill goes by its `name`, and failing that by its folder's. */
export function skillsAt(place: string): Entry<Skill>[] {
  const files = skillFilesAt(place);
  const found = files.map(readSkill);
  return [...found, ...found.map((entry, index) => ({ ...entry, name: nameByPlace(files[index] as string) }))];
}

/** What a fingerprint or a consent covers of them. Where a skill lies changes no answer. */
export const identitiesOf = (skills: readonly Skill[]): string[] | undefined =>
  skills.length > 0 ? skills.map(({ name, text }) => sha256(`${name}\n${text}`)) : undefined;

export function instructionsOf({ name, path, text, folder }: Skill): string {
  const where = folder ? `Its files are in ${folder}, where its relative paths start. You cannot change them.\n\n` : "";
  const body = text.replaceAll(/\$\{CLAUDE_SKILL_DIR\}/g, () => folder ?? dirname(path));
  return `Follow this skill where it applies.\n<skill name=${JSON.stringify(name)}>\n${where}${body}\n</skill>`;
}
