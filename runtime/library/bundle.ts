// A workflow as one JSON file that can be handed on.
import { type Static, Type } from "typebox";
import { PERMISSIONS } from "../../policy/ceiling.ts";
import { WorkflowError } from "../common/errors.ts";
import { readJson } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { sha256 } from "../common/hash.ts";
import { parseScript, type Script } from "../script/parse.ts";
import { checkFileName } from "./saving.ts";

const KIND = "pi-workflow-bundle";
const Allowed = Type.Optional(Type.Boolean());

const BundleSchema = Type.Object({
  schemaVersion: Type.Literal(1),
  kind: Type.Literal(KIND),
  name: Type.String(),
  description: Type.String(),
  source: Type.String(),
  sourceHash: Type.String({ pattern: "^[0-9a-fA-F]{64}$" }),
  policy: Type.Object({
    permissions: Type.Optional(Type.Object({ write: Allowed, shell: Allowed, network: Allowed })),
    /** The --tools of the run that was exported. They are shown, and grant nothing. */
    tools: Type.Optional(Type.Array(Type.String())),
  }),
  tests: Type.Array(
    Type.Object({
      name: Type.String(),
      args: Type.Optional(Type.Unknown()),
      answers: Type.Optional(Type.Record(Type.String(), Type.Unknown())),
      expected: Type.Optional(Type.Unknown()),
    }),
  ),
});
export type Bundle = Static<typeof BundleSchema>;
const bundleFormat = new Format(BundleSchema);

type Asked = Bundle["policy"]["permissions"];
const spelledOut = (asked: Asked) => Object.fromEntries(PERMISSIONS.map((name) => [name, asked?.[name] === true]));

export function bundleOf({ meta, source, hash }: Script, tests: Bundle["tests"] = [], tools?: string[]): Bundle {
  checkFileName(meta.name);
  const { name, description } = meta;
  const policy = { permissions: spelledOut(meta.pi.permissions), tools };
  return { schemaVersion: 1, kind: KIND, name, description, source, sourceHash: hash, policy, tests };
}

/** The hash covers the source, and the source vouches for every field that speaks of it. */
export function readBundle(path: string): { bundle: Bundle; script: Script } {
  const value = readJson(path);
  if (value === undefined) throw new WorkflowError("not_found", `There is no file ${path}.`);
  const bundle = bundleFormat.parse(value, "invalid_file", path);
  const altered = (problem: string) =>
    new WorkflowError("invalid_file", `${path} was altered after its export: ${problem}. Export it again.`);
  if (sha256(bundle.source) !== bundle.sourceHash.toLowerCase()) throw altered("source does not match sourceHash");
  checkFileName(bundle.name.trim());

  const script = parseScript(bundle.source, `${path} (source)`);
  const { name, description, pi } = script.meta;
  const repeated = {
    name: [bundle.name.trim(), name],
    description: [bundle.description.trim(), description.trim()],
    "policy.permissions": [spelledOut(bundle.policy.permissions), spelledOut(pi.permissions)],
  };
  for (const [field, pair] of Object.entries(repeated)) {
    const [stated, actual] = pair.map((value) => JSON.stringify(value).normalize());
    if (stated !== actual) throw altered(`${field} is ${stated}, but the source has ${actual}`);
  }
  return { bundle, script };
}
