import type { AnyNode, Property } from "acorn";

/** Thrown at the first part of an expression that is not plain data. */
export class NotLiteral extends Error {
  readonly node: AnyNode;

  constructor(node: AnyNode) {
    super("not a literal");
    this.node = node;
  }
}

export function keyOf({ key, computed }: Property): string | undefined {
  if (key.type === "Literal") return String(key.value);
  return key.type === "Identifier" && !computed ? key.name : undefined;
}

/** The value of a literal, read from the tree. Nothing is executed. `constants` resolves the names that may be used. */
export function literalValue(node: AnyNode, constants?: (name: string) => unknown): unknown {
  const read = (child: AnyNode) => literalValue(child, constants);
  switch (node.type) {
    case "Literal":
      if (node.regex || node.bigint) break;
      return node.value;
    case "TemplateLiteral":
      if (node.expressions[0]) throw new NotLiteral(node.expressions[0]);
      return node.quasis[0]?.value.cooked;
    case "UnaryExpression": {
      const operand = node.operator === "-" || node.operator === "+" ? read(node.argument) : undefined;
      if (typeof operand !== "number") break;
      return node.operator === "-" ? -operand : operand;
    }
    case "BinaryExpression": {
      // Long descriptions are wrapped with "+", and times are written as 30 * 60_000.
      const [left, right] = [read(node.left), read(node.right)];
      if (node.operator === "+" && typeof left === "string" && typeof right === "string") return left + right;
      if (node.operator === "*" && typeof left === "number" && typeof right === "number") return left * right;
      break;
    }
    case "ArrayExpression":
      return node.elements.map((element) => (element ? read(element) : null));
    case "ObjectExpression":
      return Object.fromEntries(
        node.properties.map((property) => {
          const key = property.type === "Property" ? keyOf(property) : undefined;
          if (key === undefined) throw new NotLiteral(property);
          return [key, read((property as Property).value)];
        }),
      );
    case "Identifier": {
      const value = constants?.(node.name);
      if (value !== undefined) return value;
    }
  }
  throw new NotLiteral(node);
}
