import type { Plan } from "../engine/launch/plan.ts";

/** A launch that would be allowed. */
export function planViewOf(plan: Plan) {
  const { meta, path, hash } = plan.script;
  return {
    ok: true,
    status: "ok",
    name: meta.name,
    description: meta.description,
    path,
    sourceHash: hash,
    phases: meta.phases,
    models: plan.models,
    policy: plan.defaults.grant,
    limits: plan.limits,
    warnings: [...plan.cautions, ...plan.warnings],
    agentTypes: plan.agentTypes.map((type) => type.name),
    skills: plan.skills.map((skill) => skill.path),
    children: [...plan.children.values()].map((child) => child.path),
  };
}
