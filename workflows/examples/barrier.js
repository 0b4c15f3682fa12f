// parallel() waits for every item. That is worth it here, because the judge must see all the proposals at once.
export const meta = {
  name: "barrier",
  description: "Get three independent proposals for a design problem, then choose between them",
  whenToUse: 'Takes the problem as text, or {"problem": …}',
  phases: ["Propose", "Judge"],
};

const AIMS = ["the smallest change", "the easiest upkeep", "the safest failure"];

const problem = typeof args === "string" ? args : args?.problem;
if (typeof problem !== "string" || !problem.trim()) throw new Error("Usage: barrier <design problem>");

const propose = (aim) =>
  agent(
    `Read the relevant code, then propose a solution to this problem that aims for ${aim}: ${problem}
In under 300 words, give the approach, the files it touches and its worst drawback.`,
    { label: `propose:${aim}` },
  );
const answers = await phase("Propose", () => parallel(AIMS.map((aim) => () => propose(aim))));
const proposals = AIMS.flatMap((aim, index) => (answers[index] ? [`## For ${aim}\n${answers[index]}`] : []));
const notCovered = AIMS.filter((_, index) => !answers[index]);
if (proposals.length === 0) throw new Error("Nothing was proposed: every agent failed.");

const choice = await phase("Judge", () =>
  agent(
    `Choose one of these proposals for this problem: ${problem}
Check their claims against the code. Name your choice, the deciding reason, and anything worth taking from the others.

${proposals.join("\n\n")}`,
    { label: "judge" },
  ),
);

return { choice, proposals, notCovered: choice ? notCovered : [...notCovered, "the choice between the proposals"] };
