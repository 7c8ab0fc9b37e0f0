// The flame graph, with its root at the top.
import { GREY, LESS, mix, MORE, SERIES, themed } from "./colours";
import {
  button,
  drawText,
  element,
  figure,
  fill,
  hideTooltip,
  prepare,
  showTooltip,
  swatch,
} from "./dom";
import { type Box, FlameTree } from "./flame_tree";
import { libraryName, percent } from "./format";
import { errorBar, METRICS, signed } from "./metrics";
import { sidesOf, type Subject } from "./profile";
import { matcherFor } from "./search";
import { type Change, idText, type State } from "./state";

const ROW = 20;
const NARROWEST = 1.5;
const UNCHANGED = "#e3e5e8";

interface Placed {
  box: Box;
  x: number;
  width: number;
  depth: number;
}

function pathTo(box: Box): string {
  const steps: string[] = [];
  for (; box.parent; box = box.parent) steps.unshift(idText(box.id));
  return steps.join(".");
}

export class FlameView {
  private readonly canvas = element("canvas", {
    id: "flame",
    tabIndex: 0,
    ariaLabel: "Flame graph. Arrows move, Enter zooms.",
  });
  private readonly matched = element("span", { id: "matched" });
  private readonly buttons = element("span", "group");
  private readonly legend = element("div", "legend");
  readonly root = element(
    "div",
    { id: "flame-view" },
    element("div", "tools", this.legend, this.matched, this.buttons),
    this.canvas,
  );
  private subject!: Subject;
  private state!: State;
  private tree?: FlameTree;
  private placed: Placed[] = [];
  private focus?: string; // The path to the cursor, which outlasts an update.
  private searched = "";
  private found = new Set<number>();
  private readonly libraries = new Map<string, string>();

  constructor(private readonly change: Change) {
    const boxAt = ({ offsetX, offsetY }: MouseEvent): Box | undefined =>
      this.placed.find(
        ({ x, width, depth }) =>
          depth === Math.floor(offsetY / ROW) && offsetX >= x && offsetX < x + width,
      )?.box;
    this.canvas.onclick = (event): void => this.zoomTo(boxAt(event));
    this.canvas.onmousemove = (event): void =>
      this.describe(boxAt(event), event.clientX, event.clientY);
    this.canvas.onmouseleave = this.canvas.onblur = hideTooltip;
    this.canvas.onkeydown = (event): void => this.obey(event);
  }

  show(subject: Subject, state: State): void {
    const [isInverted, folds] = [state.invert !== "", state.unfold === ""];
    const isNew =
      subject !== this.subject || this.tree?.isInverted !== isInverted || this.tree.folds !== folds;
    [this.subject, this.state] = [subject, state];
    if (isNew) {
      const profiles = sidesOf(subject).map(([profile]) => profile);
      this.tree = new FlameTree(profiles, isInverted, folds);
      this.chooseColours();
    }
    if (isNew || this.searched !== state.search) this.sumMatches();
    fill(
      this.buttons,
      state.zoom !== "" && button("unzoom", "Reset zoom", () => this.change({ zoom: "" })),
      button(
        "invert",
        "Invert",
        () => this.change({ invert: isInverted ? "" : "1", zoom: "" }),
        isInverted,
      ),
      button(
        "unfold",
        "Allocator and std frames",
        () => this.change({ unfold: folds ? "1" : "", zoom: "" }),
        !folds,
      ),
    );
    this.draw();
  }

  private chooseColours(): void {
    const { capture, total } = this.subject.after;
    const { functions, libraries } = capture.bundle;
    const weights = new Float64Array(libraries.length);
    for (let node = 1; node < capture.fn.length; node++)
      weights[functions[capture.fn[node]].library] += total.value[node];
    const ranked = [...libraries.keys()]
      .filter((id) => id > 0 && weights[id] > 0)
      .sort((a, b) => weights[b] - weights[a]);
    // A library keeps its colour from one selection to the next.
    for (const id of ranked) {
      if (!this.libraries.has(libraries[id]))
        this.libraries.set(libraries[id], SERIES[this.libraries.size] ?? GREY);
    }
    const entries = this.subject.before
      ? [
          [MORE, "more"],
          [LESS, "less"],
          [UNCHANGED, "the same, within sampling error; widths are the sum of both"],
        ]
      : ranked
          .slice(0, SERIES.length)
          .map((id) => [
            mix(this.libraries.get(libraries[id])!, "#ffffff", 0.35),
            libraryName(libraries[id]),
          ]);
    fill(
      this.legend,
      ...entries.map(([colour, name]) => element("span", {}, swatch(colour), name)),
    );
  }

  private sumMatches(): void {
    const { after, metric } = this.subject;
    const { capture } = after;
    this.searched = this.state.search;
    if (!this.searched) return fill(this.matched);
    const { functions, names, shortNames, locations, nodes } = capture.bundle;
    const { matches, isPattern } = matcherFor(this.searched, [...names, ...shortNames]);
    const byName = names.map(
      (name, i) => matches(name) || (shortNames[i] && matches(shortNames[i])),
    );
    // Without symbols, a site is named by its own address and a box by its function's.
    const isFound = (node: number): boolean =>
      Boolean(
        byName[functions[capture.fn[node]].name] || byName[locations.name[nodes.location[node]]],
      );
    this.found = new Set();
    for (let node = 1; node < nodes.length; node++) {
      if (isFound(node)) this.found.add(this.tree!.idOf(after, node));
    }
    const found = after.outermost(isFound);
    const sum = after.sumOf(found);
    fill(
      this.matched,
      isPattern ? "As a pattern, it matches " : "Matched ",
      figure(sum.value, METRICS[metric].format(sum.value)),
      ` ${errorBar(sum.value, after.errorOf(sum), metric)} · ${percent(sum.value, after.total.value[0])}`,
    );
  }

  private changeOf(box: Box): { change: number; error: number } {
    const errors = this.tree!.profiles.map((profile, side) => profile.errorOf(box.shares[side]));
    return {
      change: sidesOf(this.subject).reduce(
        (sum, [, sign], side) => sum + sign * box.shares[side].value,
        0,
      ),
      error: Math.hypot(...errors),
    };
  }

  private colourOf(box: Box): string {
    if (this.subject.before) {
      const { change, error } = this.changeOf(box);
      if (Math.abs(change) <= Math.max(error, 0.5)) return UNCHANGED;
      return mix(
        UNCHANGED,
        change > 0 ? MORE : LESS,
        0.2 + 0.7 * Math.sqrt(Math.abs(change) / box.width),
      );
    }
    const [{ capture }, node] = this.tree!.exampleOf(box);
    const shade = (box.id % 16) / 100;
    return mix(this.libraries.get(capture.placeOf(node).library) ?? GREY, "#ffffff", 0.3 + shade);
  }

  private layOut(width: number): void {
    const tree = this.tree!;
    const path = [tree.root];
    for (const step of this.state.zoom.split(".")) {
      const next = tree.childrenOf(path.at(-1)!).find(({ id }) => idText(id) === step);
      if (!next) break;
      path.push(next);
    }
    this.placed = path.map((box, depth) => ({ box, x: 0, width, depth }));
    const scale = width / path.at(-1)!.width;
    for (let i = path.length - 1; i < this.placed.length; i++) {
      const parent = this.placed[i];
      let { x } = parent;
      for (const box of tree.childrenOf(parent.box)) {
        if (!(box.width * scale >= NARROWEST)) break;
        this.placed.push({ box, x, width: box.width * scale, depth: parent.depth + 1 });
        x += box.width * scale;
      }
    }
  }

  private draw(): void {
    const width = this.root.clientWidth;
    this.layOut(width);
    const context = prepare(this.canvas, width, (this.placed.at(-1)!.depth + 1) * ROW);
    const zoomDepth = this.state.zoom ? this.state.zoom.split(".").length : 0;
    const colours = new Map<number, string>();
    const focus = this.focused();
    context.strokeStyle = themed("text");
    for (const { box, x, width, depth } of this.placed) {
      const colour = (!this.subject.before && colours.get(box.id)) || this.colourOf(box);
      colours.set(box.id, colour);
      const isDim = this.state.search ? !this.found.has(box.id) : depth < zoomDepth;
      context.globalAlpha = isDim ? 0.3 : 1;
      context.fillStyle = colour;
      context.fillRect(x, depth * ROW, width - (width > 4 ? 1 : 0.5), ROW - 1);
      context.globalAlpha = 1;
      context.fillStyle = isDim ? context.strokeStyle : "#15181d";
      if (width > 24) drawText(context, box.name.short, x + 4, depth * ROW + ROW / 2, width - 8);
      if (box === focus) context.strokeRect(x + 0.5, depth * ROW + 0.5, width - 2, ROW - 2);
    }
  }

  private describe(box: Box | undefined, x: number, y: number): void {
    this.canvas.style.cursor = box ? "pointer" : "";
    if (!box) return hideTooltip();
    const { metric, after, before } = this.subject;
    const { format } = METRICS[metric];
    const [{ capture }, node] = this.tree!.exampleOf(box);
    const { file, line, library } = capture.placeOf(node);
    const { change, error } = this.changeOf(box);
    const [{ value }, old] = box.shares;
    const amount = before
      ? `${signed(change, metric)} ${errorBar(change, error, metric)}, from ${format(old.value)} to ${format(value)}`
      : `${format(value)} ${errorBar(value, box.parent ? error : after.measurement.error, metric)} · ${percent(value, after.total.value[0])}`;
    showTooltip(
      x,
      y,
      element("b", {}, box.name.full.slice(0, 400)),
      amount,
      file && element("span", "dim", line ? `${file}:${line}` : file),
      library && element("span", "dim", libraryName(library)),
    );
  }

  private zoomTo(box: Box | undefined): void {
    if (!box) return;
    hideTooltip();
    this.change({ zoom: pathTo(box) });
  }

  private focused(): Box | undefined {
    if (this.focus === undefined) return undefined;
    const last = this.focus.split(".").at(-1);
    return this.placed.find(
      ({ box }) => (!box.parent || idText(box.id) === last) && pathTo(box) === this.focus,
    )?.box;
  }

  private obey(event: KeyboardEvent): void {
    const focus = this.focused();
    const at = Math.max(
      this.placed.findIndex(({ box }) => box === focus),
      0,
    );
    const { box, depth } = this.placed[at];
    const beside = (step: number): Placed | undefined =>
      [this.placed[at + step]].find((other) => other?.depth === depth);
    const moves: Record<string, Placed | undefined> = {
      ArrowLeft: beside(-1),
      ArrowRight: beside(1),
      ArrowUp: this.placed.find((other) => other.box === box.parent),
      ArrowDown: this.placed.find((other) => other.box.parent === box),
    };
    if (event.key === "Enter") return this.zoomTo(box);
    if (!(event.key in moves)) return;
    event.preventDefault();
    const next = moves[event.key] ?? this.placed[at];
    this.focus = pathTo(next.box);
    this.draw();
    const y = this.canvas.getBoundingClientRect().top + next.depth * ROW;
    scrollBy(0, Math.max(y + 5 * ROW - innerHeight, 0) + Math.min(y - 2 * ROW, 0));
    const { left, top } = this.canvas.getBoundingClientRect();
    this.describe(next.box, left + next.x, top + next.depth * ROW + 4);
  }
}
