// A measurement, spread over the tree of calls.
import type { Capture } from "./capture";
import { ValueWithError, type Measurement } from "./measure";
import { isOfLocks, isTime } from "./metrics";

interface Sums {
  value: Float64Array;
  variance: Float64Array;
  unseen: Float64Array;
}

export class Profile {
  readonly capture: Capture;
  readonly self: Sums; // By node.
  readonly total: Sums; // With all that it calls.
  readonly leaves: number[] = []; // The nodes with something of their own.
  readonly cells: number[] = []; // Those with a value.

  constructor(readonly measurement: Measurement) {
    this.capture = measurement.capture;
    const { cells, nodes } = this.capture.bundle;
    const column = (): Float64Array => new Float64Array(nodes.length);
    const self = (this.self = { value: column(), variance: column(), unseen: column() });
    for (let cell = 0; cell < cells.length; cell++) {
      if (measurement.value[cell] < 0.005) continue;
      this.cells.push(cell);
      const node = cells.node[cell];
      if (self.value[node] === 0) this.leaves.push(node);
      self.value[node] += measurement.value[cell];
      self.variance[node] += measurement.variance[cell];
      self.unseen[node] = Math.max(self.unseen[node], measurement.unseen[cell]);
    }
    const total = (this.total = {
      value: self.value.slice(),
      variance: self.variance.slice(),
      unseen: self.unseen.slice(),
    });
    for (let node = nodes.length - 1; node > 0; node--) {
      const parent = this.capture.parent[node];
      total.value[parent] += total.value[node];
      total.variance[parent] += total.variance[node];
      total.unseen[parent] = Math.max(total.unseen[parent], total.unseen[node]);
    }
  }

  /** Whether it is CPU or wall time. Waits for locks go by line, as the heap does. */
  get isTime(): boolean {
    const { metric } = this.measurement.selection;
    return isTime(metric) && !isOfLocks(metric);
  }

  addTo(figure: ValueWithError, node: number, sums = this.self): void {
    figure.add(sums.value[node], sums.variance[node], sums.unseen[node]);
  }

  errorOf(figure: ValueWithError): number {
    // The whole time is known, so a function that has nearly all of it is not in doubt.
    const doubt = this.isTime && figure.value > 0 ? 1 - figure.value / this.total.value[0] : 1;
    return figure.error * Math.sqrt(Math.max(doubt, 0));
  }

  siteOf(cell: number): number {
    return this.capture.siteOf(cell, isTime(this.measurement.selection.metric));
  }

  /** A location, or zero. */
  viaOf(cell: number): number {
    const { via, timeVia } = this.capture.bundle.cells;
    return (isTime(this.measurement.selection.metric) ? timeVia : via)[cell];
  }

  /** The nodes that pass the test and have no caller that does. Each stack is below one at most. */
  outermost(test: (node: number) => boolean): number[] {
    const { parent } = this.capture;
    const isInside = new Uint8Array(parent.length);
    const found: number[] = [];
    for (let node = 1; node < parent.length; node++) {
      if (isInside[parent[node]]) isInside[node] = 1;
      else if (this.total.value[node] > 0 && test(node))
        isInside[node] = Math.sign(found.push(node));
    }
    return found;
  }

  sumOf(nodes: number[]): ValueWithError {
    const sum = new ValueWithError();
    for (const node of nodes) this.addTo(sum, node, this.total);
    return sum;
  }
}

/** What is shown: one profile, or its difference from an earlier one. */
export interface Subject {
  metric: string;
  after: Profile;
  before?: Profile;

  // Of the two sides. After an attach, what only replaces older memory is no change.
  replaced: Profile[];
}

/** Each comes with the sign that it has in the change. */
export function sidesOf({ after, before, replaced }: Subject): [Profile, number][] {
  const profiles = before ? [after, before, ...replaced] : [after];
  return profiles.map((profile, side) => [profile, [1, -1, -1, 1][side]]);
}
