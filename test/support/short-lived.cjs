// The suite starts hundreds of Node processes that end before V8's optimising compilers have paid for themselves.
// `npm test` loads this into each of them, pi included. The benchmarks do not.
const { enableCompileCache } = require("node:module");
const { setFlagsFromString } = require("node:v8");

setFlagsFromString("--invocation-count-for-turbofan=20000");
setFlagsFromString("--liftoff-only");
enableCompileCache();
process.env.LAB_NODE_OPTIONS = `--require ${JSON.stringify(__filename)}`;
