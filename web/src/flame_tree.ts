// The boxes of a flame graph. Each finds its children only once it is wide enough to show them, so
// the cost follows the screen and not the number of stacks.
import { ValueWithError } from "./measure";
import { fileNameOf, homesIn, sharedKeysIn } from "./namesakes";
import type { Profile } from "./profile";

/** What one profile has in a box. Inverted, each node is paired with the leaf that it came from. */
class Share extends ValueWithError {
  readonly nodes: number[] = [];
  readonly leaves: number[] = [];
  node = 0; // The heaviest.
  heaviest = 0;
}

export class Box {
  readonly shares: Share[];
  children?: Box[];
  width = 0; // The sum over both profiles, so that children fit whichever way they changed.

  constructor(
    public key: string, // Its label, which no sibling has.
    readonly parent: Box | undefined,
    sides: number,
  ) {
    this.shares = Array.from({ length: sides }, () => new Share());
  }
}

export class FlameTree {
  readonly root: Box;
  private readonly sharedKeys: Set<string>;

  constructor(
    readonly profiles: Profile[],
    readonly isInverted: boolean,
    readonly folds: boolean,
  ) {
    this.sharedKeys = sharedKeysIn(profiles.map(({ capture }) => capture));
    this.root = new Box("all", undefined, profiles.length);
    profiles.forEach((profile, side) => {
      profile.addTo(this.root.shares[side], 0, profile.total);
      this.root.shares[side].nodes.push(0);
      this.root.width += profile.total.value[0];
    });
  }

  /** The largest first. */
  childrenOf(box: Box): Box[] {
    if (box.children) return box.children;
    const byKey = new Map<string, Box>();
    this.profiles.forEach((profile, side) => {
      const { capture } = profile;
      const byFunction = new Map<number, Box>();
      const sums = this.isInverted ? profile.self : profile.total;
      const add = (node: number, source: number): void => {
        const value = sums.value[source];
        if (node === 0 || value === 0) return;
        let child = byFunction.get(capture.fn[node]);
        if (!child) {
          const [name, id] = this.identityOf(profile, capture.fn[node]);
          child = byKey.get(id) ?? new Box(name, box, this.profiles.length);
          byKey.set(id, child);
          byFunction.set(capture.fn[node], child);
        }
        const share = child.shares[side];
        share.nodes.push(node);
        if (this.isInverted) share.leaves.push(source);
        if (value > share.heaviest) [share.heaviest, share.node] = [value, node];
        profile.addTo(share, source, sums);
        child.width += value;
      };
      const { nodes, leaves } = box.shares[side];
      if (!this.isInverted)
        for (const node of nodes)
          capture.forEachChild(node, this.folds, (child) => add(child, child));
      else if (box === this.root)
        for (const leaf of profile.leaves) add(capture.shown(leaf, this.folds), leaf);
      else
        nodes.forEach((node, i) => add(capture.shown(capture.parent[node], this.folds), leaves[i]));
    });
    box.children = [...byKey.values()].sort((a, b) => b.width - a.width);
    this.labelNamesakes(box.children);
    return box.children;
  }

  /** A function's name, and what it shares only with itself in the other profile. */
  private identityOf({ capture }: Profile, fn: number): [string, string] {
    if (this.profiles.length === 1) return [capture.bundle.functions[fn].name, String(fn)];
    const key = capture.keyOf(fn);
    const file = this.sharedKeys.has(key) ? fileNameOf(homesIn(capture)[fn].file) : "";
    return [key, `${key}\n${file}`];
  }

  private labelNamesakes(siblings: Box[]): void {
    const counts = new Map<string, number>();
    for (const { key } of siblings) counts.set(key, (counts.get(key) ?? 0) + 1);
    const labels = new Set<string>();
    for (const box of siblings.filter(({ key }) => counts.get(key)! > 1)) {
      const [{ capture }, node] = this.exampleOf(box);
      const { file, line, library } = homesIn(capture)[capture.fn[node]];
      const label = `${box.key} (${fileNameOf(file || library)}${line ? `:${line}` : ""})`;
      box.key = labels.has(label) ? `${label} ${labels.size + 1}` : label;
      labels.add(box.key);
    }
  }

  /** The profile and node that stand for a box. */
  exampleOf(box: Box): [Profile, number] {
    const side = Math.max(
      box.shares.findIndex((share) => share.value > 0),
      0,
    );
    return [this.profiles[side], box.shares[side].node];
  }
}
