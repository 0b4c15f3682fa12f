// The demo's project, and its stand-in for a model: two fixed rules, applied to what its tool calls return.
import type { ModelRequest, Step } from "./scripted-model/script.ts";

const TABLES = "addresses carts coupons customers invoices orders payments products refunds reviews sessions stock";

/** Safe where `where` passes the id as a parameter. */
const moduleOf = (table: string, where = '?", [id]') => `import { db } from "../db.js";

export async function find(id) {
  const [row] = await db.query("SELECT * FROM ${table} WHERE id = ${where});
  return row ?? null;
}

export async function remove(id) {
  await db.query("DELETE FROM ${table} WHERE id = ?", [id]);
}
`;

export const SHOP = {
  ...Object.fromEntries(TABLES.split(" ").map((table) => [`src/${table}.js`, moduleOf(table)])),
  "src/orders.js": moduleOf("orders", '" + id'),
};

export const BAD_EDIT = {
  path: "src/refunds.js",
  content: moduleOf("refunds").replace("  await db.query", "  db.query"),
};

const RULES = [
  {
    sign: /db\.query\(".*" \+ \w/,
    finding: {
      kind: "injection",
      severity: "high",
      title: "SQL injection through id",
      detail: 'An id of "0 OR 1=1" matches every row. Pass it as a parameter.',
    },
    reason: "Nothing escapes id before the query.",
  },
  {
    sign: /^\s*db\.query/,
    finding: {
      kind: "error-handling",
      severity: "medium",
      title: "The query is not awaited",
      detail: "The caller is told of success even if it fails.",
    },
    reason: "Nothing else handles its promise.",
  },
];

const answer = (args: object): Step => ({ tool: "StructuredOutput", args });

/** Plays the two kinds of agent in workflows/audit.js. Each reads its file, and then answers. */
export function playAuditor({ prompt, tools, lastToolResult }: ModelRequest): Step {
  if (lastToolResult === undefined) return { tool: "read", args: { path: /"(.+?)"/.exec(prompt)?.[1] } };
  const hits = lastToolResult
    .split("\n")
    .flatMap((quote, index) =>
      RULES.filter(({ sign }) => sign.test(quote)).map((rule) => ({ ...rule, quote, line: index + 1 })),
    );
  if (tools.StructuredOutput?.properties?.findings)
    return answer({ findings: hits.map(({ finding, quote, line }) => ({ ...finding, quote, line })) });
  const claims: { id: number; line: number }[] = JSON.parse(/^\[$.*^\]$/ms.exec(prompt)?.[0] ?? "[]");
  const verdicts = claims.map(({ id, line }) => {
    const hit = hits.find((each) => each.line === line);
    return { id, verdict: hit ? "confirmed" : "refuted", reason: hit?.reason ?? "That line breaks no rule." };
  });
  return answer({ verdicts });
}
