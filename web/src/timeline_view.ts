// The tracks on one axis. A click chooses a moment, and a drag a range.
import type { Capture } from "./capture";
import { themed } from "./colours";
import { drawText, element, fill, hideTooltip, prepare, showTooltip, swatch } from "./dom";
import { duration } from "./format";
import type { Measurement } from "./measure";
import { isOfMappings, isPeak } from "./metrics";
import { type Change, numberIn, type State } from "./state";
import { type Axis, type Track, tracksFor } from "./tracks";

const MARGIN = 210;
const RULER = 22;
const GAP = 4;

export class TimelineView {
  private readonly canvas = element("canvas", {
    id: "timeline",
    tabIndex: 0,
    ariaLabel: "Timeline. Arrows move the moment, and with Shift choose a range.",
  });
  private readonly legend = element("div", "legend");
  readonly root = element("div", {}, this.canvas, this.legend);
  private capture?: Capture;
  private state!: State;
  private key = "";
  private axis: Axis = { left: 0, right: 1, columns: 1 };
  private tracks: Track[] = [];
  private peak?: number;
  private drag?: { start: number; end: number };

  constructor(private readonly change: Change) {
    const { canvas } = this;
    canvas.onpointerdown = ({ offsetX, pointerId, button }): void => {
      if (button !== 0 || offsetX < MARGIN) return;
      canvas.setPointerCapture(pointerId);
      this.drag = { start: offsetX, end: offsetX };
    };
    canvas.onpointermove = (event): void => {
      this.describe(event);
      if (!this.drag) return;
      this.drag.end = event.offsetX;
      this.draw();
    };
    canvas.onpointerup = (): void => {
      if (!this.drag) return;
      const { start, end } = this.drag;
      this.drag = undefined;
      this.choose(this.timeAt(start), this.timeAt(Math.abs(end - start) < 4 ? start : end), false);
    };
    canvas.onpointerleave = hideTooltip;
    canvas.onkeydown = (event): void => this.obey(event);
  }

  show(measurement: Measurement, state: State): void {
    const { capture, selection } = measurement;
    const left = numberIn(state.left) ?? 0;
    const right = Math.max(numberIn(state.right) ?? capture.duration, left + 1);
    this.axis = { left, right, columns: Math.max(this.root.clientWidth - MARGIN, 1) };
    this.state = state;
    this.peak = isPeak(selection.metric) ? measurement.moment : undefined;
    const key = JSON.stringify([
      this.axis,
      isOfMappings(state.metric),
      state.process,
      state.thread,
      state.heap,
      state.label,
    ]);
    if (capture !== this.capture || key !== this.key) {
      this.tracks = tracksFor(capture, selection, this.axis);
      const heap = capture.bundle.metrics.includes("live") ? this.tracks[0].layers : [];
      fill(
        this.legend,
        ...heap.map(({ colour, name }) => element("span", { title: name }, swatch(colour), name)),
      );
      this.legend.style.marginLeft = `${MARGIN}px`;
    }
    [this.capture, this.key] = [capture, key];
    this.draw();
  }

  private timeAt(x: number): number {
    const { left, right, columns } = this.axis;
    return Math.round(left + (right - left) * Math.min(Math.max((x - MARGIN) / columns, 0), 1));
  }

  private xOf(time: number): number {
    const { left, right, columns } = this.axis;
    return MARGIN + columns * Math.min(Math.max((time - left) / (right - left), 0), 1);
  }

  private choose(start: number, end: number, replace: boolean): void {
    const { metric, compare } = this.state;
    const [from, to] = [Math.min(start, end), Math.max(start, end)].map(String);
    if (from !== to) return this.change({ at: "", from, to }, { replace });
    this.change(
      {
        at: to,
        from: "",
        to: "",
        metric: metric === "peak" ? "live" : metric,
        compare: compare === "range" ? "" : compare,
      },
      { replace },
    );
  }

  private obey(event: KeyboardEvent): void {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    const { left, right } = this.axis;
    const end = numberIn(this.state.at || this.state.to) ?? (direction > 0 ? left : right);
    const next = Math.round(
      Math.min(Math.max(end + (direction * (right - left)) / 50, left), right),
    );
    this.choose(event.shiftKey ? (numberIn(this.state.from) ?? end) : next, next, true);
  }

  private describe({ offsetX, offsetY, clientX, clientY }: PointerEvent): void {
    const column = Math.floor(offsetX - MARGIN);
    let bottom = RULER;
    const track = this.tracks.find(({ height }) => offsetY < (bottom += height + GAP));
    if (!track || column < 0 || column >= this.axis.columns) return hideTooltip();
    const lines = track.layers.map(({ name, colour }, layer) => {
      const text = track.describe(column, layer);
      return (
        text !== "" && element("span", "line", swatch(colour), element("b", {}, text), ` ${name}`)
      );
    });
    showTooltip(
      clientX,
      clientY,
      element("span", "dim", duration(this.timeAt(offsetX))),
      ...lines.reverse(),
    );
  }

  private drawTrack(context: CanvasRenderingContext2D, track: Track, top: number): void {
    const { columns } = this.axis;
    const bottom = top + track.height;
    const stacked = new Float64Array(columns);
    const shapes = track.layers.map(({ values }) => {
      const shape = new Path2D();
      shape.moveTo(MARGIN, bottom);
      for (let column = 0; column < columns; column++) {
        const y =
          bottom -
          track.height *
            Math.min((stacked[column] += Math.max(values[column], 0)) / (track.most || 1), 1);
        shape.lineTo(MARGIN + column, y);
        shape.lineTo(MARGIN + column + 1, y);
      }
      shape.lineTo(MARGIN + columns, bottom);
      return shape;
    });
    for (let layer = shapes.length - 1; layer >= 0; layer--) {
      context.fillStyle = track.layers[layer].colour;
      context.fill(shapes[layer]);
    }
    context.fillStyle = themed("line");
    context.fillRect(0, bottom, MARGIN + columns, 1);
    context.fillStyle = themed("dim");
    const room = MARGIN - 10 - context.measureText(track.scale).width;
    context.fillText(track.scale, room, top + 9);
    context.fillStyle = themed("text");
    drawText(context, track.title, 0, top + 9, room - 8);
  }

  private drawRuler(context: CanvasRenderingContext2D, height: number): void {
    const { left, right, columns } = this.axis;
    const least = Math.max(((right - left) * 110) / columns, 1);
    const step = [1, 2, 5, 10]
      .map((factor) => factor * 10 ** Math.floor(Math.log10(least)))
      .find((size) => size >= least)!;
    const [unit, name] = step >= 1e8 || right > 1e10 ? [1e9, "s"] : [1e6, "ms"];
    for (let tick = Math.ceil(left / step); tick * step < right; tick++) {
      const x = Math.round(this.xOf(tick * step));
      context.fillStyle = themed("line");
      context.fillRect(x, 2, 1, height);
      context.fillStyle = themed("dim");
      context.fillText(`${Number(((tick * step) / unit).toPrecision(12))} ${name}`, x + 5, 9);
    }
  }

  private draw(): void {
    const { left, right, columns } = this.axis;
    const height = this.tracks.reduce((sum, track) => sum + track.height + GAP, RULER);
    const context = prepare(this.canvas, MARGIN + columns, height);
    this.drawRuler(context, height);
    this.tracks.reduce(
      (top, track) => (this.drawTrack(context, track, top), top + track.height + GAP),
      RULER,
    );
    const flag = (time: number | undefined, text: string, colour: string): void => {
      if (time === undefined || time < left || time > right) return;
      const x = Math.min(this.xOf(time), MARGIN + columns - 1);
      const width = context.measureText(text).width + 10;
      const start = x + width > MARGIN + columns ? x - width + 1 : x;
      context.fillStyle = colour;
      context.fillRect(x, text ? 0 : RULER - 2, 1, height);
      if (text) context.fillRect(start, 0, width, 17);
      context.fillStyle = themed("panel");
      context.fillText(text, start + 5, 9);
    };
    const { dumps } = this.capture!.bundle.summary.report;
    for (const { time_ns, name } of dumps.slice(0, 200))
      flag(time_ns, dumps.length < 8 ? name : "", themed("dim"));
    const range = this.drag
      ? [this.drag.start, this.drag.end].map((x) => this.timeAt(x)).sort((a, b) => a - b)
      : [numberIn(this.state.from), numberIn(this.state.to)];
    if (range.some((time) => time !== undefined)) {
      const [from, to] = [this.xOf(range[0] ?? left), this.xOf(range[1] ?? right)];
      context.globalAlpha = 0.7;
      context.fillStyle = themed("panel");
      context.fillRect(MARGIN, RULER - 2, from - MARGIN, height);
      context.fillRect(to, RULER - 2, MARGIN + columns - to, height);
      context.globalAlpha = 1;
      for (const time of range) flag(time, "", themed("accent"));
    }
    flag(this.peak, "peak", themed("text"));
    flag(numberIn(this.state.at), duration(Number(this.state.at)), themed("accent"));
  }
}
