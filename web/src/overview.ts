// The answer: totals, warnings, endings, verdicts and RSS. dowse has worked all of it out.
import type { Bundle, Finding, ProcessReport, Remark, Summary } from "./bundle";
import type { Capture } from "./capture";
import { GREY, SERIES } from "./colours";
import {
  bar,
  type Child,
  element,
  figure,
  functionName,
  notice,
  onActivate,
  panel,
  row,
  swatch,
  table,
} from "./dom";
import { bytes, count, duration, fileAndLine, shortCommand } from "./format";
import { errorBar, isLevel, METRICS, signed } from "./metrics";
import { hangs, holders, locks } from "./panels";
import type { Change, State } from "./state";

type ShowSite = (id: number, isMapping: boolean) => void;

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

function cards({ totals, report }: Summary, state: State, change: Change): HTMLElement {
  const shown = Object.entries(totals)
    .map(([metric, total]) => ({ metric, ...total! }))
    .filter(({ metric, value }) => value > 0 || !METRICS[metric].hidesZero);
  return element(
    "div",
    { id: "cards", className: "cards" },
    ...shown.map(({ metric, value, error }) =>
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
          isLevel(metric) && metric !== "held"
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

function verdicts(capture: Capture, showSite: ShowSite): Child {
  const { verdicts } = capture.bundle.summary;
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
          element(
            "span",
            "flow code",
            functionName(capture.named(site.function)),
            site.caller &&
              element(
                "span",
                "flow dim",
                ` ${Math.max(Math.round(100 * site.caller.share), 1)}% via `,
                functionName(capture.named(site.caller.function)),
              ),
          ),
          site.evidence && element("small", "dim evidence", site.evidence),
        ),
        fileAndLine(site),
      ]),
      () => showSite(site.id, site.is_mapping),
    );
  const accused = verdicts.sites.filter(({ suspect }) => suspect).length;
  return panel(
    "verdicts-panel",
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
    .filter(({ pid, rss }) => rss && (!state.process || state.process === String(pid)))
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
      ? ` of ${shortCommand(process.title).slice(0, 40)} (pid ${process.pid})`
      : "";
  const all = highest > 1.05 * peak.total ? `In all; ${bytes(highest)} between surveys` : "In all";
  return panel(
    "rss-panel",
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

function processList(bundle: Bundle, state: State, change: Change): Child {
  const processes = bundle.summary.report.processes.filter(
    ({ id }) => !bundle.processes[id].isStub,
  );
  if (processes.length < 2) return undefined;
  const hasHeap = processes.some(({ peak_bytes }) => peak_bytes !== null);
  const weight = (process: ProcessReport): number | null =>
    hasHeap ? process.peak_bytes : process.cpu_ns;
  const ranked = [...processes].sort((a, b) => (weight(b) ?? -1) - (weight(a) ?? -1));
  const kinds = ["number", "gauge", "number dim", "", "name code"];
  const rows = ranked.slice(0, 500).map((process) => {
    const [value, id] = [weight(process), String(process.pid)];
    const made = row(kinds, [
      value === null ? "not seen" : figure(value, (hasHeap ? bytes : duration)(value)),
      bar((value ?? 0) / (weight(ranked[0]) || 1)),
      process.pid ? `pid ${process.pid}` : "",
      endingOf(process),
      shortCommand(process.title),
    ]);
    made.id = `process-${process.id}`;
    made.ariaSelected = String(state.process === id);
    return onActivate(made, () => change({ process: state.process === id ? "" : id }));
  });
  return panel(
    "processes-panel",
    `${count(processes.length)} processes, by ${hasHeap ? "their own peak" : "CPU time"}`,
    element("div", "scrolls short", table("processes", kinds, [], rows)),
  );
}

function remarksOn({ summary }: Bundle, metric: string): Remark[] {
  return summary.totals[metric]?.remarks ?? summary.remarks;
}

/** As `diff` has them: each with its file's name. */
function remarksOnBaseline({ bundle }: Capture, metric: string): Remark[] {
  const { file, totals } = bundle.summary;
  const remarks = remarksOn(bundle, metric).map((remark) => ({
    ...remark,
    text: `${file}: ${remark.text}`,
  }));
  if (metric in totals) return remarks;
  const text = `${file} has no figure for this metric, so nothing is compared.`;
  return [{ text, isGrave: true, comesFirst: true }, ...remarks];
}

export function overview(
  capture: Capture,
  baseline: Capture | undefined,
  state: State,
  change: Change,
  showSite: ShowSite,
): Child[] {
  const { bundle } = capture;
  const { summary } = bundle;
  const remarks = [
    ...remarksOn(bundle, state.metric),
    ...(summary.verdicts?.remarks ?? []),
    ...(baseline ? remarksOnBaseline(baseline, state.metric) : []),
  ];
  const notes = [
    ...remarks.filter(({ comesFirst }) => !comesFirst).map(({ text }) => text),
    ...bundle.notes,
  ];
  if (summary.isPart) notes.push("This page holds only a selection from the capture.");
  const isBrief = state.brief !== "";
  return [
    ...kills(summary),
    ...remarks
      .filter(({ comesFirst }) => comesFirst)
      .map(({ text, isGrave }) => notice(text, isGrave ? "grave" : "")),
    state.heap !== "malloc" &&
      notice(
        `These totals and verdicts are for malloc's heap. For others, use dowse leaks --heap.`,
      ),
    cards(summary, state, change),
    !isBrief && hangs(capture),
    !isBrief && locks(capture, change),
    !isBrief &&
      element(
        "div",
        { id: "answers", className: "answers" },
        verdicts(capture, showSite),
        resident(summary.report.processes, state),
        ...holders(summary),
      ),
    !isBrief && processList(bundle, state, change),
    notes.length > 0 &&
      element(
        "ul",
        { id: "notes", className: "dim" },
        ...notes.map((text) => element("li", {}, text)),
      ),
  ];
}
