// The steps of a script that declares no phases: the statements at its top that are sure to wait for agents.
import type { AnyNode, Program } from "acorn";
import { fullAncestor } from "acorn-walk";

const FAN_OUTS = ["parallel", "pipeline", "Promise"];
const IN_A_ROW = /^(VariableDeclaration|ExpressionStatement|ReturnStatement)$/;
const MAY_NOT_RUN = /Function|Conditional|Logical/;

function survey(statement: AnyNode) {
  const names = new Set<string>();
  let waits = false;
  fullAncestor(statement, (node, _state, ancestors) => {
    const parent = ancestors.at(-2);
    // agent.read and its like start no agent.
    const isHelper = parent?.type === "MemberExpression" && node.type === "Identifier" && node.name === "agent";
    if (node.type === "Identifier" && !isHelper) names.add(node.name);
    waits ||= node.type === "AwaitExpression" && !ancestors.some(({ type }) => MAY_NOT_RUN.test(type));
  });
  return { names, waits: IN_A_ROW.test(statement.type) && (waits || statement.type === "ReturnStatement") };
}

function functionsOf({ body }: Program): Map<string, AnyNode> {
  const declared = body.flatMap((node): [AnyNode, AnyNode | null | undefined][] => {
    if (node.type === "FunctionDeclaration") return [[node.id, node.body]];
    return node.type === "VariableDeclaration" ? node.declarations.map(({ id, init }) => [id, init]) : [];
  });
  return new Map(
    declared.flatMap(([id, value]) =>
      id.type === "Identifier" && value && /Function|Block/.test(value.type) ? [[id.name, value]] : [],
    ),
  );
}

/** How many steps come before the last one that starts many agents at once. */
export function stepsBeforeLastFanOut(tree: Program): number {
  const functions = functionsOf(tree);
  const steps = tree.body.map(survey).filter(({ names, waits }) => {
    for (const name of waits ? names : []) {
      const called = functions.get(name);
      for (const other of called ? survey(called).names : []) names.add(other);
    }
    return waits && names.has("agent");
  });
  return Math.max(
    0,
    steps.findLastIndex(({ names }) => FAN_OUTS.some((name) => names.has(name))),
  );
}
