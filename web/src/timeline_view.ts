// The tracks on one axis. A click chooses a moment, and a drag a range.
import type { Capture } from "./capture";
import { themed } from "./colours";
import { drawText, element, fill, hideTooltip, prepare, showTooltip, swatch } from "./dom";
import { bytes, moment } from "./format";
import { Measurement } from "./measure";
import { isOfMappings, isPeak } from "./metrics";
import { type Change, numberIn, type State } from "./state";
import { type Axis, type Track, tracksFor } from "./tracks";

const RULER = 22;
const GAP = 4;

interface Flag {
  time: number;
  text: string;
  words: string;
  changes: Partial<State>;
  box?: [number, number]; // Of its label, once drawn.
}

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
  private margin = 0;
  private peak?: Measurement; // Of the whole time.
  private flags: Flag[] = [];
  private drag?: { start: number; end: number };

  constructor(private readonly change: Change) {
    const { canvas } = this;
    canvas.onpointerdown = ({ offsetX, pointerId, button }): void => {
      if (button !== 0) return;
      canvas.setPointerCapture(pointerId);
      this.drag = { start: offsetX, end: offsetX };
    };
    canvas.onpointermove = (event): void => {
      this.describe(event);
      if (!this.drag) return;
      this.drag.end = event.offsetX;
      this.draw();
    };
    canvas.onpointerup = ({ offsetY }): void => {
      if (!this.drag) return;
      const { start, end } = this.drag;
      this.drag = undefined;
      if (Math.abs(end - start) < 4) this.click(start, offsetY);
      else this.choose(this.timeAt(start), this.timeAt(end), false);
    };
    canvas.onpointerleave = hideTooltip;
    canvas.onkeydown = (event): void => this.obey(event);
  }

  show(measurement: Measurement, state: State): void {
    const { capture, selection } = measurement;
    const left = numberIn(state.left) ?? 0;
    const right = Math.max(numberIn(state.right) ?? capture.duration, left + 1);
    this.margin = this.root.clientWidth < 800 ? 130 : 210;
    this.axis = { left, right, columns: Math.max(this.root.clientWidth - this.margin, 1) };
    this.state = state;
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
      const hasPeak = "peak" in capture.bundle.summary.totals && !isOfMappings(state.metric);
      const whole = { ...selection, metric: "peak", from: undefined, to: undefined };
      this.peak = hasPeak ? new Measurement(capture, whole) : undefined;
      const heap = capture.bundle.metrics.includes("live") ? this.tracks[0].layers : [];
      fill(
        this.legend,
        ...heap.map(({ colour, name }) => element("span", { title: name }, swatch(colour), name)),
      );
      this.legend.style.marginLeft = `${this.margin}px`;
    }
    [this.capture, this.key] = [capture, key];
    this.placeFlags(
      isPeak(selection.metric) && state.compare !== "range" ? measurement : this.peak,
    );
    this.draw();
  }

  private placeFlags(peak?: Measurement): void {
    const { dumps } = this.capture!.bundle.summary.report;
    this.flags = dumps.slice(-200).map(({ time_ns, name }) => ({
      time: time_ns,
      text: dumps.length < 8 ? name : "",
      words: name,
      changes: this.changesFor(time_ns),
    }));
    if (peak?.moment === undefined) return;
    this.flags.push({
      time: peak.moment,
      text: "peak",
      words: `peak: ${bytes(peak.total.value)}`,
      changes: peak === this.peak ? { ...this.changesFor(0), at: "", metric: "peak" } : {},
    });
  }

  /** The nearest, if a label or a line is there. */
  private flagAt(x: number, y: number): Flag | undefined {
    const distance = ({ time }: Flag): number => Math.abs(this.xOf(time) - x);
    const drawn = this.flags.filter(({ box }) => box).reverse();
    return (
      drawn.find(({ box }) => y < RULER && x >= box![0] && x <= box![1]) ??
      drawn.filter((flag) => distance(flag) <= 3).sort((a, b) => distance(a) - distance(b))[0]
    );
  }

  private trackAt(y: number): Track | undefined {
    let bottom = RULER;
    return y < RULER ? undefined : this.tracks.find(({ height }) => y < (bottom += height + GAP));
  }

  /** What the heap's track shows there, which may be a spike within the column. */
  private momentAt(x: number): number {
    return Math.round(this.tracks.at(0)?.moments?.[Math.floor(x - this.margin)] ?? this.timeAt(x));
  }

  private click(x: number, y: number): void {
    const [tid, flag] = [this.trackAt(y)?.tid?.toString(), this.flagAt(x, y)];
    if (tid) this.change({ thread: this.state.thread === tid ? "" : tid });
    else if (flag) this.change(flag.changes);
    else if (x >= this.margin) this.change(this.changesFor(this.momentAt(x)));
  }

  private changesFor(time: number): Partial<State> {
    const { metric, compare } = this.state;
    return {
      at: String(time),
      from: "",
      to: "",
      metric: metric === "peak" ? "live" : metric,
      compare: compare === "range" ? "" : compare,
    };
  }

  private timeAt(x: number): number {
    const { left, right, columns } = this.axis;
    return Math.round(
      left + (right - left) * Math.min(Math.max((x - this.margin) / columns, 0), 1),
    );
  }

  private xOf(time: number): number {
    const { left, right, columns } = this.axis;
    return this.margin + columns * Math.min(Math.max((time - left) / (right - left), 0), 1);
  }

  private choose(start: number, end: number, replace: boolean): void {
    const [from, to] = [Math.min(start, end), Math.max(start, end)].map(String);
    this.change(from !== to ? { at: "", from, to } : this.changesFor(end), { replace });
  }

  private obey(event: KeyboardEvent): void {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    const { left, right } = this.axis;
    const { at, from, to } = this.state;
    // Each arrow moves the end of a range that is on its side.
    const [near, far] = direction > 0 ? [to, from] : [from, to];
    const end = numberIn(at || near) ?? (direction > 0 ? left : right);
    const next = Math.round(
      Math.min(Math.max(end + (direction * (right - left)) / 50, left), right),
    );
    this.choose(event.shiftKey ? (numberIn(far) ?? end) : next, next, true);
  }

  private describe({ offsetX, offsetY, clientX, clientY }: PointerEvent): void {
    const column = Math.floor(offsetX - this.margin);
    const [track, flag] = [this.trackAt(offsetY), this.flagAt(offsetX, offsetY)];
    this.canvas.style.cursor = flag || track?.tid ? "pointer" : "";
    if (flag && !track?.tid)
      return showTooltip(clientX, clientY, element("span", "dim", moment(flag.time)), flag.words);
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
      element("span", "dim", moment(this.momentAt(offsetX))),
      ...lines.reverse(),
    );
  }

  private drawTrack(context: CanvasRenderingContext2D, track: Track, top: number): void {
    const { columns } = this.axis;
    const bottom = top + track.height;
    const stacked = new Float64Array(columns);
    const shapes = track.layers.map(({ values }) => {
      const shape = new Path2D();
      shape.moveTo(this.margin, bottom);
      for (let column = 0; column < columns; column++) {
        const y =
          bottom -
          track.height *
            Math.min((stacked[column] += Math.max(values[column], 0)) / (track.most || 1), 1);
        shape.lineTo(this.margin + column, y);
        shape.lineTo(this.margin + column + 1, y);
      }
      shape.lineTo(this.margin + columns, bottom);
      return shape;
    });
    for (let layer = shapes.length - 1; layer >= 0; layer--) {
      context.fillStyle = track.layers[layer].colour;
      context.fill(shapes[layer]);
    }
    context.fillStyle = themed("line");
    context.fillRect(0, bottom, this.margin + columns, 1);
    context.fillStyle = themed("dim");
    const room = this.margin - 10 - context.measureText(track.scale).width;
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
      const text = `${Number(((tick * step) / unit).toPrecision(12))} ${name}`;
      if (x + 5 + context.measureText(text).width < this.margin + columns)
        context.fillText(text, x + 5, 9);
    }
  }

  private draw(): void {
    const { left, right, columns } = this.axis;
    const height = this.tracks.reduce((sum, track) => sum + track.height + GAP, RULER);
    const context = prepare(this.canvas, this.margin + columns, height);
    this.drawRuler(context, height);
    this.tracks.reduce(
      (top, track) => (this.drawTrack(context, track, top), top + track.height + GAP),
      RULER,
    );
    const flag = (time: number | undefined, text: string, colour: string): Flag["box"] => {
      if (time === undefined || time < left || time > right) return undefined;
      const x = Math.min(this.xOf(time), this.margin + columns - 1);
      const width = context.measureText(text).width + 10;
      const start = x + width > this.margin + columns ? x - width + 1 : x;
      context.fillStyle = colour;
      context.fillRect(x, text ? 0 : RULER - 2, 1, height);
      if (text) context.fillRect(start, 0, width, 17);
      context.fillStyle = themed("panel");
      context.fillText(text, start + 5, 9);
      return text ? [start, start + width] : [x, x];
    };
    const range = this.drag
      ? [this.drag.start, this.drag.end].map((x) => this.timeAt(x)).sort((a, b) => a - b)
      : [numberIn(this.state.from), numberIn(this.state.to)];
    if (range.some((time) => time !== undefined)) {
      const [from, to] = [this.xOf(range[0] ?? left), this.xOf(range[1] ?? right)];
      context.globalAlpha = 0.7;
      context.fillStyle = themed("panel");
      context.fillRect(this.margin, RULER - 2, from - this.margin, height);
      context.fillRect(to, RULER - 2, this.margin + columns - to, height);
      context.globalAlpha = 1;
      for (const time of range) flag(time, "", themed("accent"));
    }
    for (const one of this.flags)
      one.box = flag(one.time, one.text, themed(one.text === "peak" ? "text" : "dim"));
    flag(numberIn(this.state.at), moment(Number(this.state.at)), themed("accent"));
  }
}
