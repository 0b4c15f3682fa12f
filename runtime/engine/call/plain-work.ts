// The work of the calls that no model answers: lists, reads, reports, commands and questions.
import type { AttemptEnd, AttemptSpec } from "../../agents/executor.ts";
import { WorkflowError } from "../../common/errors.ts";
import { lazy } from "../../common/lazy.ts";
import { headline } from "../../common/text.ts";
import type { Reporter } from "../../findings/report.ts";
import type { Cache } from "../../store/cache.ts";
import type { FactOf } from "../../store/events.ts";
import type { RunFolder } from "../../store/folder.ts";
import type { TableReads } from "../../tables/reads.ts";
import type { Base } from "../../workspace/base.ts";
import type { ProjectFiles } from "../../workspace/project-files.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { Environment } from "../environment.ts";
import { Scheduler } from "../wait/scheduler.ts";
import type { Calls } from "./calls.ts";
import type { LiveCall, PlainCall, Work } from "./live-call.ts";
import type { SpecOf } from "./plain-spec.ts";
import type { Questions } from "./questions.ts";

const loadReporter = lazy(() => import("../../findings/report.ts"));
const loadProjectFiles = lazy(() => import("../../workspace/project-files.ts"));
const loadTables = lazy(() => import("../../tables/reads.ts"));

/** A read keeps its slot until the script has its text, so this also bounds the text in memory. */
const READS_AT_ONCE = 8;
const PULSE_MS = 10_000;

/** In a dry run, it takes the place of whoever would be asked. */
export type AnswerForPerson = (callId: string, question: SpecOf<"askUser">) => Promise<AttemptEnd>;

/** It may come from a program's function, which need not ever return. */
function givenAnswer(answer: () => Promise<AttemptEnd>): Work {
  const stopped = Promise.withResolvers<AttemptEnd>();
  const attempt = () => Promise.race([answer(), stopped.promise]);
  return { lanes: [], isFreeToRepeat: true, attempt, onStop: () => stopped.resolve({}) };
}

interface PlainServices {
  env: Environment;
  folder: RunFolder;
  base: Base | undefined;
  workspace: Workspace | undefined;
  questions: Questions;
  cache: Pick<Cache, "entriesOf" | "put">;
  answerForPerson: AnswerForPerson | undefined;
  confirm: Calls["confirm"];
  warn(message: string): void;
  record(fact: FactOf<"findings_reported">): void;
}

export class PlainWork {
  readonly #services: PlainServices;
  /** Apart from the agents' lane: a file is not kept waiting for a model. */
  readonly #readLane = new Scheduler().openLane(READS_AT_ONCE);
  #reporter: Promise<Reporter> | undefined;
  #files: Promise<ProjectFiles> | undefined;
  #tables: Promise<TableReads> | undefined;

  constructor(services: PlainServices) {
    this.#services = services;
  }

  of(live: LiveCall, call: PlainCall): Work {
    const spec = call.plain;
    const { questions, answerForPerson } = this.#services;
    switch (spec.kind) {
      case "askUser":
        if (!answerForPerson) return questions.workOf(live, call.callId, spec);
        return givenAnswer(() => answerForPerson(call.callId, spec));
      case "exec":
        return {
          lanes: call.frame.lanes,
          prepare: () => this.#mindCutOff(live, call, spec),
          attempt: () => this.#runCommand(live, call, spec),
          // A worktree starts afresh. The checkout has whatever the lost attempt did.
          afterLoss: async () => (call.tree === undefined ? "final" : "repeat"),
        };
      default:
        return { lanes: [this.#readLane], isFreeToRepeat: true, attempt: () => this.#look(live, call, spec) };
    }
  }

  async #look(
    live: LiveCall,
    { tree, frame }: PlainCall,
    spec: SpecOf<"files" | "read" | "table" | "report">,
  ): Promise<AttemptEnd> {
    const { env, folder, base, workspace, warn } = this.#services;
    live.noteAttempt();
    this.#files ??= loadProjectFiles().then(({ ProjectFiles }) => new ProjectFiles(env, folder, base, workspace));
    const files = await this.#files;
    if (spec.kind === "report") {
      this.#reporter ??= loadReporter().then(({ Reporter }) => new Reporter(env.project));
      const [reporter, { name }] = [await this.#reporter, frame.script.meta];
      const { value, report } = await files.withSources(tree, (sources) =>
        reporter.report(name, spec.claims, spec.options, sources),
      );
      if (report) this.#services.record({ type: "findings_reported", report: await folder.put(report) });
      return { answer: { value } };
    }
    if (spec.kind === "table") {
      this.#tables ??= loadTables().then(({ TableReads }) => new TableReads(this.#services.cache, warn));
      const tables = await this.#tables;
      return {
        answer: { value: await files.inParts(spec.path, tree, (file, check) => tables.read(spec, file, check)) },
      };
    }
    const value = await (spec.kind === "read" ? files.read(spec, tree) : files.list(spec, tree, warn));
    return { answer: { value } };
  }

  /** In place, a command that has done a part of its work may not be safe to run twice. */
  #mindCutOff(
    live: LiveCall,
    { callId, cutOff, tree }: PlainCall,
    { argv }: SpecOf<"exec">,
  ): Promise<void> | undefined {
    if (cutOff === undefined) return undefined;
    const { confirm, warn } = this.#services;
    const news = `The command "${headline(argv.join(" "), 200)}" (${callId}) was cut off before it ended`;
    if (tree !== undefined) return void warn(`${news}, so it runs again from its start, in a fresh worktree.`);
    const question = `${news}, and may have done a part of its work in the checkout. Run it again from its start?`;
    const answered = new Promise<boolean>((resolve, reject) => {
      // With no answer the run is ending, which stops this call.
      confirm("Run a command again?", question, cutOff).then(
        (agrees) => agrees === undefined || resolve(agrees),
        reject,
      );
    });
    return live.wait("person", answered).then((agrees) => {
      if (!agrees) live.stop({ kind: "skipped", message: `${news}, and you chose not to run it again.` });
    });
  }

  /** An attempt like an agent's, so that it gets the same worktree, worker and shell. */
  async #runCommand(live: LiveCall, { callId, tree, frame }: PlainCall, spec: SpecOf<"exec">): Promise<AttemptEnd> {
    const { env } = this.#services;
    const { argv, timeoutMs, discardChanges, cwd, grant } = spec;
    if (!grant.shell) throw new WorkflowError("policy_denied", "A command needs the shell permission.");
    const { provider, id } = frame.defaultsOf(undefined).model.model;
    const attemptSpec: AttemptSpec = {
      command: { argv, timeoutMs, discardChanges },
      shell: grant.shell,
      hosts: grant.hosts,
      files: env.ceiling.files,
      workspace: tree === undefined ? undefined : { callId, tree, isWriter: true, runsCommands: true },
      root: env.project,
      cwd,
      pulseMs: PULSE_MS,
      prompt: "",
      systemPrompt: "",
      contextFiles: [],
      model: { provider, id },
      thinking: "off",
      tools: [],
      borrowed: {},
      stallMs: 0,
    };
    live.noteAttempt();
    return live.execute(attemptSpec).ended;
  }
}
