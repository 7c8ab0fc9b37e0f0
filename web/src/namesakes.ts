// Tells apart the functions that share a name, such as static ones in two files.
import type { Capture } from "./capture";

interface Home {
  library: string;
  file: string;
  line: number;
  isNamesake: boolean;
}

const homes = new WeakMap<Capture, Home[]>();

/** Where each function of the capture begins, as far as its stacks show. */
export function homesIn(capture: Capture): Home[] {
  let found = homes.get(capture);
  if (found) return found;
  const { functions, libraries, locations, files } = capture.bundle;
  const counts = new Map<string, number>();
  for (const { name } of functions) counts.set(name, (counts.get(name) ?? 0) + 1);
  found = functions.map(({ name, library }) => ({
    library: libraries[library],
    file: "",
    line: 0,
    isNamesake: counts.get(name)! > 1,
  }));
  for (let at = 0; at < locations.fn.length; at++) {
    const [home, line] = [found[locations.fn[at]], locations.line[at]];
    if (home.file === "" || (line !== 0 && line < home.line))
      [home.file, home.line] = [files[locations.file[at]], line];
  }
  homes.set(capture, found);
  return found;
}

export function fileNameOf(path: string): string {
  return path.replace(/.*\//, "");
}

/** The keys that stand for functions in several files of one capture. */
export function sharedKeysIn(captures: Capture[]): Set<string> {
  const shared = new Set<string>();
  for (const capture of captures) {
    const files = new Map<string, string>();
    homesIn(capture).forEach((home, fn) => {
      const [key, file] = [capture.keyOf(fn), fileNameOf(home.file)];
      if (file === "") return;
      if ((files.get(key) ?? file) !== file) shared.add(key);
      files.set(key, file);
    });
  }
  return shared;
}
