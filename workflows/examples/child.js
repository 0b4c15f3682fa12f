// An ordinary workflow, which runs alone or under parent.js. As a child it may not call workflow() itself.
export const meta = {
  name: "child",
  description: "Describe one folder for a newcomer",
  whenToUse: 'Takes a folder (default "."), or {"path": …}',
};

const path = (typeof args === "string" ? args : args?.path) || ".";

const summary = await agent(
  `Describe the folder "${path}" to a programmer who is new to this project. Read its main files; do not go by names.
In under 150 words, say what it is for, which file to read first, and what is easiest to get wrong when changing it.`,
  { label: `describe:${path}` },
);
if (!summary) throw new Error(`Could not describe ${path}: the agent failed.`);

return { path, summary };
