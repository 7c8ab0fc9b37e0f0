// Reports as JSON. Scripts rely on these keys, so none may go or change its meaning.
#pragma once

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>

#include "analysis/summaries/comparison.h"
#include "analysis/summaries/rss_split.h"
#include "analysis/verdicts/verdicts.h"
#include "cli/render/reports.h"

namespace dowse::cli {

using Json = nlohmann::ordered_json;

inline Json Whole(double value, bool is_known = true) {
  return is_known ? Json(std::llround(std::clamp(value, 0.0, 9e18))) : Json();
}

template <typename T>
Json OrNull(const T& value) {
  return value == T{} ? Json() : Json(value);
}

inline std::string Dump(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

inline Json PlaceAsJson(const analysis::Place& place) {
  return {{"function", place.function},
          {"file", OrNull(place.file)},
          {"line", OrNull(place.line)},
          {"library", OrNull(place.library)}};
}

template <typename Row>
Json SiteAsJson(const Row& row) {
  Json site = PlaceAsJson(row.place);
  if (row.caller) (site["caller"] = PlaceAsJson(*row.caller))["share"] = row.caller->share;
  return site;
}

template <typename Row>
Json SitesAsJson(const std::vector<Row>& rows, size_t limit) {
  Json sites = Json::array();
  for (const Row& row : First(rows, limit)) {
    Json& site = sites.emplace_back(SiteAsJson(row));
    site["value"] = Whole(row.figure.value());
    site["error"] = Whole(row.figure.Error());
    if constexpr (requires { row.total; }) site["total"] = Whole(row.total.value());
  }
  return sites;
}

inline Json WarningsAsJson(const std::vector<analysis::Warning>& warnings) {
  Json texts = Json::array();
  for (const analysis::Warning& warning : warnings) texts.push_back(warning.text);
  return texts;
}

Json JsonReport(const analysis::Profile& profile, const ReportLayout& layout);

// Adds `marks`, `counters`, `logs`, `metadata` and `files`.
void AddEventSummary(Json& report, const analysis::Scope& scope);
Json EventList(const analysis::Scope& scope);

Json WallSitesAsJson(const analysis::Profile& profile, size_t limit);
Json WallThreadsAsJson(const analysis::Profile& profile, size_t limit);
Json LocksAsJson(const analysis::Profile& profile, const analysis::Measurement& measured,
                 size_t limit);
Json HangsAsJson(const analysis::Profile& profile);

Json ResidentAsJson(const analysis::ResidentSummary& summary);
Json SnapshotAsJson(const analysis::Profile& profile, size_t limit);
Json KillsAsJson(const analysis::Scope& scope, size_t limit);
Json VerdictsAsJson(const analysis::Verdicts& verdicts, const capture::Model& model, size_t limit);
Json DifferenceAsJson(const analysis::Difference& difference);
Json DifferencesAsJson(const std::vector<analysis::SiteDifference>& sites, size_t limit);

}  // namespace dowse::cli
