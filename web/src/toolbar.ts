// The metric, the filters and the chosen time.
import type { Bundle } from "./bundle";
import { button, type Child, element } from "./dom";
import { duration, shortCommand } from "./format";
import { METRICS } from "./metrics";
import type { Change, State } from "./state";

const MOST_CHOICES = 2000;

export function toolbar(
  bundle: Bundle,
  state: State,
  hasBaseline: boolean,
  change: Change,
): Child[] {
  const { report, hasTimeline } = bundle.summary;
  const select = (key: keyof State, title: string, choices: string[][], least: number): Child => {
    const value = state[key];
    if (choices.length < least && value === choices[0][0]) return undefined;
    const shown = choices.slice(0, MOST_CHOICES);
    if (!shown.some(([choice]) => choice === value)) shown.push([value, value]);
    const made = element(
      "select",
      { id: key, ariaLabel: title, onchange: () => change({ [key]: made.value }) },
      ...shown.map(([choice, text]) =>
        element("option", { value: choice, selected: choice === value }, text),
      ),
    );
    return made;
  };
  const named = (names: string[]): string[][] =>
    [...new Set(names)]
      .filter(Boolean)
      .sort()
      .map((name) => [name, name]);
  const threads = bundle.threads.filter(
    ({ process }) => !state.process || state.process === String(process),
  );
  const hasRange = state.from !== "" || state.to !== "";
  const time = state.at
    ? `At ${duration(Number(state.at))}`
    : hasRange &&
      `${duration(Number(state.from))} to ${state.to ? duration(Number(state.to)) : "the end"}`;
  return [
    select(
      "metric",
      "Metric",
      bundle.metrics.map((metric) => [metric, METRICS[metric].title]),
      0,
    ),
    select(
      "process",
      "Process",
      [
        ["", "All processes"],
        ...report.processes.map(({ id, pid, command }) => [
          String(id),
          `${pid} ${shortCommand(command).slice(0, 80)}`,
        ]),
      ],
      3,
    ),
    select("thread", "Thread", [["", "All threads"], ...named(threads.map(({ name }) => name))], 3),
    select(
      "heap",
      "Heap",
      report.heaps.map((name) => [name, `Heap ${name}`]),
      2,
    ),
    select("label", "Label", [["", "Any label"], ...named(bundle.labelSets.flat())], 2),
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
