// The boxes of a flame graph. Each finds its children only once it is wide enough to show them, so
// the cost follows the screen and not the number of stacks.
import type { Name } from "./capture";
import { ValueWithError } from "./measure";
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
    readonly id: number, // No sibling has it.
    public name: Name,
    readonly parent: Box | undefined,
    sides: number,
  ) {
    this.shares = Array.from({ length: sides }, () => new Share());
  }
}

export class FlameTree {
  readonly root: Box;

  constructor(
    readonly profiles: Profile[],
    readonly isInverted: boolean,
    readonly folds: boolean,
  ) {
    this.root = new Box(0, { full: "all", short: "all" }, undefined, profiles.length);
    profiles.forEach((profile, side) => {
      profile.addTo(this.root.shares[side], 0, profile.total);
      this.root.shares[side].nodes.push(0);
      this.root.width += profile.total.value[0];
    });
  }

  /** The largest first. */
  childrenOf(box: Box): Box[] {
    if (box.children) return box.children;
    const byId = new Map<number, Box>();
    this.profiles.forEach((profile, side) => {
      const { capture } = profile;
      const sums = this.isInverted ? profile.self : profile.total;
      const add = (node: number, source: number): void => {
        const value = sums.value[source];
        if (node === 0 || value === 0) return;
        const id = this.idOf(profile, node);
        let child = byId.get(id);
        if (!child)
          byId.set(
            id,
            (child = new Box(id, this.nameOf(profile, node), box, this.profiles.length)),
          );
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
    box.children = [...byId.values()].sort((a, b) => b.width - a.width);
    this.labelNamesakes(box.children);
    return box.children;
  }

  idOf({ capture }: Profile, node: number): number {
    const { functions, locations, nodes } = capture.bundle;
    return this.profiles.length === 1
      ? functions[capture.fn[node]].id
      : locations.functionMatch[nodes.location[node]];
  }

  private nameOf({ capture }: Profile, node: number): Name {
    const { locations, nodes } = capture.bundle;
    return this.profiles.length === 1
      ? capture.functionName(capture.fn[node])
      : capture.name(locations.functionMatchName[nodes.location[node]]);
  }

  private labelNamesakes(siblings: Box[]): void {
    const counts = new Map<string, number>();
    for (const { name } of siblings) counts.set(name.full, (counts.get(name.full) ?? 0) + 1);
    for (const box of siblings.filter(({ name }) => counts.get(name.full)! > 1)) {
      const [{ capture }, node] = this.exampleOf(box);
      const where = ` (${capture.bundle.functions[capture.fn[node]].where})`;
      box.name = { full: box.name.full + where, short: box.name.short + where };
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
