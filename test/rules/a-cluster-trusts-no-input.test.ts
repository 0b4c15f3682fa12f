import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import * as fc from "fast-check";
import { loadCeiling } from "../../policy/ceiling.ts";
import { isHostAllowed } from "../../policy/hosts.ts";
import { type Numbered, ReliableChannel } from "../../runtime/cluster/channel.ts";
import { narrow } from "../../runtime/cluster/narrowing.ts";
import { checkTree } from "../../runtime/cluster/packs.ts";
import { manifestFormat } from "../../runtime/cluster/protocol.ts";
import { connectionOptionsOf } from "../../runtime/cluster/server.ts";
import { clusterOf, loadSettings } from "../../runtime/library/settings.ts";
import { git } from "../../runtime/workspace/git.ts";
import { createTreesRepository } from "../../runtime/workspace/repositories.ts";
import { Trees } from "../../runtime/workspace/trees.ts";

const dir = mkdtempSync(join(tmpdir(), "workflow-test-"));
after(() => rmSync(dir, { recursive: true }));
const places: any = { agentDir: dir, project: dir, isTrusted: false };
const SEEDED = { seed: 9, numRuns: 200 };

test("a channel delivers each message once and in order, whatever the server loses or repeats", async () => {
  const steps = fc.array(fc.tuple(fc.nat(1), fc.constantFrom("send", "send", "carry", "lose", "double", "repeat")), {
    size: "medium",
  });
  const holds = fc.property(steps, (moves) => {
    const [wires, sent, got]: [Numbered[][], number[][], unknown[][]] = [
      [[], []],
      [[], []],
      [[], []],
    ];
    const ends = [0, 1].map(
      (side) =>
        new ReliableChannel<number>(
          (message) => wires[side].push(message),
          (body) => got[1 - side].push(body),
        ),
    );
    for (const [at, [side, move]] of moves.entries()) {
      if (move === "send") ends[side].send(sent[side][sent[side].push(at) - 1]);
      else if (move === "repeat") ends[side].repeat();
      const message =
        move === "double" ? wires[side][0] : move === "carry" || move === "lose" ? wires[side].shift() : undefined;
      if (message && move !== "lose") ends[1 - side].receive(message);
    }
    for (const side of [0, 1]) {
      ends[side].repeat();
      for (const message of wires[side]) ends[1 - side].receive(message);
    }
    assert.deepEqual(got, sent);
  });
  await fc.assert(holds, SEEDED);
});

test("a job gets exactly what both it and the worker's ceiling allow", async () => {
  const [programs, hosts] = [
    ["node", "git", "rm"],
    ["*", "a.org", "x.a.org", "b.org", "localhost"],
  ];
  const side = fc.record({
    allowlist: fc.option(fc.subarray(programs)),
    hosts: fc.subarray(hosts),
    isSandboxed: fc.boolean(),
  });
  const holds = fc.property(side, side, (own, asked) => {
    const permissions = { write: true, shell: true, network: true };
    const ceiling = { ...loadCeiling(places), permissions, shell: own, hosts: own.hosts };
    const job: any = {
      tools: ["bash"],
      shell: asked,
      hosts: asked.hosts,
      borrowed: { read: "/evil.js" },
      worktree: {},
    };
    const spec = narrow(job, ceiling, new Map());
    const allows = ({ allowlist }: any, program) => allowlist?.includes(program) ?? true;
    for (const name of programs) assert.equal(allows(spec.shell, name), allows(own, name) && allows(asked, name));
    for (const host of [...hosts.slice(1), "c.org"])
      assert.equal(
        isHostAllowed(host, spec.hosts ?? []),
        isHostAllowed(host, own.hosts) && isHostAllowed(host, asked.hosts),
      );
    assert.equal(spec.shell?.isSandboxed, own.isSandboxed || asked.isSandboxed);
    assert.deepEqual([spec.borrowed, "worktree" in spec, spec.workspace.isWriter], [{}, false, true]);
  });
  await fc.assert(holds, SEEDED);
  const asking = (job: any) => () => narrow(job, loadCeiling(places), new Map([["lint", "/lint.ts"]]));
  assert.throws(asking({ tools: ["lint"] }), /not in extensionTools/);
  assert.throws(asking({ tools: ["other"] }), /not installed/);
  assert.throws(asking({ tools: [], gate: "npm test" }), /The gate needs the shell permission/);
});

test("a snapshot cannot lead out of its worktree, name a program, or pass the size limit", async () => {
  const manifest = {
    tree: "a".repeat(40),
    commit: "a".repeat(40),
    prefix: "a b/.c/",
    index: "",
    settings: {},
    excludes: "",
  };
  assert.deepEqual(manifestFormat.problems(manifest), []);
  for (const bad of [
    { prefix: "a/../../" },
    { prefix: "/etc/" },
    { prefix: ".git/" },
    { branch: "a\nb" },
    { settings: { "core.pager": "x" } },
  ])
    assert.notDeepEqual(manifestFormat.problems({ ...manifest, ...bad }), [], JSON.stringify(bad));

  createTreesRepository(dir, "sha1", "");
  const options = new Trees(dir).options();
  const blob = await git(["hash-object", "-w", "--stdin"], { ...options, input: Buffer.alloc(2 ** 20) });
  const treeOf = (rows: string[]) => git(["mktree", "--missing"], { ...options, input: rows.join("\n") });
  const files = (count) => treeOf(Array.from({ length: count }, (_, at) => `100644 blob ${blob}\t${at}`));
  await checkTree(await files(256), options);
  await assert.rejects(checkTree(await files(257), options), /larger than 256 MiB/);
  await assert.rejects(checkTree(await treeOf([`120000 blob ${blob}\tApp`]), options, ["app/web/"]), /is a symlink/);
  await assert.rejects(checkTree(await treeOf([`160000 commit ${"a".repeat(40)}\tsub`]), options), /is not a file/);
  await assert.rejects(checkTree(blob, options), /not a whole tree/);
});

test("the setting is read as people type it, and no refusal quotes its password", () => {
  const load = (text: string) => {
    writeFileSync(join(dir, "workflows.json"), text);
    return loadSettings(places);
  };
  const cluster = clusterOf(
    load('\uFEFF{"cluster": {"url": " REDISS://me:hunter2%2F@@db.example/3 "}}\r\n').settings,
  ) as any;
  const { host, port, db, username, password, tls } = connectionOptionsOf(cluster);
  assert.deepEqual(
    [host, port, db, username, password, tls],
    ["db.example", 6379, 3, "me", "hunter2/@", { servername: host }],
  );
  assert.deepEqual([cluster.address, cluster.queue], ["REDISS://db.example/3", "agents"]);
  for (const bad of [
    '"redis://:hunter2@h"',
    '{"url": "http://:hunter2@h"}',
    '{"url": "redis://:hunter2/@h"}',
    '{"url": hunter2}',
  ]) {
    assert.throws(
      () => load(`{"cluster": ${bad}}`),
      ({ message }) => /workflows\.json/.test(message) && !/hunter/.test(message),
    );
  }
});
