// A bundle, with the indexes that every view needs.
import type { Bundle } from "./bundle";

export interface Name {
  full: string;
  short: string;
}

export class Capture {
  readonly parent: Int32Array;
  readonly fn: Int32Array;
  private shortByName?: Map<string, string>;
  private readonly firstChild: Int32Array;
  private readonly nextSibling: Int32Array;

  constructor(readonly bundle: Bundle) {
    const { nodes, locations } = bundle;
    const column = (): Int32Array => new Int32Array(nodes.length);
    [this.parent, this.fn] = [column(), column()];
    [this.firstChild, this.nextSibling] = [column(), column()];
    for (let node = 1; node < nodes.length; node++) {
      const parent = node - nodes.back[node];
      this.parent[node] = parent;
      this.fn[node] = locations.fn[nodes.location[node]];
      this.nextSibling[node] = this.firstChild[parent];
      this.firstChild[parent] = node;
    }
  }

  get duration(): number {
    const { duration_ns } = this.bundle.summary.report;
    return this.bundle.processes
      .slice(1)
      .reduce((last, { end }) => Math.max(last, end || duration_ns), 1);
  }

  isFolded(node: number): boolean {
    return this.bundle.nodes.isFolded[node] !== 0;
  }

  /** With `folds`, the children of a folded node stand in its place. */
  forEachChild(node: number, folds: boolean, visit: (child: number) => void): void {
    for (let child = this.firstChild[node]; child !== 0; child = this.nextSibling[child]) {
      if (folds && this.isFolded(child)) this.forEachChild(child, folds, visit);
      else visit(child);
    }
  }

  /** The node itself, or its nearest caller that is shown. */
  shown(node: number, folds: boolean): number {
    while (folds && this.isFolded(node)) node = this.parent[node];
    return node;
  }

  processOf(cell: number): number {
    return this.bundle.threads[this.bundle.cells.thread[cell]].process;
  }

  endedBefore(process: number, time: number): boolean {
    const { end } = this.bundle.processes[process];
    return end !== 0 && end < time;
  }

  /** The node that a cell's amount is charged to. */
  siteOf(cell: number, isTime: boolean): number {
    const { cells } = this.bundle;
    let node = cells.node[cell];
    for (let steps = (isTime ? cells.timeSite : cells.site)[cell]; steps > 0; steps--)
      node = this.parent[node];
    return node;
  }

  name(index: number): Name {
    const full = this.bundle.names[index];
    return { full, short: this.bundle.shortNames[index] || full };
  }

  /** For a name in the summary. */
  named(full: string): Name {
    const { names, shortNames } = this.bundle;
    this.shortByName ??= new Map(names.map((name, index) => [name, shortNames[index]]));
    return { full, short: this.shortByName.get(full) || full };
  }

  functionName(fn: number): Name {
    return this.name(this.bundle.functions[fn].name);
  }

  placeAt(location: number): Name & { file: string; line: number; library: string } {
    const { locations, files, functions, libraries } = this.bundle;
    return {
      ...this.name(locations.name[location]),
      file: files[locations.file[location]],
      line: locations.line[location],
      library: libraries[functions[locations.fn[location]].library],
    };
  }

  placeOf(node: number): ReturnType<Capture["placeAt"]> {
    return this.placeAt(this.bundle.nodes.location[node]);
  }
}
