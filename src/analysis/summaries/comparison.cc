#include "analysis/summaries/comparison.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/summaries/breakdown.h"
#include "analysis/summaries/function_times.h"
#include "base/text.h"

namespace dowse::analysis {
namespace {

std::vector<SiteRow> RowsOf(const Profile& profile) {
  if (!IsTime(profile.measurement.metric))
    return BySite(profile.model(), profile.measurement, profile.sites);
  std::vector<SiteRow> rows;
  for (FunctionRow& row : ByFunction(profile.model(), profile.measurement, profile.sites))
    rows.push_back({std::move(row.place), row.figure, std::move(row.caller)});
  return rows;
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
  return name;
}

Comparison Compare(const Profile& before, const Profile& after) {
  std::vector<SiteRow> old_rows = RowsOf(before);
  std::vector<SiteRow> new_rows = RowsOf(after);
  SiteMatcher matcher;
  matcher.Learn(before.model(), old_rows);
  matcher.Learn(after.model(), new_rows);
  std::map<std::pair<std::string, std::string>, SiteDifference> by_key;
  const auto add = [&](std::vector<SiteRow>& rows, ValueWithError Difference::*side) {
    for (SiteRow& row : rows) {
      const auto [entry, is_new] = by_key.try_emplace(matcher.KeyOf(row.place));
      if (is_new) entry->second = {{}, std::move(row.place), std::move(row.caller)};
      entry->second.*side += row.figure;
    }
  };
  add(new_rows, &Difference::after);
  add(old_rows, &Difference::before);
  Comparison comparison{{before.measurement.total, after.measurement.total}};
  for (auto& [key, site] : by_key) {
    if (site.before.value() == 0) site.before = NothingIn(before);
    if (site.after.value() == 0) site.after = NothingIn(after);
    if (std::abs(site.change()) >= 0.5) comparison.sites.push_back(std::move(site));
  }
  std::ranges::stable_sort(comparison.sites, std::greater(),
                           [](const SiteDifference& site) { return std::abs(site.change()); });
  return comparison;
}

}  // namespace dowse::analysis
