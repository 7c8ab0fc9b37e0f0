#include "analysis/summaries/comparison.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/summaries/breakdown.h"
#include "analysis/summaries/changed_line.h"
#include "analysis/summaries/function_times.h"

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

Profile PassingOver(const std::set<std::string>& wrappers, Profile profile) {
  Selection selection = profile.scope.selection();
  selection.wrappers = wrappers;
  profile.sites = Sites::Of(profile.model(), selection, IsTime(selection.metric)).value();
  return profile;
}

Comparison CompareSites(const Profile& before, const Profile& after) {
  std::vector<SiteRow> old_rows = RowsOf(before);
  std::vector<SiteRow> new_rows = RowsOf(after);
  const Matching matching(before.model(), after.model());
  std::map<std::string, Lines> by_key;
  const auto lines_of = [&](SiteRow& row) -> Lines& {
    Lines& lines = by_key[matching.KeyOf(row.place)];
    row.place.function = matching.NameOf(row.place);
    return lines;
  };
  const auto add = [&](std::vector<SiteRow>& rows, ValueWithError Difference::*side,
                       std::vector<SiteRow> Lines::*kept) {
    for (SiteRow& row : rows) {
      Lines& lines = lines_of(row);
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
      Lines& lines = lines_of(row);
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
    const bool may_have_moved = !lines.after.empty() && matching.WasRebuilt(lines.after[0].place);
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

}  // namespace

Comparison Compare(const Profile& before, const Profile& after) {
  if (before.sites.wrappers() != after.sites.wrappers()) {
    const std::set<std::string> wrappers = CommonWrappers(before.sites, after.sites);
    return CompareSites(PassingOver(wrappers, before), PassingOver(wrappers, after));
  }
  return CompareSites(before, after);
}

}  // namespace dowse::analysis
