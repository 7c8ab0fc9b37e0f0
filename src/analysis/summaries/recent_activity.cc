#include "analysis/summaries/recent_activity.h"

#include <algorithm>

#include "analysis/stacks/function_numbers.h"

namespace dowse::analysis {
namespace {

using capture::CellId;
using capture::Model;
using capture::ProcessId;

constexpr uint64_t kRememberedTime = 40'000'000'000;
constexpr uint64_t kRateTime = 5'000'000'000;

std::vector<bool> HoldersOfMemory(const Model& model) {
  std::vector<bool> holds(model.processes.size());
  for (const ProcessId id : model.processes.ids())
    holds[IndexOf(id)] = model.processes[id].facts.end_ns() == 0;
  if (std::ranges::count(holds, true) != 0) return holds;
  for (const ProcessId id : model.processes.ids())
    holds[IndexOf(id)] = model.processes[id].facts.ending() != capture::proto::ENDING_EXEC;
  return holds;
}

// `live` has held the changes so far.
void Complete(Activity& activity) {
  double level = activity.live_bytes;
  for (size_t step = kActivitySteps; step-- != 0;)
    level -= std::exchange(activity.live[step], level);
}

}  // namespace

void ActivityLog::Add(const Model& model) {
  model.ForEachTick([&](const capture::Tick& tick, auto changes) {
    for (const capture::Change& change : changes)
      entries_.push_back({tick.time_ns, change.cell, change.counters.live.value,
                          change.counters.allocated.value, 0});
  });
  model.ForEachSample([&](const capture::TimeSample& sample) {
    // That time is entered all at once, at the end.
    if (sample.kind != capture::proto::Samples::NOT_SAMPLED && !sample.is_of_lock())
      entries_.push_back({static_cast<uint64_t>(std::max<int64_t>(sample.end_ns, 0)), sample.cell,
                          0, 0, model.TimesOf(sample).cpu.value});
  });
  for (const capture::proto::Resident& row : model.residents)
    resident_bytes_[ProcessId{row.process()}] = row.bytes();
  for (; !entries_.empty() && entries_.front().time_ns + kRememberedTime < model.duration_ns;
       entries_.pop_front())
    forgotten_ns_ = std::max(forgotten_ns_, entries_.front().time_ns);
}

// An import's entry may stand for all the time since an earlier dump, so rates start at an entry.
uint64_t ActivityLog::StartOfRates(const Model& model, uint64_t now_ns) const {
  const uint64_t wanted_ns = now_ns - std::min(now_ns, kRateTime);
  if (!model.start.has_import()) return wanted_ns;
  uint64_t start_ns = forgotten_ns_;
  for (const Entry& entry : entries_) {
    if (entry.time_ns <= wanted_ns) start_ns = std::max(start_ns, entry.time_ns);
  }
  return start_ns;
}

Activities ActivityLog::Summarise(const Model& model) {
  if (const size_t size = model.stacks.size() + model.locations.size();
      std::exchange(sites_cover_, size) != size)
    sites_ = Sites::Of(model, {}, /*is_for_time=*/false).value();
  const uint64_t now_ns = std::max<uint64_t>(model.duration_ns, kActivitySteps);
  Activities all{.rate_ns = now_ns - StartOfRates(model, now_ns)};
  const std::vector<bool> holds = HoldersOfMemory(model);
  for (const auto& [process, bytes] : resident_bytes_)
    all.resident_bytes += holds[IndexOf(process)] ? bytes : 0;

  FunctionNumbers numbers(model);
  Table<CellId, uint32_t> rows(model.cells.size());  // One more than the function's number.
  std::vector<std::pair<std::array<double, 3>, Call>> heaviest;
  for (const CellId id : model.cells.ids()) {
    const capture::Cell& cell = model.cells[id];
    const bool is_replaced = cell.heap == capture::HeapId::kReplaced;
    if ((cell.heap != capture::HeapId::kMalloc && !is_replaced) || cell.stack == capture::StackId{})
      continue;
    const Call site = sites_->SiteOf(cell.stack);
    const uint32_t number = numbers.At(site.stack)[site.inline_depth];
    all.functions.resize(numbers.size());
    heaviest.resize(numbers.size());
    rows[id] = number + 1;
    if (heaviest[number].second.stack == capture::StackId{}) heaviest[number].second = site;
    if (is_replaced) continue;
    const double live = holds[IndexOf(cell.process)] ? cell.total.live.value : 0;
    all.functions[number].live_bytes += live;
    all.total.live_bytes += live;
    if (const std::array weight{live, cell.total.allocated.value, cell.time.cpu.value};
        weight > heaviest[number].first)
      heaviest[number] = {weight, site};
  }
  const uint64_t step_ns = std::min(now_ns, kRememberedTime) / kActivitySteps;
  const double seconds = static_cast<double>(all.rate_ns) / 1e9;
  for (const Entry& entry : entries_) {
    const uint64_t age_ns = now_ns - std::min(entry.time_ns, now_ns);
    if (rows[entry.cell] == 0) continue;
    const size_t step = kActivitySteps - 1 - std::min<size_t>(age_ns / step_ns, kActivitySteps - 1);
    const double live = holds[IndexOf(model.cells[entry.cell].process)] ? entry.live : 0;
    for (Activity* activity : {&all.total, &all.functions[rows[entry.cell] - 1]}) {
      if (model.cells[entry.cell].heap == capture::HeapId::kReplaced) {
        activity->growth_per_second -= age_ns < all.rate_ns ? live / seconds : 0;
        continue;
      }
      activity->live[step] += live;
      activity->allocated[step] += entry.allocated;
      activity->cpu[step] += entry.cpu_ns;
      if (age_ns >= all.rate_ns) continue;
      activity->growth_per_second += live / seconds;
      activity->allocated_per_second += entry.allocated / seconds;
      activity->cpu_share += entry.cpu_ns / 1e9 / seconds;
    }
  }
  Complete(all.total);
  for (size_t number = 0; number < all.functions.size(); ++number) {
    Activity& activity = all.functions[number];
    Complete(activity);
    activity.site = heaviest[number].second;
    activity.place = PlaceOf(model, activity.site);
    activity.place.function = numbers[number].function;
  }
  std::erase_if(all.functions, [](const Activity& activity) {
    return activity.live_bytes < 0.5 && activity.growth_per_second == 0 &&
           std::ranges::max(activity.allocated) + std::ranges::max(activity.cpu) == 0;
  });
  return all;
}

}  // namespace dowse::analysis
