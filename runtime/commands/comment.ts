import { setTimeout as sleep } from "node:timers/promises";
import { WorkflowError } from "../common/errors.ts";
import { readJson } from "../common/files.ts";
import { count, duration } from "../common/text.ts";
import { PullRequest, type Target } from "../findings/github/client.ts";
import { comment } from "../findings/github/comment.ts";
import type { Reply } from "./io.ts";
import type { Flags, ParsedLine } from "./line.ts";
import type { Session } from "./session.ts";
import { storedOutcome } from "./stored-findings.ts";

/** In GitHub Actions, all but the token is in the environment already. */
function targetOf(flags: Flags, env: NodeJS.ProcessEnv): Target {
  const token = (env.GITHUB_TOKEN || env.GH_TOKEN)?.trim();
  if (!token) throw new WorkflowError("usage", "Set GITHUB_TOKEN to a token that may write to pull requests.");
  const [, owner, repo] = /^([\w.-]+)\/([\w.-]+)$/.exec(flags.get("repo") ?? env.GITHUB_REPOSITORY ?? "") ?? [];
  if (!owner || !repo) throw new WorkflowError("usage", "Name the repository, as in --repo owner/name.");
  const event = () =>
    env.GITHUB_EVENT_PATH && (readJson(env.GITHUB_EVENT_PATH) as { pull_request?: { number?: unknown } });
  const number = /^#?([1-9]\d{0,8})$/.exec(flags.get("pr") ?? `${(event() || undefined)?.pull_request?.number}`)?.[1];
  if (!number) throw new WorkflowError("usage", "Name the pull request by its number, as in --pr 12.");
  return { api: env.GITHUB_API_URL || "https://api.github.com", token, owner, repo, number: Number(number) };
}

export async function commentOnPull({ words: [reference = ""], flags }: ParsedLine, session: Session): Promise<Reply> {
  const { name, ...outcome } = storedOutcome(reference, session);
  if (name === null)
    throw new WorkflowError("wrong_state", `That launch was refused, so nothing was posted: ${outcome.error?.message}`);
  const target = targetOf(flags, process.env);
  const pull = new PullRequest(target, {
    now: Date.now,
    sleep(milliseconds) {
      if (milliseconds > 5000) session.io.progress(`Waiting ${duration(milliseconds)} for GitHub's rate limit…`);
      return sleep(milliseconds, undefined, session.signal && { signal: session.signal });
    },
  });
  const posted = await comment(pull, { ...outcome, name });
  for (const warning of posted.warnings) session.io.warn(warning);
  const { summary, commented, resolved, reopened } = posted;
  const threads = `${count(commented, "new comment")}, ${resolved} resolved${reopened > 0 ? `, ${reopened} reopened` : ""}`;
  return { text: `${target.owner}/${target.repo}#${target.number}: summary ${summary}, ${threads}.`, view: posted };
}
