// One pull request, through GitHub's API: one request at a time, and waiting where GitHub says to.
import { Octokit } from "@octokit/core";
import { paginateGraphQL } from "@octokit/plugin-paginate-graphql";
import { paginateRest } from "@octokit/plugin-paginate-rest";
import { messageOf, WorkflowError } from "../../common/errors.ts";
import { duration, headline } from "../../common/text.ts";

const MAX_TRIES = 4;
const MAX_WAIT_MS = 10 * 60_000;
const REQUEST_MS = 60_000;
/** GitHub asks for both: a second between writes, and a minute after a limit that names no time. */
const [WRITE_PAUSE_MS, LIMIT_PAUSE_MS] = [1000, 60_000];

export interface Target {
  api: string;
  token: string;
  owner: string;
  repo: string;
  number: number;
}

export interface Timer {
  now(): number;
  sleep(milliseconds: number): Promise<unknown>;
}

export interface Comment {
  id: string;
  body: string;
  viewerDidAuthor: boolean;
}

export interface Thread {
  id: string;
  path: string;
  isResolved: boolean;
  comments: { nodes: Comment[] };
}

export interface Remark {
  path: string;
  line: number;
  body: string;
}

interface HttpError {
  status?: number;
  response?: { headers: Record<string, string | undefined> };
  /** GraphQL has its errors in a reply with the status 200. */
  errors?: { type?: string }[];
}

const hasType = (error: unknown, ...types: string[]) =>
  (error as HttpError).errors?.some(({ type = "" }) => types.includes(type));
const statusOf = (error: unknown) => (error as HttpError).status;
export const isUnprocessable = (error: unknown): boolean => statusOf((error as Error).cause ?? {}) === 422;

const COMMENT = "id body viewerDidAuthor";
const queryOf = (
  list: string,
  fields: string,
) => `query($owner: String!, $repo: String!, $number: Int!, $cursor: String) {
  repository(owner: $owner, name: $repo) { pullRequest(number: $number) {
    ${list}(first: 100, after: $cursor) { nodes { ${fields} } pageInfo { hasNextPage endCursor } } } } }`;

export class PullRequest {
  readonly #octokit;
  readonly #target: Target;
  readonly #timer: Timer;
  #nextWriteAt = 0;

  constructor(target: Target, timer: Timer) {
    this.#target = target;
    this.#timer = timer;
    const send = (url: string, init: RequestInit) => fetch(url, { ...init, signal: AbortSignal.timeout(REQUEST_MS) });
    this.#octokit = new (Octokit.plugin(paginateRest, paginateGraphQL))({
      auth: target.token,
      baseUrl: target.api.replace(/\/$/, ""),
      userAgent: "pi-workflow-runtime",
      request: { fetch: send },
    });
    this.#octokit.hook.wrap("request", (request, options) => {
      const isWrite = options.url.endsWith("/graphql")
        ? /^mutation/.test(`${options.query}`)
        : options.method !== "GET";
      return this.#patiently(async () => request(options), isWrite);
    });
  }

  /** Its latest commit, and GitHub's trial merge of it. */
  async commits(): Promise<{ head: string; merge: string | null }> {
    const { data } = await this.#explained(
      this.#octokit.request("GET /repos/{owner}/{repo}/pulls/{pull_number}", this.#path()),
    );
    return { head: data.head.sha, merge: data.merge_commit_sha };
  }

  /** GitHub lists at most 3,000, and gives no patch for a large one. */
  files(): Promise<{ filename: string; previous_filename?: string; patch?: string; status: string }[]> {
    const route = "GET /repos/{owner}/{repo}/pulls/{pull_number}/files";
    return this.#explained(this.#octokit.paginate(route, { ...this.#path(), per_page: 100 }));
  }

  comments = (): Promise<Comment[]> => this.#list("comments", COMMENT);

  threads = (): Promise<Thread[]> =>
    this.#list("reviewThreads", `id path isResolved comments(first: 1) { nodes { ${COMMENT} } }`);

  async addComment(body: string): Promise<void> {
    const { pull_number: issue_number, ...repository } = this.#path();
    const route = "POST /repos/{owner}/{repo}/issues/{issue_number}/comments";
    await this.#explained(this.#octokit.request(route, { ...repository, issue_number, body }));
  }

  /** One review, and so one notification. GitHub takes all of its remarks or none. */
  async addReview(commit: string, body: string, remarks: Remark[]): Promise<void> {
    const comments = remarks.map((remark) => ({ ...remark, side: "RIGHT" }));
    const review = { ...this.#path(), commit_id: commit, event: "COMMENT" as const, body, comments };
    await this.#explained(this.#octokit.request("POST /repos/{owner}/{repo}/pulls/{pull_number}/reviews", review));
  }

  editComment = (id: string, body: string) => this.#mutate("updateIssueComment", "UpdateIssueComment", { id, body });

  editRemark = (id: string, body: string) =>
    this.#mutate("updatePullRequestReviewComment", "UpdatePullRequestReviewComment", {
      pullRequestReviewCommentId: id,
      body,
    });

  setResolved = (threadId: string, isResolved: boolean) =>
    isResolved
      ? this.#mutate("resolveReviewThread", "ResolveReviewThread", { threadId })
      : this.#mutate("unresolveReviewThread", "UnresolveReviewThread", { threadId });

  #path() {
    const { owner, repo, number } = this.#target;
    return { owner, repo, pull_number: number };
  }

  async #list<Node>(list: string, fields: string): Promise<Node[]> {
    const { owner, repo, number } = this.#target;
    const { repository } = await this.#explained(
      this.#octokit.graphql.paginate(queryOf(list, fields), { owner, repo, number }),
    );
    return repository.pullRequest[list].nodes;
  }

  async #mutate(name: string, type: string, input: object): Promise<void> {
    const mutation = `mutation($input: ${type}Input!) { ${name}(input: $input) { clientMutationId } }`;
    await this.#explained(this.#octokit.graphql(mutation, { input }));
  }

  /** A write that failed with a server's error may have been made, so it is not sent again. The next call finds out. */
  async #patiently<Reply extends { data: HttpError; headers: object }>(send: () => Promise<Reply>, isWrite: boolean) {
    const timer = this.#timer;
    for (let tries = 1; ; tries++) {
      if (isWrite && this.#nextWriteAt > timer.now()) await timer.sleep(this.#nextWriteAt - timer.now());
      try {
        const reply = await send().finally(() => {
          if (isWrite) this.#nextWriteAt = timer.now() + WRITE_PAUSE_MS;
        });
        if (!hasType(reply.data ?? {}, "RATE_LIMITED")) return reply;
        throw Object.assign(new Error("API rate limit exceeded"), { status: 429, response: reply });
      } catch (error) {
        const waitMs =
          this.#waitOf(error, tries) ?? (!isWrite && (statusOf(error) ?? 0) >= 500 ? tries * 1000 : undefined);
        if (waitMs === undefined || tries === MAX_TRIES) throw error;
        if (waitMs > MAX_WAIT_MS) throw new Error(`its rate limit lasts another ${duration(waitMs)}. Try again then`);
        await timer.sleep(waitMs);
      }
    }
  }

  /** Undefined unless the error is a rate limit. */
  #waitOf(error: unknown, tries: number): number | undefined {
    const { status, response: { headers } = { headers: {} } } = error as HttpError;
    if (status !== 403 && status !== 429) return undefined;
    if (Number(headers["retry-after"]) > 0) return Number(headers["retry-after"]) * 1000;
    const resetMs = Number(headers["x-ratelimit-reset"]) * 1000 - this.#timer.now();
    if (headers["x-ratelimit-remaining"] === "0" && !Number.isNaN(resetMs)) return Math.max(resetMs, 0) + 1000;
    return status === 429 || /rate limit/i.test(messageOf(error)) ? LIMIT_PAUSE_MS * 2 ** (tries - 1) : undefined;
  }

  #explained<T>(request: Promise<T>): Promise<T> {
    const { owner, repo, number } = this.#target;
    return request.catch((cause) => {
      const [status, said] = [statusOf(cause), headline(messageOf(cause), 400)];
      const fail = (kind: WorkflowError["kind"], message: string) =>
        Object.assign(new WorkflowError(kind, message), { cause });
      if (status === 401) throw fail("auth", "GitHub does not accept the token in GITHUB_TOKEN.");
      if ((status === 403 && !/rate limit/i.test(said)) || hasType(cause, "FORBIDDEN", "INSUFFICIENT_SCOPES"))
        throw fail(
          "auth",
          `The token may not do this on ${owner}/${repo}#${number}. It needs "pull-requests: write", which a job for a fork does not get. GitHub said: ${said}`,
        );
      if (status === 404)
        throw fail("not_found", `GitHub has no pull request ${owner}/${repo}#${number} that the token can see.`);
      throw fail("provider", `A request to GitHub failed: ${said}`);
    });
  }
}
