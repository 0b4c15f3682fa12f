// Template: study one question from fixed angles, then weigh the answers. Copy it, rename it, and rewrite ANGLES.
export const meta = {
  name: "research",
  description: "Answer a question about the project from its code, tests, documents and commits",
  whenToUse: 'Takes the question as text, or {"question": …}',
  phases: ["Gather", "Conclude"],
};

const ANGLES = [
  { name: "code", task: "Trace what the implementation really does, failure paths included." },
  { name: "tests", task: "Find which behaviour the tests pin down, and which they leave open." },
  { name: "documents", task: "Find what the documentation and comments promise." },
  { name: "commits", task: "Use git log, show and blame to find when and why it came to be this way." },
];

const question = typeof args === "string" ? args : args?.question;
if (typeof question !== "string" || !question.trim()) {
  throw new Error('Usage: research <question>, or research {"question": "why is the cache keyed by path?"}');
}

phase("Gather");
const answers = await pipeline(ANGLES, ({ name, task }) =>
  agent(
    `Question about this project: ${question}

Your part: ${task} Other agents cover the other angles.
Answer in at most ten bullets, each with a path:line or commit. Mark inferences as such. If you find nothing, say so.`,
    { label: `gather:${name}`, tools: ["read", "grep", "find", "ls", "git"] },
  ),
);
const notes = ANGLES.flatMap(({ name }, index) => (answers[index] ? [`## ${name}\n${answers[index]}`] : []));
const notCovered = ANGLES.filter((_, index) => !answers[index]).map(({ name }) => name);
if (notes.length === 0) throw new Error("Nothing was gathered: every agent failed.");

phase("Conclude");
const answer = await agent(
  `Answer this question from the notes below: ${question}

Give the answer first, then the evidence with its citations, then what is still unknown.
Where the notes disagree, read the cited code and say which is right.
Angles with no notes: ${notCovered.join(", ") || "none"}.

${notes.join("\n\n")}`,
  { label: "conclude" },
);

return answer ? { answer, notCovered } : { answer: null, notes, notCovered: [...notCovered, "the conclusion"] };
