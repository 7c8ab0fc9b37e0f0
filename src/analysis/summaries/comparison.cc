#include "analysis/summaries/comparison.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/summaries/breakdown.h"
#include "analysis/summaries/changed_line.h"
#include "analysis/summaries/function_times.h"
#include "base/text.h"

namespace dowse::analysis {
namespace {

std::vector<SiteRow> RowsOf(const Profile& profile) {
  if (!IsTime(profile.measurement.metric) || IsOfLocks(profile.measurement.metric))
    return BySite(profile.model(), profile.measurement, profile.sites);
  std::vector<SiteRow> rows;
  for (FunctionRow& row : ByFunction(profile.model(), profile.measurement, profile.sites))
    rows.push_back({std::move(row.place), row.figure, std::move(row.caller)});
  return rows;
}

// Variances add up, whichever way the values go.
capture::Estimate Signed(const capture::Estimate& estimate, double sign) {
  return {sign * estimate.value, estimate.variance};
}

struct Lines {
  Difference difference;
  std::vector<SiteRow> before;
  std::vector<SiteRow> after;
  std::optional<SiteRow> freeing;  // For a function that only frees old memory.
};

Measurement ReplacedIn(const Profile& profile) {
  // No scope has the replaced bytes of mappings, which leaves them empty for other metrics.
  return MeasureReplaced(profile.measurement.metric == Metric::kLive ? profile.scope
                                                                     : profile.scope.ForMappings());
}

// A site that is missing from a sampled profile may still have been there.
ValueWithError NothingIn(const Profile& profile) {
  const Metric metric = profile.measurement.metric;
  if (IsTime(metric)) return {{}, static_cast<double>(SamplingPeriodOf(profile.model(), metric))};
  return {{}, profile.measurement.total.unseen_weight};
}

class SiteMatcher {
 public:
  void Learn(const capture::Model& model, const std::vector<SiteRow>& rows) {
    std::map<std::string, std::string_view> files;
    for (const SiteRow& row : rows) {
      const std::string_view file = BaseName(row.place.file);
      const auto entry = files.try_emplace(LastingNameOf(row.place.function), file).first;
      if (entry->second != file && !file.empty() && !entry->second.empty())
        ambiguous_.insert(entry->first);
    }
    for (const capture::ModuleId id : model.modules.ids())
      builds_[std::string(BaseName(model.modules[id].path()))].insert(model.modules[id].build_id());
  }

  std::pair<std::string, std::string> KeyOf(Place& place) {
    const std::string library(BaseName(place.library));
    if (!place.is_named && !library.empty() && builds_[library].size() > 1)
      place.function = fmt::format("[{}, without symbols]", library);
    std::string name = LastingNameOf(place.function);
    return {name, ambiguous_.contains(name) ? std::string(BaseName(place.file)) : ""};
  }

  bool WasRebuilt(const Place& place) {
    const std::set<std::string>& builds = builds_[std::string(BaseName(place.library))];
    return builds.size() != 1 || builds.contains("");
  }

 private:
  std::set<std::string> ambiguous_;
  std::map<std::string, std::set<std::string>> builds_;
};

}  // namespace

std::string LastingNameOf(const std::string& function) {
  static const RE2 kCopies(
      R"(( \[clone [^\]]*\]|\.(cold|part|isra|constprop|llvm|lto_priv)(\.\d+)?|::h[0-9a-f]{16})+$)");
  std::string name = function;
  RE2::Replace(&name, kCopies, "");
  // A lambda's number changes when another is added before it.
  static const RE2 kLambdas(
      R"(\{(?:lambda(?:\([^{}]*\))?|unnamed type|closure(?:_env)?)#\d+\}|\$_\d+|\{\{closure\}\}(?:#\d+)?)");
  RE2::GlobalReplace(&name, kLambdas, "{lambda}");
  static const RE2 kNumber(R"(#\d+$)");
  RE2::Replace(&name, kNumber, "");
  return name;
}

Comparison Compare(const Profile& before, const Profile& after) {
  std::vector<SiteRow> old_rows = RowsOf(before);
  std::vector<SiteRow> new_rows = RowsOf(after);
  SiteMatcher matcher;
  matcher.Learn(before.model(), old_rows);
  matcher.Learn(after.model(), new_rows);
  std::map<std::pair<std::string, std::string>, Lines> by_key;
  const auto add = [&](std::vector<SiteRow>& rows, ValueWithError Difference::*side,
                       std::vector<SiteRow> Lines::*kept) {
    for (SiteRow& row : rows) {
      Lines& lines = by_key[matcher.KeyOf(row.place)];
      lines.difference.*side += row.figure;
      (lines.*kept).push_back(std::move(row));
    }
  };
  add(new_rows, &Difference::after, &Lines::after);
  add(old_rows, &Difference::before, &Lines::before);
  Comparison comparison{{before.measurement.total, after.measurement.total}};
  for (const auto& [profile, sign] : {std::pair(&after, 1.0), std::pair(&before, -1.0)}) {
    const Measurement replaced = ReplacedIn(*profile);
    comparison.total.replaced += Signed(replaced.total.estimate, sign);
    for (SiteRow& row : BySite(profile->model(), replaced, profile->sites)) {
      Lines& lines = by_key[matcher.KeyOf(row.place)];
      lines.difference.replaced += Signed(row.figure.estimate, sign);
      // A line that only replaces old blocks has not changed.
      for (SiteRow& line : sign > 0 ? lines.after : lines.before)
        line.figure.estimate.value -= line.place.line == row.place.line ? row.figure.value() : 0;
      if (!lines.freeing) lines.freeing = std::move(row);
    }
  }
  for (auto& [key, lines] : by_key) {
    Difference& site = lines.difference;
    if (site.before.value() == 0) site.before = NothingIn(before);
    if (site.after.value() == 0) site.after = NothingIn(after);
    if (std::abs(site.change()) < 0.5) continue;
    if (lines.before.empty() && lines.after.empty())
      lines.after = {lines.freeing.value_or(SiteRow{})};
    const bool may_have_moved = &before.model() != &after.model() && !lines.after.empty() &&
                                matcher.WasRebuilt(lines.after[0].place);
    SiteRow line = MostChangedLine(std::move(lines.before), std::move(lines.after), site.change(),
                                   may_have_moved);
    comparison.sites.push_back({site, std::move(line.place), std::move(line.caller)});
  }
  std::ranges::stable_sort(comparison.sites, std::greater(), [](const SiteDifference& site) {
    // What is left of a large turnover is noise, and must not come before a real change.
    return std::pair(site.replaced.value == 0 || !site.IsWithinError(), std::abs(site.change()));
  });
  return comparison;
}

}  // namespace dowse::analysis
