let queue: Promise<unknown> = Promise.resolve();

/**
 * An import that happens on first use. They take turns: pi's loader hands a half-evaluated module to an import that
 * arrives while another is still loading it.
 */
export function lazy<Module>(load: () => Promise<Module>): () => Promise<Module> {
  let loaded: Promise<Module> | undefined;
  return () => {
    if (!loaded) {
      loaded = queue.then(load);
      queue = loaded.catch(() => {});
    }
    return loaded;
  };
}
