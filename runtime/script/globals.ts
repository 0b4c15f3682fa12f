// The names that a script has without declaring them, and what to write in place of those that it lacks.

/** A test holds this to what the sandbox has. */
export const GLOBALS = `agent args budget console log parallel phase pipeline workflow
  AggregateError Array ArrayBuffer BigInt BigInt64Array BigUint64Array Boolean DataView Date Error EvalError Float16Array
  Float32Array Float64Array Infinity Int16Array Int32Array Int8Array InternalError Intl Iterator JSON Map Math NaN Number
  Object Promise Proxy RangeError ReferenceError Reflect RegExp Set String Symbol SyntaxError TypeError URIError URL
  URLSearchParams Uint16Array Uint32Array Uint8Array Uint8ClampedArray WeakMap WeakSet decodeURI decodeURIComponent
  encodeURI encodeURIComponent escape globalThis isFinite isNaN parseFloat parseInt structuredClone undefined unescape
  __watchPromise`.split(/\s+/);

export const FIXES = {
  import: "Copy the helper into the script, or call another script with workflow().",
  export: "A workflow exports only meta, and has its steps at the top level.",
  module: "There are no modules. Use agent.files(), agent.read() or agent.exec(), or copy the helper into the script.",
  list: 'List files with await agent.files("src/**/*.ts").',
  read: "List files with agent.files(), and read one with agent.read(). To change one, ask an agent.",
  run: 'Run a command with await agent.exec(["npm", "test"]), which needs the shell permission.',
  ask: "Ask a person with await agent.askUser().",
  host: "Pass the value in args, or ask an agent.",
  timer: "There are no timers. Retries and their delays are set in meta.pi.retry.",
  code: "A workflow cannot run text as code.",
  web: "Write that helper in plain JavaScript.",
  chance: "A resumed run must repeat exactly, so pass the value in args.",
};

export const MISSING_GLOBALS = new Map(
  Object.entries({
    module: "require",
    list: "glob globSync readdir readdirSync listFiles",
    read: "fs readFile readFileSync writeFile writeFileSync existsSync",
    run: "exec execSync execFile execFileSync spawn spawnSync execa child_process bash shell sh $",
    ask: "askUser",
    host: "process path os fetch Buffer crypto performance global window Bun Deno __dirname __filename",
    export: "module exports",
    timer: "setTimeout setInterval setImmediate clearTimeout clearInterval sleep",
    code: "eval Function WebAssembly",
    web: "TextEncoder TextDecoder btoa atob queueMicrotask AbortController Blob",
  }).flatMap(([fix, names]) => names.split(" ").map((name) => [name, FIXES[fix as keyof typeof FIXES]])),
);
