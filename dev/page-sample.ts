// A small shop and some real runs on it, under the scripted model: what the page has to show in the docs.
import { type Lab, script } from "./lab/lab.ts";
import { commitFiles, setPolicy } from "./lab/repository.ts";
import type { ModelRequest, Step } from "./scripted-model/script.ts";

const MODULES = "orders cart invoices refunds users sessions search uploads".split(" ");
const fileOf = (name: string) => `src/${name}.js`;

const sourceOf = (name: string) => `const { db } = require("./db");
const { audit } = require("./audit");

/** Gives one of the ${name}, with its lines. */
function find(id, callback) {
  const sql = "SELECT * FROM ${name} WHERE id = " + id;
  db.query(sql, (error, rows) => {
    if (error) return callback(error);
    callback(null, rows[0] ?? null);
  });
}

function remove(request, response) {
  const { id } = request.params;
  db.query("DELETE FROM ${name} WHERE id = ?", [id]);
  audit("${name}.remove", id).catch(() => {});
  response.status(204).end();
}

module.exports = { find, remove };
`;

const migrated = (name: string) =>
  sourceOf(name)
    .replace("function find(id, callback)", "async function find(id)")
    .replace(/ {2}db\.query\(sql.*?\n {2}\}\);/s, "  const [row] = await db.query(sql);\n  return row ?? null;");

const MIGRATE = script(
  `phase("Rewrite")
const done = await parallel(args.map((file) => () =>
  agent("Rewrite " + file + " from callbacks to async functions.", { label: file, tools: ["read", "write"], gate: "node --check " + file })))
log(done.filter(Boolean).length + " files were rewritten")
phase("Sum up")
return agent("Sum up the migration.", { label: "summary" })`,
  {
    name: "to-async",
    description: "Rewrite callbacks as async functions",
    phases: ["Rewrite", "Sum up"],
    pi: { permissions: { write: true, shell: true } },
  },
);

const SUMMARY = `## Seven of eight modules are done

Each \`find\` now returns a promise, and **no longer takes a callback**.

- \`src/uploads.js\` still fails its gate, and needs a person.
- Callers in \`routes/\` were left as they are.`;

const SUBJECTS = [
  "Charged twice for one order",
  "The app crashes at checkout",
  "Where is my parcel?",
  "Please delete my account",
  "Coupon is refused",
];
const TEAMS = ["billing", "engineering", "shipping", "privacy", "billing"];

const CLASSIFY = script(
  `const schema = { type: "object", properties: { team: { type: "string" }, urgency: { type: "integer" } }, required: ["team", "urgency"] }
const subjects = ${JSON.stringify(SUBJECTS)}
return parallel(Array.from({ length: 40 }, (_, nth) => async () => {
  const [ticket, subject] = [4100 + nth, subjects[nth % subjects.length]]
  return { ticket, subject, ...(await agent("Classify ticket " + ticket + ": " + subject, { label: "ticket " + ticket, schema, tools: [] })) }
}))`,
  { name: "classify-tickets", description: "Route each support ticket to a team" },
);

const AUDIT = script(
  `const files = await agent.files("src/*.js")
phase("Audit")
const schema = { type: "object", properties: { findings: { type: "array" } }, required: ["findings"] }
const found = await pipeline(files, (file) => agent("Audit " + file, { label: file, schema }))
return agent.report(found.flatMap((answer) => answer?.findings ?? []), { covered: files })`,
  { name: "nightly-audit", description: "Look for defects in each module" },
);

function findingsIn(name: string) {
  const claims = [
    {
      ...{ line: 6, kind: "injection", severity: "high", title: `SQL injection through the id of ${name}` },
      detail:
        "The id is joined into the query as it comes. An id such as `0 OR 1=1` returns other customers' rows. Pass it as a parameter, as remove() does.",
      reason: "The route hands request.params.id to find() with no check.",
    },
    {
      line: 15,
      kind: "correctness",
      severity: "medium",
      title: "Replies before the row is deleted",
      detail: "The query is not waited for, so a failure still gives 204.",
    },
    {
      line: 16,
      kind: "error-handling",
      severity: "low",
      title: "A failed audit entry is dropped",
      detail: "Nothing is logged.",
    },
  ];
  return claims
    .filter((_claim, nth) => (MODULES.indexOf(name) + nth * 2) % (4 - Math.min(nth, 1)) === 0)
    .map((claim) => ({ ...claim, file: fileOf(name), verdict: "confirmed" }));
}

const RELEASE = script(
  `await agent("Draft the release notes.", { label: "draft" })
return agent.askUser("The notes for 2.4 are drafted. Which channel should get them?", { schema: { enum: ["stable", "beta"] } })`,
  { name: "release-notes", description: "Draft the notes of a release" },
);

function respond({ prompt, turn, model, tools, messages }: ModelRequest): Step {
  const name = MODULES.find((one) => prompt.includes(fileOf(one)));
  const ms = 150 + ((prompt.length * 37 + turn * 211) % 500);
  const ticket = Number(/ticket (\d+)/.exec(prompt)?.[1]);
  if (tools.StructuredOutput && ticket) {
    const team = model === "small" && ticket % 11 === 0 ? "sales" : TEAMS[ticket % TEAMS.length];
    return { tool: "StructuredOutput", args: { team, urgency: 1 + ((ticket * 7) % 4) }, ms };
  }
  if (!name) return { say: SUMMARY, ms };
  if (turn === 0) return { say: "I will read the file first.", tool: "read", args: { path: fileOf(name) }, ms };
  if (tools.StructuredOutput) return { tool: "StructuredOutput", args: { findings: findingsIn(name) }, ms };
  if (name === "search" && turn === 1 && !isThrottled.has(name)) {
    isThrottled.add(name);
    return { status: 503, error: "The service is overloaded." };
  }
  if (turn > 1 && messages.at(-1)?.role === "tool")
    return { say: "`find` is async now, and rejects where it passed an error on.", ms };
  const isBroken = name === "uploads" || (name === "cart" && turn === 1);
  return {
    tool: "write",
    args: { path: fileOf(name), content: isBroken ? migrated(name).replace("async ", "") : migrated(name) },
    ms,
  };
}
const isThrottled = new Set<string>();

/** Gives the runs' ids. */
export async function makeSampleRuns(lab: Lab) {
  commitFiles(lab, Object.fromEntries(MODULES.map((name) => [fileOf(name), sourceOf(name)])));
  setPolicy(lab);
  lab.model.respond = respond;
  async function run(source: string, ...words: string[]): Promise<string> {
    const { stdout, stderr } = await lab.bin(["run", lab.write("scripts/sample.js", source), "--json", ...words]);
    const { runId } = JSON.parse(String(stdout));
    if (!runId) throw new Error(String(stderr));
    return runId;
  }
  return {
    classified: await run(CLASSIFY, "--max-cost", "1"),
    cheaper: await run(CLASSIFY, "--model", "small"),
    migrated: await run(MIGRATE, "--max-cost", "2", "--concurrency", "3", JSON.stringify(MODULES.map(fileOf))),
    audited: await run(AUDIT, "--max-cost", "0.5"),
    asking: await run(RELEASE),
  };
}
