// The line of a function that changed most. It follows src/analysis/summaries/changed_line.cc, and
// tests hold the two equal.
import type { Part } from "./sites";

const MOST_LINES = 256;

interface Line {
  part: Part;
  number: number;
  value: number;
}

/** The heaviest, in the order of the source. What only replaces older memory does not count. */
function linesIn(whole: Part, replaced?: Part): Line[] {
  const { profile } = whole;
  const { nodes, locations } = profile.capture.bundle;
  const siteOf = (cell: number): number =>
    profile.isTime ? 0 : locations.site[nodes.location[profile.siteOf(cell)]];
  const less = replaced?.split(siteOf);
  return [...whole.split(siteOf)]
    .map(([site, part]) => ({
      part,
      number: locations.line[part.location],
      value: Math.max(part.value - (less?.get(site)?.value ?? 0), 0),
    }))
    .sort((a, b) => b.value - a.value)
    .slice(0, MOST_LINES)
    .sort((a, b) => a.number - b.number);
}

export function changedLineOf(parts: Part[], change: number): Part {
  const [after, before] = [0, 1].map((side) => linesIn(parts[side], parts.at(side + 2)));
  const mayHaveMoved =
    after.length > 0 &&
    parts[0].profile.capture !== parts[1].profile.capture &&
    parts[0].profile.capture.bundle.locations.wasRebuilt[after[0].part.location] !== 0;
  const costOfPair = (old: Line, now: Line): number =>
    Math.abs(now.value - old.value) +
    (old.number === now.number ? 0 : mayHaveMoved ? 0.25 : Infinity);
  // The pairing that leaves least unexplained, as in an edit distance.
  const costs = [0, ...before].map(() => new Float64Array(after.length + 1));
  const choices = (i: number, j: number): number[] => [
    i > 0 && j > 0 ? costs[i - 1][j - 1] + costOfPair(before[i - 1], after[j - 1]) : Infinity,
    j > 0 ? costs[i][j - 1] + after[j - 1].value : Infinity,
    i > 0 ? costs[i - 1][j] + before[i - 1].value : Infinity,
  ];
  for (let i = 0; i <= before.length; i++) {
    for (let j = i === 0 ? 1 : 0; j <= after.length; j++) costs[i][j] = Math.min(...choices(i, j));
  }
  let [most, largest] = [parts.find(({ cells }) => cells.length > 0)!, -Infinity];
  for (let [i, j] = [before.length, after.length]; i + j > 0;) {
    const options = choices(i, j);
    const choice = options.indexOf(Math.min(...options));
    const old = choice !== 1 ? before[--i] : undefined;
    const now = choice !== 2 ? after[--j] : undefined;
    const size = (change < 0 ? -1 : 1) * ((now?.value ?? 0) - (old?.value ?? 0));
    if (size > largest) [most, largest] = [(now ?? old)!.part, size];
  }
  return most;
}
