// Holds the state, and brings each part of the page in line with it.
import { REPLACED_HEAP } from "./bundle";
import type { Capture } from "./capture";
import { button, type Child, element, figure, fill, notice } from "./dom";
import { eventsView } from "./events_view";
import { FlameView } from "./flame_view";
import { duration, moment as timeText, shortCommand } from "./format";
import { hasThread, Measurement, type Selection } from "./measure";
import { errorBar, isLevel, METRICS, signed } from "./metrics";
import { isServed } from "./origin";
import { endingOf, overview } from "./overview";
import { Profile, sidesOf, type Subject } from "./profile";
import { siteRows } from "./sites";
import { SitesView } from "./sites_view";
import {
  type Change,
  idText,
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
    if ("process" in changes && !this.hasAnyThread()) this.state.thread = "";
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
  private readonly later = element("div");
  private readonly views = element("span", "flow");
  private readonly search = element("input", {
    id: "search",
    type: "search",
    placeholder: "Search  ( / )",
    ariaLabel: "Search",
    // One step back undoes the whole search.
    oninput: () =>
      this.change({ search: this.search.value }, { replace: this.state.search !== "" }),
  });
  private readonly sum = element("span", "group");
  private readonly tabs = element(
    "div",
    { id: "tabs", className: "tools" },
    this.views,
    this.search,
    this.sum,
  );
  private readonly view = element("div");
  private state: State;
  private subject?: Subject;
  private readonly drawnFor = new Map<string, string>();

  constructor(
    root: HTMLElement,
    private capture: Capture,
    private baseline?: Capture,
  ) {
    this.state = readState(this.defaults());
    fill(
      root,
      this.header,
      this.trouble,
      this.later,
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
      const { theme } = this.state;
      this.state = readState(this.defaults());
      this.change({ theme: theme || this.state.theme }, { replace: true });
    });
    addEventListener("keydown", (event) => this.obey(event));
    addEventListener("resize", () => this.render());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.render());
    this.render();
  }

  replace(capture: Capture, baseline?: Capture): void {
    const show = (): void => {
      [this.capture, this.baseline] = [capture, baseline];
      this.drawnFor.clear();
      fill(this.later);
    };
    const { at, from, to, left, right } = this.state;
    const { file } = capture.bundle.summary;
    if (file === this.capture.bundle.summary.file || at + from + to + left + right === "") {
      show();
      return this.render();
    }
    // The chosen time is of this part.
    const goOn = (): void => {
      show();
      this.change({
        at: "",
        from: "",
        to: "",
        left: "",
        right: "",
        compare: this.defaults().compare,
      });
    };
    fill(
      this.later,
      element(
        "p",
        "notice",
        `The recording goes on in ${file}. `,
        button("go-on", "Follow it", goOn),
      ),
    );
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

  private selection(): Selection {
    const { metric, at, from, to, process, thread, heap, label } = this.state;
    const pid = numberIn(process);
    return { metric, from: numberIn(from), to: numberIn(at || to), pid, thread, heap, label };
  }

  private hasAnyThread(): boolean {
    const selection = this.selection();
    return this.capture.bundle.threads.some(
      (_, id) => id > 0 && hasThread(this.capture, selection, id),
    );
  }

  private measure(): Subject {
    const selection = this.selection();
    const { metric } = selection;
    const sides: [Capture, Selection][] = [[this.capture, selection]];
    if (this.state.compare === "range") {
      sides[0][1] = { ...selection, from: undefined };
      sides.push([this.capture, { ...selection, from: undefined, to: selection.from ?? 0 }]);
    } else if (this.state.compare === "baseline" && this.baseline?.bundle.summary.totals[metric]) {
      sides.push([this.baseline, { ...selection, pid: undefined }]);
    }
    const profiles = (isReplaced: boolean): Profile[] =>
      sides.map(([capture, its]) => new Profile(new Measurement(capture, { ...its, isReplaced })));
    const hasReplaced =
      sides.length > 1 &&
      metric === "live" &&
      selection.heap === "malloc" &&
      sides.some(([capture]) => capture.bundle.cells.heap.includes(REPLACED_HEAP));
    const [after, before] = profiles(false);
    return { metric, after, before, replaced: hasReplaced ? profiles(true) : [] };
  }

  private render(): void {
    const { bundle } = this.capture;
    const focused = document.activeElement?.id;
    if (!bundle.metrics.includes(this.state.metric)) this.state.metric = bundle.metrics[0] ?? "cpu";
    const { state } = this;
    const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
    document.documentElement.dataset.theme = state.theme || (prefersDark ? "dark" : "light");
    if (this.isStale("header", "brief", "compare")) fill(this.header, ...this.heading());
    if (this.isStale("overview", "metric", "process", "heap", "brief", "compare")) {
      const baseline = state.compare === "baseline" ? this.baseline : undefined;
      fill(
        this.overview,
        ...overview(this.capture, baseline, state, this.change, this.showSite.bind(this)),
      );
    }
    if (this.isStale("toolbar", ...SELECTION_KEYS, "left", "right"))
      fill(this.toolbar, ...toolbar(bundle, state, this.baseline !== undefined, this.change));
    if (this.isStale("subject", ...SELECTION_KEYS)) this.subject = this.measure();
    const subject = this.subject!;
    if (bundle.summary.hasTimeline) this.timeline.show(subject.after.measurement, state);
    fill(
      this.views,
      ...VIEWS.map(([view, title]) =>
        button(`view-${view || "flame"}`, title, () => this.change({ view }), view === state.view),
      ),
    );
    fill(this.sum, this.total(subject));
    if (this.search.value !== state.search) this.search.value = state.search;
    this.showView(subject);
    if (focused && document.activeElement === document.body)
      document.getElementById(focused)?.focus({ preventScroll: true });
  }

  private showView(subject: Subject): void {
    const { view, metric } = this.state;
    if (view === "events") {
      const span = { ...this.selection(), from: numberIn(this.state.at || this.state.from) };
      return fill(this.view, eventsView(this.capture, span, this.state, this.change));
    }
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
    const name = shortCommand(report.processes.length === 1 ? first.title : title) || file;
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
      this.state.compare === "baseline" && `against ${this.baseline?.bundle.summary.file}`,
    ];
    return [
      element("span", "logo", "dowse"),
      element("h1", { className: "code", title }, name),
      !report.imported_from &&
        endingOf(
          report.complete && last.ending === "running"
            ? { ...last, ending: "the end of a part" }
            : last,
        ),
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

  private total(subject: Subject): Child {
    const { metric, after, before } = subject;
    if (!(metric in this.capture.bundle.summary.totals)) return undefined;
    const { total, moment, isHighestTick } = after.measurement;
    const { title, format } = METRICS[metric];
    const old = before?.measurement;
    const sides = sidesOf(subject);
    const amount = sides.reduce(
      (sum, [{ measurement }, sign]) => sum + sign * measurement.total.value,
      0,
    );
    const doubt = Math.hypot(...sides.map(([{ measurement }]) => measurement.error));
    const when =
      moment !== undefined
        ? `at ${timeText(moment)}${isHighestTick ? ", the highest tick" : ""}`
        : isLevel(metric) && metric !== "held"
          ? "at the end"
          : "";
    return element(
      "span",
      { id: "total", className: "flow" },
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
    if (this.state.compare !== "baseline" || !baseline) return "";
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
  private showSite(id: number, isMapping: boolean): void {
    const { capture } = this;
    const whole = { thread: "", heap: "malloc", label: "" };
    const hasSite = (metric: string): boolean => {
      if (!capture.bundle.metrics.includes(metric)) return false;
      const after = new Profile(new Measurement(capture, { ...whole, metric }));
      return siteRows({ metric, after, replaced: [] }).some((row) => row.id === id);
    };
    const metric = isMapping ? "mapped" : (["peak", "live"].find(hasSite) ?? "allocated");
    const cleared = Object.fromEntries(SELECTION_KEYS.map((name) => [name, ""]));
    this.change({
      ...cleared,
      ...whole,
      metric,
      view: "sites",
      site: idText(id),
      callers: "",
      search: "",
    });
    this.tabs.scrollIntoView({ block: "start" });
    document.getElementById(`site-${idText(id)}`)?.focus();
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
      return state.search ? this.change({ search: "" }) : undefined;
    }
    if (event.ctrlKey || event.metaKey || event.altKey || isTyping) return;
    const view = VIEWS[Number(event.key) - 1];
    if (view) this.change({ view: view[0] });
    else if (event.key === "i") this.change({ invert: state.invert ? "" : "1", zoom: "" });
    else if (event.key === "f") this.change({ unfold: state.unfold ? "" : "1", zoom: "" });
    else if (event.key === "t") this.flipTheme();
    else if (event.key === "Escape") {
      const innermost = (["callers", "site", "zoom", "search"] as const).find((key) => state[key]);
      this.change(
        innermost
          ? { [innermost]: "" }
          : { at: "", from: "", to: "", left: "", right: "", compare: this.defaults().compare },
      );
    } else if (event.key === "/") {
      event.preventDefault();
      this.search.focus();
    }
  }
}
