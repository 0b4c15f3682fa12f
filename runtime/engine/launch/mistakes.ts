// Mistakes that are valid JavaScript, and would otherwise show only when the agents have been paid.
import type { Property } from "acorn";
import { simple } from "acorn-walk";
import { PERMISSIONS, type Permission } from "../../../policy/ceiling.ts";
import { needOf } from "../../../policy/tools.ts";
import { clip, count } from "../../common/text.ts";
import { type CallSites, findCallSites } from "../../script/call-sites.ts";
import { keyOf } from "../../script/literal.ts";
import type { Script } from "../../script/parse.ts";
import { findShorthand } from "../../script/schema-shorthand.ts";
import { placeOf, sourceError } from "../../script/source-error.ts";
import { findUndefinedNames, type UndefinedName } from "../../script/undefined-names.ts";
import type { CallSpec } from "../call/call-spec.ts";
import { declaresNothing } from "./undeclared.ts";

const MAX_SHOWN = 8;

interface Mistake {
  offset: number;
  describe(): string;
}

const HOW_TO_USE = {
  write: 'tools: ["read", "edit", "write"]',
  shell: 'tools: ["read", "bash"]',
  network: 'tools: ["fetch_content"]',
};

const nameMistake = ({ name, offset, fix }: UndefinedName): Mistake => ({
  offset,
  describe: () => `${clip(name, 100)} is not defined. ${fix()}`,
});

function schemaMistakes({ meta, tree }: Script, { agents }: CallSites): Mistake[] {
  const schemas = [
    { offset: offsetInMeta(tree, "inputSchema"), option: "inputSchema", schema: meta.pi.inputSchema },
    ...agents.map(({ offset, options }) => ({ offset, option: "schema", schema: options.schema })),
  ];
  // Calls that share a constant share its mistake.
  return [...Map.groupBy(schemas, ({ schema }) => schema).values()].flatMap(([first]) => {
    const problem = findShorthand(first?.schema);
    return first && problem ? { offset: first.offset, describe: () => `In ${first.option}, ${problem}` } : [];
  });
}

function offsetInMeta(tree: Script["tree"], key: string): number {
  const meta = tree.body.find(({ type }) => type === "ExportNamedDeclaration") ?? tree;
  let offset = meta.start;
  simple(meta, {
    Property(property) {
      if (keyOf(property as Property) === key) offset = property.start;
    },
  });
  return offset;
}

/** Keys of meta that only count in meta.pi. */
function strayLimitsOf({ tree }: Script): (Mistake & { key: string })[] {
  const statement = tree.body.find((node) => node.type === "ExportNamedDeclaration")?.declaration;
  const meta = statement?.type === "VariableDeclaration" ? statement.declarations[0]?.init : undefined;
  return (meta?.type === "ObjectExpression" ? meta.properties : []).flatMap((property) => {
    const key = keyOf(property as Property) ?? "";
    if (key === "pi" || !/^(pi|budgets?|timeout_?ms|max_?(agents|concurren\w+|cost\w*|tokens|turns))$/i.test(key))
      return [];
    return { key, offset: property.start, describe: () => `meta.${key} limits nothing. Limits go in meta.pi.` };
  });
}

function permissionMistakes({ meta, tree }: Script, sites: CallSites, calls: CallSpec[]): Mistake[] {
  const runsCommands = sites.commands.length > 0 || calls.some(({ gate, tools }) => gate || tools.includes("bash"));
  // A command may change files and reach hosts, and a child has only what its parent declares.
  if (runsCommands || sites.mayHideTools || sites.children.length > 0) return [];
  const isUsed = (permission: Permission) => calls.some(({ tools }) => tools.map(needOf).includes(permission));
  return PERMISSIONS.filter((permission) => meta.pi.permissions?.[permission] && !isUsed(permission)).map(
    (permission) => ({
      offset: offsetInMeta(tree, permission),
      describe: () =>
        `No call has a tool that uses the ${permission} permission, and to declare it gives none. ` +
        `Add ${HOW_TO_USE[permission]} to the calls that need it, or remove the permission.`,
    }),
  );
}

function warningsOf(script: Script, mistakes: Mistake[]): string[] {
  const shown = mistakes
    .toSorted((a, b) => a.offset - b.offset)
    .slice(0, MAX_SHOWN)
    .map(({ offset, describe }) => `${placeOf(script, offset)}: ${describe()}`);
  const more = mistakes.length - shown.length;
  return more > 0 ? [...shown, `${script.path} has ${count(more, "more mistake")}.`] : shown;
}

interface Launch {
  script: Script;
  /** What `preflight` found in it. */
  calls: CallSpec[];
  children: Script[];
  /** The source is a stored run's, which goes on as it was approved. */
  isStored: boolean;
}

/** Gives the warnings. Throws `invalid_script` for an undefined name that no run could get past, or a misplaced limit. */
export function checkMistakes({ script, calls, children, isStored }: Launch): string[] {
  // A parent and its children have one global object.
  const namesOf = (one: Script) =>
    [script, ...children].some((other) => other !== one && other.text.includes("globalThis"))
      ? []
      : findUndefinedNames(one.tree);
  const sites = findCallSites(script.tree);
  const names = namesOf(script);
  // A child that is not known yet may define any global.
  const mayRefuse = !isStored && sites.children.every(({ target }) => target !== undefined);
  const fatal = names.find(({ isCertain }) => isCertain && mayRefuse);
  if (fatal) throw sourceError(script, fatal.offset, "invalid_script", nameMistake(fatal).describe());

  const strayLimits = strayLimitsOf(script);
  // A script that never mentions pi may be Claude Code's, where such a key is only a remark.
  const meant = strayLimits.find(({ key }) => /^pi$/i.test(key) || !declaresNothing(script));
  if (meant && !isStored) throw sourceError(script, meant.offset, "invalid_script", meant.describe());

  const own = [
    ...strayLimits,
    ...names.map(nameMistake),
    ...schemaMistakes(script, sites),
    ...permissionMistakes(script, sites, calls),
  ];
  return [
    ...warningsOf(script, own),
    // A parent may catch a child's error, so none is a refusal.
    ...children.flatMap((child) =>
      warningsOf(child, [...namesOf(child).map(nameMistake), ...schemaMistakes(child, findCallSites(child.tree))]),
    ),
  ];
}
