// The answer: totals, warnings, endings, verdicts and RSS. dowse has worked all of it out.
import type { Bundle, Finding, ProcessReport, Summary } from "./bundle";
import { GREY, SERIES } from "./colours";
import { bar, type Child, element, figure, notice, onActivate, row, swatch, table } from "./dom";
import { bytes, count, duration, fileAndLine, shortCommand } from "./format";
import { errorBar, isLevel, METRICS, signed } from "./metrics";
import type { Change, State } from "./state";

type ShowSite = (key: string, isMapping: boolean) => void;

const MOST_ROWS = 5;

const PARTS = [
  ["live_heap", "Live heap", SERIES[0]],
  ["allocator_slack", "Allocator slack", SERIES[1]],
  ["unrecorded_heap", "Unrecorded heap and slack", SERIES[1]],
  ["mappings", "Own mappings", SERIES[2]],
  ["shared", "Shared memory", SERIES[5]],
  ["stacks", "Thread stacks", SERIES[3]],
  ["files", "File-backed pages", SERIES[4]],
  ["static_data", "Static data", SERIES[6]],
  ["dowse", "dowse itself", SERIES[7]],
  ["rest", "The rest", GREY],
];

function panel(title: string, ...children: Child[]): HTMLElement {
  return element("section", "panel", element("h2", {}, title), ...children);
}

function cards({ totals, report }: Summary, state: State, change: Change): HTMLElement {
  const shown = Object.entries(totals).filter(
    ([metric, { value }]) => value > 0 || !METRICS[metric].hidesZero,
  );
  return element(
    "div",
    "cards",
    ...shown.map(([metric, { value, error }]) =>
      element(
        "button",
        {
          id: `card-${metric}`,
          ariaPressed: String(metric === state.metric && state.heap === "malloc"),
          onclick: () => change({ metric }),
        },
        element(
          "span",
          "dim",
          isLevel(metric)
            ? `${metric === "live" ? "Live" : METRICS[metric].title} at ${report.processes.length > 1 ? "each process's" : "the"} end`
            : METRICS[metric].title,
        ),
        element(
          "strong",
          {},
          figure(value, METRICS[metric].format(value)),
          element("small", "dim", ` ${errorBar(value, error, metric)}`),
        ),
      ),
    ),
  );
}

function kills({ report }: Summary): HTMLElement[] {
  return report.kills.map(({ process, cause, live, window_ns }) => {
    const victim = report.processes.find(({ id }) => id === process);
    const risers = live?.growing
      .map((site) => `${site.function} ${signed(site.change, "live")}`)
      .join(", ");
    return notice(
      `Pid ${victim?.pid} was killed by ${cause}.${live ? ` It held ${bytes(live.total)} of heap.` : ""}` +
        (risers ? ` Growing in its last ${duration(window_ns)}: ${risers}.` : ""),
      "grave",
    );
  });
}

function sparkline(values: number[]): HTMLElement {
  const most = Math.max(...values, 1);
  return element(
    "span",
    "spark",
    ...values.map((value) => {
      const column = element("span");
      column.style.height = `${(100 * value) / most}%`;
      return column;
    }),
  );
}

function verdicts({ verdicts }: Summary, showSite: ShowSite): Child {
  if (!verdicts) return undefined;
  const kinds = ["", "number", "number dim", "", "name", "place dim"];
  const rowOf = (site: Finding): HTMLElement =>
    onActivate(
      row(kinds, [
        element("span", `badge ${site.verdict}`, site.verdict),
        figure(site.bytes, bytes(site.bytes)),
        errorBar(site.bytes, site.error, "live"),
        sparkline(site.history),
        element(
          "span",
          {},
          element("span", "code", site.function),
          site.caller &&
            element(
              "span",
              "dim",
              ` ${Math.max(Math.round(100 * site.caller.share), 1)}% via ${site.caller.function}`,
            ),
          site.evidence && element("small", "dim evidence", site.evidence),
        ),
        fileAndLine(site),
      ]),
      () => showSite(`${site.function}\n${site.file ?? ""}\n${site.line ?? 0}`, site.is_mapping),
    );
  const accused = verdicts.sites.filter(({ suspect }) => suspect).length;
  return panel(
    verdicts.title,
    verdicts.sites.length === 0
      ? notice("Nothing was live at the end.")
      : element(
          "div",
          "scrolls",
          table(
            "verdicts",
            kinds,
            [],
            verdicts.sites.slice(0, Math.max(accused, MOST_ROWS + 2)).map(rowOf),
          ),
        ),
  );
}

function resident(processes: ProcessReport[], state: State): Child {
  const process = processes
    .filter(({ id, rss }) => rss && (!state.process || state.process === String(id)))
    .sort((a, b) => b.rss!.highest - a.rss!.highest)
    .at(0);
  if (!process) return undefined;
  const { peak, end, end_is_earlier, highest } = process.rss!;
  const parts = PARTS.filter(([key]) => peak[key] + end[key] > 0);
  const stack = element(
    "div",
    "stack",
    ...parts.map(([key, title, colour]) => {
      const piece = element("span", { title });
      Object.assign(piece.style, { flexGrow: String(peak[key]), background: colour });
      return piece;
    }),
  );
  const amounts = (key: string): Child[] =>
    [peak, end].map((split) => figure(split[key], bytes(split[key])));
  const mapper = peak.mapping_sites.at(0);
  const rows = parts.map(([key, title, colour]) => [
    element(
      "span",
      {},
      swatch(colour),
      title,
      key === "mappings" &&
        mapper &&
        element(
          "span",
          "dim",
          `, most by ${(mapper.caller && mapper.caller.share > 0.5 ? mapper.caller : mapper).function}`,
        ),
    ),
    ...amounts(key),
  ]);
  const whose =
    processes.length > 1
      ? ` of ${shortCommand(process.command).split(" ")[0]} (pid ${process.pid})`
      : "";
  const all = highest > 1.05 * peak.total ? `In all; ${bytes(highest)} between surveys` : "In all";
  return panel(
    `Where the RSS${whose} went`,
    stack,
    table(
      "rss",
      ["name", "number", "number"],
      ["", peak.derived ? "Peak (estimated)" : "Peak", end_is_earlier ? "Last seen" : "End"],
      [...rows, [element("b", {}, all), ...amounts("total")]],
    ),
  );
}

export function endingOf({ ending, oom_killed }: ProcessReport): HTMLElement {
  const isBad = /^(signal|exit [1-9])/.test(ending);
  return element("span", `badge ${isBad ? "lost" : "stable"}`, oom_killed ? "OOM kill" : ending);
}

function processList(processes: ProcessReport[], state: State, change: Change): Child {
  if (processes.length < 2) return undefined;
  const hasHeap = processes.some(({ peak_bytes }) => peak_bytes !== null);
  const weight = (process: ProcessReport): number | null =>
    hasHeap ? process.peak_bytes : process.cpu_ns;
  const ranked = [...processes].sort((a, b) => (weight(b) ?? -1) - (weight(a) ?? -1));
  const kinds = ["number", "gauge", "number dim", "", "name code"];
  const rows = ranked.slice(0, 500).map((process) => {
    const [value, id] = [weight(process), String(process.id)];
    const made = row(kinds, [
      value === null ? "not seen" : figure(value, (hasHeap ? bytes : duration)(value)),
      bar((value ?? 0) / (weight(ranked[0]) || 1)),
      process.pid ? `pid ${process.pid}` : "",
      endingOf(process),
      shortCommand(process.command),
    ]);
    made.ariaSelected = String(state.process === id);
    return onActivate(made, () => change({ process: state.process === id ? "" : id }));
  });
  return panel(
    `${count(processes.length)} processes, by ${hasHeap ? "their own peak" : "CPU time"}`,
    element("div", "scrolls short", table("processes", kinds, [], rows)),
  );
}

export function overview(
  { summary, notes }: Bundle,
  state: State,
  change: Change,
  showSite: ShowSite,
): Child[] {
  const remarks = [
    ...summary.remarks.filter(({ isGrave }) => !isGrave).map(({ text }) => text),
    ...notes,
  ];
  if (summary.isPart) remarks.push("This page holds only a selection from the capture.");
  const isBrief = state.brief !== "";
  return [
    ...kills(summary),
    ...summary.remarks.filter(({ isGrave }) => isGrave).map(({ text }) => notice(text, "grave")),
    state.heap !== "malloc" &&
      notice(
        `These totals and verdicts are for malloc's heap. For others, use dowse leaks --heap.`,
      ),
    cards(summary, state, change),
    !isBrief &&
      element(
        "div",
        "answers",
        verdicts(summary, showSite),
        resident(summary.report.processes, state),
      ),
    !isBrief && processList(summary.report.processes, state, change),
    remarks.length > 0 &&
      element(
        "ul",
        { id: "notes", className: "dim" },
        ...remarks.map((text) => element("li", {}, text)),
      ),
  ];
}
