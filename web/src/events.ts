// The program's own events in a selection.
import type { EventRow } from "./bundle";
import type { Capture } from "./capture";
import { hasThread, type Selection } from "./measure";

export const SEVERITIES = ["debug", "info", "warning", "error", "critical"];

export const valueOf = (event: EventRow): number => event[3] ?? NaN;
export const countOf = (event: EventRow): number => event[5] ?? 1;
export const totalOf = (mark: EventRow): number => mark[6] ?? Math.max(valueOf(mark), 0);

export function severityOf(log: EventRow): number {
  return Math.min(Math.max(valueOf(log), 0), SEVERITIES.length - 1);
}

export function longestOf(marks: EventRow[]): EventRow {
  return marks.reduce((longest, mark) => (valueOf(mark) > valueOf(longest) ? mark : longest));
}

/** By topic. A mark need only overlap the span. */
export function eventsIn(
  capture: Capture,
  selection: Selection,
  kind: string,
): { name: string; median: number; rows: EventRow[] }[] {
  const { events, topics } = capture.bundle;
  const { from = -Infinity, to = Infinity } = selection;
  const byTopic = new Map<number, EventRow[]>();
  for (const event of events) {
    const [topic, thread, time] = event;
    if (topics[topic].kind !== kind || !hasThread(capture, selection, thread)) continue;
    if (time > to || Math.max(time + (kind === "mark" ? valueOf(event) : 0), 0) < from) continue;
    if (!byTopic.has(topic)) byTopic.set(topic, []);
    byTopic.get(topic)!.push(event);
  }
  return [...byTopic].map(([topic, rows]) => ({ ...topics[topic], rows }));
}
