// Makes the bundle ahead of the first start, which otherwise does that itself. npm runs this once it has installed the
// dependencies of a clone, as for `pi install git:…`. It is no postinstall script: with one, `npm install -g git+…`
// fails, and a project's `npm install git+…` first installs our development dependencies.
try {
  const { load } = await import("./load.mjs");
  await load("install");
} catch (error) {
  // The Node that installs may be older than the one that will run it.
  console.error(`pi-workflow-runtime will be prepared at its first start. ${error}`);
}
