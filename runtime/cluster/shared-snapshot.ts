// The run's side of its code's travels: what workers fetch, and what they send back.
import { join, relative } from "node:path";
import { isInside, realLocation, secretsOf } from "../../policy/paths.ts";
import { WorkflowError } from "../common/errors.ts";
import { readText } from "../common/files.ts";
import { sha256 } from "../common/hash.ts";
import type { Base } from "../workspace/base.ts";
import { entriesOf, git, gitBytes, inputOf } from "../workspace/git.ts";
import { decodeNames, pathFrom } from "../workspace/names.ts";
import { homeDirIn } from "../workspace/repositories.ts";
import { Trees } from "../workspace/trees.ts";
import { isDenied } from "../workspace/withheld.ts";
import { admitTree, checkSize, checkTree, MAX_CHANGE_BYTES, MAX_TREE_BYTES, packBetween, packOf } from "./packs.ts";
import { CARRIED_SETTINGS, type Manifest, type Part } from "./protocol.ts";

/** A snapshot as workers know it. */
export interface Description {
  id: string;
  manifest: Buffer;
  /** Those of the files, of HEAD and of what is staged. No history travels. */
  objects: string[];
}

const pathIn = (indexRow: string) => indexRow.slice(indexRow.indexOf("\t") + 1);

/** HEAD and the index as they travel. Where git tracks a denied file, a commit without it takes the place of HEAD. */
async function withoutDenied({ fact: { commit }, checkout: { top }, bounds }: Base, trees: Trees, index: Buffer) {
  const rows = entriesOf(decodeNames(index));
  if (!bounds.files?.deny.length) return { commit, rows };
  const committed = entriesOf(await git(["ls-tree", "-r", "-z", "--name-only", commit], trees.options()));
  const denied = new Set<string>();
  for (const path of new Set([...committed, ...rows.map(pathIn)]))
    if (await isDenied(pathFrom(bounds.root, join(top, path)), "read", bounds)) denied.add(path);
  if (denied.size === 0) return { commit, rows };
  const tree = await trees.withEntries(commit, new Map([...denied].map((path) => [path, undefined])));
  const who = "pi workflow <agent@localhost> 0 +0000";
  const input = `tree ${tree}\nauthor ${who}\ncommitter ${who}\n\n${commit} without its denied files\n`;
  return {
    commit: await git(["hash-object", "-t", "commit", "-w", "--stdin"], { ...trees.options(), input }),
    rows: rows.filter((row) => !denied.has(pathIn(row))),
  };
}

/** Throws if the snapshot may not go to a cluster. */
export async function describeSnapshot(base: Base, agentDir: string): Promise<Description> {
  const { dir, fact, checkout } = base;
  const { tree, branch, prefix } = fact;
  const trees = new Trees(dir);
  const home = trees.options({ GIT_DIR: homeDirIn(dir) });
  const { commit, rows } = await withoutDenied(
    base,
    trees,
    (await gitBytes(["ls-files", "-z", "--stage"], home)).bytes,
  );
  const secrets = secretsOf(realLocation(agentDir))
    .filter((path) => isInside(checkout.top, path))
    .map((path) => relative(checkout.top, path));
  const [settings, reachable, committed] = await Promise.all([
    git(["config", "-z", "--get-regexp", CARRIED_SETTINGS], { ...home, accept: [1] }),
    git(["rev-list", "--objects", "--no-object-names", "--no-walk", commit, tree], trees.options()),
    secrets.length > 0 ? git(["ls-tree", "-z", "--name-only", commit, "--", ...secrets], trees.options()) : "",
    checkTree(tree, trees.options()),
  ]);
  const staged = rows.filter((row) => !row.startsWith("160000"));
  const tracked = [...entriesOf(committed), ...staged.map(pathIn)];
  const exposed = tracked.find((path) => secrets.includes(path));
  if (exposed) {
    const why = "holds pi's credentials or policy, and git tracks it, so it would go to the cluster";
    throw new WorkflowError("policy_denied", `${exposed} ${why}. Untrack it and commit, or run without a cluster.`);
  }
  const manifest: Manifest = {
    tree,
    commit,
    branch,
    prefix,
    index: Buffer.from(inputOf(rows)).toString("base64"),
    settings: Object.fromEntries(entriesOf(settings).map((entry) => entry.split("\n"))),
    excludes: readText(join(homeDirIn(dir), "info", "exclude")) ?? "",
  };
  const bytes = Buffer.from(JSON.stringify(manifest));
  const objects = [...new Set([...reachable.split("\n"), ...staged.map((row) => row.split(" ")[1] as string)])];
  return { id: sha256(bytes), manifest: bytes, objects };
}

export interface SharedSnapshot {
  description: Description;
  trees: Trees;
  baseTree: string;
  /** Stores a writer's change for good. Absent in a run that only reads. */
  keep: ((callId: string, from: string, to: string) => Promise<void>) | undefined;
}

export async function bytesOf(
  { description, trees, baseTree }: SharedSnapshot,
  part: Part,
  tree: string,
): Promise<Buffer> {
  if (part === "manifest") return description.manifest;
  const pack = await (part === "snapshot" ? packOf(trees, description.objects) : packBetween(trees, baseTree, tree));
  checkSize("The pack of the project's files and of HEAD", pack.length, MAX_TREE_BYTES);
  return pack;
}

export async function admitChange({ trees }: SharedSnapshot, tree: string, base64: string): Promise<void> {
  checkSize("The change", Buffer.byteLength(base64, "base64"), MAX_CHANGE_BYTES);
  await admitTree(trees, tree, Buffer.from(base64, "base64"));
}
