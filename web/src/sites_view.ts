// The table of sites, and the details of the chosen one.
import { LESS, MORE } from "./colours";
import {
  bar,
  button,
  type Child,
  element,
  figure,
  fill,
  notice,
  onActivate,
  row,
  table,
} from "./dom";
import { baseName, bytes, count, duration, fileAndLine, percent } from "./format";
import { errorBar, isOfMappings, isTime, METRICS, signed } from "./metrics";
import { isServed, sourceOf } from "./origin";
import type { Subject } from "./profile";
import {
  histogramsOf,
  linesOf,
  type Neighbour,
  neighboursOf,
  type SiteRow,
  siteRows,
  viaOf,
} from "./sites";
import { type Change, hashOf, type State } from "./state";

const PAGE = 100;
const CONTEXT_LINES = 8;

const placeOf = (site: SiteRow): string => fileAndLine(site.profile.capture.placeOf(site.node));

// Each in its natural direction.
const ORDERS = new Map<string, (a: SiteRow, b: SiteRow) => number>([
  ["value", (a, b) => Math.abs(b.figure.value - b.before) - Math.abs(a.figure.value - a.before)],
  ["old", (a, b) => b.before - a.before],
  ["new", (a, b) => b.figure.value - a.figure.value],
  ["function", (a, b) => a.name.localeCompare(b.name)],
  ["place", (a, b) => placeOf(a).localeCompare(placeOf(b), "en", { numeric: true })],
]);

function histogram(
  id: string,
  title: string,
  blocks: Float64Array,
  format: (limit: number) => string,
): Child {
  const most = Math.max(...blocks);
  const rows = [...blocks.entries()]
    .filter(([, blocks]) => blocks > 0)
    .map(([bits, blocks]) => [
      `under ${format(2 ** bits)}`,
      figure(blocks, count(blocks)),
      bar(blocks / most),
    ]);
  return (
    most > 0 &&
    element(
      "div",
      {},
      element("h3", {}, title),
      table(id, ["number dim", "number", "wide"], [], rows),
    )
  );
}

export class SitesView {
  readonly root = element("div", "split");
  private subject!: Subject;
  private rows: SiteRow[] = [];
  private limit = PAGE;

  constructor(private readonly change: Change) {}

  show(subject: Subject, state: State): void {
    if (subject !== this.subject) this.rows = siteRows(subject);
    this.subject = subject;
    const order = ORDERS.get(state.sort.replace(/^-/, "")) ?? ORDERS.get("value")!;
    this.rows.sort(state.sort.startsWith("-") ? (a, b) => order(b, a) : order);
    const chosen = state.site ? this.rows.find(({ key }) => hashOf(key) === state.site) : undefined;
    const more = button("more", `Show more of ${count(this.rows.length)}`, () => {
      this.limit *= 4;
      this.show(subject, state);
    });
    fill(
      this.root,
      element(
        "div",
        {},
        this.rows.length > 0 ? this.table(state, chosen) : notice("No site has changed."),
        this.rows.length > this.limit && more,
      ),
      element("aside", {}, ...this.details(chosen, state)),
    );
  }

  private table(state: State, chosen?: SiteRow): HTMLElement {
    const { metric, after, before } = this.subject;
    const { format, title } = METRICS[metric];
    const sort = state.sort || "value";
    const heading = (key: string, text: string): HTMLElement => {
      const arrow = sort === key ? " ▾" : sort === `-${key}` ? " ▴" : "";
      return button(`sort-${key}`, text + arrow, () =>
        this.change({ sort: sort === key ? `-${key}` : key }),
      );
    };
    const kinds = [
      "number",
      "number dim",
      "number",
      before ? "number" : "gauge",
      "name code",
      "place dim",
    ];
    const largest = this.rows.reduce((most, site) => Math.max(most, site.figure.value), 0);
    const rows = this.rows.slice(0, this.limit).map((site) => {
      const { value } = site.figure;
      const amount = value - site.before;
      const isNoise = before && site.error > 0 && Math.abs(amount) <= site.error;
      const first = figure(amount, before ? signed(amount, metric) : format(value));
      if (before && !isNoise) first.style.color = amount > 0 ? MORE : LESS;
      const caller = viaOf(site);
      const made = row(kinds, [
        first,
        figure(site.error, isNoise ? "within error" : errorBar(amount, site.error, metric)),
        ...(before
          ? [format(site.before), format(value)]
          : [percent(value, after.total.value[0]), bar(value / largest)]),
        element("span", {}, site.name, caller && element("span", "dim", ` ${caller}`)),
        placeOf(site),
      ]);
      made.id = `site-${hashOf(site.key)}`;
      made.ariaSelected = String(site === chosen);
      return onActivate(made, () => this.change({ site: site === chosen ? "" : hashOf(site.key) }));
    });
    return table(
      "sites",
      kinds,
      [
        heading("value", before ? "Change" : title),
        "",
        ...(before ? [heading("old", "Old"), heading("new", "New")] : ["Share", ""]),
        heading("function", "Function"),
        heading("place", "Place"),
      ],
      rows,
    );
  }

  private details(site: SiteRow | undefined, state: State): Child[] {
    const profile = site?.profile ?? this.subject.after;
    const hasBlocks = !isTime(this.subject.metric) && !isOfMappings(this.subject.metric);
    const [sizes, lifetimes] = hasBlocks ? histogramsOf(profile, site) : [];
    const histograms =
      hasBlocks &&
      element(
        "div",
        "pair",
        histogram("sizes", "All allocations by size", sizes, bytes),
        histogram("lifetimes", "Freed blocks by lifetime", lifetimes, duration),
      );
    if (!site)
      return [
        element("h2", {}, "All sites"),
        element("p", "dim", "Choose a site to see its callers, callees and source."),
        histograms,
      ];
    const { capture } = profile;
    const [callers, callees] = neighboursOf(profile, capture.fn[site.node], state.unfold === "");
    const whole = profile.sumOf(
      profile.outermost((node) => capture.fn[node] === capture.fn[site.node]),
    ).value;
    const { format } = METRICS[this.subject.metric];
    const list = (id: string, title: string, entries: Neighbour[]): Child =>
      entries.length > 0 &&
      element(
        "div",
        {},
        element("h3", {}, title),
        table(
          id,
          ["number", "gauge", "name code", "place dim"],
          [],
          entries
            .slice(0, 10)
            .map(({ node, value }) => [
              figure(value, format(value)),
              bar(value / whole),
              capture.nameOf(node),
              fileAndLine(capture.placeOf(node)),
            ]),
        ),
      );
    return [
      element("h2", "code", site.name),
      element(
        "p",
        "dim",
        `${format(whole)} in this function and all that it calls · ${baseName(capture.placeOf(site.node).library)}`,
      ),
      this.source(site),
      list("callers", "Called from", callers),
      list("callees", "Calls", callees),
      histograms,
    ];
  }

  private source({ profile, node }: SiteRow): Child {
    const { file, line } = profile.capture.placeOf(node);
    if (!isServed || !file || !line) return undefined;
    const holder = element("div", "source");
    const amount = (value = 0): Child =>
      value >= 0.5 && figure(value, METRICS[this.subject.metric].format(value));
    const kinds = ["number", "number dim", "number dim", "text code"];
    const show = (lines: string[]): void => {
      if (line > lines.length)
        return fill(holder, notice(`${file} has no line ${line}; it has changed since the build.`));
      const figures = linesOf(profile, profile.capture.bundle.files.indexOf(file));
      const first = Math.max(line - 200, 1);
      const rows = lines
        .slice(first - 1, line + 200)
        .map((text, i) =>
          row(kinds, [
            amount(figures.get(first + i)?.self),
            amount(figures.get(first + i)?.total),
            String(first + i),
            text,
          ]),
        );
      rows[line - first].ariaSelected = "true";
      fill(holder, table("source", kinds, ["Here", "With calls", "", baseName(file)], rows));
      holder.scrollTop =
        rows[Math.max(line - first - CONTEXT_LINES, 0)].offsetTop - rows[0].offsetTop;
    };
    sourceOf(file).then(show, (error: Error) => fill(holder, notice(error.message)));
    return holder;
  }
}
