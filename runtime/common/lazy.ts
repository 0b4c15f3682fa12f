let loads = 0;

/** How much of the package this process has come to use. */
export const loadCount = (): number => loads;

/** An import that happens on first use. */
export function lazy<Module>(load: () => Promise<Module>): () => Promise<Module> {
  let loaded: Promise<Module> | undefined;
  return () => {
    if (!loaded) loads++;
    loaded ??= load();
    return loaded;
  };
}
