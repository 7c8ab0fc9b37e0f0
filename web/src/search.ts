// What the search box means.

/** Text that some name holds is meant as it is, as `operator()` and `[dowse]` are. */
export function matcherFor(
  search: string,
  names: string[],
): { matches: (name: string) => boolean; isPattern: boolean } {
  const holds =
    search === search.toLowerCase()
      ? (name: string): boolean => name.toLowerCase().includes(search)
      : (name: string): boolean => name.includes(search);
  try {
    const pattern = new RegExp(search, "i");
    if (!names.some(holds)) return { matches: (name) => pattern.test(name), isPattern: true };
  } catch {
    // It is half typed.
  }
  return { matches: holds, isPattern: false };
}
