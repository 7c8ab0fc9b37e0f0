// The metric, the filters and the chosen time.
import type { Bundle } from "./bundle";
import { button, type Child, element, select } from "./dom";
import { moment, shortCommand } from "./format";
import { METRICS } from "./metrics";
import type { Change, State } from "./state";

const MOST_CHOICES = 2000;
const MOST_NAMESAKES = 256;

/** Each name, and below one that several threads share, each of those. */
export function threadChoices({ threads, processes }: Bundle, pid: string): string[][] {
  const byName = new Map<string, Set<number>>();
  for (const { process, name, tid } of threads) {
    if (name !== "" && (pid === "" || pid === String(processes[process].pid)))
      byName.set(name, (byName.get(name) ?? new Set<number>()).add(tid));
  }
  return [...byName]
    .sort(([a], [b]) => a.localeCompare(b))
    .flatMap(([name, tids]) =>
      tids.size === 1
        ? [[name, name]]
        : [
            [name, `${name} (${tids.size} threads)`],
            ...[...tids]
              .slice(0, MOST_NAMESAKES)
              .map((tid) => [String(tid), `\u2003${name} ${tid}`]),
          ],
    );
}

export function toolbar(
  bundle: Bundle,
  state: State,
  hasBaseline: boolean,
  change: Change,
): Child[] {
  const { report, hasTimeline } = bundle.summary;
  const menu = (key: keyof State, title: string, choices: string[][], least: number): Child => {
    const value = state[key];
    if (choices.length < least && value === choices[0][0]) return undefined;
    const shown = choices.slice(0, MOST_CHOICES);
    if (!shown.some(([choice]) => choice === value))
      shown.push([value, key === "thread" ? `tid ${value}` : value]);
    return select(key, title, value, shown, (choice) => change({ [key]: choice }));
  };
  const named = (names: string[]): string[][] =>
    [...new Set(names)]
      .filter(Boolean)
      .sort()
      .map((name) => [name, name]);
  const titles = new Map(report.processes.map(({ pid, title }) => [String(pid), title]));
  const hasRange = state.from !== "" || state.to !== "";
  const time = state.at
    ? `At ${moment(Number(state.at))}`
    : hasRange &&
      `${moment(Number(state.from))} to ${state.to ? moment(Number(state.to)) : "the end"}`;
  return [
    menu(
      "metric",
      "Metric",
      bundle.metrics.map((metric) => [metric, METRICS[metric].title]),
      0,
    ),
    menu(
      "process",
      "Process",
      [
        ["", "All processes"],
        ...[...titles].map(([pid, title]) => [pid, `${pid} ${shortCommand(title).slice(0, 80)}`]),
      ],
      3,
    ),
    menu("thread", "Thread", [["", "All threads"], ...threadChoices(bundle, state.process)], 3),
    menu(
      "heap",
      "Heap",
      report.heaps.map((name) => [name, `Heap ${name}`]),
      2,
    ),
    menu("label", "Label", [["", "Any label"], ...named(bundle.labelSets.flat())], 2),
    hasBaseline &&
      button(
        "compare-baseline",
        "Compare with baseline",
        () => change({ compare: state.compare === "baseline" ? "" : "baseline" }),
        state.compare === "baseline",
      ),
    element(
      "span",
      "group",
      time
        ? button(
            "clear-time",
            `${time}  ✕`,
            () =>
              change({
                at: "",
                from: "",
                to: "",
                compare: state.compare === "range" ? "" : state.compare,
              }),
            true,
          )
        : hasTimeline && element("span", "dim", "Click a moment, or drag a range"),
      hasRange &&
        bundle.metrics.includes("live") &&
        button(
          "compare-range",
          "Compare its ends",
          () =>
            change({
              compare: state.compare === "range" ? "" : "range",
              metric: state.metric === "peak" ? "live" : state.metric,
            }),
          state.compare === "range",
        ),
      hasRange && button("magnify", "Magnify", () => change({ left: state.from, right: state.to })),
      (state.left !== "" || state.right !== "") &&
        button("whole-axis", "Whole recording", () => change({ left: "", right: "" })),
    ),
  ];
}
