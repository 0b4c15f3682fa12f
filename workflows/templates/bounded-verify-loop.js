// Template: draft, check, revise, a bounded number of times. Copy it, rename it, and rewrite what the checker demands.
export const meta = {
  name: "bounded-verify-loop",
  description: "Draft an answer, and revise it until a separate agent finds no fault or the rounds run out",
  whenToUse: 'Takes the task as text, or {"task": …}',
  phases: ["Draft", "Verify", "Revise"],
};

const MAX_ROUNDS = 3;

const task = typeof args === "string" ? args : args?.task;
if (typeof task !== "string" || !task.trim()) {
  throw new Error('Usage: bounded-verify-loop <task>, or bounded-verify-loop {"task": "explain how login works"}');
}

let draft = await agent(`${task}\n\nWork from the project's files, and cite path:line for each fact.`, {
  label: "draft",
  phase: "Draft",
});
if (!draft) throw new Error("Could not write a first draft: the agent failed.");

for (let round = 1; round <= MAX_ROUNDS; round++) {
  // The checker sees no earlier round, so it judges the draft and not the effort.
  const problems = await agent(
    `Check this draft against the project's files. Its task was: ${task}
Open every citation. List each claim that is false or unsupported and each part of the task left undone, with your
evidence. Ignore wording. An empty list passes the draft.

<draft>\n${draft}\n</draft>`,
    { label: `verify:${round}`, phase: "Verify", schema: { type: "array", items: { type: "string" } } },
  );
  if (!problems) return { verified: false, reason: "The checker failed, so this draft is unchecked.", draft };
  if (problems.length === 0) return { verified: true, rounds: round, draft };
  // Stop before revising, so that the problems returned belong to the draft returned.
  if (round === MAX_ROUNDS) return { verified: false, reason: "The rounds ran out.", problems, draft };

  const revised = await agent(
    `Revise this draft, whose task was: ${task}
Check each problem against the files, and fix the real ones. Keep what is right. Reply with the whole new draft alone.

<problems>\n${problems.join("\n")}\n</problems>
<draft>\n${draft}\n</draft>`,
    { label: `revise:${round}`, phase: "Revise" },
  );
  if (!revised) return { verified: false, reason: "The revision failed.", problems, draft };
  draft = revised;
}
