// What the engine needs of a front end.
import type { Scope } from "../../policy/additions.ts";
import type { Places } from "../library/places.ts";
import type { Script } from "../script/parse.ts";
import type { Outcome } from "../store/outcome.ts";
import type { OpenQuestion } from "../store/state.ts";
import type { ApplyAnswers, ApplyQuestion } from "./apply/questions.ts";
import type { Environment } from "./environment.ts";
import type { NewOwner } from "./launch/detach.ts";
import type { LaunchRequest, Plan } from "./launch/plan.ts";

/** "always" is remembered as consent. */
export type Approval = "once" | "always" | "cancel";

/** What a person changes in a launch before they approve it. They are then asked again. */
export type Adjustment = Pick<
  LaunchRequest,
  "caps" | "model" | "phaseModels" | "escalateTo" | "economy" | "tools" | "inPlace"
>;

/** A script's agent.askUser(). `choicesOf(schema)` says whether there are answers to pick from. */
export interface UserQuestion extends OpenQuestion {
  type: "ask_user";
  runId: string;
  workflow: string;
  /** The person's last try, if it did not meet the schema. */
  refused?: { text: string; problem: string } | undefined;
}

export type Question =
  | UserQuestion
  | ApplyQuestion
  /** The answer "forecast" asks for a dry run of the plan. The question then comes again, with its outcome. */
  | { type: "approve_launch"; plan: Plan; project: string; dryRun?: Outcome | undefined }
  /** The launch needs more than the ceiling. The answer is stored, so only a person may give it. `missing` is in words. */
  | { type: "raise_ceiling"; workflow: string; project: string; missing: string[] }
  /** It comes in the middle of a run, for a child whose name the script computed. */
  | { type: "approve_child"; parent: Script; child: Script }
  /** Whether to end a run that is still going, so that another launch can go on from its journal. */
  | { type: "take_over"; runId: string };

interface Answers extends ApplyAnswers {
  /** What the person typed, or the label of their choice. Null if they dismissed it. */
  ask_user: string | null;
  approve_launch: Approval | Adjustment | "forecast";
  raise_ceiling: Scope | "cancel";
  approve_child: Approval;
  take_over: boolean;
}

export type AnswerTo<Asked extends Question> = Answers[Asked["type"]];

/** Gives undefined if there is nobody to ask. A question that is closed, or whose signal aborts, is answered no. */
export type Ask = <Asked extends Question>(
  question: Asked,
  signal?: AbortSignal,
) => Promise<AnswerTo<Asked> | undefined>;

export const askNobody: Ask = async () => undefined;

/** `ask`, `warn` and `spawnOwner` are used for as long as a run lasts; the rest only until `start` settles. */
export interface FrontEnd {
  places: Places;
  /** Where nobody can be asked, a model may launch without remembered consent. */
  approvesWorkflows: boolean;
  environmentIn(project: string): Environment | Promise<Environment>;
  ask: Ask;
  /** Starts a process that has the same models and outlives this one. It calls `adopt` with what it is handed. */
  spawnOwner?: () => Promise<NewOwner>;
  /** For what belongs in no run's journal. Never throws. */
  warn(message: string): void;
}
