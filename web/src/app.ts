// Holds the state, and brings each part of the page in line with it.
import type { Capture } from "./capture";
import { button, type Child, element, figure, fill, notice } from "./dom";
import { eventsView } from "./events_view";
import { FlameView } from "./flame_view";
import { duration, shortCommand } from "./format";
import { Measurement, type Selection } from "./measure";
import { errorBar, isLevel, METRICS, signed } from "./metrics";
import { isServed } from "./origin";
import { endingOf, overview } from "./overview";
import { Profile, type Subject } from "./profile";
import { siteRows } from "./sites";
import { SitesView } from "./sites_view";
import {
  type Change,
  hashOf,
  numberIn,
  readState,
  SELECTION_KEYS,
  type State,
  writeState,
} from "./state";
import { TimelineView } from "./timeline_view";
import { toolbar } from "./toolbar";

const VIEWS = [
  ["", "Flame graph"],
  ["sites", "Sites"],
  ["events", "Events"],
];
const KEYS =
  "Keys: 1 2 3 views · / search · i invert · f allocator and std frames · t theme · Esc back out · arrows and Enter in the timeline, graph and tables";

export class App {
  private readonly change: Change = (changes, options) => {
    this.state = { ...this.state, ...changes };
    writeState(this.state, this.defaults(), options?.replace ?? false);
    this.render();
  };
  private readonly timeline = new TimelineView(this.change);
  private readonly flame = new FlameView(this.change);
  private readonly sites = new SitesView(this.change);
  private readonly header = element("header");
  private readonly trouble = element("div", { role: "alert" });
  private readonly overview = element("div", "overview");
  private readonly toolbar = element("div", "tools");
  private readonly tabs = element("div", { id: "tabs", className: "tools" });
  private readonly view = element("div");
  private state: State;
  private subject?: Subject;
  private readonly drawnFor = new Map<string, string>();

  constructor(
    root: HTMLElement,
    private capture: Capture,
    private readonly baseline?: Capture,
  ) {
    this.state = readState(this.defaults());
    fill(
      root,
      this.header,
      this.trouble,
      this.overview,
      element(
        "section",
        "panel",
        this.toolbar,
        capture.bundle.summary.hasTimeline && this.timeline.root,
      ),
      element("section", "panel tall", this.tabs, this.view),
      element("footer", "dim", KEYS),
    );
    addEventListener("popstate", () => {
      this.state = readState(this.defaults());
      this.render();
    });
    addEventListener("keydown", (event) => this.obey(event));
    addEventListener("resize", () => this.render());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.render());
    this.render();
  }

  replace(capture: Capture): void {
    this.capture = capture;
    this.drawnFor.clear();
    this.render();
  }

  complain(text: string): void {
    fill(this.trouble, text !== "" && notice(text, "grave"));
  }

  private defaults(): Partial<State> {
    return { ...this.capture.bundle.summary.firstView, compare: this.baseline ? "baseline" : "" };
  }

  /** Whether something that the part depends on has changed since it last asked. */
  private isStale(part: string, ...keys: (keyof State)[]): boolean {
    const inputs = JSON.stringify(keys.map((key) => this.state[key]));
    return this.drawnFor.get(part) !== inputs && Boolean(this.drawnFor.set(part, inputs));
  }

  private measure(): Subject {
    const { metric, at, from, to, process, thread, heap, label, compare } = this.state;
    const selection: Selection = {
      metric,
      from: numberIn(from),
      to: numberIn(at || to),
      process: numberIn(process),
      thread,
      heap,
      label,
    };
    const profile = (capture: Capture, changes: Partial<Selection>): Profile =>
      new Profile(new Measurement(capture, { ...selection, ...changes }));
    if (compare === "range")
      return {
        metric,
        after: profile(this.capture, { from: undefined }),
        before: profile(this.capture, { from: undefined, to: selection.from ?? 0 }),
      };
    const baseline =
      compare === "baseline" && this.baseline?.bundle.metrics.includes(metric)
        ? this.baseline
        : undefined;
    return {
      metric,
      after: profile(this.capture, {}),
      before: baseline && profile(baseline, { process: undefined }),
    };
  }

  private render(): void {
    const { bundle } = this.capture;
    const focused = document.activeElement?.id;
    if (!bundle.metrics.includes(this.state.metric)) this.state.metric = bundle.metrics[0] ?? "cpu";
    const { state } = this;
    const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
    document.documentElement.dataset.theme = state.theme || (prefersDark ? "dark" : "light");
    if (this.isStale("header", "brief")) fill(this.header, ...this.heading());
    if (this.isStale("overview", "metric", "process", "heap", "brief"))
      fill(this.overview, ...overview(bundle, state, this.change, this.showSite.bind(this)));
    if (this.isStale("toolbar", ...SELECTION_KEYS, "left", "right"))
      fill(this.toolbar, ...toolbar(bundle, state, this.baseline !== undefined, this.change));
    if (this.isStale("subject", ...SELECTION_KEYS)) this.subject = this.measure();
    const subject = this.subject!;
    if (bundle.summary.hasTimeline) this.timeline.show(subject.after.measurement, state);
    fill(
      this.tabs,
      ...VIEWS.map(([view, title]) =>
        button(`view-${view || "flame"}`, title, () => this.change({ view }), view === state.view),
      ),
      this.total(subject),
    );
    this.showView(subject);
    if (focused && document.activeElement === document.body)
      document.getElementById(focused)?.focus({ preventScroll: true });
  }

  private showView(subject: Subject): void {
    const { view, metric } = this.state;
    if (view === "events")
      return fill(this.view, eventsView(this.capture, subject.after.measurement.selection));
    if (subject.after.total.value[0] + (subject.before?.total.value[0] ?? 0) < 0.5) {
      const isKnown = metric in this.capture.bundle.summary.totals;
      return fill(
        this.view,
        notice(
          isKnown
            ? `${METRICS[metric].title}: nothing in this selection.`
            : `${METRICS[metric].title} could not be recorded; the warnings above say why.`,
          "empty",
        ),
      );
    }
    const shown = view === "sites" ? this.sites : this.flame;
    if (!shown.root.isConnected) fill(this.view, shown.root);
    shown.show(subject, this.state);
  }

  private heading(): Child[] {
    const { title, file, report, startedMs, totals } = this.capture.bundle.summary;
    const [first] = report.processes;
    const last = report.processes.filter(({ pid }) => pid === first.pid).at(-1)!;
    const name = shortCommand(report.processes.length === 1 ? first.command : title) || file;
    document.title = `${name.slice(0, 60)} · dowse`;
    const facts = [
      report.duration_ns > 0 && duration(report.duration_ns),
      "peak" in totals &&
        (report.exact ? "every allocation recorded" : "sampled; ± is a 95% interval"),
      "held" in totals
        ? "snapshot"
        : report.imported_from && `imported from ${report.imported_from}`,
      startedMs > 0 &&
        new Date(startedMs).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
      !report.complete && isServed && "following the file",
    ];
    return [
      element("span", "logo", "dowse"),
      element("h1", { className: "code", title }, name),
      !report.imported_from && endingOf(last),
      element("span", "dim", facts.filter(Boolean).join(" · ")),
      element(
        "span",
        "group",
        button(
          "brief",
          "Answers",
          () => this.change({ brief: this.state.brief ? "" : "1" }),
          !this.state.brief,
        ),
        button("theme", "Theme", () => this.flipTheme()),
      ),
    ];
  }

  private total({ metric, after, before }: Subject): Child {
    if (!(metric in this.capture.bundle.summary.totals)) return undefined;
    const { total, error, moment, isHighestTick } = after.measurement;
    const { title, format } = METRICS[metric];
    const old = before?.measurement;
    const amount = total.value - (old?.total.value ?? 0);
    const doubt = Math.hypot(error, old?.error ?? 0);
    const when =
      moment !== undefined
        ? `at ${duration(moment)}${isHighestTick ? ", the highest tick" : ""}`
        : isLevel(metric)
          ? "at the end"
          : "";
    return element(
      "span",
      { id: "total", className: "group" },
      element("span", "dim", title),
      element("b", {}, figure(amount, old ? signed(amount, metric) : format(amount))),
      element(
        "span",
        "dim",
        figure(doubt, errorBar(amount, doubt, metric)),
        ` ${old ? `from ${format(old.total.value)} to ${format(total.value)}` : when}${this.cautionAbout(before)}`,
      ),
    );
  }

  /** Where the baseline cannot match the selection. */
  private cautionAbout(baseline?: Profile): string {
    if (this.state.compare !== "baseline") return "";
    if (!baseline) return " · the baseline lacks this metric";
    const { capture, selection } = baseline.measurement;
    const isShort = (selection.to ?? selection.from ?? 0) > capture.duration;
    const hasOthers =
      this.state.process !== "" && capture.bundle.summary.report.processes.length > 1;
    return (
      (isShort ? ` · the baseline ends at ${duration(capture.duration)}` : "") +
      (hasOthers ? " · against all the baseline's processes" : "")
    );
  }

  /** A verdict is of the whole recording. Its site is shown in the first metric that has it. */
  private showSite(key: string, isMapping: boolean): void {
    const { capture } = this;
    const whole = { thread: "", heap: "malloc", label: "" };
    const hasSite = (metric: string): boolean =>
      capture.bundle.metrics.includes(metric) &&
      siteRows({ metric, after: new Profile(new Measurement(capture, { ...whole, metric })) }).some(
        (row) => row.key === key,
      );
    const metric = isMapping ? "mapped" : (["peak", "live"].find(hasSite) ?? "allocated");
    const cleared = Object.fromEntries(SELECTION_KEYS.map((name) => [name, ""]));
    this.change({ ...cleared, ...whole, metric, view: "sites", site: hashOf(key) });
    this.tabs.scrollIntoView({ block: "center" });
  }

  private flipTheme(): void {
    this.change(
      { theme: document.documentElement.dataset.theme === "dark" ? "light" : "dark" },
      { replace: true },
    );
  }

  private obey(event: KeyboardEvent): void {
    const { state } = this;
    const isTyping =
      event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (event.key === "Escape" && event.target instanceof HTMLInputElement) {
      event.target.blur();
      return this.change({ search: "" }, { replace: true });
    }
    if (event.ctrlKey || event.metaKey || event.altKey || isTyping) return;
    const view = VIEWS[Number(event.key) - 1];
    if (view) this.change({ view: view[0] });
    else if (event.key === "i") this.change({ invert: state.invert ? "" : "1", zoom: "" });
    else if (event.key === "f") this.change({ unfold: state.unfold ? "" : "1", zoom: "" });
    else if (event.key === "t") this.flipTheme();
    else if (event.key === "Escape") {
      const innermost = (["site", "zoom", "search"] as const).find((key) => state[key]);
      this.change(
        innermost
          ? { [innermost]: "" }
          : { at: "", from: "", to: "", left: "", right: "", compare: this.defaults().compare },
      );
    } else if (event.key === "/") {
      event.preventDefault();
      this.change({ view: "" }, { replace: true });
      document.getElementById("search")?.focus();
    }
  }
}
