// dowse diff
#include <filesystem>

#include "cli/arguments.h"
#include "cli/messages.h"
#include "cli/render/json.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

using analysis::Metric;

struct Side {
  // A file's own name may hold an '@'.
  explicit Side(const std::string& typed) : word(typed), file(typed) {
    std::error_code ignored;
    const size_t at = typed.rfind('@');
    if (at == std::string::npos || std::filesystem::exists(typed, ignored)) return;
    file = typed.substr(0, at);
    moment = typed.substr(at + 1);
  }

  Result<analysis::Profile> ProfileOf(SelectionArguments selection) const {
    if (moment && (selection.at || selection.to))
      return Error("give {} or --at or --to, not both", word);
    if (moment) selection.at = moment;
    auto profile = ProfileAsTyped(*model, selection);
    if (!profile.ok()) return Error("{}: {}", word, MessageOf(profile.status()));
    if (!profile->scope.Knows(profile->measurement.metric))
      return Error("{}: no process in it has the metric {}", word,
                   analysis::NameOf(profile->measurement.metric));
    return profile;
  }

  std::string word;
  std::string file;
  std::optional<std::string> moment;
  std::shared_ptr<const capture::Model> model;
};

// Nothing if both are only numbers without a unit.
Result<std::optional<std::string>> CommonMetric(const Side& before, const Side& after,
                                                bool has_moment) {
  const auto is_common = [&](Metric metric) {
    return analysis::Holds(*before.model, metric) && analysis::Holds(*after.model, metric);
  };
  if (is_common(Metric::kSamples)) return std::optional<std::string>();
  if (before.model->start.import().has_no_unit() || after.model->start.import().has_no_unit())
    return Error("one capture has numbers without a unit; say what they are with --metric");
  for (const analysis::MetricInfo& info : analysis::kMetrics) {
    const bool needs_span = info.method == analysis::MetricInfo::Method::kPeak;
    if (info.may_be_default && !(has_moment && needs_span) && is_common(info.metric))
      return std::optional<std::string>(info.name);
  }
  return Error("{} and {} have no metric in common: one has {}, and the other {}", before.file,
               after.file, analysis::NameOf(analysis::DefaultMetric(*before.model)),
               analysis::NameOf(analysis::DefaultMetric(*after.model)));
}

std::vector<std::string> FiguresOf(const analysis::Difference& difference, Metric metric) {
  return {SignedAmount(difference.change(), metric),
          difference.IsWithinError()
              ? "within error"
              : ErrorBar({{std::abs(difference.change())}, 0, difference.Error()}, metric),
          Amount(difference.before.value(), metric), Amount(difference.after.value(), metric)};
}

std::string TextOf(const analysis::Comparison& comparison, Metric metric,
                   const ReportLayout& layout, std::vector<analysis::Warning> warnings) {
  const Terminal terminal(STDOUT_FILENO);
  Page page{layout, terminal};
  page.AddGaps(warnings);
  Rows rows{{"change", "", "old", "new"}, FiguresOf(comparison.total, metric)};
  rows.back().emplace_back("in all");
  for (const analysis::SiteDifference& site : First(comparison.sites, layout.rows)) {
    rows.push_back(FiguresOf(site, metric));
    DescribeSite(site, rows);
  }
  page.AddTable(TitleFor(fmt::format("{} by changed site", TitleOf(metric)), layout.rows,
                         comparison.sites.size()),
                rows, "rlrrnf");
  page.AddWarnings(warnings);
  return page.text.substr(1);
}

}  // namespace

Status Diff(const DiffArguments& arguments) {
  Side before(arguments.before);
  Side after(arguments.after);
  for (Side* side : {&before, &after}) {
    if (side == &after && after.file == before.file) {
      after.model = before.model;
      break;
    }
    auto model = capture::ReadCapture(side->file, capture::Detail::kEveryTick,
                                      arguments.selection.interpreter_frames);
    DOWSE_TRY(model.status());
    side->model = std::make_shared<const capture::Model>(*std::move(model));
  }
  SelectionArguments selection = arguments.selection;
  if (!selection.metric) {
    const auto metric = CommonMetric(before, after, before.moment || after.moment || selection.at);
    DOWSE_TRY(metric.status());
    selection.metric = *metric;
  }
  const auto old_profile = before.ProfileOf(selection);
  DOWSE_TRY(old_profile.status());
  const auto new_profile = after.ProfileOf(selection);
  DOWSE_TRY(new_profile.status());

  std::vector<analysis::Warning> warnings;
  for (const auto& [side, profile] :
       {std::pair(&before, &*old_profile), std::pair(&after, &*new_profile)}) {
    for (const analysis::Warning& warning : profile->warnings) {
      const std::string text = fmt::format("{}: {}", side->file, warning.text);
      if (std::ranges::count(warnings, text, &analysis::Warning::text) == 0)
        warnings.push_back({warning.kind, text});
    }
  }
  const analysis::Comparison comparison = analysis::Compare(*old_profile, *new_profile);
  if (const double replaced = comparison.total.replaced.value; std::abs(replaced) >= 0.5)
    warnings.push_back(
        {analysis::Warning::Kind::kDetail,
         fmt::format(
             "The changes allow for {} from before the attach that was freed in between. Old "
             "and new count only recorded blocks.",
             Amount(std::abs(replaced), Metric::kLive))});
  const Metric metric = new_profile->measurement.metric;
  const ReportLayout layout{.rows = RowsFor(arguments.top, arguments.json)};
  if (!arguments.json) return Print(TextOf(comparison, metric, layout, warnings));
  Json json{{"warnings", WarningsAsJson(warnings)},
            {"metric", analysis::NameOf(metric)},
            {"unit", analysis::UnitOf(metric)}};
  json.update(DifferenceAsJson(comparison.total));
  json["sites"] = DifferencesAsJson(comparison.sites, layout.rows);
  return Print(Dump(json));
}

}  // namespace dowse::cli
