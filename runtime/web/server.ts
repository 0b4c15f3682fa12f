// The page's server. It holds no logic of the product: it gives views, and hands actions to the commands.
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { getRequestListener } from "@hono/node-server";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { Io } from "../commands/io.ts";
import type { Session } from "../commands/session.ts";
import { codeOf, failureOf, messageOf, WorkflowError } from "../common/errors.ts";
import { MIB } from "../common/files.ts";
import { placesAt } from "../library/places.ts";
import { editReview, parseEdit } from "../store/review.ts";
import { reviewViewOf } from "../views/review.ts";
import { Access } from "./access.ts";
import { parseAction, perform } from "./actions.ts";
import { pageDocument } from "./document.ts";
import { FollowedRuns } from "./followed.ts";
import { RUN_VIEWS, type RunViews } from "./run-views.ts";
import { RunWatch } from "./run-watch.ts";
import { Tasks } from "./tasks.ts";

const LOOPBACK = "127.0.0.1";
/** The same after a restart, so that an open tab finds the server again, with what it could not save meanwhile. */
const USUAL_PORT = 7433;
const LOOK_EVERY_MS = 200;
const MAX_HOLD_MS = 25_000;
const MAX_BODY_BYTES = 8 * MIB;

export interface PageServer {
  port: number;
  /** With the token, which a browser never sends as part of an address. */
  addressOf(runId?: string): string;
  /** One that works once. */
  ticketedAddressOf(runId?: string): string;
  close(): Promise<void>;
}

/** What a page has seen: when one of these changes, it reads the views that depend on it again. */
export interface Stamps {
  page: string;
  notices: number;
}

const bodyOf = (c: Context): Promise<Record<string, unknown>> =>
  c.req.json().then(Object, () => {
    throw new WorkflowError("usage", "The request is not JSON.");
  });

async function appFor({ places: home, sessionAnew }: Session, access: Access, tasks: Tasks): Promise<Hono> {
  const { html, contentPolicy } = await pageDocument();
  const watch = new RunWatch(home.agentDir);
  const runs = new FollowedRuns((runId) => watch.dirOf(runId));
  const context = { places: home, read: (runId: string) => runs.read(runId) };
  const app = new Hono();

  app.onError((error, c) => {
    const { kind, message } = failureOf(error);
    return c.json({ error: message }, kind === "usage" ? 400 : kind === "not_found" ? 404 : 500);
  });
  app.use(access.ownSiteOnly(contentPolicy));
  app.use(bodyLimit({ maxSize: MAX_BODY_BYTES, onError: (c) => c.json({ error: "That is too long." }, 413) }));
  app.get("/", (c) => c.html(`<!doctype html>\n${html}`));
  app.post("/ticket", async (c) => {
    const token = access.redeem(String((await bodyOf(c)).ticket));
    return token ? c.json({ token }) : c.json({ error: "That address has been used." }, 401);
  });
  app.use("/api/*", access.withToken);

  // Held until there is news. With no page open, the server does nothing at all.
  app.get("/api/news", async (c) => {
    const { runs: watched = "", seen } = c.req.query();
    for (const until = Date.now() + MAX_HOLD_MS; ; await sleep(LOOK_EVERY_MS, undefined, { ref: false })) {
      const page = watched
        ? watched
            .split(",")
            .map((runId) => watch.stampOf(runId))
            .join()
        : watch.stampOfAll();
      const stamps: Stamps = { page, notices: tasks.revision };
      if (JSON.stringify(stamps) !== seen || Date.now() > until || c.req.raw.signal.aborted) return c.json(stamps);
    }
  });
  app.get("/api/notices", (c) => c.json(tasks.notices));
  app.post("/api/notices/:id", async (c) => {
    const { choice } = await bodyOf(c);
    tasks.settle(c.req.param("id"), typeof choice === "string" ? choice : undefined);
    return c.json({});
  });
  app.get("/api/home", (c) => c.json(watch.home()));
  app.get("/api/runs/:runId/:view/:item?", async (c) => {
    const { runId, view, item = "" } = c.req.param();
    const found =
      Object.hasOwn(RUN_VIEWS, view) && (await RUN_VIEWS[view as keyof RunViews](runs.read(runId), item, context));
    if (!found) throw new WorkflowError("not_found", `The run ${runId} has no ${view} ${item}.`);
    return c.json(found);
  });
  app.post("/api/runs/:runId/review", async (c) => {
    const edits = [(await bodyOf(c)).edits].flat().map((edit) => parseEdit(edit, "The edit"));
    const run = runs.read(c.req.param("runId"));
    await editReview(run.folder, edits);
    return c.json(reviewViewOf(run));
  });
  app.post("/api/runs/:runId/actions", async (c) => {
    const action = parseAction(await bodyOf(c), "The action");
    const run = runs.read(c.req.param("runId"));
    const { runId, project } = run.record;
    const work = (io: Io) =>
      sessionAnew(io, (session) => {
        const places = existsSync(project) ? placesAt(project, session.places) : session.places;
        return perform(action, run, { ...session, places });
      });
    const ending = await tasks.run(runId, work, c.req.raw.signal);
    return c.json(ending);
  });
  return app;
}

async function listen(server: Server, port: number | undefined): Promise<void> {
  try {
    await once(server.listen(port ?? USUAL_PORT, LOOPBACK), "listening");
  } catch (error) {
    if (port === undefined && codeOf(error) === "EADDRINUSE") return listen(server, 0);
    throw new WorkflowError("wrong_state", `Cannot serve the page: ${messageOf(error)}. Choose another --port.`);
  }
}

/** It keeps no process alive. */
export async function servePage(session: Session, port?: number): Promise<PageServer> {
  const [access, tasks] = [new Access(), new Tasks(session.reword)];
  const app = await appFor(session, access, tasks);
  // pi's providers need the real Request and Response.
  const server = createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false })).unref();
  await listen(server, port);
  const { port: taken } = server.address() as AddressInfo;
  // A browser leaves port 80 out of Host, and so does URL.
  access.host = new URL(`http://${LOOPBACK}:${taken}`).host;
  const addressWith = (key: string, runId?: string) => `${access.origin}/#${key}${runId ? `&run=${runId}` : ""}`;
  return {
    port: taken,
    addressOf: (runId) => addressWith(`token=${access.token}`, runId),
    ticketedAddressOf: (runId) => addressWith(`ticket=${access.newTicket()}`, runId),
    async close() {
      tasks.close();
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}
