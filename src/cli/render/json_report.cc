#include <algorithm>
#include <cmath>
#include <span>

#include "analysis/functions.h"
#include "analysis/process_totals.h"
#include "cli/render/json.h"

namespace dowse::cli {
namespace {

using analysis::Answer;
using analysis::Metric;
Json Processes(const Answer& answer) {
  const capture::Model& model = answer.model();
  const auto totals = analysis::TotalsByProcess(answer.scope);
  std::map<capture::ProcessId, Json> residents;
  for (const auto& summary : analysis::SummariseResident(answer.scope, answer.sites))
    residents[summary.process] = ResidentAsJson(summary);
  Json processes = Json::array();
  for (const capture::ProcessId id : model.processes.ids()) {
    if (!answer.scope.Has(id)) continue;
    const capture::proto::Process& facts = model.processes[id].facts;
    const capture::Counters& counters = totals[id].counters;
    const bool visible = answer.scope.IsVisible(id);
    const auto figure = [&](const capture::Estimate& estimate, Metric metric) {
      return Whole(estimate.value, answer.scope.Knows(metric, id));
    };
    processes.push_back(
        {{"id", facts.id()},
         {"parent", OrNull(facts.parent())},
         {"pid", facts.pid()},
         {"command", capture::CommandLineOf(facts.command())},
         {"ending", capture::EndingOf(facts)},
         {"start_ns", facts.start_ns()},
         {"end_ns", OrNull(facts.end_ns())},
         {"heap_visible", visible},
         {"allocated_bytes", figure(counters.allocated, Metric::kAllocated)},
         {"allocations", figure(counters.allocations, Metric::kAllocations)},
         {"temporary_allocations", figure(counters.temporary, Metric::kTemporary)},
         {"peak_bytes", figure(totals[id].peak(), Metric::kPeak)},
         {"live_bytes", figure(counters.live, Metric::kLive)},
         {"mean_interval", visible ? Json(facts.mean_interval()) : Json()},
         {"cpu_ns", figure(totals[id].time.cpu, Metric::kCpu)},
         {"wall_ns",
          figure(analysis::TimeIn(model, totals[id].time, Metric::kWall), Metric::kWall)},
         {"rss", residents[id]},
         {"oom_killed",
          facts.oom() == capture::proto::OOM_UNKNOWN && model.processes[id].WasKilled()
              ? Json()
              : Json(facts.oom() == capture::proto::OOM_COUNTED)},
         {"held_before_attach_bytes",
          Whole(static_cast<double>(facts.held_bytes()), facts.was_running())},
         {"attach_error", OrNull(facts.attach_error())},
         {"already_recorded", facts.obstacle() == capture::proto::OBSTACLE_ALREADY_RECORDED},
         {"flawed_events", facts.flawed_events()},
         {"unmatched_frees", facts.unmatched_frees()},
         {"dropped_records", facts.dropped_records()},
         {"buffer_overran", facts.dropped_records() != 0 ||
                                facts.interruption() == capture::proto::INTERRUPTION_RING_FULL},
         {"buffer_corrupt", facts.interruption() == capture::proto::INTERRUPTION_CORRUPT},
         {"ended_early", facts.interruption() != capture::proto::INTERRUPTION_NONE}});
  }
  return processes;
}

Json ThreadHistory(const Answer& answer) {
  Json rows = Json::array();
  for (const capture::proto::Thread& thread : answer.model().thread_history) {
    if (!answer.scope.Has(capture::ThreadId{thread.id()}) || thread.tid() == 0) continue;
    rows.push_back({{"time_ns", thread.time_ns()},
                    {"process", thread.process()},
                    {"tid", thread.tid()},
                    {"name", thread.name()}});
  }
  return rows;
}

Json Mappings(const Answer& answer) {
  Json rows = Json::array();
  for (const capture::proto::Mapping& mapping : answer.model().mappings) {
    if (!answer.scope.Has(capture::ProcessId{mapping.process()})) continue;
    rows.push_back({{"time_ns", mapping.time_ns()},
                    {"process", mapping.process()},
                    {"start", mapping.start()},
                    {"end", mapping.end()},
                    {"path", answer.model().modules[capture::ModuleId{mapping.module()}].path()}});
  }
  return rows;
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

Json Tree(const Answer& answer, const ReportLayout& layout) {
  Json rows = Json::array();
  for (const analysis::TreeRow& row :
       analysis::CallTreeOf(answer, *layout.tree, layout.least_share)) {
    rows.emplace_back(PlaceAsJson(row.place))
        .update({{"depth", row.depth},
                 {"value", Whole(row.figure.value())},
                 {"error", Whole(row.figure.Error())}});
  }
  return rows;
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

Json JsonReport(const Answer& answer, const ReportLayout& layout) {
  const analysis::Measurement& measurement = answer.measurement;
  const bool is_known = answer.scope.Knows(measurement.metric);
  const bool is_time = analysis::IsTime(measurement.metric);
  Json report{
      {"complete", answer.model().integrity == capture::Integrity::kComplete},
      {"exact", !is_time && answer.scope.IsExact()},
      {"warnings", WarningsAsJson(answer.warnings)},
      {"metric", analysis::NameOf(measurement.metric)},
      {"unit", analysis::UnitOf(measurement.metric)},
      {"total", Whole(measurement.total.value(), is_known)},
      {"error", Whole(measurement.total.Error(), is_known)},
      {"with_cut_stack", Whole(answer.gaps.cut, is_known)},
      {"without_symbols", Whole(answer.gaps.unnamed, is_known)},
      {"not_sampled", Whole(answer.gaps.unsampled, is_known)},
      {"at_ns", measurement.moment_ns && is_known ? Json(*measurement.moment_ns) : Json()},
      {"duration_ns", answer.model().duration_ns},
      {"monotonic_start_ns", answer.model().start.monotonic_ns()},
      {"processes", Processes(answer)},
      {"sites", is_time
                    ? SitesAsJson(analysis::ByFunction(answer.model(), measurement, answer.sites),
                                  layout.rows)
                    : SitesAsJson(analysis::BySite(answer.model(), measurement, answer.sites),
                                  layout.rows)}};
  report["imported_from"] = OrNull(answer.model().start.import().format());
  report["guardrail"] = OrNull(answer.model().end.guardrail());
  report["part"] = uint64_t{answer.model().start.earlier_parts()} + 1;
  report["dumps"] = Json::array();
  for (const capture::proto::Dump& dump : answer.model().dumps)
    report["dumps"].push_back({{"name", dump.name()}, {"time_ns", dump.time_ns()}});
  report["heaps"] = Json::array({"malloc"});
  for (const capture::HeapId id : answer.model().heaps.ids())
    report["heaps"].push_back(answer.model().heaps[id]);
  AddEventSummary(report, answer.scope);
  if (layout.lists_events) {
    report["events"] = EventList(answer.scope);
    report["thread_names"] = ThreadHistory(answer);
    report["mappings"] = Mappings(answer);
  }
  if (layout.grouping != analysis::Grouping::kSite) report["groups"] = Groups(answer, layout);
  if (layout.has_histograms) {
    const auto buckets = answer.scope.Histograms();
    report["sizes"] = Histogram(std::span(buckets).first(capture::kFirstLifetimeBucket));
    report["lifetimes_ns"] = Histogram(std::span(buckets).subspan(capture::kFirstLifetimeBucket));
  }
  if (layout.tree) report["tree"] = Tree(answer, layout);
  report["kills"] = KillsAsJson(answer.scope, layout.rows);
  return report;
}

}  // namespace dowse::cli
