// A profile summed by site, and what surrounds one site.
import { changesIn, ValueWithError } from "./measure";
import { isLevel } from "./metrics";
import { fileNameOf, homesIn, sharedKeysIn } from "./namesakes";
import type { Profile, Subject } from "./profile";

export interface SiteRow {
  key: string;
  name: string;
  profile: Profile;
  node: number; // In its heaviest stack; in a comparison, on the line that changed most.
  parts: Map<number, number>; // Its value, by node.
  figure: ValueWithError;
  error: number;
  before: number;
  keyOf: (node: number) => string; // Gives `key` for the nodes of this site.
}

/** The functions that allocate or spend time in several files of one profile, as static ones of one name do. */
function namesakesIn(profiles: Profile[]): Set<string> {
  if (profiles[0].isTime) return sharedKeysIn(profiles.map(({ capture }) => capture));
  const namesakes = new Set<string>();
  for (const profile of profiles) {
    const files = new Map<string, string>();
    for (const node of new Set(profile.leaves.map((leaf) => profile.chargedFor(leaf)))) {
      const [key, file] = [
        profile.capture.keyOf(profile.capture.fn[node]),
        fileNameOf(profile.capture.placeOf(node).file),
      ];
      if (file === "") continue;
      if ((files.get(key) ?? file) !== file) namesakes.add(key);
      files.set(key, file);
    }
  }
  return namesakes;
}

/** Time goes by function, and so does a comparison, which has `namesakes`; the heap otherwise by line. */
function keysOf(profile: Profile, namesakes?: Set<string>): (node: number) => string {
  const { capture } = profile;
  const keys: string[] = [];
  return (node) => {
    const location = capture.bundle.nodes.location[node];
    if (keys[location] !== undefined) return keys[location];
    const { name, file, line, library } = capture.placeOf(node);
    const home = homesIn(capture)[capture.fn[node]];
    if (namesakes && node !== 0) {
      // Only a capture with time knows where a function without symbols starts.
      const key = !profile.isTime && name.includes("+0x") ? name : capture.keyOf(capture.fn[node]);
      const own = fileNameOf(profile.isTime ? home.file : file);
      return (keys[location] = namesakes.has(key) ? `${key}\n${own}` : key);
    }
    if (profile.isTime) {
      const which = home.isNamesake ? `\n${capture.fn[node]}` : "";
      return (keys[location] = `${capture.nameOf(node)}\n${library}${which}`);
    }
    const which = file === "" && home.isNamesake && !name.includes("+0x") ? `\n${library}` : "";
    return (keys[location] = `${name}\n${file}\n${line}${which}`);
  };
}

function rowsOf(profile: Profile, namesakes?: Set<string>): Map<string, SiteRow> {
  const { capture } = profile;
  const keyOf = keysOf(profile, namesakes);
  const rows = new Map<string, SiteRow & { heaviest: number }>();
  for (const leaf of profile.leaves) {
    const node = profile.chargedFor(leaf);
    const key = keyOf(node);
    let row = rows.get(key);
    if (!row) {
      const name = profile.isTime ? capture.nameOf(node) : capture.placeOf(node).name;
      rows.set(
        key,
        (row = {
          key,
          keyOf,
          name,
          profile,
          node,
          parts: new Map(),
          figure: new ValueWithError(),
          error: 0,
          before: 0,
          heaviest: 0,
        }),
      );
    }
    profile.addTo(row.figure, leaf);
    row.parts.set(node, (row.parts.get(node) ?? 0) + profile.self.value[leaf]);
    if (profile.self.value[leaf] > row.heaviest)
      [row.heaviest, row.node] = [profile.self.value[leaf], node];
  }
  for (const row of rows.values()) row.error = profile.errorOf(row.figure);
  return rows;
}

/** Sums a row's parts by a key. Each sum comes with one of its nodes. */
function sumsBy<Key>(row: SiteRow, keyOf: (node: number) => Key): Map<Key, Neighbour> {
  const sums = new Map<Key, Neighbour>();
  for (const [node, value] of row.parts) {
    const sum = sums.get(keyOf(node)) ?? { node, value: 0 };
    sums.set(keyOf(node), { node: sum.node, value: sum.value + value });
  }
  return sums;
}

/** For a site without a name: its heaviest named caller, with that one's share. */
export function viaOf(row: SiteRow): string {
  const { capture } = row.profile;
  if (capture.namedCallerOf(row.node) === "") return "";
  const sums = [...sumsBy(row, (node) => capture.namedCallerOf(node))];
  const whole = sums.reduce((all, [, { value }]) => all + value, 0);
  const [name, { value }] = sums.reduce((most, sum) => (sum[1].value > most[1].value ? sum : most));
  return name && `${Math.max(Math.round((100 * value) / whole), 1)}% via ${name}`;
}

/** Lines move in a rebuild. If there are as many as before, they are paired in their order. */
function mostChangedNode(row: SiteRow, old: SiteRow): number {
  const [now, before] = [row, old].map((side) =>
    [...sumsBy(side, (node) => side.profile.capture.placeOf(node).line)].sort(([a], [b]) => a - b),
  );
  const byLine = new Map(before);
  const sign = Math.sign(row.figure.value - old.figure.value);
  const changes = now.map(([line, { node, value }], index) => {
    const earlier = now.length === before.length ? before[index][1] : byLine.get(line);
    return { node, value: sign * (value - (earlier?.value ?? 0)) };
  });
  return changes.reduce((most, change) => (change.value > most.value ? change : most)).node;
}

export function siteRows({ after, before }: Subject): SiteRow[] {
  if (!before) return [...rowsOf(after).values()].filter((row) => row.figure.value >= 0.5);
  const namesakes = namesakesIn([after, before]);
  const [rows, earlier] = [rowsOf(after, namesakes), rowsOf(before, namesakes)];
  // A site that is missing from a sampled profile may still have been there.
  const nothingIn = (profile: Profile): number =>
    1.96 * Math.SQRT2 * profile.measurement.total.unseen;
  for (const [key, old] of earlier) {
    if (!rows.has(key))
      rows.set(key, { ...old, figure: new ValueWithError(), error: nothingIn(after) });
  }
  for (const [key, row] of rows) {
    const old = earlier.get(key);
    if (old && row.profile === after) row.node = mostChangedNode(row, old);
    row.before = old?.figure.value ?? 0;
    row.error = Math.hypot(row.error, old?.error ?? nothingIn(before));
  }
  return [...rows.values()].filter((row) => Math.abs(row.figure.value - row.before) >= 0.5);
}

export interface Neighbour {
  node: number;
  value: number;
}

/** The functions right above and below this one. A stack counts once for each. */
export function neighboursOf(
  profile: Profile,
  fn: number,
  folds: boolean,
): [Neighbour[], Neighbour[]] {
  const { capture } = profile;
  const sides = [0, 1].map(() => new Map<number, Neighbour & { leaf: number }>());
  const add = (side: number, node: number, leaf: number): void => {
    const entry = sides[side].get(capture.fn[node]) ?? { node, value: 0, leaf: -1 };
    if (entry.leaf !== leaf) entry.value += profile.self.value[leaf];
    entry.leaf = leaf;
    if (node !== 0) sides[side].set(capture.fn[node], entry);
  };
  for (const leaf of profile.leaves) {
    for (let node = leaf, callee = 0; node !== 0; node = capture.parent[node]) {
      if (capture.fn[node] === fn) {
        add(0, capture.shown(capture.parent[node], folds), leaf);
        add(1, callee, leaf);
      }
      if (!folds || !capture.isFolded(node)) callee = node;
    }
  }
  const [callers, callees] = sides.map((side) =>
    [...side.values()].sort((a, b) => b.value - a.value),
  );
  return [callers, callees];
}

/** For each line of a file: what is charged to it, and all that passes through it. */
export function linesOf(
  profile: Profile,
  file: number,
): Map<number, { self: number; total: number }> {
  const { nodes, locations } = profile.capture.bundle;
  const lines = new Map<number, { self: number; total: number; leaf: number }>();
  for (const leaf of profile.leaves) {
    for (let node = leaf; node !== 0; node = profile.capture.parent[node]) {
      const at = nodes.location[node];
      if (locations.file[at] !== file) continue;
      const line = lines.get(locations.line[at]) ?? { self: 0, total: 0, leaf: -1 };
      if (line.leaf !== leaf) line.total += profile.self.value[leaf];
      if (node === profile.chargedFor(leaf)) line.self += profile.self.value[leaf];
      line.leaf = leaf;
      lines.set(locations.line[at], line);
    }
  }
  return lines;
}

/** Blocks by bits of size, and of lifetime, in the selected span. */
export function histogramsOf(profile: Profile, site: SiteRow | undefined): Float64Array[] {
  const { chosen, selection } = profile.measurement;
  const { changes, buckets, cells } = profile.capture.bundle;
  const blocks = new Float64Array(128);
  const [first, end] = changesIn(
    profile.capture,
    isLevel(selection.metric) ? 0 : selection.from,
    selection.to,
  );
  for (let row = 0, bucket = 0; row < end; bucket += changes.buckets[row++]) {
    const cell = changes.cell[row];
    if (
      row < first ||
      !chosen[cell] ||
      (site && site.keyOf(profile.chargedFor(cells.node[cell])) !== site.key)
    )
      continue;
    for (let i = bucket; i < bucket + changes.buckets[row]; i++)
      blocks[buckets.index[i]] += buckets.blocks[i];
  }
  return [blocks.subarray(0, 64), blocks.subarray(64)];
}
