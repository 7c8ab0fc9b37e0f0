// What the timeline shows, as one value for each column of pixels.
import type { EventRow } from "./bundle";
import type { Capture } from "./capture";
import { GREY, SERIES } from "./colours";
import { eventsIn, longestOf, SEVERITIES, severityOf, valueOf } from "./events";
import { bytes, count, decimal, duration, shortCommand } from "./format";
import { cellsIn, hasProcess, levelsOf, type Selection } from "./measure";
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
  moments?: Float64Array; // The time that each column shows.
  tid?: number;
}

const timeOf = (axis: Axis, column: number): number =>
  axis.left + ((axis.right - axis.left) * (column + 1)) / axis.columns;
const columnOf = (axis: Axis, time: number): number =>
  ((time - axis.left) / (axis.right - axis.left)) * axis.columns;

/** For each column, the step to show: its highest, so that no spike is lost. -1 is before the first. */
function stepsAt(axis: Axis, times: ArrayLike<number>, levels: ArrayLike<number>): Int32Array {
  let next = 0;
  while (next < times.length && times[next] <= axis.left) next++;
  return new Int32Array(axis.columns).map((_, column) => {
    let highest = next < times.length && times[next] <= timeOf(axis, column) ? next : next - 1;
    for (; next < times.length && times[next] <= timeOf(axis, column); next++) {
      if (levels[next] >= levels[highest]) highest = next;
    }
    return highest;
  });
}

function valuesAt(steps: Int32Array, levels: ArrayLike<number>): Float64Array {
  return Float64Array.from(steps, (step) => levels[step] ?? 0);
}

function resample(axis: Axis, times: number[], levels: number[]): Float64Array {
  return valuesAt(stepsAt(axis, times, levels), levels);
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
  const siteOf = (cell: number): number => capture.siteOf(cell, false);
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
  const levels = levelsOf(capture, byCell, top.length + 1);
  const totals = ticks.time.map((_, tick) => levels.reduce((sum, level) => sum + level[tick], 0));
  const steps = stepsAt(axis, ticks.time, totals);
  const layers = levels.map((level, rank) => ({
    name: rank < top.length ? capture.functionName(top[rank]).short : "others",
    colour: rank < top.length ? SERIES[rank] : GREY,
    values: valuesAt(steps, level),
  }));
  const moments = Float64Array.from(steps, (step, column) =>
    ticks.time[step] > timeOf(axis, column - 1) ? ticks.time[step] : timeOf(axis, column),
  );
  const title = isOfMappings(selection.metric) ? "Mappings" : "Heap";
  return [{ ...trackOf(title, 104, layers, bytes), moments }];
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
    .filter(([, id]) => hasProcess(capture, selection, id))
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
  );
  const isSum = chosen.some(([, id]) => processes[id].pid !== processes[chosen[0][1]].pid);
  const name = isSum ? "RSS; each process counts the pages that it shares" : "RSS";
  return [trackOf(isSum ? "Sum of RSS" : "RSS", 40, [{ name, colour: SERIES[7], values }], bytes)];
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
      summary.report.processes.find(({ id }) => id === process)?.title ?? "",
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
    return {
      ...track,
      most: isRest ? Math.max(track.most, 1) : 1,
      scale: "CPU",
      tid: isRest ? undefined : tid,
    };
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
    .sort((a, b) => valueOf(longestOf(b.rows)) - valueOf(longestOf(a.rows)))
    .slice(0, MOST_TRACKS)
    .map(({ name, rows: events }) =>
      eventTrack(
        name,
        "marks",
        axis,
        [SERIES[4], SERIES[1]].map((colour, odd) => [
          colour,
          events.filter((_, i) => i % 2 === odd),
        ]),
        (event) => event[2] + valueOf(event),
        (event) => `${duration(valueOf(event))} ${event[4]}`,
      ),
    );
  const counters = eventsIn(capture, selection, "counter")
    .sort((a, b) => b.rows.length - a.rows.length)
    .slice(0, MOST_TRACKS)
    .map(({ name, rows }) => {
      const events = rows.filter((event) => event[3] !== null);
      const floor = events.reduce((least, event) => Math.min(least, valueOf(event)), 0);
      const values = resample(
        axis,
        events.map((event) => event[2]),
        events.map((event) => valueOf(event) - floor),
      );
      return trackOf(name, 26, [{ name, colour: SERIES[3], values }], (value) =>
        decimal(value + floor),
      );
    });
  const logs = eventsIn(capture, selection, "log").flatMap(({ rows }) => rows);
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
