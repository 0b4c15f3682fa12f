// Each file starts its second stage as soon as its own first one ends, so a slow file holds up no other.
export const meta = {
  name: "pipeline",
  description: "Find what each file promises, then which of those promises have no test",
  whenToUse: "Takes file paths, separated by spaces or as a JSON array",
  phases: ["Read", "Compare"],
};

const given = typeof args === "string" ? args.match(/\S+/g) : args;
if (!Array.isArray(given) || given.length === 0) throw new Error("Usage: pipeline <file> [file…]");
const files = [...new Set(given)];

const results = await pipeline(
  files,
  (file) =>
    agent(`Read "${file}". List up to eight behaviours that its callers rely on, failures included, one a line.`, {
      label: `read:${file}`,
      phase: "Read",
    }),
  // A failed agent gives null, which ends its item.
  (behaviours, file) =>
    agent(`Find and read the tests of "${file}". Which of these does no test assert?\n\n${behaviours}`, {
      label: `compare:${file}`,
      phase: "Compare",
      schema: { type: "array", items: { type: "string" } },
    }),
  { key: (file) => file },
);

return {
  files: results.flatMap((untested, index) => (untested ? [{ file: files[index], untested }] : [])),
  notCovered: files.filter((_, index) => !results[index]),
};
