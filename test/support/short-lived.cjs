// The suite starts hundreds of pis that end before V8's optimising compilers have paid for themselves. `npm test` loads
// this into the tests, and the lab hands it on to each pi. The benchmarks do not.
const { enableCompileCache } = require("node:module");
const { setFlagsFromString } = require("node:v8");

const options = `--require ${JSON.stringify(__filename)}`;
const isInLab = process.env.NODE_OPTIONS === options;
// The tests' own processes live longer, so there the compilers only wait for hotter code.
const flags = isInLab
  ? ["--max-opt=1", "--liftoff-only"]
  : ["--invocation-count-for-turbofan=20000", "--wasm-tiering-budget=2000000000"];
for (const flag of flags) setFlagsFromString(flag);
if (!isInLab) process.env.LAB_NODE_OPTIONS = options;
enableCompileCache();
