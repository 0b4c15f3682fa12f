// The package's install script. It makes the bundle ahead of the first start, which otherwise does that itself.
try {
  const { load } = await import("./load.mjs");
  await load("install");
} catch (error) {
  // The Node that installs may be older than the one that will run it.
  console.error(`pi-workflow-runtime will be prepared at its first start. ${error}`);
}
