// With a schema, agent() gives a validated value, so plain code can filter, sort and format it.
export const meta = {
  name: "structured-output",
  description: "List the environment variables that the code reads, as a table",
  whenToUse: 'Takes a folder (default "."), or {"path": …}',
};

const folder = (typeof args === "string" ? args : args?.path) || ".";

const answer = await agent(
  `Find every environment variable that the code under "${folder}" reads, leaving out tests and dependencies.
Use grep, then read around each match to see what happens when the variable is not set.`,
  {
    label: "variables",
    schema: {
      type: "object",
      properties: {
        variables: {
          type: "array",
          items: {
            type: "object",
            properties: {
              name: { type: "string" },
              // The agent reads descriptions, so they are the place for a field's rules.
              location: { type: "string", description: "path:line of the first read" },
              whenUnset: { enum: ["fails", "uses a default", "turns a feature off"] },
              // Optional, or the agent would have to invent one.
              defaultValue: { type: "string", description: "Only if the code states one" },
            },
            required: ["name", "location", "whenUnset"],
          },
        },
        notSearched: { type: "array", items: { type: "string" }, description: "Paths that you could not get through" },
      },
      required: ["variables", "notSearched"],
    },
  },
);
// An empty list means that there are none; null means that nobody knows.
if (!answer) throw new Error(`Could not search ${folder}: the agent failed or gave no valid answer.`);

const rows = answer.variables.map(({ name, location, whenUnset, defaultValue = "" }) => {
  const cells = [name, location, whenUnset, defaultValue].map((cell) => cell.replaceAll("|", "\\|"));
  return `| ${cells.join(" | ")} |`;
});
return [
  "| Variable | Read at | When unset | Default |",
  "|---|---|---|---|",
  ...[...new Set(rows)].sort(),
  ...(answer.notSearched.length > 0 ? ["", `Not searched: ${[...new Set(answer.notSearched)].sort().join(", ")}`] : []),
].join("\n");
