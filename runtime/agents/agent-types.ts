import { readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { isMissing } from "../common/files.ts";
import { didYouMean, someOf } from "../common/text.ts";
import { type AgentType, readAgentDefinition } from "./agent-definition.ts";

const GENERAL: AgentType = { name: "general-purpose", instructions: "" };

const BUILT_IN: AgentType[] = [
  GENERAL,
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

/** A broken definition is kept as its error, so that it never gives way to another of the same name. */
type Definitions = Map<string, AgentType | Error>;

/** The first folder wins. */
function definitionsIn(folders: readonly string[], fallbacks: AgentType[] = []): Definitions {
  const known: Definitions = new Map();
  const add = (name: string, type: AgentType | Error) => known.has(keyOf(name)) || known.set(keyOf(name), type);
  for (const folder of folders) {
    const found = definitionFilesIn(folder).map((path) => ({ path, ...readAgentDefinition(path) }));
    for (const { name, type } of found) add(name, type);
    for (const { path, type } of found) add(basename(path).slice(0, -".md".length), type);
  }
  for (const type of fallbacks) add(type.name, type);
  return known;
}

/** The agent types of one run. The folders are read once, on first use. */
export class AgentTypes {
  readonly #folders: readonly string[];
  readonly #packageFolders: () => string[];
  #own: Definitions | undefined;
  #ofPackages: Definitions | undefined;

  /** Packages come after the built-in types, so that installing one changes no script that already runs. */
  constructor(folders: readonly string[], packageFolders: () => string[] = () => []) {
    this.#folders = folders;
    this.#packageFolders = packageFolders;
  }

  /** What it has read, as JSON, with a broken definition's message in its place. */
  get loaded() {
    const flatten = (known?: Definitions) =>
      known && [...known].map(([key, type]) => [key, type instanceof Error ? type.message : type] as const);
    return { own: flatten(this.#own), ofPackages: flatten(this.#ofPackages) };
  }

  /** Takes what another process has read, in place of today's files. */
  restore({ own, ofPackages }: AgentTypes["loaded"]): void {
    const revive = (entries: typeof own) =>
      entries && new Map(entries.map(([key, type]) => [key, typeof type === "string" ? new Error(type) : type]));
    this.#own = revive(own);
    this.#ofPackages = revive(ofPackages);
  }

  /** Throws an `invalid_call` that lists the known types. With no name it is general-purpose. */
  find(name: string | undefined): AgentType {
    const type = this.#lookUp(name ?? GENERAL.name);
    if (type instanceof Error) throw new WorkflowError("invalid_call", type.message);
    if (!type.isDisabled) return type;
    // Other extensions write such a file to hide their own default agent.
    if (name === undefined) return GENERAL;
    throw new WorkflowError("invalid_call", `The agent type ${type.name} is off: ${type.path} has "enabled: false".`);
  }

  #lookUp(name: string): AgentType | Error {
    const unprefixed = name.slice(name.lastIndexOf(":") + 1);
    const among = (known: Definitions) => known.get(keyOf(name)) ?? known.get(keyOf(unprefixed));
    this.#own ??= definitionsIn(this.#folders, BUILT_IN);
    const own = among(this.#own);
    if (own) return own;
    this.#ofPackages ??= definitionsIn(this.#packageFolders());
    const all = [...this.#own.values(), ...this.#ofPackages.values()];
    const names = [...new Set(all.flatMap((known) => (known instanceof Error ? [] : known.name)))];
    return (
      among(this.#ofPackages) ??
      new Error(
        `There is no agent type "${name}".${didYouMean(unprefixed, names)} Known: ${someOf(names, 30)}. ` +
          `To add it, save ${keyOf(unprefixed)}.md in ${this.#folders[0]}.`,
      )
    );
  }
}
