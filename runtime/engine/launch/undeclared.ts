// A script with no meta.pi was probably written for Claude Code, where it needs to declare nothing.
import { PERMISSIONS, type Permissions } from "../../../policy/ceiling.ts";
import { type Grant, toolsWithin } from "../../../policy/grant.ts";
import { isInside } from "../../../policy/paths.ts";
import { ALL_TOOLS, DEFAULT_TOOLS, isReadOnly, needOf } from "../../../policy/tools.ts";
import { WorkflowError } from "../../common/errors.ts";
import { isLegacy } from "../../library/discovery.ts";
import { BUNDLED, isInClaudeFolder } from "../../library/places.ts";
import { findCallSites } from "../../script/call-sites.ts";
import type { Script } from "../../script/parse.ts";
import type { Environment } from "../environment.ts";

/** The parts of a launch's request that count here. */
interface ToolRequest {
  tools?: string[] | undefined;
  from?: unknown;
}

export const asksForAllTools = ({ tools }: ToolRequest): boolean => tools?.join() === ALL_TOOLS.join();

/** Whether the approver can switch to all tools, or has done so and can switch back. */
export type ToolSwitch = "off" | "on";

export const declaresNothing = ({ meta }: Script): boolean => Object.keys(meta.pi).length === 0;
const permissionsOf = ({ meta }: Script) => PERMISSIONS.filter((permission) => meta.pi.permissions?.[permission]);

/** The literal children whose permissions a launch asks for. */
export const childrenSpokenFor = (parent: Script, literal: Script[]): Script[] =>
  declaresNothing(parent) ? literal.filter((child) => permissionsOf(child).length > 0) : [];

/** What the run asks for. Throws if the ceiling denies a child's part. */
export function permissionsAskedBy(parent: Script, children: Script[], { ceiling }: Environment): Partial<Permissions> {
  const asked = { ...parent.meta.pi.permissions };
  for (const child of children) {
    for (const permission of permissionsOf(child)) {
      const need = `The child ${child.meta.name} needs the ${permission} permission.`;
      if (!ceiling.permissions[permission])
        throw new WorkflowError("policy_denied", `${need} ${ceiling.whyNot(permission)}`);
      asked[permission] = true;
    }
  }
  return asked;
}

export const describeChildNeeds = (children: Script[]): string[] =>
  children.map((child) => `For the child ${child.meta.name}: ${permissionsOf(child).join(", ")}.`);

const mayExpectAllTools = (script: Script) =>
  declaresNothing(script) &&
  !isLegacy(script.path) &&
  !isInside(BUNDLED, script.path) &&
  findCallSites(script.tree).agents.some(({ options }) => !("tools" in options));

const onlyRead = ({ meta, path }: Script) =>
  `The agents of ${meta.name} can only read.` +
  (isInClaudeFolder(path) ? " In Claude Code they could also edit files, run commands and use the web." : "");

/** What to say, and to offer, where calls that name no tools may expect more than they get. */
export function toolNoticeOf(
  scripts: Script[],
  request: ToolRequest,
  { defaultTools }: Grant,
  { ceiling, installedTools, isAttended }: Environment,
): { lines: string[]; warnings: string[]; toolSwitch?: ToolSwitch } {
  const expecting = scripts.filter(mayExpectAllTools);
  if (expecting.length === 0) return { lines: [], warnings: [] };
  // With other tools, a continued run could replay none of those calls.
  const canSwitch = !request.from;
  if (canSwitch && asksForAllTools(request)) return { lines: [], warnings: [], toolSwitch: "on" };
  if (defaultTools.join() !== DEFAULT_TOOLS.join()) return { lines: [], warnings: [] };

  const hasMore = toolsWithin(ceiling, "*", installedTools).some((tool) => needOf(tool) || !isReadOnly(tool));
  const setUp = "Your policy allows no more: see /workflow-setup.";
  const advice = hasMore ? "To give them all that your policy allows, launch with --tools all." : setUp;
  const unseen = isAttended || request.tools ? [] : expecting.filter(({ path }) => isInClaudeFolder(path));
  return {
    lines: [`${onlyRead(expecting[0] as Script)}${hasMore ? "" : ` ${setUp}`}`],
    warnings: unseen.map((script) => `${onlyRead(script)} ${advice}`),
    ...(hasMore && canSwitch && { toolSwitch: "off" }),
  };
}
