#include <algorithm>
#include <cmath>
#include <span>

#include "analysis/measurement/process_totals.h"
#include "analysis/measurement/surveys.h"
#include "analysis/summaries/function_times.h"
#include "cli/render/json.h"

namespace dowse::cli {
namespace {

using analysis::Metric;
using analysis::Profile;
Json HookedAllocators(const capture::proto::Process& facts) {
  Json rows = Json::array();
  for (const capture::proto::PatchedAllocator& allocator : facts.allocators()) {
    rows.push_back({{"name", allocator.name()},
                    {"module", allocator.module()},
                    {"hooked", allocator.is_hooked()},
                    {"problem", OrNull(allocator.problem())}});
  }
  return rows;
}

Json Processes(const Profile& profile) {
  const capture::Model& model = profile.model();
  const auto totals = analysis::TotalsByProcess(profile.scope);
  std::map<capture::ProcessId, Json> residents;
  for (const auto& summary : analysis::SummariseResident(profile.scope, profile.sites))
    residents[summary.process] = ResidentAsJson(summary);
  Json processes = Json::array();
  for (const capture::ProcessId id : model.processes.ids()) {
    if (!profile.scope.Has(id)) continue;
    const capture::proto::Process& facts = model.processes[id].facts;
    const capture::Counters& counters = totals[id].counters;
    const bool visible = profile.scope.IsVisible(id);
    const auto figure = [&](const capture::Estimate& estimate, Metric metric) {
      return Whole(estimate.value, profile.scope.Knows(metric, id));
    };
    processes.push_back(
        {{"id", facts.id()},
         {"parent", OrNull(facts.parent())},
         {"pid", facts.pid()},
         {"command", capture::CommandLineOf(facts.command())},
         {"title", capture::TitleOf(facts)},
         {"ending", capture::EndingOf(facts)},
         {"start_ns", facts.start_ns()},
         {"end_ns", OrNull(facts.end_ns())},
         {"heap_visible", visible},
         {"allocators", HookedAllocators(facts)},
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

Json ThreadHistory(const Profile& profile) {
  Json rows = Json::array();
  for (const capture::proto::Thread& thread : profile.model().thread_history) {
    if (!profile.scope.Has(capture::ThreadId{thread.id()}) || thread.tid() == 0) continue;
    rows.push_back({{"time_ns", thread.time_ns()},
                    {"process", thread.process()},
                    {"tid", thread.tid()},
                    {"name", thread.name()}});
  }
  return rows;
}

Json Mappings(const Profile& profile) {
  Json rows = Json::array();
  for (const capture::proto::Mapping& mapping : profile.model().mappings) {
    if (!profile.scope.Has(capture::ProcessId{mapping.process()})) continue;
    rows.push_back({{"time_ns", mapping.time_ns()},
                    {"process", mapping.process()},
                    {"start", mapping.start()},
                    {"end", mapping.end()},
                    {"path", profile.model().modules[capture::ModuleId{mapping.module()}].path()}});
  }
  return rows;
}

Json Groups(const Profile& profile, const ReportLayout& layout) {
  if (layout.grouping == analysis::Grouping::kLock)
    return LocksAsJson(profile, profile.measurement, layout.rows);
  if (layout.grouping == analysis::Grouping::kThread &&
      profile.measurement.metric == Metric::kWall && !profile.model().start.has_import())
    return WallThreadsAsJson(profile, layout.rows);
  Json groups = Json::array();
  for (const auto& row :
       analysis::ByGroup(profile.model(), profile.measurement, profile.sites, layout.grouping)) {
    if (groups.size() == layout.rows) break;
    groups.push_back({{"name", row.name},
                      {"pid", OrNull(row.pid)},
                      {"tid", OrNull(row.tid)},
                      {"value", Whole(row.figure.value())},
                      {"error", Whole(row.figure.Error())}});
    if (layout.grouping == analysis::Grouping::kType) groups.back()["blocks"] = Whole(row.blocks);
  }
  return groups;
}

Json Tree(const Profile& profile, const ReportLayout& layout) {
  Json rows = Json::array();
  for (const analysis::TreeRow& row :
       analysis::CallTreeOf(profile, *layout.tree, layout.least_share)) {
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

Json JsonReport(const Profile& profile, const ReportLayout& layout) {
  const analysis::Measurement& measurement = profile.measurement;
  const bool is_known = profile.scope.Knows(measurement.metric);
  const bool is_time = analysis::IsTime(measurement.metric);
  Json report{
      {"complete", profile.model().integrity == capture::Integrity::kComplete},
      {"exact", !is_time && profile.scope.IsExact() &&
                    !profile.WarnsOf(analysis::Warning::Subject::kUnseenHeap)},
      {"warnings", WarningsAsJson(profile.warnings)},
      {"metric", analysis::NameOf(measurement.metric)},
      {"unit", analysis::UnitOf(measurement.metric)},
      {"total", Whole(measurement.total.value(), is_known)},
      {"error", Whole(measurement.total.Error(), is_known)},
      {"with_cut_stack", Whole(profile.gaps.cut, is_known)},
      {"without_symbols", Whole(profile.gaps.unnamed, is_known)},
      {"not_sampled", Whole(profile.gaps.unsampled, is_known)},
      {"at_ns", measurement.moment_ns && is_known ? Json(*measurement.moment_ns) : Json()},
      {"duration_ns", profile.model().duration_ns},
      {"monotonic_start_ns", profile.model().start.monotonic_ns()},
      {"processes", Processes(profile)},
      {"sites", is_time && !analysis::IsOfLocks(measurement.metric)
                    ? SitesAsJson(analysis::ByFunction(profile.model(), measurement, profile.sites),
                                  layout.rows)
                    : SitesAsJson(analysis::BySite(profile.model(), measurement, profile.sites),
                                  layout.rows)}};
  if (measurement.metric == Metric::kWall && !profile.model().start.has_import())
    report["states"] = WallSitesAsJson(profile, layout.rows);
  if (profile.model().start.watches_locks()) report["hangs"] = HangsAsJson(profile);
  const auto footprint = analysis::HighestFootprint(profile.scope);
  report["footprint_bytes"] = footprint ? Whole(footprint->bytes) : Json();
  if (analysis::IsOfMappings(measurement.metric))
    report["most_mapped_bytes"] =
        Whole(analysis::MeasureMostMapped(profile.scope).total.value(), is_known);
  report["imported_from"] = OrNull(profile.model().start.import().format());
  if (profile.model().start.has_snapshot())
    report["snapshot"] = SnapshotAsJson(profile, layout.rows);
  report["guardrail"] = OrNull(profile.model().end.guardrail());
  report["part"] = uint64_t{profile.model().start.earlier_parts()} + 1;
  report["dumps"] = Json::array();
  for (const capture::proto::Dump& dump : profile.model().dumps)
    report["dumps"].push_back({{"name", dump.name()}, {"time_ns", dump.time_ns()}});
  report["heaps"] = Json::array({"malloc"});
  for (const capture::HeapId id : profile.model().heaps.ids())
    report["heaps"].push_back(profile.model().heaps[id]);
  AddEventSummary(report, profile.scope);
  if (layout.lists_events) {
    report["events"] = EventList(profile.scope);
    report["thread_names"] = ThreadHistory(profile);
    report["mappings"] = Mappings(profile);
  }
  if (layout.grouping != analysis::Grouping::kSite) report["groups"] = Groups(profile, layout);
  if (layout.has_histograms) {
    const auto buckets = profile.scope.Histograms();
    report["sizes"] = Histogram(std::span(buckets).first(capture::kFirstLifetimeBucket));
    report["lifetimes_ns"] = Histogram(std::span(buckets).subspan(capture::kFirstLifetimeBucket));
  }
  if (layout.tree) report["tree"] = Tree(profile, layout);
  report["kills"] = KillsAsJson(profile.scope, layout.rows);
  return report;
}

}  // namespace dowse::cli
