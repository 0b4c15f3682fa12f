// Template: survey, assess each file, then order the work. Copy it, rename it, and add your project's constraints.
export const meta = {
  name: "migration-plan",
  description: "Plan a migration as ordered steps, without changing any file",
  whenToUse: 'Takes the goal as text, or {"goal": …, "path": …}',
  phases: ["Survey", "Assess", "Order"],
};

// Every assessment has to fit in the last agent's prompt.
const MAX_FILES = 200;

const goal = typeof args === "string" ? args : args?.goal;
if (typeof goal !== "string" || !goal.trim()) {
  throw new Error('Usage: migration-plan <goal>, or migration-plan {"goal": "replace moment", "path": "src"}');
}

phase("Survey");
const found = await agent(
  `We plan this migration: ${goal}
List the files under "${args.path ?? "."}" that it must change, tests and configuration included. Use grep, and follow
wrappers and re-exports. If a search reports a limit, narrow it and repeat. Give paths relative to the project root.`,
  { label: "survey", schema: { type: "array", items: { type: "string" } } },
);
if (!found) throw new Error("Could not survey the project: the agent failed.");
const files = [...new Set(found)].sort();
if (files.length === 0) return { goal, plan: "The survey found no file to change.", assessments: [], notCovered: [] };

phase("Assess");
const results = await pipeline(files.slice(0, MAX_FILES), (file) =>
  agent(`We plan this migration: ${goal}\nRead "${file}" and work out what it takes for this file alone.`, {
    label: `assess:${file}`,
    schema: {
      type: "object",
      properties: {
        change: { type: "string", description: "What must change, by function or line, in three sentences at most" },
        risk: { enum: ["mechanical", "needs-judgement", "changes-behaviour"] },
        after: { type: "array", items: { type: "string" }, description: "Files that must be migrated first" },
      },
      required: ["change", "risk", "after"],
    },
  }),
);
const assessments = results.flatMap((result, index) => (result ? [{ ...result, file: files[index] }] : []));
const notCovered = files.filter((_, index) => !results[index]);
if (assessments.length === 0) throw new Error("No file was assessed: every agent failed.");

phase("Order");
const plan = await agent(
  `Turn these assessments into a Markdown plan for this migration: ${goal}

Write numbered steps, each small enough for one review and leaving the project working. For each, give its files, how
to check it with the project's own commands, and how to undo it. Respect "after"; where that forms a cycle, move those
files together. Keep mechanical edits apart from changes in behaviour. End with the decisions that need a person.
Not assessed, so do not guess at them: ${notCovered.join(", ") || "none"}.

${JSON.stringify(assessments)}`,
  { label: "order" },
);

return { goal, plan, assessments, notCovered: plan ? notCovered : [...notCovered, "the order of the steps"] };
