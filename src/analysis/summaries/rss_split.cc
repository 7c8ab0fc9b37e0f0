#include "analysis/summaries/rss_split.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace dowse::analysis {
namespace {

using capture::ProcessId;
using capture::proto::Survey;

double Bytes(uint64_t count) { return static_cast<double>(count); }

double MappedIn(const Survey& survey) {
  return std::accumulate(survey.mapping_bytes().begin(), survey.mapping_bytes().end(), 0.0);
}

double TotalOf(const Survey& survey) {
  return MappedIn(survey) + Bytes(survey.allocator() + survey.stacks() + survey.files() +
                                  survey.static_data() + survey.dowse() + survey.rest());
}

std::vector<SiteRow> MappingsIn(const Survey& survey, const capture::Model& model,
                                const Sites& sites, SiteNumbers& numbers) {
  std::map<uint32_t, SiteRow> by_site;
  for (int i = 0; i < survey.mapping_cells_size(); ++i) {
    const capture::StackId stack = model.cells[capture::CellId{survey.mapping_cells(i)}].stack;
    const auto [entry, is_new] = by_site.try_emplace(numbers.Of(stack));
    if (is_new)
      entry->second = {
          PlaceOf(model, sites.SiteOf(stack)), {}, sites.OwnCallerOf(sites.SiteOf(stack))};
    entry->second.figure += {{Bytes(survey.mapping_bytes(i))}};
  }
  std::vector<SiteRow> rows;
  rows.reserve(by_site.size());
  for (auto& [number, row] : by_site) rows.push_back(std::move(row));
  std::ranges::stable_sort(rows, std::greater(),
                           [](const SiteRow& row) { return row.figure.value(); });
  return rows;
}

ResidentSplit SplitOf(const Survey& survey, const Scope& scope, const Sites& sites,
                      SiteNumbers& numbers) {
  const capture::proto::Process& facts = scope.model().processes[ProcessId{survey.process()}].facts;
  const double live = Bytes(std::min(survey.live_heap(), survey.allocator()));
  const double other = Bytes(survey.allocator()) - live;
  const bool sees_all = !facts.was_running() && !facts.was_forked() && !facts.bypasses_hooks() &&
                        facts.unhooked_slots() == 0 &&
                        facts.obstacle() == capture::proto::OBSTACLE_NONE;
  const double interval =
      survey.time_ns() >= facts.sampled_since_ns() ? Bytes(facts.mean_interval()) : 0;
  return {
      survey.time_ns(),
      survey.is_last(),
      TotalOf(survey),
      live,
      std::min(ValueWithError{{live, live * interval}, interval}.Error(), std::max(live, other)),
      Bytes(survey.dowse()),
      {{"live_heap", "live heap", live},
       {"allocator_slack", "allocator slack", sees_all ? other : 0},
       {"unrecorded_heap", "unrecorded heap and slack", sees_all ? 0 : other},
       {"mappings", "own mappings", MappedIn(survey)},
       {"stacks", "thread stacks", Bytes(survey.stacks())},
       {"files", "file-backed pages", Bytes(survey.files())},
       {"static_data", "static data", Bytes(survey.static_data())},
       {"dowse", "dowse itself", Bytes(survey.dowse())},
       {"rest", "the rest", Bytes(survey.rest())}},
      MappingsIn(survey, scope.model(), sites, numbers)};
}

}  // namespace

std::vector<ResidentSummary> SummariseResident(const Scope& scope, const Sites& sites) {
  struct Chosen {
    const Survey* peak = nullptr;
    const Survey* end = nullptr;
    uint64_t highest = 0;
  };
  const capture::Model& model = scope.model();
  const Selection& selection = scope.selection();
  const auto is_selected = [&](const auto& row) {
    return scope.Has(ProcessId{row.process()}) && scope.Has(capture::Tick{row.time_ns()});
  };
  std::map<ProcessId, Chosen> by_process;
  for (const Survey& survey : model.surveys) {
    if (!is_selected(survey)) continue;
    Chosen& chosen = by_process[ProcessId{survey.process()}];
    if (chosen.peak == nullptr || TotalOf(survey) >= TotalOf(*chosen.peak)) chosen.peak = &survey;
    chosen.end = &survey;
    // The kernel's mark covers all of a process's life.
    const capture::proto::Process& facts = model.processes[ProcessId{survey.process()}].facts;
    if (!selection.from_ns && !facts.was_running() && model.start.earlier_parts() == 0)
      chosen.highest = std::max(chosen.highest, survey.highest());
  }
  for (const capture::proto::Resident& resident : model.residents) {
    const auto found = by_process.find(ProcessId{resident.process()});
    if (found != by_process.end() && is_selected(resident))
      found->second.highest = std::max(found->second.highest, resident.bytes());
  }
  SiteNumbers numbers(model, sites);
  std::vector<ResidentSummary> summaries;
  summaries.reserve(by_process.size());
  for (const auto& [process, chosen] : by_process)
    summaries.push_back({process, std::max(Bytes(chosen.highest), TotalOf(*chosen.peak)),
                         SplitOf(*chosen.peak, scope, sites, numbers),
                         SplitOf(*chosen.end, scope, sites, numbers)});
  std::ranges::stable_sort(summaries, std::greater(), &ResidentSummary::highest);
  return summaries;
}

}  // namespace dowse::analysis
