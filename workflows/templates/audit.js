// Template: check many files against one rule. Copy it, rename it, and rewrite RULE and the pattern.
export const meta = {
  name: "audit",
  description: "Check each file in a folder against one rule",
  whenToUse: 'Takes a folder (default "."), or {"path": …, "rule": …}',
  phases: ["Find", "Check"],
};

const RULE = "Every error is handled, reported or passed on; none is silently dropped.";
// A run may have 1,000 agents.
const MAX_FILES = 900;

const folder = (typeof args === "string" ? args : args?.path) || ".";
const rule = args?.rule ?? RULE;

phase("Find");
const files = await agent.files(`${folder}/**/*.{js,jsx,ts,tsx,py,go,rs,java,rb}`);
if (files.length === 0) throw new Error(`Found no source files in ${folder}.`);

phase("Check");
const results = await pipeline(files.slice(0, MAX_FILES), (file) =>
  agent(
    `Read all of "${file}" and check it against this rule: ${rule}
Before you report a breach, make sure that no caller or wrapper meets the rule for it. Report nothing else.
An empty list means that you read the file and it keeps the rule; if you cannot read it, report that on line 1.`,
    {
      label: `check:${file}`,
      schema: {
        type: "array",
        items: {
          type: "object",
          properties: { line: { type: "integer" }, problem: { type: "string" }, fix: { type: "string" } },
          required: ["line", "problem", "fix"],
        },
      },
    },
  ),
);

return {
  rule,
  breaches: results.flatMap((breaches, index) => (breaches ?? []).map((breach) => ({ file: files[index], ...breach }))),
  clean: files.filter((_, index) => results[index]?.length === 0),
  // Its agent failed, or it was over the limit. Either way it is not known to be clean.
  notChecked: files.filter((_, index) => !results[index]),
};
