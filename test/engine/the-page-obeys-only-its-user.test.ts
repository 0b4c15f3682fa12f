import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { whyWithheld } from "../../runtime/workspace/withheld.ts";
import { Checkout, sh } from "../support/checkout.ts";
import { TestEngine, until } from "../support/engine.ts";
import { serve } from "../support/page.ts";

async function open(t, engine: TestEngine) {
  const server = await serve(engine);
  t.after(() => server.close());
  const { origin, hash } = new URL(server.addressOf());
  const own = { authorization: `Bearer ${hash.slice("#token=".length)}`, origin };
  // fetch would not send another Host.
  const ask = (path: string, headers: object = own, body?: unknown) =>
    new Promise<any>((resolve, reject) => {
      const sent = request(origin + path, { headers: { ...headers }, method: body ? "POST" : "GET" }, async (reply) =>
        resolve({ status: reply.statusCode, headers: reply.headers, body: await text(reply) }),
      );
      sent.on("error", reject).end(typeof body === "string" ? body : JSON.stringify(body));
    });
  const json = async (path: string, body?: unknown) => JSON.parse((await ask(path, own, body)).body);
  return { server, own, ask, json };
}

test("every request for data needs the token, this very Host, and no other site", async (t) => {
  const engine = new TestEngine(t);
  const { runId, runDir } = await engine.run(`return agent.askUser("A private question")`);
  const { server, own, ask, json } = await open(t, engine);
  const { authorization } = own;
  const requests = [
    ...["home", "news", "notices", `runs/${runId}/summary`].map((path) => [path, undefined]),
    [`runs/${runId}/actions`, { type: "abort" }],
    [`runs/${runId}/review`, { edits: [] }],
    ["notices/1", {}],
  ];
  const refused = [
    [401, { origin: own.origin }],
    [401, { ...own, authorization: authorization.slice(0, -1) }],
    [401, { origin: own.origin, cookie: `token=${authorization.slice(7)}` }],
    [403, { ...own, host: `rebound.test:${server.port}` }],
    [403, { ...own, host: `localhost:${server.port}` }],
    [403, { ...own, origin: `http://127.0.0.1:${server.port + 1}` }],
    [403, { ...own, origin: "null" }],
    [403, { authorization, "sec-fetch-site": "same-site" }],
    [403, { ...own, "sec-fetch-site": "cross-site", "sec-fetch-dest": "document" }],
  ] as const;
  for (const [path, body] of requests)
    for (const [status, headers] of refused) {
      const reply = await ask(`/api/${path}`, headers, body);
      assert.deepEqual(
        [reply.status, reply.headers["access-control-allow-origin"]],
        [status, undefined],
        `${path} ${JSON.stringify(headers)}`,
      );
    }
  assert.equal((await ask(`/api/runs/${runId}/actions`, { authorization }, { type: "abort" })).status, 403);
  assert.equal((await json("/api/home")).waiting[0].text, "A private question");
  assert.ok(!existsSync(join(runDir as string, "review.json")));

  const { status, headers, body } = await ask("/", { "sec-fetch-site": "cross-site", "sec-fetch-dest": "document" });
  assert.equal(status, 200);
  assert.ok(!body.includes(authorization.slice(7)) && !body.includes("A private question"));
  assert.match(
    headers["content-security-policy"],
    /^default-src 'none'; script-src 'sha256-[^ ]+'; .*frame-ancestors 'none'$/,
  );
  assert.deepEqual([headers["x-frame-options"], headers["set-cookie"]], ["DENY", undefined]);
  assert.equal((await ask("/", { "sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe" })).status, 403);

  const ticket = server.ticketedAddressOf().split("=")[1];
  assert.deepEqual(
    [(await json("/ticket", { ticket })).token, (await json("/ticket", { ticket })).token],
    [authorization.slice(7), undefined],
  );
});

test("a log that has the page's address is withheld from agents", async (t) => {
  const { engine, top } = new Checkout(t, { "a.txt": "a" }).commit();
  const { server } = await open(t, engine);
  writeFileSync(join(top, "nohup.out"), `Your runs are at ${server.addressOf()}\n`);
  assert.match(String(await whyWithheld(join(top, "nohup.out"), "read", { root: top })), /the token of the page/);
});

test("a request cannot name another command, flag or path", async (t) => {
  const engine = new TestEngine(t);
  const { runId } = await engine.run("return 1");
  const { ask, own } = await open(t, engine);
  for (const body of [
    { type: "setup" },
    { type: "resume", limits: { tools: "all" } },
    { type: "apply", changeIds: ["--yes"] },
    "{",
    "null",
  ])
    assert.equal((await ask(`/api/runs/${runId}/actions`, own, body)).status, 400, JSON.stringify(body));
  for (const path of [`${runId}/patch/..%2Frun.json`, `${runId}/constructor`, `..%2F${runId}/summary`, "last/summary"])
    assert.equal((await ask(`/api/runs/${path}`)).status, 404, path);
});

test("the page never widens the policy, and takes only a choice that it has offered", async (t) => {
  const checkout = new Checkout(t, { "a.txt": "a" }, { isAttended: true }).commit();
  const { runId } = await checkout.run([sh("echo b > a.txt")]);
  const { json } = await open(t, checkout.engine);
  const retried = json(`/api/runs/${runId}/actions`, { type: "retry", callId: "c1" });
  const { id, prompt } = await until(async () => (await json("/api/notices"))[0]);
  assert.deepEqual(prompt.choices, ["Run once"]);
  await json(`/api/notices/${id}`, { choice: "Always for this exact script" });
  assert.equal((await retried).status, "declined");

  checkout.setPolicy({ permissions: { write: false, shell: false } });
  const policy = () => readFileSync(join(checkout.engine.agentDir, "workflow-policy.json"), "utf8");
  const before = policy();
  const { status, text } = await json(`/api/runs/${runId}/actions`, { type: "retry", callId: "c1" });
  assert.deepEqual([status, policy(), checkout.engine.requests.length], ["failed", before, 1], text);
});
