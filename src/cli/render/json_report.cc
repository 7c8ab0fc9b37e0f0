#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>

#include "analysis/process_totals.h"
#include "cli/render/reports.h"

namespace dowse::cli {
namespace {

using analysis::Answer;
using Json = nlohmann::ordered_json;

Json Whole(double value, bool is_known = true) {
  return is_known ? Json(std::llround(std::clamp(value, 0.0, 9e18))) : Json();
}

template <typename T>
Json OrNull(const T& value) {
  return value == T{} ? Json() : Json(value);
}

Json Processes(const Answer& answer) {
  const capture::Model& model = answer.model();
  const auto totals = analysis::TotalsByProcess(model);
  Json processes = Json::array();
  for (const capture::ProcessId id : model.processes.ids()) {
    if (!answer.scope.Has(id)) continue;
    const capture::proto::Process& facts = model.processes[id].facts;
    const capture::Counters& counters = totals[id].counters;
    const bool visible = answer.scope.IsVisible(id);
    processes.push_back(
        {{"id", facts.id()},
         {"parent", OrNull(facts.parent())},
         {"pid", facts.pid()},
         {"command", capture::CommandLineOf(facts.command())},
         {"ending", capture::EndingOf(facts)},
         {"start_ns", facts.start_ns()},
         {"end_ns", OrNull(facts.end_ns())},
         {"heap_visible", visible},
         {"allocated_bytes", Whole(counters.allocated.value, visible)},
         {"allocations", Whole(counters.allocations.value, visible)},
         {"temporary_allocations", Whole(counters.temporary.value, visible)},
         {"peak_bytes", Whole(totals[id].peak().value, visible)},
         {"live_bytes", Whole(counters.live.value, visible)},
         {"mean_interval", visible ? Json(facts.mean_interval()) : Json()},
         {"dropped_records", facts.dropped_records()},
         {"buffer_overran", facts.dropped_records() != 0 ||
                                facts.interruption() == capture::proto::INTERRUPTION_RING_FULL},
         {"buffer_corrupt", facts.interruption() == capture::proto::INTERRUPTION_CORRUPT},
         {"ended_early", facts.interruption() != capture::proto::INTERRUPTION_NONE}});
  }
  return processes;
}

Json PlaceAsJson(const analysis::Place& place) {
  return {{"function", place.function},
          {"file", OrNull(place.file)},
          {"line", OrNull(place.line)},
          {"library", OrNull(place.library)}};
}

Json Sites(const Answer& answer, size_t limit) {
  Json sites = Json::array();
  for (const analysis::SiteRow& row :
       analysis::BySite(answer.model(), answer.measurement, answer.sites)) {
    if (sites.size() == limit) break;
    Json& site = sites.emplace_back(PlaceAsJson(row.place));
    site["value"] = Whole(row.figure.value());
    site["error"] = Whole(row.figure.Error());
    if (row.caller) site["caller"] = PlaceAsJson(*row.caller);
  }
  return sites;
}

Json Groups(const Answer& answer, const ReportLayout& layout) {
  Json groups = Json::array();
  for (const auto& row :
       analysis::ByGroup(answer.model(), answer.measurement, answer.sites, layout.grouping)) {
    if (groups.size() == layout.rows) break;
    groups.push_back({{"name", row.name},
                      {"pid", OrNull(row.pid)},
                      {"tid", OrNull(row.tid)},
                      {"value", Whole(row.figure.value())},
                      {"error", Whole(row.figure.Error())}});
  }
  return groups;
}

Json Histogram(std::span<const int64_t> buckets) {
  Json rows = Json::array();
  for (size_t bits = 0; bits < buckets.size(); ++bits) {
    const uint64_t limit = uint64_t{1} << bits;
    if (buckets[bits] > 0)
      rows.push_back({{"from", limit / 2}, {"to", limit - 1}, {"blocks", buckets[bits]}});
  }
  return rows;
}

}  // namespace

std::string JsonReport(const Answer& answer, const ReportLayout& layout) {
  const analysis::Measurement& measurement = answer.measurement;
  const bool is_known = answer.scope.IsVisible();
  Json warnings = Json::array();
  for (const analysis::Warning& warning : answer.warnings) warnings.push_back(warning.text);
  Json report{{"complete", answer.model().integrity == capture::Integrity::kComplete},
              {"exact", answer.scope.IsExact()},
              {"warnings", warnings},
              {"metric", analysis::NameOf(measurement.metric)},
              {"unit", analysis::CountsBytes(measurement.metric) ? "bytes" : "count"},
              {"total", Whole(measurement.total.value(), is_known)},
              {"error", Whole(measurement.total.Error(), is_known)},
              {"with_cut_stack", Whole(answer.gaps.cut, is_known)},
              {"without_symbols", Whole(answer.gaps.unnamed, is_known)},
              {"at_ns", measurement.moment_ns && is_known ? Json(*measurement.moment_ns) : Json()},
              {"duration_ns", answer.model().duration_ns},
              {"processes", Processes(answer)},
              {"sites", Sites(answer, layout.rows)}};
  if (layout.grouping != analysis::Grouping::kSite) report["groups"] = Groups(answer, layout);
  if (layout.has_histograms) {
    const auto buckets = answer.scope.Histograms();
    report["sizes"] = Histogram(std::span(buckets).first(capture::kFirstLifetimeBucket));
    report["lifetimes_ns"] = Histogram(std::span(buckets).subspan(capture::kFirstLifetimeBucket));
  }
  return report.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace dowse::cli
