import { isAbsolute, resolve } from "node:path";
import { look } from "../../workspace/git.ts";

/** Where a run worked. */
interface Place {
  project: string;
  commit?: string | undefined;
}

/** The project, and what it was cloned from. */
async function namesOf(project: string): Promise<string[]> {
  const origin = await look(["config", "remote.origin.url"], project).catch(() => "");
  return origin ? [project, isAbsolute(origin) ? resolve(origin) : origin] : [project];
}

/**
 * Gives the test for whether an earlier run worked in the project's repository, at whatever path. A first commit would
 * name a repository too, but takes a walk through all its history, and a shallow clone lacks it.
 */
export function sameRepositoryAs(project: string): (other: Place) => Promise<boolean> {
  const known = new Map<string, Promise<boolean>>();
  async function test({ project: other, commit }: Place): Promise<boolean> {
    if (other === project) return true;
    // Unlike a look at the commit itself, this fetches nothing in a partial clone.
    const has = ["rev-list", "--no-walk", "--missing=allow-any", "--end-of-options", `${commit}`, "--"];
    if (commit && (await look(has, project).catch(() => "")) === commit) return true;
    const [ours, theirs] = await Promise.all([namesOf(project), namesOf(other)]);
    return ours.some((name) => theirs.includes(name));
  }
  return (other) => {
    const key = `${other.commit} ${other.project}`;
    if (!known.has(key)) known.set(key, test(other));
    return known.get(key) as Promise<boolean>;
  };
}
