// What a model can look up, in whatever front end. All of it goes into a conversation, so every part has a limit.
import { PERMISSIONS } from "../../policy/ceiling.ts";
import { toolsWithin } from "../../policy/grant.ts";
import { isPattern } from "../../policy/tool-rules.ts";
import { clip, headline, someOf } from "../common/text.ts";
import type { Environment } from "../engine/environment.ts";
import type { SavedWorkflow } from "../library/discovery.ts";
import type { Stored } from "../store/events.ts";
import { findCall, isOpen } from "../store/state.ts";
import type { StoredRun } from "../store/stored-run.ts";
import { callViewOf } from "../views/call.ts";
import { describeDoing } from "./call-status.ts";
import { excerpt, textsOf } from "./call-texts.ts";
import { resultTextOf } from "./result.ts";

const MAX_DESCRIBED_LENGTH = 12_000;
const MAX_ANSWER_LENGTH = 24_000;
const MAX_SKIPPED = 5;

const listed = (names: string[]) =>
  someOf(
    names.map((name) => headline(name, 60)),
    60,
  ) || "none";

function describeWorkflow({ script: { meta }, origin }: SavedWorkflow, { ceiling }: Environment): string {
  const needs = PERMISSIONS.filter((permission) => meta.pi.permissions?.[permission]).map((permission) =>
    ceiling.permissions[permission] ? permission : `${permission} (not allowed)`,
  );
  return [
    `${headline(meta.name, 100)} (${origin}): ${headline(meta.description, 300)}`,
    meta.whenToUse && `When: ${headline(meta.whenToUse, 400)}`,
    meta.pi.inputSchema && `Args: ${headline(JSON.stringify(meta.pi.inputSchema), 800)}`,
    needs.length > 0 && `Needs: ${needs.join(", ")}`,
  ]
    .filter(Boolean)
    .join("\n  ");
}

function describeSaved(env: Environment): string[] {
  const { workflows, skipped } = env.library.list();
  let length = 0;
  const described = workflows
    .map((workflow) => describeWorkflow(workflow, env))
    .filter((text) => {
      length += text.length;
      return length <= MAX_DESCRIBED_LENGTH;
    });
  const others = workflows.slice(described.length).map(({ script }) => script.meta.name);
  return [
    "Saved workflows, which workflow_run takes by name:",
    ...described,
    ...(others.length > 0 ? [`Also saved: ${listed(others)}`] : []),
    ...skipped.slice(0, MAX_SKIPPED).map(({ failure }) => `Skipped: ${headline(failure.message, 300)}`),
    ...(skipped.length > MAX_SKIPPED ? [`Skipped: ${skipped.length - MAX_SKIPPED} more, in /workflow list`] : []),
  ];
}

function describeCeiling({ ceiling, installedTools }: Environment): string[] {
  const { allowlist, isSandboxed } = ceiling.shell;
  const programs = allowlist ? `Programs: ${listed(allowlist)}` : "Any command";
  const extent = {
    write: "",
    shell: ` ${programs}, ${isSandboxed ? "in the OS sandbox" : "with no OS sandbox"}.`,
    network: ` Hosts: ${listed(ceiling.hosts)}.`,
  };
  // A pattern also stands for the tools of an MCP server that has not connected yet.
  const tools = [...ceiling.extensionTools.filter(isPattern), ...toolsWithin(ceiling, "*", installedTools)];
  return [
    "What the user's policy lets a script declare in meta.pi.permissions:",
    ...PERMISSIONS.map((permission) =>
      ceiling.permissions[permission]
        ? `${permission}: allowed.${extent[permission]}`
        : `${permission}: not allowed. ${headline(ceiling.whyNot(permission), 600)}`,
    ),
    `Tools that a call may name: ${listed(tools)}`,
  ];
}

/** The saved workflows, and the most that any workflow may do. */
export const describeAvailable = (env: Environment): string =>
  [...describeSaved(env), "", ...describeCeiling(env)].join("\n");

/** `reference` is a call's id or label. Throws if there is no such call, or its answer cannot be read. */
export function describeCall(run: StoredRun, reference: string) {
  const { folder, record, state, events } = run;
  const call = findCall(state, reference);
  const { callId, status, label, failure } = call;
  const { answer, replaced } = textsOf(call, events);
  const textOf = (stored: Stored) => {
    const where = "hash" in stored ? folder.valuePath(stored.hash) : folder.path("journal.jsonl");
    return excerpt(resultTextOf(folder.get(stored) ?? null), MAX_ANSWER_LENGTH, where);
  };
  const heading = `Call ${callId} (${headline(label, 100)}) of run ${record.runId}: ${status}.`;
  const now =
    answer && status === "completed"
      ? `Its answer:\n${textOf(answer)}`
      : `It has no answer. ${clip((call.origin?.failure ?? failure)?.message ?? "", 4000)}`.trimEnd();
  const before = replaced.slice(-1).map((stored) => `\nIts earlier answer, since replaced:\n${textOf(stored)}`);
  const doing = isOpen(status) ? describeDoing(callViewOf(run, callId)).map((line) => `\n${line}`) : [];
  return {
    text: `${heading} ${now}${[...doing, ...before].join("")}`,
    details: { runId: record.runId, callId, status },
  };
}
