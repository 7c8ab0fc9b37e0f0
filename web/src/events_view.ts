// The tables of marks, counters and logs, for the selected span or moment.
import type { EventRow } from "./bundle";
import type { Capture } from "./capture";
import { button, type Child, element, figure, notice, select, table } from "./dom";
import { countOf, eventsIn, longestOf, SEVERITIES, severityOf, totalOf, valueOf } from "./events";
import { count, decimal, duration, moment } from "./format";
import type { Selection } from "./measure";
import { matcherFor } from "./search";
import type { Change, State } from "./state";

const MOST_ROWS = 200;
const LOGS_BEFORE_A_MOMENT = 20;

const sumOf = (rows: EventRow[], part: (event: EventRow) => number): number =>
  rows.reduce((sum, event) => sum + part(event), 0);

function section(id: string, kinds: string[], heading: Child[], rows: Child[][]): Child {
  return element(
    "div",
    { id: `${id}-box` },
    table(id, kinds, heading, rows.slice(0, MOST_ROWS)),
    rows.length > MOST_ROWS &&
      element(
        "p",
        "dim",
        `The first ${MOST_ROWS} of ${count(rows.length)}. Drag a range, or search, to see others.`,
      ),
  );
}

class EventTables {
  constructor(
    private readonly capture: Capture,
    private readonly span: Selection,
    private readonly state: State,
    private readonly change: Change,
  ) {}

  marks(): Child {
    const { from, to, pid, thread } = this.span;
    const isWhole = (from ?? to ?? pid) === undefined && thread === "";
    const rows = this.found(eventsIn(this.capture, this.span, "mark"), ({ name }) => name)
      .sort((a, b) => sumOf(b.rows, totalOf) - sumOf(a.rows, totalOf))
      .map(({ name, median, rows }, index) => {
        const [number, total, longest] = [
          sumOf(rows, countOf),
          sumOf(rows, totalOf),
          longestOf(rows),
        ];
        if (!isWhole) median = Float64Array.from(rows, totalOf).sort()[(rows.length - 1) >> 1];
        const goTo = button(`longest-${index}`, "", () => this.goTo(longest));
        goTo.append(figure(valueOf(longest), duration(valueOf(longest))));
        return [
          name,
          figure(number, count(number)),
          figure(total, duration(total)),
          (isWhole || number === rows.length) && figure(median, duration(median)),
          goTo,
          longest[4],
        ];
      });
    const kinds = ["place", "number", "number", "number", "number link", "name dim"];
    return (
      rows.length > 0 &&
      section("marks", kinds, ["Mark", "Count", "Total", "Median", "Longest", ""], rows)
    );
  }

  /** One that was not set in the span still has its earlier value. */
  counters(): Child {
    const untilItsEnd = eventsIn(this.capture, { ...this.span, from: undefined }, "counter");
    const rows = this.found(untilItsEnd, ({ name }) => name).map(({ name, rows }) => {
      const inside = rows.filter((event) => event[2] >= (this.span.from ?? -Infinity));
      const values = Float64Array.from(inside.length > 0 ? inside : rows.slice(-1), valueOf)
        .filter((value) => !Number.isNaN(value))
        .sort();
      const shown = [sumOf(inside, countOf), values.at(0), values.at(-1), rows.at(-1)![3]];
      return [name, ...shown.map((value) => decimal(value ?? null))];
    });
    const kinds = ["name", "number", "number", "number", "number"];
    return (
      rows.length > 0 &&
      section("counters", kinds, ["Counter", "Values", "Least", "Most", "Last"], rows)
    );
  }

  logs(): Child {
    const isMoment = this.state.at !== "";
    const all = eventsIn(
      this.capture,
      isMoment ? { ...this.span, from: undefined } : this.span,
      "log",
    )
      .flatMap(({ name, rows }) => rows.map((event) => ({ name, event })))
      .sort((a, b) => a.event[2] - b.event[2]);
    const least = SEVERITIES.indexOf(this.state.severity);
    const rows = this.found(all, ({ name, event }) => `${name} ${event[4]}`)
      .filter(({ event }) => severityOf(event) >= least)
      .slice(isMoment ? -LOGS_BEFORE_A_MOMENT : 0)
      .map(({ name, event }) => {
        const severity = SEVERITIES[severityOf(event)];
        return [moment(event[2]), element("span", `badge ${severity}`, severity), name, event[4]];
      });
    const filter = select(
      "severity",
      "Severity",
      this.state.severity,
      SEVERITIES.map((name, level) =>
        level > 0 ? [name, `At least ${name}`] : ["", "Any severity"],
      ),
      (severity) => this.change({ severity }),
    );
    const kinds = ["number dim", "", "place dim", "name code"];
    const heading = [
      "Time",
      filter,
      "Domain",
      isMoment ? "The last messages until then" : "Message",
    ];
    return all.length > 0 && section("logs", kinds, heading, rows);
  }

  metadata(): Child {
    const rows = this.found(eventsIn(this.capture, this.span, "metadata"), ({ name }) => name).map(
      ({ name, rows }) => [name, rows.at(-1)![4]],
    );
    return rows.length > 0 && section("metadata", ["place", "name code"], ["Key", "Value"], rows);
  }

  private found<Item>(items: Item[], textOf: (item: Item) => string): Item[] {
    const { matches } = matcherFor(this.state.search, items.map(textOf));
    return items.filter((item) => matches(textOf(item)));
  }

  private goTo(mark: EventRow): void {
    const [from, length] = [Math.max(mark[2], 0), Math.max(valueOf(mark), 1)];
    const to = Math.max(mark[2] + length, from + 1);
    const [left, right] = [
      Math.max(from - length, 0),
      Math.min(to + length, this.capture.duration),
    ];
    this.change({
      at: "",
      from: String(from),
      to: String(to),
      left: String(left),
      right: String(right),
    });
    document.getElementById("timeline")?.focus();
  }
}

export function eventsView(
  capture: Capture,
  span: Selection,
  state: State,
  change: Change,
): HTMLElement {
  const tables = new EventTables(capture, span, state, change);
  const sections = [tables.marks(), tables.counters(), tables.logs(), tables.metadata()];
  if (sections.some(Boolean))
    return element("div", { id: "events-view", className: "events" }, ...sections);
  return notice(
    capture.bundle.events.length > 0
      ? "No events in this selection."
      : "The program recorded no events. It can add marks, counters and logs through dowse/dowse.h.",
  );
}
