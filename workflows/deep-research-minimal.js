export const meta = {
  name: "deep-research-minimal",
  description: "Research a topic in the project's files and the model's own knowledge, and say which is which",
  whenToUse: 'For a question with several sides that needs no web access. Takes the topic as text, or {"topic": …}',
  phases: [
    { title: "Plan", detail: "Split the topic into questions" },
    { title: "Research", detail: "One agent a question" },
    { title: "Write", detail: "Answer from the notes" },
  ],
};

const topic = typeof args === "string" ? args : args?.topic;
if (typeof topic !== "string" || !topic.trim()) {
  throw new Error('Usage: deep-research-minimal <topic>, or deep-research-minimal {"topic": "how retries work here"}');
}

phase("Plan");
const plan = await agent(
  `Plan research on this topic: ${topic}

Take a quick look at the project to see whether it bears on the topic, but do not do the research.
Write two to five questions that together cover the topic and do not overlap. Each goes to a separate researcher, who
has the project's files and general knowledge, but no web access. Make one question test the most obvious answer.`,
  {
    label: "plan",
    schema: {
      type: "object",
      properties: { questions: { type: "array", items: { type: "string" }, minItems: 1, maxItems: 5 } },
      required: ["questions"],
    },
  },
);
if (!plan) throw new Error("Could not plan the research: the agent failed.");
const questions = [...new Set(plan.questions)].sort();

phase("Research");
const answers = await pipeline(questions, (question) =>
  agent(
    `As part of research on "${topic}", answer this question: ${question}

Search the project's files where they are relevant, and add what you know yourself. You have no web access.
Give specific claims, the most important first. Set "location" only for a claim that you have just read in a project
file; leave it out for your own knowledge, and never invent a citation. Put what you could not establish in "gaps".`,
    {
      label: `research:${question.slice(0, 50)}`,
      schema: {
        type: "object",
        properties: {
          claims: {
            type: "array",
            items: {
              type: "object",
              properties: { text: { type: "string" }, location: { type: "string", description: "path:line" } },
              required: ["text"],
            },
          },
          gaps: { type: "array", items: { type: "string" } },
        },
        required: ["claims", "gaps"],
      },
    },
  ),
);
if (answers.every((answer) => !answer)) throw new Error("No question was researched: every agent failed.");

const cite = (claim) => `- ${claim.text} [${claim.location ? `project: ${claim.location}` : "model knowledge"}]`;
const notes = answers
  .flatMap((answer, index) => (answer ? [`### ${questions[index]}`, answer.claims.map(cite).join("\n")] : []))
  .join("\n\n");
const gaps = [...new Set(answers.flatMap((answer, i) => answer?.gaps ?? [`${questions[i]} (its agent failed)`]))]
  .sort()
  .map((gap) => `- ${gap}`)
  .join("\n");

phase("Write");
// A call that the budget refuses rejects, and the notes are worth returning even then.
const report = await agent(
  `Write a short Markdown report, with no title, on this topic: ${topic}

Open with the answer, then give the evidence. Use only the notes below, and keep each claim's [project: …] or
[model knowledge] tag. Where notes disagree, read the cited files and say which is right, or that it is unsettled.
Do not fill or repeat the gaps: they are listed after your report.

<notes>
${notes}
</notes>
<gaps>
${gaps}
</gaps>`,
  { label: "write" },
).catch(() => null);

return [
  `# ${topic.trim()}`,
  "No web sources were used. [project: …] marks what was read in a file; [model knowledge] is unchecked recall.",
  report ?? `The report could not be written, so these are the researchers' notes.\n\n${notes}`,
  ...(gaps ? ["## Not covered", gaps] : []),
].join("\n\n");
