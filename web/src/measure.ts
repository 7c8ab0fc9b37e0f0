// One metric for a selection. It follows src/analysis/measurement/measure.cc, and tests hold the two
// equal.
import { type Counter, MAPPINGS_HEAP, REPLACED_HEAP, type TimeCounter } from "./bundle";
import type { Capture } from "./capture";
import { isLevel, isOfLocks, isOfMappings, isPeak, isTime, METRICS } from "./metrics";

export interface Selection {
  metric: string;
  from?: number;
  to?: number;
  pid?: number;
  thread: string; // A name, or a tid.
  heap: string;
  label: string;
  isReplaced?: boolean; // What has taken the place of memory from before an attach.
}

export class ValueWithError {
  value = 0;
  variance = 0;
  unseen = 0; // What one more sample would have added.

  add(value: number, variance: number, unseen: number): void {
    this.value += value;
    this.variance += variance;
    this.unseen = Math.max(this.unseen, unseen);
  }

  get error(): number {
    return 1.96 * Math.sqrt(Math.max(this.variance, 0) + 2 * this.unseen ** 2);
  }
}

export function hasProcess(capture: Capture, { pid }: Selection, process: number): boolean {
  return pid === undefined || capture.bundle.processes[process].pid === pid;
}

export function hasThread(capture: Capture, selection: Selection, thread: number): boolean {
  const { process, name, tid } = capture.bundle.threads[thread];
  return (
    hasProcess(capture, selection, process) && ["", name, String(tid)].includes(selection.thread)
  );
}

function heapOf(capture: Capture, { metric, heap, isReplaced }: Selection): number {
  if (isReplaced) return REPLACED_HEAP;
  if (isOfMappings(metric)) return MAPPINGS_HEAP;
  return isTime(metric) ? 0 : capture.bundle.summary.report.heaps.indexOf(heap);
}

export function cellsIn(capture: Capture, selection: Selection): Uint8Array {
  const { cells, threads, labelSets } = capture.bundle;
  const heap = heapOf(capture, selection);
  const byThread = threads.map((_, thread) => hasThread(capture, selection, thread));
  const byLabels = labelSets.map((labels) => !selection.label || labels.includes(selection.label));
  const chosen = new Uint8Array(cells.length);
  for (let cell = 0; cell < cells.length; cell++)
    chosen[cell] = Number(
      cells.heap[cell] === heap && byThread[cells.thread[cell]] && byLabels[cells.labels[cell]],
    );
  return chosen;
}

/** The range of the changes in the ticks of a span. */
export function changesIn(capture: Capture, from = 0, to = Infinity): [number, number] {
  const { ticks } = capture.bundle;
  const endOf = (isBefore: (time: number) => boolean): number => {
    const tick = ticks.time.findIndex((time) => !isBefore(time));
    return ticks.end[(tick < 0 ? ticks.length : tick) - 1] ?? 0;
  };
  return [endOf((time) => time < from), endOf((time) => time <= to)];
}

/** The live bytes of each series at each tick. A cell of a negative series is left out. */
export function levelsOf(
  capture: Capture,
  seriesOf: ArrayLike<number>,
  count: number,
): Float64Array[] {
  const { ticks, changes, processes } = capture.bundle;
  const levels = Array.from({ length: count }, () => new Float64Array(ticks.length));
  const now = new Float64Array(count);
  const held = new Float64Array(count * processes.length);
  const endings = [...processes.keys()]
    .filter((id) => processes[id].end)
    .sort((a, b) => processes[b].end - processes[a].end);
  for (let tick = 0, row = 0; tick < ticks.length; tick++) {
    for (; row < ticks.end[tick]; row++) {
      const series = seriesOf[changes.cell[row]];
      if (series < 0) continue;
      now[series] += changes.live[row];
      held[capture.processOf(changes.cell[row]) * count + series] += changes.live[row];
    }
    while (endings.length > 0 && capture.endedBefore(endings.at(-1)!, ticks.time[tick])) {
      const ended = endings.pop()!;
      for (let series = 0; series < count; series++) now[series] -= held[ended * count + series];
    }
    for (let series = 0; series < count; series++) levels[series][tick] = now[series];
  }
  return levels;
}

export class Measurement {
  readonly chosen: Uint8Array;
  readonly value: Float64Array; // These three are by cell.
  readonly variance: Float64Array;
  readonly unseen: Float64Array;
  readonly total = new ValueWithError();
  moment?: number;
  isHighestTick = false;
  private storedError?: number;
  private doubt = 0; // How much higher another moment may have been.

  constructor(
    readonly capture: Capture,
    readonly selection: Selection,
  ) {
    const { metric, from, to } = selection;
    this.chosen = cellsIn(capture, selection);
    const column = (): Float64Array => new Float64Array(this.chosen.length);
    [this.value, this.variance, this.unseen] = [column(), column(), column()];
    if (isTime(metric)) this.sumTime();
    else if (isPeak(metric)) this.findPeak();
    else if (isLevel(metric)) this.sumUntil(to);
    else this.sumChanges(METRICS[metric].counter as Counter, from, to);
    this.addUp();
  }

  get error(): number {
    return this.storedError ?? Math.max(this.total.error, this.doubt);
  }

  private sumChanges(counter: Counter, from?: number, to?: number): void {
    const { changes } = this.capture.bundle;
    const [values, variances] = [changes[counter], changes[`${counter}Variance`]];
    const [first, end] = changesIn(this.capture, from, to);
    for (let row = first; row < end; row++) {
      const cell = changes.cell[row];
      if (!this.chosen[cell]) continue;
      this.value[cell] += values[row];
      this.variance[cell] += variances[row];
    }
  }

  private sumUntil(moment?: number): void {
    this.moment = moment;
    this.sumChanges(METRICS[this.selection.metric].counter as Counter, 0, moment);
    for (let cell = 0; moment !== undefined && cell < this.chosen.length; cell++) {
      if (this.capture.endedBefore(this.capture.processOf(cell), moment))
        this.value[cell] = this.variance[cell] = 0;
    }
  }

  private findPeak(): void {
    const { from, to, pid, thread, label } = this.selection;
    const { bundle } = this.capture;
    const { cells, peaks } = bundle;
    const stored = peaks[heapOf(this.capture, this.selection)];
    if (!stored || thread || label) return this.findHighestTick();
    const own = stored.byPid.find(({ process }) => bundle.processes[process].pid === pid);
    const isJoint = !own;
    this.moment = (own ?? stored).time;
    if (this.moment < (from ?? 0) || this.moment > (to ?? Infinity)) return this.findHighestTick();
    if (own) this.doubt = own.doubt;
    else this.storedError = stored.error;
    for (let cell = 0; cell < cells.length; cell++) {
      if (!this.chosen[cell] || (own && this.capture.processOf(cell) !== own.process)) continue;
      this.value[cell] = cells.peak[cell] + (isJoint ? 0 : cells.ownPeakExcess[cell]);
      this.variance[cell] = (isJoint ? cells.peakVariance : cells.ownPeakVariance)[cell];
    }
  }

  private findHighestTick(): void {
    const { from = 0, to = Infinity } = this.selection;
    const [levels] = levelsOf(
      this.capture,
      Int8Array.from(this.chosen, (has) => has - 1),
      1,
    );
    this.sumUntil(from);
    let [moment, highest] = [from, this.value.reduce((sum, bytes) => sum + bytes, 0)];
    this.value.fill(0);
    this.variance.fill(0);
    this.capture.bundle.ticks.time.forEach((time, tick) => {
      if (time > from && time <= to && levels[tick] > highest)
        [moment, highest] = [time, levels[tick]];
    });
    this.isHighestTick = true;
    this.sumUntil(moment);
  }

  private sumTime(): void {
    const { metric, from, to } = this.selection;
    const { samples } = this.capture.bundle;
    const times = samples[METRICS[metric].counter as TimeCounter];
    for (let row = 0; row < samples.length; row++) {
      const [cell, end, span] = [samples.cell[row], samples.end[row], samples.span[row]];
      if (!this.chosen[cell] || span === 0) continue;
      const inside =
        (from ?? to) === undefined
          ? span
          : Math.min(end, to ?? end) - Math.max(end - span, from ?? 0);
      const time = (times[row] * Math.max(inside, 0)) / span;
      this.value[cell] += time;
      this.variance[cell] +=
        time * (isOfLocks(metric) ? samples.lockWeight[row] : Math.min(samples.weight[row], time));
    }
  }

  private addUp(): void {
    const { metric, to, label, isReplaced } = this.selection;
    const { processes, cells } = this.capture.bundle;
    const countsBytes = METRICS[metric].unit === "bytes";
    const until = this.moment ?? to ?? Infinity;
    // A stored peak is valued by half of the samples, each of which weighs double.
    const factor = isPeak(metric) && !this.isHighestTick ? 2 : 1;
    const unseen = processes.map(({ interval, sampledSince }, id) => {
      const hasEnded = this.moment !== undefined && this.capture.endedBefore(id, until);
      const isSampled =
        id !== 0 &&
        hasProcess(this.capture, this.selection, id) &&
        until >= sampledSince &&
        !hasEnded &&
        !isReplaced;
      return isSampled && METRICS[metric].source === "heap" ? factor * interval : 0;
    });
    if (countsBytes) for (const bytes of unseen) this.total.add(0, 0, bytes);
    for (let cell = 0; cell < cells.length; cell++) {
      if (!this.chosen[cell]) continue;
      const bytes = unseen[this.capture.processOf(cell)];
      this.unseen[cell] = countsBytes || bytes === 0 ? bytes : cells.blockWeight[cell];
      this.total.add(this.value[cell], this.variance[cell], this.unseen[cell]);
    }
    // Which threads took how long comes from clocks. Only where they took it is sampled.
    if (isTime(metric) && !isOfLocks(metric) && !label) this.total.variance = 0;
  }
}
