#include "analysis/verdicts/resident_mappings.h"

#include <algorithm>
#include <span>

#include "analysis/measurement/process_totals.h"
#include "capture/columns.h"

namespace dowse::analysis {
namespace {

using capture::ProcessId;

// Of what a process mapped after a moment and until it had most, the share that RSS shows it
// touched.
double TouchedShareAfter(std::span<const capture::proto::Resident* const> readings, Span span) {
  const auto first =
      std::ranges::lower_bound(readings, span.from_ns, {}, &capture::proto::Resident::time_ns);
  const auto end =
      std::ranges::upper_bound(readings, span.to_ns, {}, &capture::proto::Resident::time_ns);
  if (first >= end) return 0;
  const auto* most =
      *std::ranges::max_element(first, end, {}, &capture::proto::Resident::recorded_mappings);
  const auto gain = [&](auto field) {
    return static_cast<double>((most->*field)()) - static_cast<double>(((*first)->*field)());
  };
  const double touched = gain(&capture::proto::Resident::bytes) -
                         std::max(gain(&capture::proto::Resident::recorded_heap), 0.0);
  return std::clamp(touched / std::max(gain(&capture::proto::Resident::recorded_mappings), 1.0),
                    0.0, 1.0);
}

// Surveys are few. Between two, the site's mapped bytes give the shape if they can account for the
// rise, and otherwise it is a step. Where no survey saw a rise, it is touched like the one before.
Series WithShapeOf(const Series& mapped, Series surveyed,
                   std::span<const capture::proto::Resident* const> readings) {
  Series resident;
  Level from;
  double share = 0;
  auto next = mapped.begin();
  surveyed.push_back({UINT64_MAX});
  for (const Level& to : surveyed) {
    const double mapped_from = LevelAt(mapped, from.time_ns).live.value;
    const double mapped_rise = LevelAt(mapped, to.time_ns).live.value - mapped_from;
    if (mapped_rise > 0 && &to != &surveyed.back()) {
      share = std::max((to.live.value - from.live.value) / mapped_rise, 0.0);
    } else if (next != mapped.end() && next->time_ns < to.time_ns) {
      share = std::clamp(share, TouchedShareAfter(readings, {from.time_ns, to.time_ns}), 1.0);
    }
    for (; next != mapped.end() && next->time_ns < to.time_ns; ++next) {
      if (share > 2 || next->time_ns <= from.time_ns) continue;
      const double bytes = from.live.value + share * (next->live.value - mapped_from);
      resident.push_back(
          {next->time_ns, {std::clamp(bytes, 0.0, std::max(next->live.value, 0.0))}});
    }
    if (&to != &surveyed.back()) resident.push_back(from = to);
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
  std::map<ProcessId, std::vector<const capture::proto::Resident*>> readings;
  for (const capture::proto::Resident& row : model.residents)
    readings[ProcessId{row.process()}].push_back(&row);
  std::set<ProcessId> surveyed;
  // Gains in address space only choose between stacks that no survey saw grow.
  for (const capture::StackId id : histories.gains.ids())
    histories.gains[id] /= surveys.empty() ? 1 : 1e9;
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
    history.held = WithShapeOf(history.held, std::move(levels), readings[process]);
  }
  return surveyed;
}

}  // namespace dowse::analysis
