// A bundle, with the indexes that every view needs.
import { type Bundle, Role } from "./bundle";

export class Capture {
  readonly parent: Int32Array;
  readonly fn: Int32Array;
  readonly site: Int32Array; // For each node, the nearest that is the program's own.
  private readonly firstChild: Int32Array;
  private readonly nextSibling: Int32Array;

  constructor(readonly bundle: Bundle) {
    const { nodes, locations } = bundle;
    const column = (): Int32Array => new Int32Array(nodes.length);
    [this.parent, this.fn, this.site] = [column(), column(), column()];
    [this.firstChild, this.nextSibling] = [column(), column()];
    for (let node = 1; node < nodes.length; node++) {
      const parent = node - nodes.back[node];
      this.parent[node] = parent;
      this.fn[node] = locations.fn[nodes.location[node]];
      this.site[node] = nodes.role[node] === Role.own ? node : this.site[parent];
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
    return this.bundle.nodes.role[node] === Role.plumbing;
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

  nameOf(node: number): string {
    return node === 0 ? this.bundle.names[0] : this.bundle.functions[this.fn[node]].name;
  }

  /** For code without a name, the nearest caller that has one. */
  namedCallerOf(node: number): string {
    const isNameless = (at: number): boolean => /\+0x[0-9a-f]+$/.test(this.nameOf(at));
    if (!isNameless(node)) return "";
    while (node !== 0 && isNameless(node)) node = this.site[this.parent[node]];
    return node !== 0 ? this.nameOf(node) : "";
  }

  /** The same for one function in two builds. */
  keyOf(fn: number): string {
    const { key, name } = this.bundle.functions[fn];
    return key ?? name;
  }

  placeOf(node: number): { name: string; file: string; line: number; library: string } {
    const { locations, nodes, names, files, functions, libraries } = this.bundle;
    const at = nodes.location[node];
    return {
      name: names[locations.name[at]],
      file: files[locations.file[at]],
      line: locations.line[at],
      library: libraries[functions[locations.fn[at]].library],
    };
  }
}
