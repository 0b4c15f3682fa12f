// The repository of the guides, and the scripted model's part in them. Its agents know only what their tools return.
import type { ModelRequest, Step } from "../../dev/scripted-model/script.ts";

export const SHOP = {
  "package.json": '{ "name": "shop", "type": "module", "scripts": { "test": "node test.js" } }\n',
  "src/cart.js": `export function total(items) {
  var cents = items.map((item) => item.cents * item.count);
  return cents.reduce((sum, each) => sum + each, 0);
}
`,
  "src/orders.js": `export function findOrder(db, id) {
  var rows = db.query("SELECT * FROM orders WHERE id = " + id);
  return rows[0];
}
`,
  "src/prices.js": `export function unitPrice(cents, count) {
  if (count < 1) throw new RangeError("No units");
  var price = cents / count;
  return Math.round(price);
}
`,
  "test.js": `import assert from "node:assert";
import { total } from "./src/cart.js";
import { unitPrice } from "./src/prices.js";

assert.equal(total([{ cents: 250, count: 2 }]), 500);
assert.equal(unitPrice(500, 2), 250);
`,
};

const DEFECTS = [
  {
    sign: '" + id',
    finding: { severity: "high", title: "SQL injection through id", detail: "Pass id as a parameter of the query." },
    check: { verdict: "confirmed", reason: "Nothing escapes id before the query." },
  },
  {
    sign: "/ count",
    finding: { severity: "low", title: "Division by zero", detail: "A count of 0 gives Infinity." },
    check: { verdict: "refuted", reason: "Line 2 rejects a count below 1." },
  },
];

const call = (tool: string, args: object): Step => ({ tool, args });
const answer = (args: object) => call("StructuredOutput", args);

/** Each agent reads its file, searches for its function, and then acts on what it has seen. */
export function playShop({ prompt, turn, messages }: ModelRequest): Step {
  if (prompt.startsWith("Judge"))
    return turn === 0
      ? call("git", { command: "diff", revision: "origin/main", summary: true })
      : answer({ assessment: "The change holds together.", findings: [] });
  const path = /[\w./-]+\.js\b/.exec(prompt)?.[0];
  if (turn === 0) return call("read", { path });
  const [source, uses] = messages.filter(({ role }) => role === "tool").map(({ text }) => text);
  const name = /function (\w+)/.exec(source)?.[1];
  if (turn === 1) return call("grep", { pattern: `${name}\\b` });

  const defects = DEFECTS.filter(({ sign }) => source.includes(sign));
  const lineOf = (sign: string) => source.split("\n").findIndex((line) => line.includes(sign)) + 1;
  if (/^(Audit|Review)/.test(prompt))
    return answer({ findings: defects.map(({ sign, finding }) => ({ line: lineOf(sign), ...finding })) });
  if (prompt.startsWith("Try to refute this")) return answer(defects[0].check);
  if (prompt.startsWith("Try to refute each"))
    return answer({ verdicts: defects.map(({ sign, check }) => ({ id: lineOf(sign), ...check })) });

  if (prompt.startsWith("Plan")) return { say: "Use const, or let where the variable is assigned again." };
  if (prompt.includes("Review the migration"))
    return answer({ problems: /\bvar /.test(source) ? ["A var is left"] : [] });
  if (messages.at(-1).role === "user" && messages.at(-1).text.includes("JSDoc"))
    return call("edit", { path, edits: [{ oldText: "export ", newText: `/** Gives the ${name}. */\nexport ` }] });
  if (prompt.includes("Migrate the file"))
    return turn === 2
      ? call("edit", { path, edits: [{ oldText: "var ", newText: "const " }] })
      : answer({ hasEdited: true, summary: "One var is now a const." });

  if (prompt.startsWith("Which")) return answer({ names: uses.includes("test.js") ? [] : [name] });
  return { say: `Call ${name} with a stub, and check what it returns.` };
}
