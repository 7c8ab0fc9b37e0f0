// RSS, kills, verdicts and differences as JSON.
#include "analysis/summaries/killed_processes.h"
#include "analysis/summaries/retained.h"
#include "cli/render/json.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

Json SplitAsJson(const analysis::ResidentSplit& split) {
  Json json{{"time_ns", split.time_ns}, {"total", Whole(split.total)}};
  for (const analysis::ResidentPart& part : split.parts) json[part.key] = Whole(part.bytes);
  json["derived"] = split.is_derived;
  json["live_heap_error"] = Whole(split.heap_error);
  json["mapping_sites"] = SitesAsJson(split.mappings, SIZE_MAX);
  return json;
}

Json FindingAsJson(const analysis::Finding& finding, const capture::Model& model,
                   bool was_scanned) {
  Json site = SiteAsJson(finding);
  const bool knows_losses = was_scanned && !finding.is_mapping;
  site.update({{"verdict", analysis::kVerdictNames.at(IndexOf(finding.verdict))},
               {"bytes", Whole(finding.bytes().value())},
               {"error", Whole(finding.bytes().Error())},
               {"is_mapping", finding.is_mapping},
               {"held_bytes", Whole(finding.held.value())},
               {"holder", OrNull(finding.holder)},
               {"replaced_bytes", Whole(finding.replaced.value)},
               {"lost_bytes", Whole(finding.lost.value(), knows_losses)},
               {"indirectly_lost_bytes", Whole(finding.indirectly_lost, knows_losses)},
               {"lost_blocks", Whole(finding.lost_blocks, knows_losses)},
               {"free_may_have_escaped", finding.free_may_have_escaped},
               {"bytes_per_second", finding.growth ? Json(finding.bytes_per_second) : Json()},
               {"suspect", finding.IsSuspect()},
               {"evidence", EvidenceFor(finding)},
               {"history", finding.shape}});
  if (finding.verdict == analysis::Verdict::kStable) return site;
  site["stack"] = Json::array();
  for (const analysis::Call call : analysis::CallsFrom(model, finding.call))
    site["stack"].push_back(PlaceAsJson(analysis::PlaceOf(model, call)));
  return site;
}

Json ArenaAsJson(const capture::proto::Snapshot::Arena& arena) {
  Json sizes = Json::array();
  for (int bits = 1; bits < std::min(arena.free_by_size_size(), 64); ++bits) {
    const uint64_t limit = uint64_t{1} << bits;
    if (arena.free_by_size(bits) != 0)
      sizes.push_back(
          {{"from", limit / 2}, {"to", limit - 1}, {"bytes", arena.free_by_size(bits)}});
  }
  return {{"in_use_bytes", arena.in_use()},
          {"cached_bytes", arena.cached()},
          {"free_bytes", arena.free()},
          {"returnable_bytes", arena.returnable()},
          {"free_by_size", sizes}};
}

}  // namespace

Json SnapshotAsJson(const analysis::Profile& profile, size_t limit) {
  const capture::proto::Snapshot& facts = profile.model().start.snapshot();
  Json json = ArenaAsJson(analysis::TotalOf(facts));
  json.update({{"core", OrNull(facts.core())},
               {"pause_ns", facts.pause_ns()},
               {"allocators", Json::array()},
               {"other_allocator", OrNull(facts.other_allocator())},
               {"untouched_bytes", facts.untouched_bytes()},
               {"rss", Json()},
               {"arenas", Json::array()},
               {"holders", Json::array()}});
  for (const std::string& name : facts.allocators()) json["allocators"].push_back(name);
  for (const auto& arena : facts.arenas())
    json["arenas"].emplace_back(ArenaAsJson(arena))["name"] = arena.name();
  for (const analysis::ResidentShare& share : analysis::ResidentSharesOf(facts)) {
    if (facts.has_resident()) json["rss"][share.key] = share.bytes;
  }
  const std::vector<analysis::Retainer> tree = analysis::RetainersOf(profile);
  for (const uint32_t root : First(tree[0].children, limit))
    json["holders"].push_back({{"name", tree[root].name}, {"bytes", Whole(tree[root].retained)}});
  return json;
}

Json ResidentAsJson(const analysis::ResidentSummary& summary) {
  return {{"highest", Whole(summary.highest)},
          {"heap_share", summary.peak.HeapShare()},
          {"peak", SplitAsJson(summary.peak)},
          {"later", summary.later ? SplitAsJson(*summary.later) : Json()},
          {"end", SplitAsJson(summary.end)},
          {"end_is_earlier", !summary.end.is_last}};
}

Json KillsAsJson(const analysis::Scope& scope, size_t limit) {
  Json kills = Json::array();
  for (const analysis::Kill& kill : analysis::NotableKills(scope)) {
    const capture::proto::Process& facts = scope.model().processes[kill.process].facts;
    Json& json = kills.emplace_back(Json{{"process", facts.id()},
                                         {"cause", CauseOfKill(facts)},
                                         {"memory_limit", OrNull(facts.memory_limit())},
                                         {"rss", OrNull(kill.resident_bytes.value_or(0))},
                                         {"window_ns", kill.window_ns}});
    for (const analysis::LastMoments& memory : kill.memories)
      json[std::string(analysis::NameOf(memory.metric))] = {
          {"total", Whole(memory.held.value())},
          {"sites", SitesAsJson(memory.holders, limit)},
          {"growing", DifferencesAsJson(memory.risers, limit)}};
  }
  return kills;
}

Json VerdictsAsJson(const analysis::Verdicts& verdicts, const capture::Model& model, size_t limit) {
  Json json{{"complete", model.integrity == capture::Integrity::kComplete},
            {"warnings", WarningsAsJson(verdicts.warnings)},
            {"lost_bytes", verdicts.lost ? Whole(verdicts.lost->value()) : Json()},
            {"lost_blocks", Whole(verdicts.lost_blocks, verdicts.lost.has_value())},
            {"suppressed_bytes", Whole(verdicts.suppressed_bytes)},
            {"scans", Json::array()},
            {"sites", Json::array()}};
  uint32_t last_process = 0;
  for (const capture::proto::Scan& scan : model.scans) {
    if (std::exchange(last_process, scan.process()) == scan.process()) continue;
    json["scans"].push_back({{"process", scan.process()},
                             {"failure", OrNull(scan.failure())},
                             {"whole", scan.is_whole()},
                             {"scanned_bytes", scan.scanned_bytes()},
                             {"duration_ns", scan.duration_ns()}});
  }
  for (const analysis::Finding& finding : First(verdicts.findings, limit))
    json["sites"].push_back(FindingAsJson(finding, model, verdicts.lost.has_value()));
  return json;
}

Json DifferenceAsJson(const analysis::Difference& difference) {
  return {{"old", Whole(difference.before.value())},
          {"new", Whole(difference.after.value())},
          {"change", std::llround(std::clamp(difference.change(), -9e18, 9e18))},
          {"replaced", std::llround(std::clamp(difference.replaced.value, -9e18, 9e18))},
          {"error", Whole(difference.Error())},
          {"within_error", difference.IsWithinError()}};
}

Json DifferencesAsJson(const std::vector<analysis::SiteDifference>& sites, size_t limit) {
  Json rows = Json::array();
  for (const analysis::SiteDifference& site : First(sites, limit))
    rows.emplace_back(SiteAsJson(site)).update(DifferenceAsJson(site));
  return rows;
}

}  // namespace dowse::cli
