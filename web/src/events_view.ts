// The program's own marks, counters and logs in the selected span.
import type { EventRow } from "./bundle";
import type { Capture } from "./capture";
import { type Child, element, figure, notice, table } from "./dom";
import { count, duration } from "./format";
import { hasThread, type Selection } from "./measure";

export const SEVERITIES = ["debug", "info", "warning", "error", "critical"];
const MOST_ROWS = 200;

export function severityOf(log: EventRow): number {
  return Math.min(Math.max(log[3], 0), SEVERITIES.length - 1);
}

/** By topic, with its name; the busiest first. */
export function eventsIn(
  capture: Capture,
  selection: Selection,
  kind: string,
): [string, EventRow[]][] {
  const { events, topics } = capture.bundle;
  const { from = -Infinity, to = Infinity } = selection;
  const byTopic = new Map<number, EventRow[]>();
  for (const event of events) {
    const [topic, thread, time] = event;
    if (
      topics[topic].kind !== kind ||
      time < from ||
      time > to ||
      !hasThread(capture, selection, thread)
    )
      continue;
    if (!byTopic.has(topic)) byTopic.set(topic, []);
    byTopic.get(topic)!.push(event);
  }
  return [...byTopic]
    .sort((a, b) => b[1].length - a[1].length)
    .map(([topic, rows]) => [
      [topics[topic].group, topics[topic].name].filter(Boolean).join(" / "),
      rows,
    ]);
}

export function eventsView(capture: Capture, selection: Selection): HTMLElement {
  const section = (id: string, kinds: string[], heading: string[], rows: Child[][]): Child =>
    rows.length > 0 &&
    element(
      "div",
      {},
      table(id, kinds, heading, rows.slice(0, MOST_ROWS)),
      rows.length > MOST_ROWS &&
        element(
          "p",
          "dim",
          `The first ${MOST_ROWS} of ${count(rows.length)}. Drag a range to see others.`,
        ),
    );
  const sorted = (rows: EventRow[]): Float64Array =>
    Float64Array.from(rows, (event) => event[3]).sort();
  const marks = eventsIn(capture, selection, "mark").map(([name, rows]) => {
    const times = sorted(rows);
    const shown = [
      times.reduce((sum, time) => sum + time),
      times[(times.length - 1) >> 1],
      times[times.length - 1],
    ];
    return [
      name,
      figure(rows.length, count(rows.length)),
      ...shown.map((time) => figure(time, duration(time))),
    ];
  });
  const counters = eventsIn(capture, selection, "counter").map(([name, rows]) => {
    const values = sorted(rows);
    return [
      name,
      ...[rows.length, values[0], values.at(-1), rows.at(-1)![3]].map((value) =>
        (value ?? NaN).toLocaleString("en"),
      ),
    ];
  });
  const logs = eventsIn(capture, selection, "log")
    .flatMap(([name, rows]) => rows.map((event) => ({ name, event })))
    .sort((a, b) => a.event[2] - b.event[2])
    .map(({ name, event }) => [duration(event[2]), SEVERITIES[severityOf(event)], name, event[4]]);
  const metadata = eventsIn(capture, selection, "metadata").map(([name, rows]) => [
    name,
    rows.at(-1)![4],
  ]);
  const kinds = ["name", "number", "number", "number", "number"];
  const sections = [
    section("marks", kinds, ["Mark", "Count", "Total", "Median", "Longest"], marks),
    section("counters", kinds, ["Counter", "Values", "Least", "Most", "Last"], counters),
    section(
      "logs",
      ["number dim", "", "place dim", "name code"],
      ["Time", "Severity", "Domain", "Message"],
      logs,
    ),
    section("metadata", ["place", "name code"], ["Key", "Value"], metadata),
  ];
  if (sections.some(Boolean)) return element("div", "events", ...sections);
  return notice(
    capture.bundle.events.length > 0
      ? "No events in this selection."
      : "The program recorded no events. It can add marks, counters and logs through dowse/dowse.h.",
  );
}
