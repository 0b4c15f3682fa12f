let name = ".pi";

/** The folder of a project that has pi's files. */
export const configDir = (): string => name;

/** A rebranded pi has another. */
export function useConfigDir(its: string): void {
  name = its;
}
