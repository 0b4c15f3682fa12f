// Where a project lies in its repository. The baseline is at the root, so a finding is the same from every folder.
import { relative, sep } from "node:path";
import { WorkflowError } from "../common/errors.ts";
import { repositoryOf } from "../common/paths.ts";
import { look } from "../workspace/git.ts";

/** `prefix` is empty, or a path that ends with a slash. */
export function rootOf(project: string): { top: string; prefix: string } {
  const top = repositoryOf(project) ?? project;
  return {
    top,
    prefix: relative(top, project)
      .replaceAll(sep, "/")
      .replace(/(?<=.)$/, "/"),
  };
}

const hashOf = async (revision: string, project: string) =>
  /^[0-9a-f]+$/.exec(
    await look(["rev-parse", "--quiet", "--verify", "--end-of-options", `${revision}^{commit}`], project, [1, 128]),
  )?.[0];

/** Undefined outside a repository, and before its first commit. */
export const headOf = (project: string): Promise<string | undefined> => hashOf("HEAD", project);

export async function commitOf(revision: string, project: string): Promise<string> {
  const commit = await hashOf(revision, project);
  if (!commit) throw new WorkflowError("not_found", `There is no commit, branch or tag "${revision}".`);
  return commit;
}

/** Undefined if the commit has no such file. */
export async function textAt(commit: string, path: string, project: string): Promise<string | undefined> {
  const listed = await look(["ls-tree", "-z", commit, "--", `:(literal)${path}`], project);
  const blob = /^100\d+ blob (\w+)\t[^\0]*\0$/.exec(listed)?.[1];
  return blob && look(["cat-file", "blob", blob], project);
}
