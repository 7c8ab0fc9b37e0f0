// The chosen site's source, callers and blocks.
import {
  bar,
  button,
  type Child,
  element,
  figure,
  fill,
  functionName,
  notice,
  onActivate,
  row,
  table,
} from "./dom";
import { baseName, bytes, count, duration, fileAndLine, libraryName } from "./format";
import { isOfMappings, isTime, METRICS, signed } from "./metrics";
import { isServed, sourceOf } from "./origin";
import type { Profile, Subject } from "./profile";
import { calleesOf, callersOf, histogramsOf, linesOf, type Neighbour, type SiteRow } from "./sites";
import { type Change, idText, type State } from "./state";

const CONTEXT_LINES = 8;
const MOST_NEIGHBOURS = 20;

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

export class SiteDetails {
  readonly root = element("aside");
  private readonly source = element("div", { id: "source-box", className: "source" });
  private sourceFor = "";
  private subject!: Subject;

  constructor(private readonly change: Change) {}

  show(subject: Subject, site: SiteRow | undefined, state: State): void {
    this.subject = subject;
    if (!site)
      return fill(
        this.root,
        element("p", "dim", "Choose a site to see its callers and source."),
        this.histograms(subject.after),
      );
    const { profile, heaviest, location } = site.shown;
    const { capture } = profile;
    const folds = state.unfold === "";
    const steps = state.callers.split(".").filter(Boolean);
    const { chosen, callers } = callersOf(
      site,
      steps.map((step) => parseInt(step, 36)),
      folds,
    );
    const climb = (length: number, next?: Neighbour): void =>
      this.change({
        callers: [...steps.slice(0, length), ...(next ? [idText(next.id)] : [])].join("."),
      });
    const top = chosen.at(-1) ?? { profile, node: profile.siteOf(heaviest) };
    const isSnapshot = subject.metric === "held";
    const hasCallees = (profile.isTime || isSnapshot) && chosen.length === 0 && !subject.before;
    fill(
      this.root,
      element(
        "div",
        { id: "details-title", className: "tools" },
        element("h2", { className: "code", title: site.name.full }, site.name.short),
        element("span", "dim", libraryName(capture.placeAt(location).library)),
        element(
          "span",
          "group",
          button("close", "✕", () => this.change({ site: "", callers: "" })),
        ),
      ),
      this.showSource(top.profile, top.node),
      this.list("chosen-callers", "By way of", chosen, (_, index) => climb(index)),
      this.list("callers", isSnapshot ? "Part of" : "Called from", callers, (next) =>
        climb(steps.length, next),
      ),
      hasCallees &&
        this.list(
          "callees",
          isSnapshot ? "Holds" : "Calls",
          calleesOf(profile, capture.fn[top.node], folds),
        ),
      this.histograms(profile, site),
    );
  }

  private histograms(profile: Profile, site?: SiteRow): Child {
    if (isTime(this.subject.metric) || isOfMappings(this.subject.metric)) return undefined;
    const [sizes, lifetimes] = histogramsOf(profile, site);
    return element(
      "div",
      { id: "histograms", className: "pair" },
      histogram("sizes", "All allocations by size", sizes, bytes),
      histogram("lifetimes", "Freed blocks by lifetime", lifetimes, duration),
    );
  }

  private list(
    id: string,
    title: string,
    entries: Neighbour[],
    choose?: (entry: Neighbour, index: number) => void,
  ): Child {
    if (entries.length === 0) return undefined;
    const { metric, before } = this.subject;
    const amount = (value: number): Child => figure(value, METRICS[metric].format(value));
    const kinds = [
      ...(before ? ["number", "number dim", "number dim"] : ["number", "gauge"]),
      "name code",
      "place dim",
    ];
    const rows = entries.slice(0, MOST_NEIGHBOURS).map((entry, index) => {
      const [now, old] = entry.values;
      const place = entry.profile.capture.placeOf(entry.node);
      const made = row(kinds, [
        ...(before
          ? [figure(now - old, signed(now - old, metric)), amount(old), amount(now)]
          : [amount(now), bar(now / entries[0].values[0])]),
        functionName(place),
        fileAndLine(place),
      ]);
      return choose ? onActivate(made, () => choose(entry, index)) : made;
    });
    return element(
      "div",
      { id: `${id}-box` },
      element("h3", {}, title),
      table(id, kinds, before ? ["Change", "Old", "New", "", ""] : [], rows),
    );
  }

  private showSource(profile: Profile, node: number): Child {
    const { file, line } = profile.capture.placeOf(node);
    if (!isServed || !file || !line) return undefined;
    const wanted = `${file}:${line}`;
    const hasMoved = this.sourceFor !== wanted || !this.source.isConnected;
    this.sourceFor = wanted;
    if (hasMoved) fill(this.source);
    const amount = (value = 0): Child =>
      value >= 0.5 && figure(value, METRICS[this.subject.metric].format(value));
    const kinds = ["number", "number dim", "number dim", "text code"];
    const show = (lines: string[]): void => {
      if (this.sourceFor !== wanted) return;
      if (line > lines.length)
        return fill(
          this.source,
          notice(`${file} has no line ${line}; it has changed since the build.`),
        );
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
      const isFirst = !this.source.hasChildNodes();
      fill(this.source, table("source", kinds, ["Here", "With calls", "", baseName(file)], rows));
      if (isFirst)
        this.source.scrollTop =
          rows[Math.max(line - first - CONTEXT_LINES, 0)].offsetTop - rows[0].offsetTop;
    };
    sourceOf(file).then(show, (error: Error) => fill(this.source, notice(error.message)));
    return this.source;
  }
}
