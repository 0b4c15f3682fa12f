// A child is part of its parent's run: they share one budget, one journal and one abort.
export const meta = {
  name: "parent",
  description: "Describe several folders by running a child workflow for each",
  whenToUse: "Takes folders, separated by spaces or as a JSON array",
};

const given = typeof args === "string" ? args.match(/\S+/g) : args;
if (!Array.isArray(given) || given.length === 0) throw new Error("Usage: parent <folder> [folder…]");
const folders = [...new Set(given)];

// A relative path is looked for beside this script first. Written as a literal, it is approved with its parent.
// pipeline() turns a child that throws into null, so the other folders go on.
const results = await pipeline(folders, (path) => workflow({ scriptPath: "./child.js" }, { path }));

return {
  folders: results.filter((result) => result !== null),
  notCovered: folders.filter((_, index) => results[index] === null),
};
