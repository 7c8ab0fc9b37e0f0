#include "analysis/summaries/breakdown.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

namespace dowse::analysis {
namespace {

using capture::CellId;
using capture::Model;

template <typename Row>
void SortLargestFirst(std::vector<Row>& rows) {
  std::erase_if(rows, [](const Row& row) { return row.figure.value() < 0.5; });
  std::ranges::stable_sort(rows, std::greater(), [](const Row& row) { return row.figure.value(); });
}

struct Sum {
  ValueWithError figure;
  double heaviest = -1;
  Call heaviest_call;
  CallerTally callers;

  void Add(const ValueWithError& part, double part_heaviest, Call call) {
    figure += part;
    if (part_heaviest > heaviest)
      std::tie(heaviest, heaviest_call) = std::tuple(part_heaviest, call);
  }
};

// Sets that were built in different orders are the same group.
std::vector<GroupRow> ByLabel(const Model& model,
                              const std::map<uint32_t, ValueWithError>& by_set) {
  std::map<std::string, ValueWithError> by_name;
  for (const auto& [set, figure] : by_set) {
    by_name[set != 0 ? absl::StrJoin(model.LabelsOf(capture::LabelSetId{set}), ",",
                                     absl::PairFormatter("="))
                     : "[no label]"] += figure;
  }
  std::vector<GroupRow> rows;
  rows.reserve(by_name.size());
  for (const auto& [name, figure] : by_name) rows.push_back({name, 0, 0, figure});
  SortLargestFirst(rows);
  return rows;
}

std::vector<GroupRow> ByType(const Model& model, const Measurement& measurement) {
  std::map<std::string, GroupRow> by_name;
  for (const CellId id : model.cells.ids()) {
    if (measurement.cells[id].value == 0) continue;
    GroupRow& row = by_name[PlaceOf(model, {model.cells[id].stack}).function];
    row.figure += measurement.FigureOf(model, id);
    row.blocks += model.cells[id].total.live_blocks;
  }
  std::vector<GroupRow> rows;
  rows.reserve(by_name.size());
  for (const auto& [name, row] : by_name) rows.push_back({name, 0, 0, row.figure, row.blocks});
  SortLargestFirst(rows);
  return rows;
}

}  // namespace

std::vector<SiteRow> BySite(const Model& model, const Measurement& measurement,
                            const Sites& sites) {
  SiteNumbers numbers(model, sites);
  std::vector<Sum> sums;
  for (const CellId id : model.cells.ids()) {
    if (measurement.cells[id].value == 0) continue;
    const uint32_t number = numbers.Of(model.cells[id].stack);
    if (number == sums.size()) sums.emplace_back();
    sums[number].Add(measurement.FigureOf(model, id), measurement.cells[id].value,
                     sites.SiteOf(model.cells[id].stack));
    sums[number].callers.Add(model.cells[id].stack, measurement.cells[id].value);
  }
  std::vector<SiteRow> rows;
  rows.reserve(sums.size());
  for (Sum& sum : sums)
    rows.push_back(
        {PlaceOf(model, sum.heaviest_call), sum.figure, sum.callers.Heaviest(model, sites)});
  SortLargestFirst(rows);
  return rows;
}

std::vector<GroupRow> ByGroup(const Model& model, const Measurement& measurement,
                              const Sites& sites, Grouping grouping) {
  if (grouping == Grouping::kType) return ByType(model, measurement);
  std::map<uint32_t, ValueWithError> sums;
  for (const CellId id : model.cells.ids()) {
    if (measurement.cells[id].value == 0) continue;
    const capture::Cell& cell = model.cells[id];
    uint32_t key = grouping == Grouping::kThread ? IndexOf(cell.thread) : IndexOf(cell.process);
    if (grouping == Grouping::kLibrary)
      key = IndexOf(model.frames[model.stacks[sites.SiteOf(cell.stack).stack].frame].module);
    if (grouping == Grouping::kLabel) key = IndexOf(cell.labels);
    ValueWithError figure = measurement.FigureOf(model, id);
    if (IsTime(measurement.metric) && !IsOfLocks(measurement.metric) &&
        grouping <= Grouping::kThread && measurement.total.Error() == 0)
      figure.estimate.variance = 0;
    sums[key] += figure;
  }
  if (grouping == Grouping::kLabel) return ByLabel(model, sums);
  std::vector<GroupRow> rows;
  for (const auto& [key, figure] : sums) {
    if (grouping == Grouping::kLibrary) {
      rows.push_back(
          {key != 0 ? model.modules[capture::ModuleId{key}].path() : "[unknown]", 0, 0, figure});
    } else if (grouping == Grouping::kThread) {
      const capture::proto::Thread& thread = model.threads[capture::ThreadId{key}];
      rows.push_back({thread.name(),
                      model.processes[capture::ProcessId{thread.process()}].facts.pid(),
                      thread.tid(), figure});
    } else {
      const capture::proto::Process& facts = model.processes[capture::ProcessId{key}].facts;
      rows.push_back({capture::CommandLineOf(facts.command()), facts.pid(), 0, figure, 0,
                      capture::ProcessId{key}});
    }
  }
  SortLargestFirst(rows);
  return rows;
}

}  // namespace dowse::analysis
