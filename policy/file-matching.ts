import { Minimatch } from "minimatch";
import { type FileRule, withSlashes } from "./file-rules.ts";

/** In any letter case, as macOS and Windows open the file by each. */
const OPTIONS = { dot: true, nocase: true, nocomment: true, nonegate: true, noext: true, platform: "linux" } as const;

const matchers = new Map<string, Minimatch[]>();

/** A rule covers what it names, and all below that. "a/**" covers the folder "a" too. */
function matchersOf(glob: string): Minimatch[] {
  const own = glob.replace(/(?<=.)\/\*\*$/, "");
  const known = matchers.get(glob) ?? [own, `${own}/**`].map((pattern) => new Minimatch(pattern, OPTIONS));
  matchers.set(glob, known);
  return known;
}

/** The first rule that covers one of the absolute paths. */
export const ruleCovering = (rules: readonly FileRule[], paths: readonly string[]): FileRule | undefined =>
  rules.find(({ glob }) => matchersOf(glob).some((one) => paths.some((path) => one.match(withSlashes(path)))));
