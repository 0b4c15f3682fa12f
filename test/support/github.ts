// One pull request on a GitHub of our own, on loopback, with the limits and errors that GitHub documents.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const MAX_BODY = 65_536;
const FORBIDDEN = "Resource not accessible by integration";

export class MockGitHub {
  head = "a".repeat(40);
  files: { filename: string; patch?: string; status?: string; previous_filename?: string }[] = [];
  comments: { id: string; body: string; author: string }[] = [];
  threads: { id: string; path: string; line: number; isResolved: boolean; body: string; author: string }[] = [];
  /** The token's write permissions. */
  may = new Set(["pull-requests", "contents"]);
  /** Lines that a review is refused for although their patch shows them, as after a force push. */
  lostLines: number[] = [];
  /** It answers a request in GitHub's place, by giving [status, body, headers]. */
  trouble: (request: { route: string; isWrite: boolean }) => any = () => undefined;
  readonly requests: { route: string; isWrite: boolean; at: number }[] = [];
  /** Time passes only by sleeping. */
  readonly timer = { time: 1e12, now: () => this.timer.time, sleep: async (ms: number) => (this.timer.time += ms) };
  api = "";
  #ids = 0;

  static async start(t) {
    const github = new MockGitHub();
    const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
      const body = request.method === "GET" ? {} : await json(request);
      const [status, value, headers] = github.#answer(request, body);
      response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(value));
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    t.after(() => server.close().closeAllConnections());
    github.api = `http://127.0.0.1:${(server.address() as any).port}`;
    return github;
  }

  get target() {
    return { api: this.api, token: "token-1", owner: "acme", repo: "shop", number: 7 };
  }

  get env() {
    return { GITHUB_API_URL: this.api, GITHUB_TOKEN: "token-1", GITHUB_REPOSITORY: "acme/shop" };
  }

  get writes() {
    return this.requests.filter(({ isWrite }) => isWrite);
  }

  #answer(request, body): any[] {
    const url = new URL(request.url, this.api);
    const route = `${request.method} ${url.pathname.replace("/repos/acme/shop", "")}`;
    const isWrite = route === "POST /graphql" ? body.query.startsWith("mutation") : request.method !== "GET";
    this.requests.push({ route, isWrite, at: this.timer.time });
    if (request.headers.authorization !== "token token-1") return [401, { message: "Bad credentials" }];
    const trouble = this.trouble({ route, isWrite });
    if (trouble) return trouble;
    if (route === "POST /graphql") return [200, isWrite ? this.#mutate(body) : this.#query(body)];
    if (isWrite && !this.may.has("pull-requests")) return [403, { message: FORBIDDEN }];
    if (route === "GET /pulls/7") return [200, { head: { sha: this.head }, merge_commit_sha: null }];
    if (route === "GET /pulls/7/files") return this.#listFiles(url);
    if (route === "POST /pulls/7/reviews") return this.#review(body);
    if (route !== "POST /issues/7/comments") return [404, { message: "Not Found" }];
    if (body.body.length > MAX_BODY) return [422, { message: "Body is too long (maximum is 65536 characters)" }];
    this.comments.push({ id: `IC_${++this.#ids}`, body: body.body, author: "us" });
    return [201, {}];
  }

  #listFiles(url: URL) {
    const [size, page] = [
      Math.min(100, Number(url.searchParams.get("per_page") ?? 30)),
      Number(url.searchParams.get("page") ?? 1),
    ];
    const files = this.files.slice(0, 3000).map((file) => ({ status: "modified", ...file }));
    url.searchParams.set("page", `${page + 1}`);
    return [
      200,
      files.slice((page - 1) * size, page * size),
      page * size < files.length ? { link: `<${url}>; rel="next"` } : {},
    ];
  }

  #review({ commit_id, event, body, comments }) {
    const refuse = (error: string) => [422, { message: "Unprocessable Entity", errors: [error] }];
    if (commit_id !== this.head || event !== "COMMENT" || !body) return refuse("The review is invalid");
    for (const { path, line, side, body: text } of comments) {
      if (text.length > MAX_BODY) return refuse("Body is too long (maximum is 65536 characters)");
      if (side !== "RIGHT" || !this.#linesOf(path).includes(line) || this.lostLines.includes(line))
        return refuse("Line could not be resolved");
    }
    for (const { path, line, body: text } of comments)
      this.threads.push({ id: `PRRT_${++this.#ids}`, path, line, isResolved: false, body: text, author: "us" });
    return [200, {}];
  }

  #linesOf(path: string): number[] {
    let next = 0;
    return (this.files.find(({ filename }) => filename === path)?.patch ?? "").split("\n").flatMap((row) => {
      if (row.startsWith("@@")) next = Number(/\+(\d+)/.exec(row)[1]);
      return /^[ +]/.test(row) ? next++ : [];
    });
  }

  #query({ query, variables }) {
    const [, list, size] = /(comments|reviewThreads)\(first: (\d+), after: \$cursor\)/.exec(query);
    if (Number(size) > 100)
      return { errors: [{ type: "EXCESSIVE_PAGINATION", message: "Requesting over 100 records" }] };
    const comment = ({ id, body, author }) => ({ id, body, viewerDidAuthor: author === "us" });
    const all =
      list === "comments"
        ? this.comments.map(comment)
        : this.threads.map((thread) => {
            const { id, path, isResolved } = thread;
            return { id, path, isResolved, comments: { nodes: [comment({ ...thread, id: `C${id}` })] } };
          });
    const from = Number(variables.cursor ?? 0);
    const to = from + Number(size);
    const page = { nodes: all.slice(from, to), pageInfo: { hasNextPage: to < all.length, endCursor: `${to}` } };
    return { data: { repository: { pullRequest: { [list]: page } } } };
  }

  #mutate({ query, variables: { input } }) {
    const name = /\{ (\w+)\(input/.exec(query)[1];
    const refuse = (type: string, message: string) => ({ data: { [name]: null }, errors: [{ type, message }] });
    const isAboutThread = name.endsWith("resolveReviewThread");
    if (!this.may.has("pull-requests") || (isAboutThread && !this.may.has("contents")))
      return refuse("FORBIDDEN", FORBIDDEN);
    if (input.body?.length > MAX_BODY) return refuse("UNPROCESSABLE", "Body is too long");
    const node =
      name === "updateIssueComment"
        ? this.comments.find(({ id }) => id === input.id)
        : this.threads.find(({ id }) =>
            isAboutThread ? id === input.threadId : `C${id}` === input.pullRequestReviewCommentId,
          );
    if (!node) return refuse("NOT_FOUND", "Could not resolve to a node");
    Object.assign(node, isAboutThread ? { isResolved: name === "resolveReviewThread" } : { body: input.body });
    return { data: { [name]: { clientMutationId: null } } };
  }
}
