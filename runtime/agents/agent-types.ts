import { readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { isMissing } from "../common/files.ts";
import { didYouMean, someOf } from "../common/text.ts";
import { type AgentType, readAgentDefinition } from "./agent-definition.ts";
import { Catalog, type Entry, keyOf, type Sources } from "./catalog.ts";
import { type Skill, skillsAt } from "./skills.ts";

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

function definitionFilesIn(folder: string): string[] {
  try {
    const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
    return names
      .filter((name) => /\.md$/i.test(name))
      .sort()
      .map((name) => join(folder, name));
  } catch (error) {
    if (isMissing(error)) return [];
    throw new WorkflowError("invalid_call", `Cannot list the agent types in ${folder}: ${messageOf(error)}`, {
      cause: error,
    });
  }
}

/** A type goes by its `name`, and failing that by its file's. */
function definitionsIn(folder: string): Entry<AgentType>[] {
  const found = definitionFilesIn(folder).map((path) => {
    const { name, type } = readAgentDefinition(path);
    return { name, path, ...(type instanceof Error ? { problem: type.message } : { thing: type }) };
  });
  return [...found, ...found.map((entry) => ({ ...entry, name: basename(entry.path).slice(0, -".md".length) }))];
}

/** The agent types of one run, and the skills that they or its calls name. */
export class AgentTypes {
  readonly #types: Catalog<AgentType>;
  readonly #skills: Catalog<Skill>;
  readonly #home: string | undefined;

  constructor(sources: Sources, skillSources: Sources) {
    this.#skills = new Catalog(skillSources, skillsAt);
    this.#types = new Catalog(sources, definitionsIn, BUILT_IN);
    this.#home = sources.yielding?.[0] ?? sources.leading[0];
  }

  /** What it has read, as JSON. */
  get loaded() {
    return { types: this.#types.loaded, skills: this.#skills.loaded };
  }

  /** Takes what another process has read, in place of today's files. */
  restore({ types, skills }: AgentTypes["loaded"]): void {
    this.#types.loaded = types;
    this.#skills.loaded = skills;
  }

  /** Throws an `invalid_call` that lists the known types. With no name it is general-purpose. */
  find(name: string | undefined): { type: AgentType; warnings: string[] } {
    const found = this.#types.find(name ?? GENERAL.name);
    if (!found) throw new WorkflowError("invalid_call", this.#describeMissing(name as string));
    if ("problem" in found) throw new WorkflowError("invalid_call", found.problem);
    const { thing: type, warnings } = found;
    if (!type.isDisabled) return { type, warnings };
    // Other extensions write such a file to hide their own default agent.
    if (name === undefined) return { type: GENERAL, warnings };
    throw new WorkflowError("invalid_call", `The agent type ${type.name} is off: ${type.path} has "enabled: false".`);
  }

  /** The type's and then the call's. A type goes without one that is missing, as in Claude Code, and a call does not. */
  skillsOf(type: AgentType, named: string[] = []): { skills: Skill[]; warnings: string[] } {
    const [skills, warnings] = [new Map<string, Skill>(), [] as string[]];
    for (const name of new Set([...(type.skills ?? []), ...named])) {
      const found = this.#skills.find(name);
      if (found && "problem" in found) throw new WorkflowError("invalid_call", found.problem);
      if (found) {
        skills.set(found.thing.path, found.thing);
        warnings.push(...found.warnings);
        continue;
      }
      const { names } = this.#skills;
      const known = names.length > 0 ? `Known: ${someOf(names, 30)}.` : "None is installed.";
      const missing = `There is no skill "${name}".${didYouMean(name, names)} ${known}`;
      if (named.includes(name)) throw new WorkflowError("invalid_call", missing);
      warnings.push(`The agent type ${type.name} runs without one of its skills. ${missing}`);
    }
    return { skills: [...skills.values()], warnings };
  }

  #describeMissing(name: string): string {
    const unprefixed = name.slice(name.lastIndexOf(":") + 1);
    const { names } = this.#types;
    return (
      `There is no agent type "${name}".${didYouMean(unprefixed, names)} Known: ${someOf(names, 30)}. ` +
      `To add it, save ${keyOf(unprefixed)}.md in ${this.#home}.`
    );
  }
}
