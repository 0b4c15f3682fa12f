// The deprecated JSON format, compiled to a script that a person can read and keep.
import { type Static, Type } from "typebox";
import { WorkflowError } from "../common/errors.ts";
import { readJson } from "../common/files.ts";
import { Format, PositiveInteger } from "../common/format.ts";
import { parseScript, type Script } from "./parse.ts";

const Text = Type.String({ pattern: "\\S" });

/** With other keys allowed it decides whether a file runs. Without, it finds the keys to warn of. */
function legacySchema(additionalProperties: boolean) {
  const options = { additionalProperties };
  const Task = Type.Object(
    {
      id: Text,
      name: Text,
      prompt: Text,
      agent: Type.Optional(Type.String()),
      model: Type.Optional(Type.String()),
      cwd: Type.Optional(Type.String()),
      tools: Type.Optional(Type.Array(Type.Enum(["read", "grep", "find", "ls", "git"]))),
    },
    options,
  );
  const Phase = Type.Object(
    {
      id: Text,
      name: Text,
      description: Type.Optional(Type.String()),
      mode: Type.Enum(["sequential", "parallel"]),
      maxConcurrency: Type.Optional(PositiveInteger()),
      tasks: Type.Array(Task, { minItems: 1 }),
    },
    options,
  );
  const limits = { maxConcurrency: Type.Optional(PositiveInteger()), maxTasks: Type.Optional(PositiveInteger()) };
  return Type.Object(
    {
      $schema: Type.Optional(Type.String()),
      schemaVersion: Type.Literal(1),
      key: Text,
      name: Text,
      description: Type.Optional(Type.String()),
      defaults: Type.Optional(Type.Object(limits, options)),
      phases: Type.Array(Phase, { minItems: 1 }),
    },
    options,
  );
}

type Legacy = Static<ReturnType<typeof legacySchema>>;
type Phase = Legacy["phases"][number];
type Task = Phase["tasks"][number];

const legacyFormat = new Format(legacySchema(true));
const knownKeysFormat = new Format(legacySchema(false));

/** Stored runs replay by their prompts, so the words that this adds to them must stay as they are. */
const HELPERS = `const outputs = {};

/** A value of args as text: nothing if it is missing, and JSON if it is an object. */
function arg(path) {
  const inside = (value, key) => (value && typeof value === "object" && Object.hasOwn(value, key) ? value[key] : null);
  const value = path.split(".").reduce(inside, args) ?? "";
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** A task's prompt, followed by the args and the outputs so far. */
function brief(prompt) {
  const parts = [prompt];
  if (args !== undefined) {
    parts.push(\`<args>\\n\${typeof args === "string" ? args : JSON.stringify(args, null, 2)}\\n</args>\`);
  }
  for (const [task, text] of Object.entries(outputs)) parts.push(\`<output of="\${task}">\\n\${text}\\n</output>\`);
  return parts.join("\\n\\n");
}

/** Runs tasks side by side. If one fails, the others finish and then the run fails. */
async function step(tasks, options) {
  const names = Object.keys(tasks);
  const answers = await parallel(Object.values(tasks), options);
  const failed = names.filter((name, index) => answers[index] === null);
  if (failed.length > 0) throw new Error(\`These tasks failed: \${failed.join(", ")}\`);
  for (const [index, name] of names.entries()) outputs[name] = answers[index];
}`;

const PLACEHOLDER = /\{\{\s*([\p{L}\p{M}\p{N}_$-]+(?:\.[\p{L}\p{M}\p{N}_$-]+)*)\s*\}\}/u;

/** Text as it stands between backticks, where nothing in it can become code. */
const quoted = (text: string) =>
  text
    .replace(/[\\`]|\$(?=\{)/g, "\\$&")
    .replace(/(?![\n\t])[\p{Cc}\p{Cs}\p{Zl}\p{Zp}]/gu, (unseen) => `\\u{${unseen.charCodeAt(0).toString(16)}}`);

/** An object literal on one line, without the fields that have no value. */
function inline(fields: Record<string, unknown>): string {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined && value !== "");
  return `{ ${given.map(([key, value]) => `${key}: ${JSON.stringify(value)}`).join(", ")} }`;
}

const keyOf = (phase: Phase, task: Task) => `${phase.id.trim()}/${task.id.trim()}`;

function taskSource(phase: Phase, task: Task): string {
  const { name, prompt, agent, model, cwd, tools } = task;
  const role = agent?.trim() ? quoted(`Your role: ${agent.trim()}\n\n`) : "";
  const parts = prompt.split(PLACEHOLDER).map((part, index) => (index % 2 ? `\${arg("${part}")}` : quoted(part)));
  const options = inline({ label: name.trim(), model: model?.trim(), cwd: cwd?.trim(), tools });
  return `  ${JSON.stringify(keyOf(phase, task))}: () => agent(brief(\`${role}${parts.join("")}\`), ${options}),`;
}

function phaseSource(phase: Phase, { defaults }: Legacy): string {
  const tasks = phase.tasks.map((task) => taskSource(phase, task));
  const concurrency = phase.maxConcurrency ?? defaults?.maxConcurrency;
  const steps =
    phase.mode === "parallel"
      ? [`await step({\n${tasks.join("\n")}\n}${concurrency ? `, ${inline({ concurrency })}` : ""});`]
      : tasks.map((task) => `await step({\n${task}\n});`);
  return [`phase(${JSON.stringify(phase.name.trim())});`, ...steps].join("\n");
}

function metaSource({ key, name, description, defaults = {}, phases }: Legacy): string {
  // A phase's own limit replaces the default, so the run's must leave room for it.
  const maxConcurrency =
    defaults.maxConcurrency &&
    phases.reduce((widest, phase) => Math.max(widest, phase.maxConcurrency ?? 1), defaults.maxConcurrency);
  return [
    "export const meta = {",
    `  name: ${JSON.stringify(key.trim())},`,
    `  description: ${JSON.stringify(description?.trim() || name.trim())},`,
    "  phases: [",
    ...phases.map((phase) => `    ${inline({ title: phase.name.trim(), detail: phase.description?.trim() })},`),
    "  ],",
    ...(maxConcurrency || defaults.maxTasks
      ? [`  pi: ${inline({ maxConcurrency, maxAgents: defaults.maxTasks })},`]
      : []),
    "};",
  ].join("\n");
}

/** What a schema cannot say. */
function checkTasks({ phases, defaults }: Legacy, path: string): void {
  const refuse = (problem: string) => new WorkflowError("invalid_script", `${path}: ${problem}`);
  const fields = new Map<string, string>();
  for (const [phaseIndex, phase] of phases.entries()) {
    for (const [taskIndex, task] of phase.tasks.entries()) {
      const [key, field] = [keyOf(phase, task), `phases[${phaseIndex}].tasks[${taskIndex}].id`];
      if (fields.has(key)) throw refuse(`${field} and ${fields.get(key)} both make "${key}". Change one of the ids.`);
      fields.set(key, field);
    }
  }
  if (defaults?.maxTasks && fields.size > defaults.maxTasks) {
    throw refuse(`defaults.maxTasks is ${defaults.maxTasks}, but there are ${fields.size} tasks.`);
  }
}

/** Keywords count in any letter case, and with stray spaces. */
function foldKeywords(key: string, value: unknown): unknown {
  const fold = (word: unknown) => (typeof word === "string" ? word.trim().toLowerCase() : word);
  if (key === "tools" && Array.isArray(value)) return value.map(fold);
  return key === "mode" ? fold(value) : value;
}

/** The same JSON gives the same script, however it is spaced and wherever it lies. */
export function readLegacy(path: string): Script {
  const given = readJson(path);
  if (given === undefined) throw new WorkflowError("not_found", `There is no file ${path}.`);
  const value: unknown = JSON.parse(JSON.stringify(given, foldKeywords));
  if ((value as { kind?: unknown } | null)?.kind === "pi-workflow-bundle") {
    throw new WorkflowError("invalid_script", `${path} is a bundle. To install it: /workflow bundle import`);
  }
  const legacy = legacyFormat.parse(value, "invalid_script", path);
  checkTasks(legacy, path);
  const phases = legacy.phases.map((phase) => phaseSource(phase, legacy));
  const source = `${[metaSource(legacy), HELPERS, ...phases, "return outputs;"].join("\n\n")}\n`;
  const warnings = [
    `${path} is legacy JSON, which is deprecated. To turn it into a script, run it and then use /workflow save.`,
    ...knownKeysFormat.problems(value).map((problem) => `${path}: ${problem} It is ignored.`),
  ];
  return { ...parseScript(source, path), warnings };
}
