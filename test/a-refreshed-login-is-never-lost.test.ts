// The provider spends a refresh token when it is asked, and is slow to give the next.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Lab, script, until } from "../dev/lab/lab.ts";
import { descendantsOf, stillAlive } from "../dev/lab/processes.ts";

/** Longer than all the time that a host is given to stop. */
const SLOW_ANSWER_MS = 2500;
const EXPIRED = { type: "oauth", access: "access-0", refresh: "refresh-0", expires: 0 };

const oauthExtension = (config: object, url: string) => `export default (pi) => pi.registerProvider("login", {
  ...${JSON.stringify(config)},
  oauth: {
    name: "Login",
    login: async () => {},
    getApiKey: ({ access }) => access,
    async refreshToken({ refresh }) {
      const body = new URLSearchParams({ refresh_token: refresh });
      const tokens = await (await fetch("${url}", { method: "POST", body })).json();
      return { access: tokens.access_token, refresh: tokens.refresh_token, expires: Date.now() + 3600000 };
    },
  },
})`;

/** Gives a run whose agent waits for a refresh: of one of pi's own logins in its host, or of an extension's in pi. */
async function refreshing(t, owner: "pi" | "extension") {
  const lab = await Lab.open(t);
  const spent: string[] = [];
  const answer = Promise.withResolvers<void>();
  const server = createServer(async (request, response) => {
    const count = spent.push(new URLSearchParams(await text(request)).get("refresh_token"));
    await answer.promise;
    response.end(
      JSON.stringify({ access_token: `access-${count}`, refresh_token: `refresh-${count}`, expires_in: 3600 }),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;

  const { apiKey: _, ...config } = lab.model.providerConfig();
  if (owner === "extension") lab.write(join(lab.agentDir, "extensions/login.js"), oauthExtension(config, url));
  else {
    // The one login of pi's whose server can be chosen.
    const models = config.models.map((model) => ({ ...model, baseUrl: config.baseUrl }));
    const login = { ...config, models, oauth: "radius", baseUrl: url };
    lab.write(join(lab.agentDir, "models.json"), { providers: { login, scripted: lab.model.providerConfig() } });
  }
  const authPath = lab.write(join(lab.agentDir, "auth.json"), { login: EXPIRED });
  const pi = await lab.rpc();
  const runId = await pi.start(pi.lineFor(script('return agent("p", { model: "login/main" })')));
  await until(() => spent.length > 0, "the refresh to begin");
  const hosts = descendantsOf(pi.child.pid as number);

  async function assertSaved() {
    await sleep(SLOW_ANSWER_MS);
    answer.resolve();
    await until(() => stillAlive(hosts).length === 0, "the host to exit");
    assert.equal(JSON.parse(lab.read(authPath)).login.refresh, "refresh-1");
    assert.deepEqual(spent, ["refresh-0"]);
  }
  return { lab, pi, runId, assertSaved };
}

describe("a token that is being refreshed is saved", { concurrency: true }, () => {
  test("when its run is aborted, and the idle host with it", async (t) => {
    const { pi, runId, assertSaved } = await refreshing(t, "pi");
    await pi.command(`/workflow abort ${runId}`);
    // A host is stopped when it has been idle for so long.
    await sleep(5000);
    await assertSaved();
  });

  for (const [when, signal] of Object.entries({ "pi quits": "SIGTERM", "pi is killed": "SIGKILL" } as const)) {
    test(`when ${when}`, async (t) => {
      const { pi, assertSaved } = await refreshing(t, "pi");
      pi.child.kill(signal);
      await assertSaved();
    });
  }

  test("when it is an extension's and pi quits; and the next pi's agents use it", async (t) => {
    const { lab, pi, assertSaved } = await refreshing(t, "extension");
    const exited = once(pi.child, "exit");
    pi.child.kill("SIGTERM");
    await assertSaved();
    await exited;
    assert.equal((await lab.json("/workflow resume --json last")).result, "ok");
    assert.equal(lab.agentRequests[0].authorization, "Bearer access-1");
  });
});
