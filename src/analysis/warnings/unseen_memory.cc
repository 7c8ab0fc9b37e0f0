#include "analysis/warnings/unseen_memory.h"

#include <algorithm>

#include "analysis/measurement/process_totals.h"
#include "analysis/measurement/surveys.h"
#include "analysis/measurement/value_with_error.h"
#include "analysis/warnings/affected_processes.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using capture::ProcessId;

// Allocators take memory in large steps, the more so with huge pages.
constexpr double kNotableBytes = 16 << 20;

double MostNeededPerByte(const ProcessTotals& totals) {
  constexpr double kBytesPerBlock = 32;
  constexpr double kRounding = 1.25;
  const capture::Counters& counters = totals.counters;
  return kRounding +
         kBytesPerBlock * counters.allocations.value / std::max(counters.allocated.value, 1.0);
}

// The most that an allocator could need for the recorded blocks.
double MostNeededFor(const ProcessTotals& totals, const proto::Process& facts) {
  constexpr double kWorstFragmentation = 3;
  constexpr double kBytesPerAlignedBlock = 8192;
  const auto most = [&](const capture::Estimate& estimate) {
    const ValueWithError figure{estimate, static_cast<double>(facts.mean_interval())};
    return figure.value() + figure.Error();
  };
  const double per_byte = MostNeededPerByte(totals);
  const double ever =
      per_byte * std::max({most(totals.counters.allocated), totals.peak().value, 1.0});
  // Where no call is known to have a way round the hooks, nothing less than that is proof.
  if (!facts.was_running() && !capture::HasUnseenAllocator(facts))
    return ever + kBytesPerAlignedBlock * totals.counters.allocations.value;
  return std::min(ever, kWorstFragmentation * per_byte * most(totals.peak()));
}

UnseenMemory UnseenIn(const capture::Model& model, const proto::Process& facts,
                      const ProcessTotals& totals, double inherited,
                      const ResidentHistory& history) {
  UnseenMemory unseen{.heap = std::max(totals.peak().value, 0.0)};
  if (history.surveys.empty()) return unseen;
  const bool has_old_blocks = facts.was_running() || facts.was_forked();
  // Without their blocks to go by, an allocator's older mappings are among the rest.
  const auto heap_of = [&](const proto::Survey& survey) {
    return static_cast<double>(survey.allocator() + (has_old_blocks ? survey.rest() : 0));
  };
  double before = 0;
  if (facts.was_forked() || model.start.earlier_parts() != 0) {
    before = heap_of(*history.surveys[0]);
  } else if (facts.was_running()) {
    before = static_cast<double>(facts.held_bytes());
  }
  double growth = 0;
  double surveyed = 0;
  double surveyed_heap = 0;
  for (const proto::Survey* survey : history.surveys) {
    if (TotalOf(*survey) > surveyed) {
      surveyed = TotalOf(*survey);
      surveyed_heap = static_cast<double>(survey->live_heap());
    }
    growth = std::max(growth, heap_of(*survey) - before);
    const double own =
        std::max(MappedIn(*survey) - static_cast<double>(survey->mapped_files()), 0.0);
    const double outside =
        own + static_cast<double>(survey->shared() + survey->static_data() + survey->stacks() +
                                  (has_old_blocks ? 0 : survey->rest()));
    if (outside > unseen.outside)
      std::tie(unseen.outside, unseen.own_mappings) = std::pair(outside, own);
  }
  // RSS may have been much higher between the surveys. What the heap cannot have been was outside.
  const double unsurveyed = history.highest - surveyed -
                            MostNeededPerByte(totals) * std::max(unseen.heap - surveyed_heap, 0.0) -
                            inherited;
  if (unsurveyed > 0) {
    double mapped = 0;
    for (const proto::Resident* row : history.readings)
      mapped = std::max(mapped, static_cast<double>(row->recorded_mappings()));
    unseen.outside += unsurveyed;
    unseen.own_mappings = std::max(unseen.own_mappings, std::min(mapped, unseen.outside));
  }
  if (const double needed = MostNeededFor(totals, facts) + inherited;
      growth > needed + kNotableBytes)
    unseen.escaped = growth - unseen.heap;
  return unseen;
}

}  // namespace

Table<ProcessId, UnseenMemory> UnseenMemoryIn(const Scope& scope) {
  const capture::Model& model = scope.model();
  Table<ProcessId, UnseenMemory> unseen(model.processes.size());
  if (scope.heap() != capture::HeapId::kMalloc || model.surveys.empty()) return unseen;
  const auto totals = TotalsByProcess(scope);
  // The most that a forked child can have of its ancestors' blocks, which it may go on to fill.
  Table<ProcessId, double> inherited;
  for (const ProcessId id : model.processes.ids()) {
    const proto::Process& facts = model.processes[id].facts;
    const ProcessId parent{facts.parent()};
    inherited.Add(facts.was_forked()
                      ? inherited[parent] +
                            MostNeededPerByte(totals[parent]) * totals[parent].peak().value +
                            static_cast<double>(model.processes[parent].facts.held_bytes())
                      : 0);
  }
  for (const auto& [process, history] : ResidentHistories(scope)) {
    if (scope.IsVisible(process))
      unseen[process] = UnseenIn(model, model.processes[process].facts, totals[process],
                                 inherited[process], history);
  }
  return unseen;
}

void WarnOfUnseenMemory(const Scope& scope, std::vector<Warning>& warnings) {
  const capture::Model& model = scope.model();
  const auto unseen = UnseenMemoryIn(scope);
  std::vector<ProcessId> processes;
  for (const ProcessId id : unseen.ids()) processes.push_back(id);
  const auto warn = [&](double UnseenMemory::*part, auto is_notable, Warning::Subject subject,
                        auto text) {
    std::ranges::stable_sort(processes, std::greater(),
                             [&](ProcessId id) { return unseen[id].*part; });
    AffectedProcesses who;
    for (const ProcessId id : processes)
      who.Add(model.processes[id].facts, is_notable(unseen[id]) ? 1 : 0);
    if (who.processes != 0)
      warnings.push_back(
          {Warning::Kind::kFigures, text(who, unseen[ProcessId{who.first->id()}]), subject});
  };
  warn(
      &UnseenMemory::escaped, [](const UnseenMemory& memory) { return memory.escaped > 0; },
      Warning::Subject::kUnseenHeap,
      [](const AffectedProcesses& who, const UnseenMemory& most) {
        return fmt::format(
            "The heap of {} grew by {}, but the recorded blocks never came to more than {}. Calls "
            "to "
            "the allocator escape the hooks{}, so the totals are too low.",
            who.Names(), FormatBytes(most.escaped + most.heap), FormatBytes(most.heap),
            who.first->was_running() ? ", or blocks from before the attach are being filled" : "");
      });
  warn(
      &UnseenMemory::outside,
      [](const UnseenMemory& memory) {
        return memory.outside > std::max(kNotableBytes, memory.heap);
      },
      Warning::Subject::kOtherMemory,
      [](const AffectedProcesses& who, const UnseenMemory& most) {
        return fmt::format(
            "Most of the memory of {} is not from malloc, and not in the heap's figures: {}{}, "
            "beside "
            "a peak of {}. {}",
            who.Names(), who.processes > 1 ? "the first has " : "", FormatBytes(most.outside),
            FormatBytes(most.heap),
            most.own_mappings > most.outside / 2 ? "The program maps it itself, as for a pool or a "
                                                   "built-in allocator; see --metric mapped."
                                                 : "See the parts of its RSS.");
      });
}

}  // namespace dowse::analysis
