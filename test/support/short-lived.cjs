// The suite starts hundreds of pis that end before V8's optimising compilers have paid for themselves. `npm test` loads
// this into the tests, and the lab hands it on to each pi. The benchmarks do not.
const { enableCompileCache } = require("node:module");
const { setFlagsFromString } = require("node:v8");

const options = `--require ${JSON.stringify(__filename)}`;
const isInLab = process.env.NODE_OPTIONS === options;
if (isInLab) for (const flag of ["--max-opt=1", "--liftoff-only"]) setFlagsFromString(flag);
else process.env.LAB_NODE_OPTIONS = options;
enableCompileCache();
