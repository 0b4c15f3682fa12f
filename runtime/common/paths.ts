const inJson = (path: string) => JSON.stringify(path).slice(1, -1);

/** A copy of a JSON value, in whose texts the folder `from` has become `to`. A longer name that starts alike stays. */
export function movePaths<Value>(value: Value, from: string, to: string): Value {
  const pattern = new RegExp(`${inJson(from).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}(?![\\w-])`, "g");
  return JSON.parse(JSON.stringify(value).replace(pattern, () => inJson(to)));
}
