import { readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { isMissing } from "../common/files.ts";
import { didYouMean, someOf } from "../common/text.ts";
import { type AgentType, readAgentDefinition } from "./agent-definition.ts";

const BUILT_IN: AgentType[] = [
  { name: "general-purpose", instructions: "" },
  {
    name: "Explore",
    isReadOnly: true,
    instructions:
      "You explore code. Search widely first, under more than one name, then read only what matters. " +
      "Report what you found with paths and line numbers, and say where you looked and found nothing.",
  },
  {
    name: "Plan",
    isReadOnly: true,
    instructions:
      "You plan changes and make none. Read the code that the task touches, and follow its conventions. " +
      "Give ordered steps that name their files, the risks, and how each step can be checked.",
  },
  {
    name: "WebResearch",
    // No file tools: a page could talk the agent into sending the project's files to an allowed host.
    tools: ["fetch_content", "web_search", "brave_search", "exa_search", "kagi_search", "tavily_search"],
    instructions:
      "You research on the web. Search if you have a tool for it; if not, fetch the pages that you know to be " +
      "authoritative and follow their links. Prefer primary sources. Cite only a page that you have opened.",
  },
];

const keyOf = (name: string) =>
  name
    .trim()
    .toLowerCase()
    .replace(/[\s_-]+/g, "-");

function definitionFilesIn(folder: string): string[] {
  try {
    const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
    return names
      .filter((name) => /\.md$/i.test(name))
      .sort()
      .map((name) => join(folder, name));
  } catch (error) {
    if (isMissing(error)) return [];
    throw new WorkflowError("invalid_call", `Cannot list the agent types in ${folder}: ${messageOf(error)}`);
  }
}

/** The agent types of one run. The folders are read once, on first use, and the first folder wins. */
export class AgentTypes {
  readonly #folders: readonly string[];
  /** A broken definition is kept as its error, so that it never gives way to another of the same name. */
  #known: Map<string, AgentType | Error> | undefined;

  constructor(folders: readonly string[]) {
    this.#folders = folders;
  }

  /** Throws an `invalid_call` that lists the known types. With no name it is the built-in general agent. */
  find(name: string | undefined): AgentType {
    if (name === undefined) return BUILT_IN[0] as AgentType;
    this.#known ??= this.#load();
    const unprefixed = name.slice(name.lastIndexOf(":") + 1);
    const type = this.#known.get(keyOf(name)) ?? this.#known.get(keyOf(unprefixed));
    if (type instanceof Error) throw new WorkflowError("invalid_call", type.message);
    if (type) return type;
    const names = [
      ...new Set([...this.#known.values()].flatMap((known) => (known instanceof Error ? [] : known.name))),
    ];
    throw new WorkflowError(
      "invalid_call",
      `There is no agent type "${name}".${didYouMean(unprefixed, names)} Known: ${someOf(names, 30)}. ` +
        `To add it, save ${keyOf(unprefixed)}.md in ${this.#folders[0]}.`,
    );
  }

  #load(): Map<string, AgentType | Error> {
    const known = new Map<string, AgentType | Error>();
    const add = (name: string, type: AgentType | Error) => known.has(keyOf(name)) || known.set(keyOf(name), type);
    for (const folder of this.#folders) {
      const found = definitionFilesIn(folder).map((path) => ({ path, ...readAgentDefinition(path) }));
      for (const { name, type } of found) add(name, type);
      for (const { path, type } of found) add(basename(path).slice(0, -".md".length), type);
    }
    for (const type of BUILT_IN) add(type.name, type);
    return known;
  }
}
