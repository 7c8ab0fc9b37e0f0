#include "fleet/served_totals.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <memory>
#include <utility>

namespace dowse::fleet {
namespace {

using capture::Model;
using capture::StackId;

// Any stack gets a sample for good while a profile is less full than this.
constexpr double kOpenToAll = 0.75;

// What lies beyond this is kept for live bytes.
constexpr double kOpenToHeaviest = 15.0 / 16;

// Between the two, a stack must have an even share of the room that is left. So there is always
// some for a heavier one that comes later.
double MostFullnessFor(double share) {
  return std::max(kOpenToAll, kOpenToHeaviest - 1 / (Scrape::kMostSamples * share + 1));
}

double ShareOfAllocations(const Amounts& part, const Amounts& whole) {
  return std::max(part.heap.allocated.value / (whole.heap.allocated.value + 1),
                  part.heap.allocations.value / (whole.heap.allocations.value + 1));
}

double ShareOfHeap(const Amounts& part, const Amounts& whole) {
  return std::max(ShareOfAllocations(part, whole),
                  part.heap.live.value / (std::max(whole.heap.live.value, 0.0) + 1));
}

double WeightOf(const Amounts& part, const Amounts& whole, analysis::Metric metric) {
  switch (metric) {
    case analysis::Metric::kCpu:
      return part.cpu_ns;
    case analysis::Metric::kLockWait:
      return part.lock_wait.nanoseconds;
    case analysis::Metric::kLockBlame:
      return part.lock_blame.nanoseconds;
    default:
      return ShareOfHeap(part, whole);
  }
}

Table<StackId, uint64_t> StackKeysOf(const Model& model) {
  const Table<capture::FrameId, uint64_t> frames = FrameKeysOf(model);
  Table<StackId, uint64_t> keys;
  for (const StackId id : model.stacks.ids())
    keys.Add(absl::HashOf(keys[model.stacks[id].caller], frames[model.stacks[id].frame]));
  return keys;
}

}  // namespace

ServedTotals::Counts ServedTotals::Counts::In(const Amounts& amounts) {
  return {amounts.heap.allocated.value, amounts.heap.allocations.value};
}

ServedTotals::Counts& ServedTotals::Counts::operator+=(const Counts& other) {
  bytes += other.bytes;
  blocks += other.blocks;
  return *this;
}

ServedTotals::Counts ServedTotals::Counts::Above(const Counts& other) const {
  return {std::max(bytes - other.bytes, 0.0), std::max(blocks - other.blocks, 0.0)};
}

Amounts ServedTotals::Counts::With(Amounts amounts) const {
  amounts.heap.allocated.value = bytes;
  amounts.heap.allocations.value = blocks;
  return amounts;
}

ServedTotals& ServedTotals::Of(const ProcessTally& process) {
  if (process.served == nullptr) process.served = std::make_shared<ServedTotals>(process.instance);
  return *process.served;
}

ServedTotals::CurrentStacks ServedTotals::CatchUp(const Model& model, const ProcessTally& process) {
  const Table<StackId, uint64_t> keys = StackKeysOf(model);
  CurrentStacks stacks;
  for (const auto& [stack, amounts] : process.stacks) {
    if (amounts.heap.allocations.value != 0 || amounts.heap.live.value != 0)
      stacks.try_emplace(keys[stack], Current{stack}).first->second.amounts += amounts;
  }
  absl::flat_hash_map<uint64_t, Counts> before = std::exchange(last_, {});
  for (auto& [key, current] : stacks) {
    const Counts now = last_[key] = Counts::In(current.amounts);
    current.rise = now.Above(before[key]);
  }
  return stacks;
}

// Returns the rise of those that it lets in.
ServedTotals::Counts ServedTotals::Admit(Scrape& scrape, const Model& model, const Amounts& total,
                                         CurrentStacks& stacks) {
  std::vector<std::pair<double, uint64_t>> shares;
  for (const auto& [key, current] : stacks) {
    if (!current.is_shown && !IsRemainder(model, current.stack))
      shares.emplace_back(ShareOfHeap(current.amounts, total), key);
  }
  std::ranges::sort(shares, std::greater());
  Counts rise;
  for (const auto& [share, key] : shares) {
    Current& current = stacks.at(key);
    current.is_shown = scrape.Add(model, current.stack, current.rise.With(current.amounts),
                                  MostFullnessFor(ShareOfAllocations(current.amounts, total)));
    if (!current.is_shown) continue;
    shown_.push_back({key, catalog_.Enter(model, current.stack), current.rise});
    rise += current.rise;
  }
  return rise;
}

void ServedTotals::AddLive(Scrape& scrape, const Model& model, CurrentStacks& stacks) {
  std::vector<std::pair<double, uint64_t>> sizes;
  for (const auto& [key, current] : stacks) {
    if (!current.is_shown) sizes.emplace_back(current.amounts.heap.live.value, key);
  }
  std::ranges::sort(sizes, std::greater());
  for (const auto& [bytes, key] : sizes) {
    const Current& current = stacks.at(key);
    const Amounts live = Counts().With(current.amounts);
    if (bytes < 0.5 || IsRemainder(model, current.stack) ||
        !scrape.Add(model, current.stack, live, 1))
      scrape.AddToRemainder(live);
  }
}

void ServedTotals::AddTo(Scrape& scrape, const Model& model, const ProcessTally& process) {
  CurrentStacks stacks = CatchUp(model, process);
  Counts shown_rise;
  for (Shown& shown : shown_) {
    const auto found = stacks.find(shown.key);
    Current forgotten{};
    Current& current = found != stacks.end() ? found->second : forgotten;
    current.is_shown = true;
    shown.counts += current.rise;
    shown_rise += current.rise;
    scrape.Add(found != stacks.end() ? model : catalog_.model(),
               found != stacks.end() ? current.stack : shown.stack,
               shown.counts.With(current.amounts), std::numeric_limits<double>::infinity());
  }
  shown_rise += Admit(scrape, model, process.total, stacks);
  catalog_.ChangeSource();
  AddLive(scrape, model, stacks);

  const Counts total = Counts::In(process.total);
  if (instance_ != 0 && instance_ != process.instance) {
    // The tally has moved running totals into its own remainder, and their stacks start from zero.
    remainder_ += total.Above(last_total_).Above(shown_rise);
  } else {
    for (const auto& [key, current] : stacks) {
      if (!current.is_shown) remainder_ += current.rise;
    }
  }
  scrape.AddToRemainder(remainder_.With({}));
  instance_ = process.instance;
  last_total_ = total;
}

void AddRise(Scrape& scrape, const Model& model, const ProcessTally& before,
             const ProcessTally& now, analysis::Metric metric) {
  // Code without a build id has new frames in each file, but a scraper sees the same stacks.
  const Table<StackId, uint64_t> keys = StackKeysOf(model);
  absl::flat_hash_map<uint64_t, std::pair<StackId, Amounts>> rises;
  for (auto [stack, amounts] : now.stacks) {
    if (const auto earlier = before.stacks.find(stack); earlier != before.stacks.end())
      amounts += -earlier->second;
    rises.try_emplace(keys[stack], stack, Amounts()).first->second.second += amounts;
  }
  Amounts total;
  for (auto& [key, entry] : rises) {
    Amounts& rise = entry.second;
    if (rise.heap.live.value < 0) rise.ForgetLive();
    total += rise;
  }
  std::vector<std::pair<double, uint64_t>> shares;
  for (const auto& [key, entry] : rises) {
    const double share = WeightOf(entry.second, total, metric);
    if (share > 0) shares.emplace_back(share, key);
  }
  std::ranges::sort(shares, std::greater());
  for (const auto& [share, key] : shares) {
    const auto& [stack, rise] = rises.at(key);
    if (IsRemainder(model, stack) || !scrape.Add(model, stack, rise, 1))
      scrape.AddToRemainder(rise);
  }
}

}  // namespace dowse::fleet
