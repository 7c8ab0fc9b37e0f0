// All that the user has chosen. It lives in the URL's fragment, so a view can be shared.

export const SELECTION_KEYS = [
  "metric",
  "at",
  "from",
  "to",
  "process",
  "thread",
  "heap",
  "label",
  "compare",
] as const;

const KEYS = [
  ...SELECTION_KEYS,
  "left",
  "right",
  "view",
  "zoom",
  "search",
  "invert",
  "unfold",
  "site",
  "callers",
  "severity",
  "sort",
  "theme",
  "brief",
] as const;

export type State = Record<(typeof KEYS)[number], string>;
export type Change = (changes: Partial<State>, options?: { replace: boolean }) => void;

export function readState(defaults: Partial<State>): State {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of ["at", "from", "to", "left", "right", "process"]) {
    if (given.get(key) && numberIn(given.get(key)!) === undefined) given.delete(key);
  }
  return Object.fromEntries(
    KEYS.map((key) => [key, given.get(key) ?? defaults[key] ?? ""]),
  ) as State;
}

export function writeState(state: State, defaults: Partial<State>, replace: boolean): void {
  const chosen = Object.entries(state).filter(
    ([key, value]) => value !== (defaults[key as keyof State] ?? ""),
  );
  history[replace ? "replaceState" : "pushState"](
    null,
    "",
    `#${new URLSearchParams(chosen).toString()}`,
  );
}

export function numberIn(text: string): number | undefined {
  return text !== "" && Number.isFinite(Number(text)) ? Number(text) : undefined;
}

/** For the ids of sites and functions, which outlast the numbering of a growing capture. */
export function idText(id: number): string {
  return id.toString(36);
}
