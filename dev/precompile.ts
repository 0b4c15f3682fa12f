// The package bundles itself at its first start. `npm test` does that first, or each of the tests that start together
// would do it again.
import { load } from "../runtime/loader/load.mjs";

await load("command");
