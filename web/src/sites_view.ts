// The table of sites.
import { LESS, MORE } from "./colours";
import {
  bar,
  button,
  element,
  figure,
  fill,
  functionName,
  notice,
  onActivate,
  row,
  table,
} from "./dom";
import { count, fileAndLine, percent } from "./format";
import { errorBar, METRICS, signed } from "./metrics";
import type { Subject } from "./profile";
import { matcherFor } from "./search";
import { SiteDetails } from "./site_details";
import { type SiteRow, siteRows, viaOf } from "./sites";
import { type Change, idText, type State } from "./state";

const PAGE = 100;

const placeOf = ({ shown }: SiteRow): string =>
  fileAndLine(shown.profile.capture.placeAt(shown.location));

// Each in its natural direction.
const ORDERS = new Map<string, (a: SiteRow, b: SiteRow) => number>([
  [
    "value",
    (a, b) => Number(a.isIdle) - Number(b.isIdle) || Math.abs(b.amount) - Math.abs(a.amount),
  ],
  ["old", (a, b) => (b.parts.at(1)?.value ?? 0) - (a.parts.at(1)?.value ?? 0)],
  ["new", (a, b) => b.parts[0].value - a.parts[0].value],
  ["function", (a, b) => a.name.short.localeCompare(b.name.short)],
  ["place", (a, b) => placeOf(a).localeCompare(placeOf(b), "en", { numeric: true })],
]);

function matching(rows: SiteRow[], search: string): SiteRow[] {
  if (search === "") return rows;
  const texts = rows.map((site) => [
    site.name.full,
    site.name.short,
    placeOf(site),
    viaOf(site)?.name.short ?? "",
  ]);
  const { matches } = matcherFor(search, texts.flat());
  return rows.filter((_, index) => texts[index].some(matches));
}

export class SitesView {
  private readonly list = element("div");
  private readonly details: SiteDetails;
  readonly root: HTMLElement;
  private subject!: Subject;
  private rows: SiteRow[] = [];
  private limit = PAGE;

  constructor(private readonly change: Change) {
    this.details = new SiteDetails(change);
    this.root = element(
      "div",
      { id: "sites-view", className: "split" },
      this.list,
      this.details.root,
    );
  }

  show(subject: Subject, state: State): void {
    if (subject !== this.subject) this.rows = siteRows(subject);
    this.subject = subject;
    const order = ORDERS.get(state.sort.replace(/^-/, "")) ?? ORDERS.get("value")!;
    this.rows.sort(state.sort.startsWith("-") ? (a, b) => order(b, a) : order);
    const chosen = this.rows.find(({ id }) => idText(id) === state.site);
    const rows = matching(this.rows, state.search);
    const shown = rows.filter((site, index) => index < this.limit || site === chosen);
    const more = button("more", `Show more of ${count(rows.length)}`, () => {
      this.limit *= 4;
      this.show(subject, state);
    });
    fill(
      this.list,
      rows.length > 0
        ? this.table(shown, state, chosen)
        : notice(this.rows.length > 0 ? "No site matches the search." : "No site has changed."),
      rows.length > shown.length && more,
    );
    this.root.classList.toggle("chosen", chosen !== undefined);
    this.details.show(subject, chosen, state);
  }

  private table(sites: SiteRow[], state: State, chosen?: SiteRow): HTMLElement {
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
    const largest = sites.reduce((most, { amount }) => Math.max(most, amount), 0);
    const rows = sites.map((site) => {
      const { amount, error, parts } = site;
      const isNoise = before && error > 0 && Math.abs(amount) <= error;
      const first = figure(amount, before ? signed(amount, metric) : format(amount));
      if (before && !isNoise) first.style.color = amount > 0 ? MORE : LESS;
      const via = viaOf(site);
      const made = row(kinds, [
        first,
        figure(error, isNoise ? "within error" : errorBar(amount, error, metric)),
        ...(before
          ? [parts[1], parts[0]].map(({ value }) => figure(value, format(value)))
          : [
              percent(amount, after.total.value[0]),
              bar(amount / largest, site.isIdle ? "var(--line)" : undefined),
            ]),
        element(
          "span",
          {},
          element(
            "span",
            "flow",
            site.kind && element("span", "badge", site.isIdle ? `idle: ${site.kind}` : site.kind),
            functionName(site.name),
          ),
          via &&
            element(
              "span",
              "flow dim via",
              `${Math.max(Math.round(100 * via.share), 1)}% ${metric === "held" ? "is" : "via"} `,
              functionName(via.name),
            ),
        ),
        placeOf(site),
      ]);
      made.id = `site-${idText(site.id)}`;
      made.ariaSelected = String(site === chosen);
      return onActivate(made, () =>
        this.change({ site: site === chosen ? "" : idText(site.id), callers: "" }),
      );
    });
    return table(
      "sites",
      kinds,
      [
        heading("value", before ? "Change" : title),
        "",
        ...(before ? [heading("old", "Old"), heading("new", "New")] : ["Share", ""]),
        heading("function", metric === "held" ? "Holder" : "Function"),
        heading("place", "Place"),
      ],
      rows,
    );
  }
}
