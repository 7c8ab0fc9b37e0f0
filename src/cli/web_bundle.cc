#include "cli/web_bundle.h"

#include "cli/arguments.h"
#include "cli/render/json.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

constexpr size_t kMostFindings = 200;

Json FirstView(const analysis::Selection& selection, const SelectionArguments& typed) {
  Json view{{"metric", analysis::NameOf(selection.metric)}, {"heap", selection.heap}};
  if (selection.from_ns) view["from"] = std::to_string(*selection.from_ns);
  if (selection.to_ns) view[typed.at ? "at" : "to"] = std::to_string(*selection.to_ns);
  return view;
}

Json SummaryOf(const analysis::Profile& profile) {
  const capture::Model& model = profile.model();
  Json totals = Json::object();
  for (const analysis::MetricInfo& info : analysis::kMetrics) {
    if (!info.is_on_page || !profile.scope.Knows(info.metric)) continue;
    const analysis::ValueWithError total = analysis::Measure(profile.scope, info.metric).total;
    totals[std::string(info.name)] = {{"value", Whole(total.value())},
                                      {"error", Whole(total.Error())}};
  }
  std::vector<analysis::Warning> warnings = profile.warnings;
  Json verdicts;
  if (profile.scope.Knows(analysis::Metric::kLive) && !model.start.import().has_no_timeline()) {
    const auto sites =
        analysis::Sites::Of(model, profile.scope.selection().skips, /*is_for_time=*/false);
    const analysis::Verdicts judged = analysis::Judge(profile.scope, sites.value(), {});
    verdicts = VerdictsAsJson(judged, model, kMostFindings);
    verdicts["title"] = TitleFor(judged);
    warnings.insert(warnings.end(), judged.warnings.begin(), judged.warnings.end());
  }
  Json remarks = Json::array();
  for (const analysis::Warning& warning : warnings)
    remarks.push_back(
        {{"text", warning.text}, {"isGrave", warning.kind == analysis::Warning::Kind::kFigures}});
  return {{"title", model.start.targets().empty() ? capture::CommandLineOf(model.start.command())
                                                  : "attach " + model.start.targets()},
          {"startedMs", model.start.unix_time_ns() / 1'000'000},
          {"hasTimeline", !model.start.import().has_no_timeline()},
          {"totals", totals},
          {"remarks", remarks},
          {"verdicts", verdicts},
          {"report", JsonReport(profile, {.rows = 3})}};
}

}  // namespace

Result<viewer::Bundle> ReadBundle(const std::string& file, const SelectionArguments& arguments,
                                  const viewer::Limits& limits) {
  capture::Model model;
  const auto chosen = ReadProfile(file, arguments, capture::Detail::kEveryTick, model);
  DOWSE_TRY(chosen.status());
  analysis::Selection whole = chosen->scope.selection();
  whole.from_ns = whole.to_ns = std::nullopt;
  if (!model.start.import().has_no_unit()) whole.metric = analysis::DefaultMetric(model);
  if (!model.start.ignores_malloc()) whole.heap = "malloc";
  const auto profile = analysis::ProfileOf(model, whole);
  DOWSE_TRY(profile.status());
  Json summary = SummaryOf(*profile);
  summary["file"] = BaseName(file);
  summary["firstView"] = FirstView(chosen->scope.selection(), arguments);
  summary["isPart"] = whole.SplitsProcesses() || !whole.pids.empty();
  return viewer::MakeBundle(*profile, summary, limits);
}

Result<std::string> ReadBaseline(const std::optional<std::string>& file,
                                 const SelectionArguments& arguments,
                                 const viewer::Limits& limits) {
  if (!file) return std::string();
  auto bundle = ReadBundle(*file,
                           {.threads = arguments.threads,
                            .focus = arguments.focus,
                            .skips = arguments.skips,
                            .labels = arguments.labels},
                           limits);
  DOWSE_TRY(bundle.status());
  return std::move(bundle->gzip);
}

}  // namespace dowse::cli
