// The package's library. Its types are in types.d.ts.
import { load } from "../loader/load.mjs";

/** @typedef {typeof import("./api.ts")} Api */

/** @type {Promise<Api> | undefined} */
let loaded;
// On first use: an import costs nothing, and with no top-level await `require` can load this too.
const api = () => (loaded ??= load("launch").then((entries) => entries.api()));

/** @type {Api["runWorkflow"]} */
export const runWorkflow = async (nameOrPath, options) => (await api()).runWorkflow(nameOrPath, options);

/** @type {Api["openRun"]} */
export const openRun = async (id, options) => (await api()).openRun(id, options);

/** @type {Api["listRuns"]} */
export const listRuns = async (options) => (await api()).listRuns(options);
