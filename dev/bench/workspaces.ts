// What a writer's workspace costs in a repository of 10,000 files.
import { mkdirSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadCeiling } from "../../policy/ceiling.ts";
import { RunFolder } from "../../runtime/store/folder.ts";
import { prepareBase, storeChange } from "../../runtime/workspace/base.ts";
import { Branches } from "../../runtime/workspace/branches.ts";
import { inspectCheckout } from "../../runtime/workspace/checkout.ts";
import { Trees } from "../../runtime/workspace/trees.ts";
import { Worktrees } from "../../runtime/workspace/worktrees.ts";
import { Lab } from "../lab/lab.ts";
import { commitFiles, setPolicy, write, writing } from "../lab/repository.ts";
import { dirOf } from "../lab/runs.ts";

const FILES = 10_000;
const WRITERS = 40;
const CONCURRENCY = 4;
const TARGET_MS = 250;

const pathOf = (index: number) => `src/module${index % 100}/file${index}.js`;

async function timed<T>(work: () => Promise<T>): Promise<[ms: number, value: T]> {
  const start = performance.now();
  const value = await work();
  return [Math.round(performance.now() - start), value];
}

/**
 * Parallel items take turns in one folder, with no pi and no model. A writer's time is all that a run does for it:
 * moving the folder to its tree, a new .git, storing its change, and merging that at the join.
 */
async function timeWriters({ project, agentDir, home }: Lab) {
  const checkout = await inspectCheckout(project);
  const [snapshotMs, { dir, fact }] = await timed(() =>
    prepareBase(checkout, agentDir, loadCeiling({ agentDir, project: checkout.top, isTrusted: false })),
  );
  const folder = new RunFolder(join(home, "run"));
  mkdirSync(folder.dir);
  renameSync(dir, folder.changesDir);
  const trees = new Trees(folder.changesDir);
  const provisions = { checkoutTop: project, copies: [], setup: [], prefix: "", baseTree: fact.tree };
  const worktrees = new Worktrees(folder.workDir, trees, provisions);
  const branches = new Branches(trees, fact.tree, () => {});
  branches.fork({ parent: 0, first: 1, count: WRITERS });

  const times: number[] = [];
  for (let item = 1; item <= WRITERS; item++) {
    const [ms] = await timed(async () => {
      const { worktree, release } = await worktrees.lease({ tree: fact.tree, isWriter: true, runsCommands: true });
      worktree.noteLease(`c${item}`, worktree.tree as string);
      writeFileSync(join(worktree.top, pathOf(item)), "changed\n");
      const change = await storeChange(folder, `c${item}`, fact.tree, (await worktree.capture()).tree);
      worktree.dropLease();
      release();
      await branches.deliver(item, change);
      await branches.join({ first: item, count: 1 });
    });
    times.push(ms);
  }
  const merged = (await trees.changesBetween(fact.tree, branches.treeOf(0))).length;
  const [firstWriterMs, ...further] = times;
  further.sort((a, b) => a - b);
  const furtherWriterMs = { median: further[further.length >> 1], max: further.at(-1), target: TARGET_MS };
  return { snapshotMs, firstWriterMs, furtherWriterMs, merged };
}

/** The same job through real pi and a scripted model. Each request looks at how many folders there are. */
async function countFolders(lab: Lab) {
  setPolicy(lab);
  const pi = await lab.rpc();
  const paths = JSON.stringify(Array.from({ length: WRITERS }, (_, index) => pathOf(index)));
  const source = writing(`await pipeline(${paths}, (path) => agent(path, { tools: ["write"] }))`);
  let folders = 0;
  lab.model.respond = async ({ prompt, turn }) => {
    folders = Math.max(folders, readdirSync(new RunFolder(dirOf(lab, await started)).workDir).length);
    return turn === 0 ? write(prompt, "changed\n") : {};
  };
  const started = pi.start(pi.lineFor(source, `--concurrency ${CONCURRENCY}`));
  const { changes, elapsedMs } = await pi.outcome(await started);
  return { concurrency: CONCURRENCY, folders, changes: changes.length as number, runMs: elapsedMs as number };
}

export async function benchWorkspaces() {
  const lab = await Lab.open({ after() {} });
  try {
    const content = (index: number) => `export const value${index} = ${index};\n`.repeat(40);
    commitFiles(lab, Object.fromEntries(Array.from({ length: FILES }, (_, index) => [pathOf(index), content(index)])));
    return { files: FILES, writers: WRITERS, ...(await timeWriters(lab)), inPi: await countFolders(lab) };
  } finally {
    await lab.close();
  }
}
