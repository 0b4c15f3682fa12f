import { isUtf8 } from "node:buffer";
import { constants, createReadStream, lstatSync, readFileSync, statSync } from "node:fs";
import { access, readFile } from "node:fs/promises";
import { resolve } from "node:path";
import {
  createEditToolDefinition,
  createLsToolDefinition,
  createReadToolDefinition,
  createWriteToolDefinition,
  detectSupportedImageMimeTypeFromFile,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { type Authority, isOutput, withinSkill } from "../../../policy/guard.ts";
import { WorkflowError } from "../../common/errors.ts";
import { lazy } from "../../common/lazy.ts";
import { checkFile } from "../../workspace/withheld.ts";
import { withPlainParameters } from "../host/pi-workarounds.ts";
import { createFindTool } from "./find.ts";
import { createGrepTool } from "./grep.ts";
import { EDIT_KEEPING_BYTES, onlyText, WRITE_OVER_UTF8_ONLY, withLongLines } from "./text-files.ts";
import { withholding } from "./withholding.ts";

/** To read such a file takes less than to hand it to another thread, which pi would do eight times. */
const SMALL_FILE_BYTES = 256 * 1024;
const readIfSmall = (path: string) => (statSync(path).size <= SMALL_FILE_BYTES ? readFileSync(path) : undefined);

/** pi's read tries other spellings of a missing file, after the guard has had its look. This checks the one it chose. */
function createReadTool(authority: Authority) {
  return createReadToolDefinition(authority.cwd, {
    operations: {
      async access(path) {
        if (!isOutput(path, authority)) await checkFile(path, "read", authority);
        // A pipe or a device would block the thread that all agents of the host share.
        if (!statSync(path).isFile()) throw new Error(`${path} is not a file. For a folder, use ls.`);
      },
      readFile: (path) => readFile(path),
      async *createReadStream(path) {
        const bytes = readIfSmall(path);
        yield* onlyText(path, bytes ? [bytes] : createReadStream(path));
      },
      async detectImageMimeType(path) {
        const bytes = readIfSmall(path);
        return bytes && isUtf8(bytes) && !bytes.includes(0) ? null : detectSupportedImageMimeTypeFromFile(path);
      },
    },
  });
}

/** From 1.11.0 pi's edit tries other spellings too. This checks the one it chose. */
function createEditTool(authority: Authority) {
  return createEditToolDefinition(authority.cwd, {
    operations: {
      async access(path) {
        await checkFile(path, "write", authority);
        await access(path, constants.R_OK | constants.W_OK);
      },
      ...EDIT_KEEPING_BYTES,
    },
  });
}

/** From 1.11.0 pi's ls, grep and find try other spellings of a missing path, unseen by the guard. So they get none. */
function onlyAsSpelled(create: (authority: Authority) => unknown) {
  return (authority: Authority): ToolDefinition => {
    const { cwd } = authority;
    const tool = create(authority) as ToolDefinition;
    return {
      ...tool,
      async execute(id, input, ...rest) {
        const path = resolve(cwd, (input as { path?: string }).path ?? ".");
        if (!lstatSync(path, { throwIfNoEntry: false })) throw new Error(`Path not found: ${path}`);
        return tool.execute(id, input, ...rest);
      },
    };
  };
}

const loadGit = lazy(() => import("./git.ts"));
const loadApplyPatch = lazy(() => import("./apply-patch.ts"));
const loadFetch = lazy(() => import("./fetch-content.ts"));

const FACTORIES = new Map<string, (authority: Authority) => unknown>([
  ["read", (authority) => withLongLines(createReadTool(authority) as unknown as ToolDefinition, authority.cwd)],
  ["grep", onlyAsSpelled(createGrepTool)],
  ["find", onlyAsSpelled(createFindTool)],
  ["ls", onlyAsSpelled(({ cwd }) => createLsToolDefinition(cwd))],
  ["write", ({ cwd }) => createWriteToolDefinition(cwd, { operations: WRITE_OVER_UTF8_ONLY })],
  ["edit", createEditTool],
  ["apply_patch", async (authority) => (await loadApplyPatch()).createApplyPatchTool(authority)],
  ["fetch_content", async (authority) => (await loadFetch()).createFetchTool(authority)],
  ["git", async (authority) => (await loadGit()).createGitTool(authority)],
]);

/** The tools that need nothing but the authority, by exact name. pi would read a name as a pattern, and drop an unknown one without a word. */
export function createTools(authority: Authority): Promise<ToolDefinition[]> {
  return Promise.all(
    authority.tools.map(async (name) => {
      const create = FACTORIES.get(name);
      if (!create) throw new WorkflowError("invalid_call", `There is no tool "${name}".`);
      const toolFor = async (bounds: Authority) => withholding((await create(bounds)) as ToolDefinition, bounds);
      const tool = await toolFor(authority);
      const execute: ToolDefinition["execute"] = async (id, input, ...rest) => {
        const skill = withinSkill(name, resolve(authority.cwd, (input as { path?: string }).path || "."), authority);
        return (skill ? await toolFor(skill) : tool).execute(id, input, ...rest);
      };
      return withPlainParameters({ ...tool, execute });
    }),
  );
}
