#include "analysis/verdicts/resident_mappings.h"

#include <algorithm>
#include <span>

#include "analysis/measurement/process_totals.h"
#include "capture/columns.h"

namespace dowse::analysis {
namespace {

using capture::ProcessId;

// Surveys are few. Between two, the site's mapped bytes give the shape if they can account for the
// change. Otherwise it is a step.
Series WithShapeOf(const Series& mapped, const Series& surveyed) {
  Series resident;
  Level from;
  auto next = mapped.begin();
  for (const Level& to : surveyed) {
    const double mapped_from = LevelAt(mapped, from.time_ns).live.value;
    const double mapped_change = LevelAt(mapped, to.time_ns).live.value - mapped_from;
    const double change = to.live.value - from.live.value;
    const double share = mapped_change != 0 ? change / mapped_change : 0;
    for (; next != mapped.end() && next->time_ns < to.time_ns; ++next) {
      if (share <= 0 || share > 1.25 || next->time_ns <= from.time_ns) continue;
      const double bytes = from.live.value + share * (next->live.value - mapped_from);
      resident.push_back(
          {next->time_ns, {std::clamp(bytes, 0.0, std::max(next->live.value, 0.0))}});
    }
    resident.push_back(from = to);
  }
  // After the last survey, it is taken to go on as it was.
  const double mapped_last = LevelAt(mapped, from.time_ns).live.value;
  for (; mapped_last > 0 && next != mapped.end(); ++next) {
    if (next->time_ns > from.time_ns)
      resident.push_back(
          {next->time_ns, {next->live.value * std::min(from.live.value / mapped_last, 1.0)}});
  }
  for (size_t i = 0; i < resident.size(); ++i) {
    const Level before = i != 0 ? resident[i - 1] : Level{};
    resident[i].allocated =
        before.allocated + std::max(resident[i].live.value - before.live.value, 0.0);
  }
  return resident;
}

// The most that each stack had resident in the last part of a life, less what it had early on.
void FindGains(const capture::Model& model, std::span<const capture::proto::Survey* const> surveys,
               Table<capture::StackId, double>& gains) {
  const ProcessId process{surveys[0]->process()};
  const uint64_t start_ns = model.processes[process].facts.start_ns();
  const uint64_t early_ns =
      start_ns + (std::max(EndOf(model, process), start_ns) - start_ns) / 8 * 3;
  std::map<capture::CellId, std::pair<double, double>> early_and_late;
  for (const capture::proto::Survey* survey : surveys) {
    for (int i = 0; i < survey->mapping_cells_size(); ++i) {
      auto& [early, late] = early_and_late[capture::CellId{survey->mapping_cells(i)}];
      double& most = survey->time_ns() <= early_ns ? early : late;
      most = std::max(most, static_cast<double>(survey->mapping_bytes(i)));
    }
  }
  for (const auto& [cell, bytes] : early_and_late)
    gains[model.cells[cell].stack] += std::max(bytes.second - bytes.first, 0.0);
}

}  // namespace

std::set<ProcessId> CountOnlyResident(const Scope& scope,
                                      const Table<capture::CellId, uint32_t>& sites,
                                      Histories& histories) {
  const capture::Model& model = scope.model();
  std::map<ProcessId, std::vector<const capture::proto::Survey*>> surveys;
  std::map<std::pair<uint32_t, const capture::proto::Survey*>, double> bytes;
  for (const capture::proto::Survey& survey : model.surveys) {
    surveys[ProcessId{survey.process()}].push_back(&survey);
    for (int i = 0; i < survey.mapping_cells_size(); ++i)
      bytes[{sites[capture::CellId{survey.mapping_cells(i)}], &survey}] += static_cast<double>(
          survey.mapping_bytes(i) + capture::ValueOrZero(survey.mapping_shared(), i));
  }
  std::set<ProcessId> surveyed;
  if (!surveys.empty()) histories.gains = Table<capture::StackId, double>(model.stacks.size());
  for (auto& [process, own] : surveys) {
    std::ranges::stable_sort(own, {}, &capture::proto::Survey::time_ns);
    FindGains(model, own, histories.gains);
    surveyed.insert(process);
  }
  for (auto& [key, history] : histories.by_site) {
    const auto [site, process] = key;
    if (!surveyed.contains(process)) continue;
    Series levels;
    for (const capture::proto::Survey* survey : surveys[process]) {
      const auto found = bytes.find({site, survey});
      levels.push_back({std::min(survey->time_ns(), EndOf(model, process)),
                        {found != bytes.end() ? found->second : 0}});
    }
    history.held = WithShapeOf(history.held, levels);
  }
  return surveyed;
}

}  // namespace dowse::analysis
