#include "cli/web_bundle.h"

#include "cli/arguments.h"
#include "cli/render/json.h"
#include "cli/render/page.h"
#include "viewer/call_nodes.h"

namespace dowse::cli {
namespace {

using analysis::Metric;

constexpr size_t kMostFindings = 200;
constexpr size_t kMostPanelRows = 5;

Json FirstView(const analysis::Selection& selection, const SelectionArguments& typed) {
  Json view{{"metric", analysis::NameOf(selection.metric)}, {"heap", selection.heap}};
  if (selection.from_ns) view["from"] = std::to_string(*selection.from_ns);
  if (selection.to_ns) view[typed.at ? "at" : "to"] = std::to_string(*selection.to_ns);
  return view;
}

Json RemarksOf(const std::vector<analysis::Warning>& warnings) {
  Json remarks = Json::array();
  for (const analysis::Warning& warning : warnings)
    remarks.push_back({{"text", warning.text},
                       {"isGrave", warning.kind == analysis::Warning::Kind::kFigures},
                       {"comesFirst", warning.is_of_unseen}});
  return remarks;
}

// Each with the warnings that `report` gives for it.
Json TotalsOf(const analysis::Scope& whole, const analysis::Sites& heap_sites) {
  const capture::Model& model = whole.model();
  std::optional<analysis::Sites> time_sites;
  Json totals = Json::object();
  for (const analysis::MetricInfo& info : analysis::kMetrics) {
    if (!info.is_on_page || !whole.Knows(info.metric)) continue;
    analysis::Selection selection = whole.selection();
    selection.metric = info.metric;
    const bool is_time = analysis::IsTime(info.metric);
    if (is_time && !time_sites) time_sites = analysis::Sites::Of(model, selection, true).value();
    const analysis::Scope scope = analysis::Scope::Of(model, selection).value();
    const analysis::Measurement measured = analysis::Measure(scope, info.metric);
    const analysis::Gaps gaps =
        analysis::GapsIn(model, measured, is_time ? *time_sites : heap_sites);
    totals[std::string(info.name)] = {
        {"value", Whole(measured.total.value())},
        {"error", Whole(measured.total.Error())},
        {"remarks", RemarksOf(analysis::WarningsFor(scope, measured, gaps))}};
  }
  return totals;
}

Json VerdictsOf(const analysis::Scope& scope, const analysis::Sites& sites) {
  if (!scope.Knows(Metric::kLive) || scope.model().start.import().has_no_timeline()) return {};
  const analysis::Verdicts judged = analysis::Judge(scope, sites, {});
  Json verdicts = VerdictsAsJson(judged, scope.model(), kMostFindings);
  for (size_t i = 0; i < verdicts["sites"].size(); ++i)
    verdicts["sites"][i]["id"] = viewer::SiteIdOf(judged.findings[i].place);
  verdicts["title"] = TitleFor(judged);
  verdicts["remarks"] = RemarksOf(judged.warnings);
  return verdicts;
}

Json SummaryOf(const analysis::Profile& profile) {
  const capture::Model& model = profile.model();
  const analysis::Scope& scope = profile.scope;
  const analysis::Sites sites =
      analysis::IsTime(profile.measurement.metric)
          ? analysis::Sites::Of(model, scope.selection(), /*is_for_time=*/false).value()
          : profile.sites;
  return {{"title", model.start.targets().empty() ? capture::CommandLineOf(model.start.command())
                                                  : "attach " + model.start.targets()},
          {"startedMs", model.start.unix_time_ns() / 1'000'000},
          {"hasTimeline", !model.start.import().has_no_timeline()},
          {"isPart", scope.selection().SplitsProcesses() || !scope.selection().pids.empty()},
          {"totals", TotalsOf(scope, sites)},
          {"remarks", RemarksOf(profile.warnings)},
          {"verdicts", VerdictsOf(scope, sites)},
          {"locks",
           scope.Knows(Metric::kLockWait)
               ? LocksAsJson(profile, analysis::Measure(scope, Metric::kLockWait), kMostPanelRows)
               : Json::array()},
          {"report", JsonReport(profile, {.rows = kMostPanelRows})}};
}

}  // namespace

struct BundleReader::Side {
  std::string file;
  capture::Model model;
  analysis::Selection whole;
  analysis::Sites sites;  // Of the heap.
  Json first_view;
};

Result<std::shared_ptr<const BundleReader::Side>> BundleReader::ReadSide(
    const std::string& file, const SelectionArguments& arguments) {
  const auto side = std::make_shared<Side>();
  const auto chosen = ReadProfile(file, arguments, capture::Detail::kEveryTick, side->model);
  DOWSE_TRY(chosen.status());
  const capture::Model& model = side->model;
  analysis::Selection& whole = side->whole = chosen->scope.selection();
  side->file = BaseName(file);
  side->first_view = FirstView(whole, arguments);
  side->sites = analysis::IsTime(whole.metric)
                    ? analysis::Sites::Of(model, whole, /*is_for_time=*/false).value()
                    : chosen->sites;
  whole.from_ns = whole.to_ns = std::nullopt;
  if (!model.start.import().has_no_unit()) whole.metric = analysis::DefaultMetric(model);
  if (!model.start.ignores_malloc()) whole.heap = "malloc";
  return std::shared_ptr<const Side>(side);
}

Result<BundleReader> BundleReader::Open(const SelectionArguments& arguments,
                                        const std::optional<std::string>& baseline,
                                        const viewer::Limits& limits) {
  BundleReader reader;
  reader.arguments_ = arguments;
  reader.limits_ = limits;
  if (!baseline) return reader;
  auto side = ReadSide(*baseline, {.threads = arguments.threads,
                                   .focus = arguments.focus,
                                   .skips = arguments.skips,
                                   .keeps = arguments.keeps,
                                   .labels = arguments.labels,
                                   .interpreter_frames = arguments.interpreter_frames});
  DOWSE_TRY(side.status());
  reader.baseline_ = *std::move(side);
  return reader;
}

Result<viewer::Bundle> BundleReader::Read(const std::string& file) const {
  const auto read = ReadSide(file, arguments_);
  DOWSE_TRY(read.status());
  const Side& after = **read;
  const Side& before = baseline_ != nullptr ? *baseline_ : after;
  const analysis::Matching matching(before.model, after.model);
  const auto bundle_of = [&](const Side& side) {
    analysis::Selection selection = side.whole;
    selection.wrappers = analysis::CommonWrappers(before.sites, after.sites);
    const analysis::Profile profile = analysis::ProfileOf(side.model, selection).value();
    Json summary = SummaryOf(profile);
    summary["file"] = side.file;
    summary["firstView"] = side.first_view;
    return viewer::MakeBundle(profile.scope, matching, summary, limits_);
  };
  viewer::Bundle bundle = bundle_of(after);
  if (baseline_ != nullptr) bundle.baseline = bundle_of(before).gzip;
  return bundle;
}

}  // namespace dowse::cli
