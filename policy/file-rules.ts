// The user's patterns for files, from the policies and from Claude Code's settings, as globs on absolute paths.
import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, posix, resolve, sep } from "node:path";
import { type Static, Type } from "typebox";
import { readJson } from "../runtime/common/files.ts";
import { Format } from "../runtime/common/format.ts";

/** `source` names the rule and its file, for whoever is refused. */
const Rules = Type.Array(Type.Object({ glob: Type.String(), source: Type.String() }));
export const FileRulesSchema = Type.Object({
  deny: Rules,
  /** They may be read, but not changed. */
  unwritable: Rules,
  /** They are not judged as secrets. `deny` still holds. */
  allow: Rules,
});
export type FileRules = Static<typeof FileRulesSchema>;
export type FileRule = FileRules["deny"][number];

export const withSlashes = (path: string): string => path.replaceAll(sep, "/");
const literally = (folder: string) => withSlashes(folder).replace(/[\\*?[\]{}]/g, "\\$&");
const below = (folder: string, pattern: string) => posix.join(literally(folder), pattern).replace(/(?<=.)\/$/, "");

/** The project, and the folders above it up to its repository's root. */
function upToRepository(project: string): string[] {
  const folders = [project];
  for (let folder = project; !existsSync(join(folder, ".git")); folders.push(folder)) {
    if (dirname(folder) === folder) return [project];
    folder = dirname(folder);
  }
  return folders;
}

/** As in .gitignore: a bare name counts at any depth, and any other pattern starts at `base`. */
function globOf(pattern: string, base: string): string {
  if (pattern.startsWith("//")) return below("/", pattern);
  if (pattern.startsWith("~/")) return below(homedir(), pattern.slice(2));
  const isAnchored = /\/./.test(pattern) && !pattern.startsWith("**/");
  return isAnchored ? below(base, pattern) : below(upToRepository(base).at(-1) ?? base, `**/${pattern}`);
}

/** Whoever writes /home/me/app/x means that file, and /x the project's. Each spelling covers both. */
export const rulesOf = (patterns: readonly string[] = [], project: string, file: string): FileRule[] =>
  patterns.flatMap((pattern) =>
    [pattern, ...(pattern.startsWith(`${withSlashes(project)}/`) ? [`/${pattern}`] : [])].map((spelling) => ({
      glob: globOf(spelling, project),
      source: `"${pattern}" in ${file}`,
    })),
  );

export const claudeHomes = (): string[] =>
  [process.env.CLAUDE_CONFIG_DIR || [], join(homedir(), ".claude")].flat().map((dir) => resolve(dir));

const MANAGED_CLAUDE_FOLDER =
  { darwin: "/Library/Application Support/ClaudeCode", win32: "C:\\Program Files\\ClaudeCode" }[
    process.platform as string
  ] ?? "/etc/claude-code";

const claudeFormat = new Format(
  Type.Object({ permissions: Type.Optional(Type.Object({ deny: Type.Optional(Type.Array(Type.String())) })) }),
);

/** Throws if one of the files cannot be read, as it may deny anything. */
export function claudeRules(project: string): Pick<FileRules, "deny" | "unwritable"> {
  const inProject = upToRepository(project).flatMap((base) =>
    ["settings.json", "settings.local.json"].map((name) => ({ file: join(base, ".claude", name), base })),
  );
  const users = [
    join(MANAGED_CLAUDE_FOLDER, "managed-settings.json"),
    ...claudeHomes().map((home) => join(home, "settings.json")),
  ];
  const rules: Pick<FileRules, "deny" | "unwritable"> = { deny: [], unwritable: [] };
  for (const { file, base } of [...users.map((file) => ({ file, base: project })), ...inProject]) {
    if (!statSync(file, { throwIfNoEntry: false })?.size) continue;
    for (const entry of claudeFormat.parse(readJson(file), "invalid_file", file).permissions?.deny ?? []) {
      const [, tool, pattern] = /^(Read|Edit|Write)\s*\(\s*([^!\s].*?)\s*\)$/i.exec(entry.trim()) ?? [];
      if (!tool || !pattern) continue;
      const list = tool.toLowerCase() === "read" ? rules.deny : rules.unwritable;
      // ./.env and secrets/** are written for the project's own, and a denial is safer too wide than too narrow.
      const spellings = [pattern, ...(/^(\.\/)?[^/]+(\/\*\*)?$/.test(pattern) ? [`**/${pattern}`] : [])];
      list.push(
        ...spellings.map((spelling) => ({ glob: globOf(spelling, base), source: `${entry.trim()} in ${file}` })),
      );
    }
  }
  return rules;
}
