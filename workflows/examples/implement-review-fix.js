export const meta = {
  name: "implement-review-fix",
  description: "Make one change in each of many files: implement it, review it, and fix what the review finds",
  whenToUse: 'Takes {"task": …, "files": […], "gate": "npm test"}. The gate is optional. Then: /workflow apply last',
  phases: ["Implement", "Review", "Fix"],
  pi: {
    permissions: { write: true, shell: true },
    inputSchema: {
      type: "object",
      properties: {
        task: { type: "string", minLength: 1 },
        files: { type: "array", items: { type: "string" }, minItems: 1, uniqueItems: true },
        gate: { type: "string" },
      },
      required: ["task", "files"],
      additionalProperties: false,
    },
  },
};

// Each file is an item with a tree of its own: its reviewer sees its edit and no other's. The items merge at the end.
const writer = { tools: ["read", "grep", "find", "ls", "edit", "write"], gate: args.gate };

const results = await pipeline(
  args.files,
  (file) =>
    agent(
      `Implement this in ${JSON.stringify(file)}: ${args.task}

Follow the file's conventions. Other agents are doing the same in other files, so change nothing outside this one.
Answer with one sentence on what you changed, or on why the file needs no change.`,
      { ...writer, label: `implement:${file}`, phase: "Implement" },
    ),
  (_summary, file) =>
    agent(
      `Review ${JSON.stringify(file)}, which was just edited for this task: ${args.task}

Read the file, and its diff against HEAD; part of that diff may be the user's own uncommitted work.
List only what is wrong or missing for the task, each with its line and its fix. An empty list means it is ready.`,
      {
        label: `review:${file}`,
        phase: "Review",
        tools: ["read", "grep", "git"],
        schema: {
          type: "object",
          properties: { problems: { type: "array", items: { type: "string" } } },
          required: ["problems"],
        },
      },
    ),
  async (review, file) => {
    if (review.problems.length === 0) return "passed review";
    const fixed = await agent(
      `Fix these problems in ${JSON.stringify(file)}, which was edited for this task: ${args.task}

${review.problems.map((problem) => `- ${problem}`).join("\n")}

Check each against the code first: a reviewer can be wrong. Change no other file. Say what you fixed and what you left.`,
      { ...writer, label: `fix:${file}`, phase: "Fix" },
    );
    return fixed && `fixed after review: ${fixed}`;
  },
  { key: (file) => file },
);

const unfinished = "UNFINISHED: an agent failed, so any edit to it has not passed review";
return args.files.map((file, index) => `- ${file}: ${results[index] ?? unfinished}`).join("\n");
