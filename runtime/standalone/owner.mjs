// The process that owns a run which was detached outside pi.
import { load } from "../loader/load.mjs";

const { main } = await (await load("launch")).owner();
await main(process.argv[2] === undefined ? undefined : process.argv[2] === "true");
