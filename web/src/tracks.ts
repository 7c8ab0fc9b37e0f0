// What the timeline shows, as one value for each column of pixels.
import type { EventRow } from "./bundle";
import type { Capture } from "./capture";
import { GREY, SERIES } from "./colours";
import { eventsIn, SEVERITIES, severityOf } from "./events_view";
import { bytes, count, duration, shortCommand } from "./format";
import { cellsIn, levelsOf, type Selection } from "./measure";
import { isOfMappings, isTime } from "./metrics";

const MOST_SITES = 6;
const MOST_TRACKS = 5; // Of each kind.

export interface Axis {
  left: number;
  right: number;
  columns: number;
}

export interface Track {
  title: string;
  height: number;
  most: number;
  scale: string;
  layers: { name: string; colour: string; values: Float64Array }[]; // Stacked.
  describe: (column: number, layer: number) => string;
}

const timeOf = (axis: Axis, column: number): number =>
  axis.left + ((axis.right - axis.left) * (column + 1)) / axis.columns;
const columnOf = (axis: Axis, time: number): number =>
  ((time - axis.left) / (axis.right - axis.left)) * axis.columns;

/** A tick's changes are spread over the longest that it can have been. */
function resample(
  axis: Axis,
  times: ArrayLike<number>,
  levels: ArrayLike<number>,
  ramps: boolean,
): Float64Array {
  let next = 0;
  return new Float64Array(axis.columns).map((_, column) => {
    const time = timeOf(axis, column);
    while (next < times.length && times[next] <= time) next++;
    const level = levels[next - 1] ?? 0;
    if (!ramps || next === times.length) return level;
    const start = Math.max(
      times[next - 1] ?? 0,
      times[next] - Math.min(Math.max(times[next] / 16, 2e6), 2e8),
    );
    return level + (levels[next] - level) * Math.max((time - start) / (times[next] - start), 0);
  });
}

/** Adds `height` to the columns of a span, in proportion at its ends. */
function cover(axis: Axis, values: Float64Array, start: number, end: number, height: number): void {
  const [from, to] = [
    Math.max(columnOf(axis, start), 0),
    Math.min(columnOf(axis, end), axis.columns),
  ];
  for (let column = Math.floor(from); column < to; column++)
    values[column] += height * (Math.min(to, column + 1) - Math.max(from, column));
}

function trackOf(
  title: string,
  height: number,
  layers: Track["layers"],
  format: (value: number) => string,
): Track {
  const most = layers[0].values.reduce(
    (most, _, column) =>
      Math.max(
        most,
        layers.reduce((sum, { values }) => sum + values[column], 0),
      ),
    0,
  );
  return {
    title,
    height,
    layers,
    most,
    scale: format(most),
    describe: (column, layer) => format(layers[layer].values[column]),
  };
}

function heapTrack(capture: Capture, selection: Selection, axis: Axis): Track[] {
  const { cells, changes, ticks, metrics } = capture.bundle;
  if (!metrics.includes("live")) return [];
  const chosen = cellsIn(capture, {
    ...selection,
    metric: isTime(selection.metric) ? "live" : selection.metric,
  });
  const siteOf = (cell: number): number => capture.site[cells.node[cell]] || cells.node[cell];
  // By bytes times the time for which they were held.
  const weights = new Float64Array(capture.bundle.functions.length);
  for (let tick = 0, row = 0; tick < ticks.length; tick++) {
    for (; row < ticks.end[tick]; row++) {
      const cell = changes.cell[row];
      const end = capture.bundle.processes[capture.processOf(cell)].end || capture.duration;
      if (chosen[cell])
        weights[capture.fn[siteOf(cell)]] += changes.live[row] * (end - ticks.time[tick] + 1);
    }
  }
  const top = [...weights.keys()]
    .filter((fn) => fn > 0 && weights[fn] > 0)
    .sort((a, b) => weights[b] - weights[a])
    .slice(0, MOST_SITES);
  const series = new Int8Array(weights.length).fill(top.length);
  top.forEach((fn, rank) => (series[fn] = rank));
  const byCell = new Int8Array(cells.length);
  for (let cell = 0; cell < cells.length; cell++)
    byCell[cell] = chosen[cell] ? series[capture.fn[siteOf(cell)]] : -1;
  const layers = levelsOf(capture, byCell, top.length + 1).map((levels, rank) => ({
    name: rank < top.length ? capture.bundle.functions[top[rank]].name : "others",
    colour: rank < top.length ? SERIES[rank] : GREY,
    values: resample(axis, ticks.time, levels, true),
  }));
  return [trackOf(isOfMappings(selection.metric) ? "Mappings" : "Heap", 104, layers, bytes)];
}

function residentTrack(capture: Capture, selection: Selection, axis: Axis): Track[] {
  const { residents, processes } = capture.bundle;
  const steps = Array.from(residents.time, (time, row) => [
    time,
    residents.process[row],
    residents.bytes[row],
  ]);
  if (steps.length === 0) return [];
  processes.forEach(({ end }, id) => end && steps.push([end + 1, id, 0]));
  const chosen = steps
    .filter(([, id]) => (selection.process ?? id) === id)
    .sort((a, b) => a[0] - b[0]);
  const held = new Float64Array(processes.length);
  let sum = 0;
  const levels = chosen.map(([, id, size]) => {
    sum += size - held[id];
    held[id] = size;
    return sum;
  });
  const values = resample(
    axis,
    chosen.map(([time]) => time),
    levels,
    false,
  );
  return [trackOf("RSS", 40, [{ name: "RSS", colour: SERIES[7], values }], bytes)];
}

function threadTracks(capture: Capture, selection: Selection, axis: Axis): Track[] {
  const { samples, cells, threads, summary } = capture.bundle;
  const chosen = cellsIn(capture, { ...selection, metric: "cpu" });
  const totals = new Float64Array(threads.length);
  const threadOf = (row: number): number => cells.thread[samples.cell[row]];
  const rows = [...samples.cpu.keys()].filter(
    (row) => chosen[samples.cell[row]] && samples.cpu[row] > 0 && threads[threadOf(row)].tid !== 0,
  );
  for (const row of rows) totals[threadOf(row)] += samples.cpu[row];
  const busy = [...totals.keys()]
    .filter((thread) => totals[thread] > 0)
    .sort((a, b) => totals[b] - totals[a]);
  const columns = busy.slice(0, MOST_TRACKS + 1).map(() => new Float64Array(axis.columns));
  const ranks = new Map(busy.map((thread, rank) => [thread, Math.min(rank, MOST_TRACKS)]));
  for (const row of rows)
    cover(
      axis,
      columns[ranks.get(threadOf(row))!],
      samples.end[row] - samples.span[row],
      samples.end[row],
      samples.cpu[row] / samples.span[row],
    );
  return columns.map((values, rank) => {
    const { name, tid, process } = threads[busy[rank]];
    const isRest = rank === MOST_TRACKS && busy.length > MOST_TRACKS + 1;
    const command = shortCommand(
      summary.report.processes.find(({ id }) => id === process)?.command ?? "",
    );
    const title = isRest
      ? `${busy.length - MOST_TRACKS} more threads`
      : `${name || command} ${tid}`;
    const track = trackOf(
      title,
      18,
      [{ name: `CPU of ${title}`, colour: SERIES[2], values }],
      (share) => `${count(100 * (isRest ? share : Math.min(share, 1)))}%`,
    );
    return { ...track, most: isRest ? Math.max(track.most, 1) : 1, scale: "CPU" };
  });
}

function eventTrack(
  title: string,
  scale: string,
  axis: Axis,
  layers: [string, EventRow[]][],
  endOf: (event: EventRow) => number,
  words: (event: EventRow) => string,
): Track {
  const shown: [number, EventRow][] = [];
  layers.forEach(([, events], layer) => {
    for (const event of events) {
      const last = Math.min(columnOf(axis, endOf(event)) + 1, axis.columns - 1);
      for (let column = Math.max(Math.floor(columnOf(axis, event[2])), 0); column <= last; column++)
        shown[column] = [layer, event];
    }
  });
  return {
    title,
    scale,
    height: 18,
    most: 1,
    layers: layers.map(([colour], layer) => ({
      name: title,
      colour,
      values: new Float64Array(axis.columns).map((_, column) =>
        Number(shown[column]?.[0] === layer),
      ),
    })),
    describe: (column, layer) => (shown[column]?.[0] === layer ? words(shown[column][1]) : ""),
  };
}

function eventTracks(capture: Capture, selection: Selection, axis: Axis): Track[] {
  // Neighbours alternate in shade, so that a run of marks does not look like one.
  const marks = eventsIn(capture, selection, "mark")
    .slice(0, MOST_TRACKS)
    .map(([name, events]) =>
      eventTrack(
        name,
        "marks",
        axis,
        [SERIES[4], SERIES[1]].map((colour, odd) => [
          colour,
          events.filter((_, i) => i % 2 === odd),
        ]),
        (event) => event[2] + event[3],
        (event) => `${duration(event[3])} ${event[4]}`,
      ),
    );
  const counters = eventsIn(capture, selection, "counter")
    .slice(0, MOST_TRACKS)
    .map(([name, events]) => {
      const floor = events.reduce((least, event) => Math.min(least, event[3]), 0);
      const values = resample(
        axis,
        events.map((event) => event[2]),
        events.map((event) => event[3] - floor),
        false,
      );
      return trackOf(name, 26, [{ name, colour: SERIES[3], values }], (value) =>
        (value + floor).toLocaleString("en"),
      );
    });
  const logs = eventsIn(capture, selection, "log").flatMap(([, events]) => events);
  const bySeverity = [GREY, SERIES[1], SERIES[0], SERIES[5], SERIES[5]].map(
    (colour, severity): [string, EventRow[]] => [
      colour,
      logs.filter((log) => severityOf(log) === severity),
    ],
  );
  const words = (log: EventRow): string => `${SEVERITIES[severityOf(log)]}: ${log[4]}`;
  return [
    ...marks,
    ...counters,
    ...(logs.length > 0
      ? [eventTrack("Logs", count(logs.length), axis, bySeverity, (log) => log[2], words)]
      : []),
  ];
}

/** The selection's times do not matter here. */
export function tracksFor(capture: Capture, selection: Selection, axis: Axis): Track[] {
  const whole = { ...selection, from: undefined, to: undefined };
  return [heapTrack, residentTrack, threadTracks, eventTracks].flatMap((make) =>
    make(capture, whole, axis),
  );
}
