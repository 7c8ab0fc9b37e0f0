// A profile summed by site, and what surrounds one site. dowse has said what is the same as what.
import type { Name } from "./capture";
import { changedLineOf } from "./changed_line";
import { changesIn, ValueWithError } from "./measure";
import { isLevel } from "./metrics";
import { type Profile, sidesOf, type Subject } from "./profile";

type IdOf = (profile: Profile, cell: number) => number;

/** What one side has at a site. */
export class Part extends ValueWithError {
  readonly cells: number[] = [];
  heaviest = 0;

  constructor(
    readonly profile: Profile,
    readonly sign: number,
  ) {
    super();
  }

  addCell(cell: number): void {
    const { value, variance, unseen } = this.profile.measurement;
    if (this.cells.length === 0 || value[cell] > value[this.heaviest]) this.heaviest = cell;
    this.cells.push(cell);
    this.add(value[cell], variance[cell], unseen[cell]);
  }

  /** By a key, in the order in which they are met. */
  split(keyOf: (cell: number) => number): Map<number, Part> {
    const parts = new Map<number, Part>();
    for (const cell of this.cells) {
      const key = keyOf(cell);
      if (!parts.has(key)) parts.set(key, new Part(this.profile, this.sign));
      parts.get(key)!.addCell(cell);
    }
    return parts;
  }

  get location(): number {
    return this.profile.capture.bundle.nodes.location[this.profile.siteOf(this.heaviest)];
  }
}

export interface SiteRow {
  id: number;
  idOf: IdOf;
  name: Name;
  parts: Part[]; // As `sidesOf` has them.
  shown: Part; // All of it; in a comparison, the line that changed most.
  amount: number; // Its value, or its change.
  error: number;
  kind: string; // Of a wait.
  isIdle: boolean;
}

/** Time goes by function, and so does a comparison. The heap and waits otherwise go by line. */
function identityFor({ after, before }: Subject): IdOf {
  return (profile, cell) => {
    const { nodes, locations, functions, cells } = profile.capture.bundle;
    const at = nodes.location[profile.siteOf(cell)];
    if (before) return (after.isTime ? locations.functionMatch : locations.siteMatch)[at];
    if (!after.isTime) return locations.site[at];
    const kind = profile.measurement.selection.metric === "wall" ? cells.waitKind[cell] : 0;
    if (kind === 0) return functions[locations.fn[at]].id;
    return 64 * locations.site[at] + 2 * kind + cells.isIdle[cell];
  };
}

function errorOfChange(parts: Part[]): number {
  return Math.hypot(
    ...parts.map((part, side) =>
      // A site that is missing from a sampled profile may still have been there.
      part.value === 0 && side < 2
        ? 1.96 * Math.SQRT2 * part.profile.measurement.total.unseen
        : part.profile.errorOf(part),
    ),
  );
}

function rowOf(subject: Subject, id: number, idOf: IdOf, parts: Part[]): SiteRow {
  const amount = parts.reduce((sum, { value, sign }) => sum + sign * value, 0);
  const shown = subject.before ? changedLineOf(parts, amount) : parts[0];
  const { capture, isTime } = shown.profile;
  const { locations, cells, waitKinds } = capture.bundle;
  const hasKind = subject.metric === "wall" && !subject.before && waitKinds.length > 1;
  const kind = hasKind ? cells.waitKind[shown.heaviest] : 0;
  const names = isTime ? locations.functionMatchName : locations.siteMatchName;
  const name = subject.before
    ? capture.name(names[shown.location])
    : isTime && kind === 0
      ? capture.functionName(locations.fn[shown.location])
      : capture.placeAt(shown.location);
  return {
    id,
    idOf,
    name,
    parts,
    shown,
    amount,
    error: subject.before ? errorOfChange(parts) : shown.profile.errorOf(shown),
    kind: hasKind ? waitKinds[kind] : "",
    isIdle: hasKind && cells.isIdle[shown.heaviest] !== 0,
  };
}

export function siteRows(subject: Subject): SiteRow[] {
  const [sides, idOf] = [sidesOf(subject), identityFor(subject)];
  const byId = new Map<number, Part[]>();
  sides.forEach(([profile], side) => {
    for (const cell of profile.cells) {
      const id = idOf(profile, cell);
      if (!byId.has(id))
        byId.set(
          id,
          sides.map(([profile, sign]) => new Part(profile, sign)),
        );
      byId.get(id)![side].addCell(cell);
    }
  });
  return [...byId]
    .map(([id, parts]) => rowOf(subject, id, idOf, parts))
    .filter(({ amount }) => Math.abs(amount) >= 0.5);
}

/** As `CallerTally` has it: the function with the largest share. */
export function viaOf({ shown }: SiteRow): { name: Name; share: number } | undefined {
  const { profile } = shown;
  const { locations, files } = profile.capture.bundle;
  if (profile.viaOf(shown.heaviest) === 0) return undefined;
  const parts = shown.split((cell) => {
    const via = profile.viaOf(cell);
    return via === 0 ? -1 : locations.name[via] * files.length + locations.file[via];
  });
  parts.delete(-1);
  const most = [...parts.values()].reduce((most, part) => (part.value > most.value ? part : most));
  return {
    name: profile.capture.placeAt(profile.viaOf(most.heaviest)),
    share: most.value / shown.value,
  };
}

export interface Neighbour {
  id: number;
  profile: Profile;
  node: number; // In its heaviest stack.
  values: number[]; // Of the two sides.
}

/** Sums cells by a node of each one's stack. Lines move in a rebuild, so a comparison goes by function. */
class Neighbours {
  private readonly byId = new Map<number, Neighbour & { heaviest: number }>();

  constructor(private readonly isComparison: boolean) {}

  idOf({ capture: { bundle } }: Profile, node: number): number {
    const { site, siteMatch } = bundle.locations;
    return (this.isComparison ? siteMatch : site)[bundle.nodes.location[node]];
  }

  add(profile: Profile, side: number, node: number, value: number): void {
    const id = this.idOf(profile, node);
    const sum = this.byId.get(id) ?? { id, profile, node, values: [0, 0], heaviest: 0 };
    sum.values[side] += value;
    if (value > sum.heaviest && profile === sum.profile) [sum.node, sum.heaviest] = [node, value];
    this.byId.set(id, sum);
  }

  sorted(): Neighbour[] {
    const size = ({ values }: Neighbour): number => Math.abs(values[0] - values[1]);
    return [...this.byId.values()].sort((a, b) => size(b) - size(a));
  }
}

/** The callers that were chosen, one above the other, and then all callers of the last. */
export function callersOf(
  site: SiteRow,
  path: number[],
  folds: boolean,
): { chosen: Neighbour[]; callers: Neighbour[] } {
  const levels = [...path, 0].map(() => new Neighbours(site.parts.length > 1));
  site.parts.slice(0, 2).forEach(({ profile, cells }, side) => {
    const { capture, measurement } = profile;
    for (const cell of cells) {
      let node = profile.siteOf(cell);
      for (const [depth, level] of levels.entries()) {
        node = capture.shown(capture.parent[node], folds);
        if (node === 0 || (depth < path.length && level.idOf(profile, node) !== path[depth])) break;
        level.add(profile, side, node, measurement.value[cell]);
      }
    }
  });
  const callers = levels.pop()!.sorted();
  return { chosen: levels.flatMap((level) => level.sorted()), callers };
}

/** All that a function calls, at its heaviest line. A stack counts once for each. */
export function calleesOf(profile: Profile, fn: number, folds: boolean): Neighbour[] {
  const { capture } = profile;
  const callees = new Map<number, Neighbour & { leaf: number }>();
  for (const leaf of profile.leaves) {
    for (let node = leaf, callee = 0; node !== 0; node = capture.parent[node]) {
      if (capture.fn[node] === fn && callee !== 0) {
        const id = capture.fn[callee];
        const sum = callees.get(id) ?? { id, profile, node: callee, values: [0, 0], leaf: -1 };
        if (sum.leaf !== leaf) sum.values[0] += profile.self.value[leaf];
        callees.set(id, { ...sum, leaf });
      }
      if (!folds || !capture.isFolded(node)) callee = node;
    }
  }
  return [...callees.values()].sort((a, b) => b.values[0] - a.values[0]);
}

/** For each line of a file: what is charged to it, and all that passes through it. */
export function linesOf(
  profile: Profile,
  file: number,
): Map<number, { self: number; total: number }> {
  const { capture, measurement } = profile;
  const { nodes, locations, cells } = capture.bundle;
  const lines = new Map<number, { self: number; total: number; cell: number }>();
  for (const cell of profile.cells) {
    const site = profile.siteOf(cell);
    for (let node = cells.node[cell]; node !== 0; node = capture.parent[node]) {
      const at = nodes.location[node];
      if (locations.file[at] !== file) continue;
      const line = lines.get(locations.line[at]) ?? { self: 0, total: 0, cell: -1 };
      if (line.cell !== cell) line.total += measurement.value[cell];
      if (node === site) line.self += measurement.value[cell];
      line.cell = cell;
      lines.set(locations.line[at], line);
    }
  }
  return lines;
}

/** Blocks by bits of size, and of lifetime, in the selected span. */
export function histogramsOf(profile: Profile, site?: SiteRow): Float64Array[] {
  const { chosen, selection } = profile.measurement;
  const { changes, buckets } = profile.capture.bundle;
  const blocks = new Float64Array(128);
  const [first, end] = changesIn(
    profile.capture,
    isLevel(selection.metric) ? 0 : selection.from,
    selection.to,
  );
  for (let row = 0, bucket = 0; row < end; bucket += changes.buckets[row++]) {
    const cell = changes.cell[row];
    if (row < first || !chosen[cell] || (site && site.idOf(profile, cell) !== site.id)) continue;
    for (let i = bucket; i < bucket + changes.buckets[row]; i++)
      blocks[buckets.index[i]] += buckets.blocks[i];
  }
  return [blocks.subarray(0, 64), blocks.subarray(64)];
}
