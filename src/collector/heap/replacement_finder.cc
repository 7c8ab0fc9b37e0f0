#include "collector/heap/replacement_finder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "arch/pages.h"

namespace dowse::collector {
namespace {

using capture::CellId;
using capture::StackId;

constexpr size_t kMostHolders = 512;
constexpr uint64_t kYoungestHeld = 20'000'000;  // A younger block is probably about to be freed.

// The least that can have been requested, for a block of this usable size.
uint64_t LeastRequestFor(uint64_t usable, bool is_glibc) {
  constexpr uint64_t kMappedAlone = 128 << 10;
  const uint64_t glibc_slack = usable >= kMappedAlone ? kPageBytes + 16 : 32;
  return usable - std::min(usable, is_glibc ? glibc_slack : std::max<uint64_t>(usable / 5, 16));
}

// Keeps seven significant bits, which bounds a holder's table.
uint64_t RoundedDown(uint64_t bytes) {
  const unsigned dropped = std::max<unsigned>(std::bit_width(bytes), 7) - 7;
  return bytes >> dropped << dropped;
}

}  // namespace

double ReplacementFinder::Holder::BytesBetween(uint64_t least, uint64_t most) const {
  const auto size_of = &std::pair<uint64_t, double>::first;
  const auto first = std::ranges::lower_bound(sizes, least, {}, size_of);
  const auto end = std::ranges::upper_bound(sizes, most, {}, size_of);
  if (first != end) return end[-1].second - (first != sizes.begin() ? first[-1].second : 0);
  // Samples of many sizes leave gaps, between them and a little beyond them.
  constexpr size_t kFewestForRange = 4;
  if (sizes.size() < kFewestForRange) return 0;
  const uint64_t range = sizes.back().first - sizes.front().first;
  const uint64_t margin = 4 * range / sizes.size();
  if (most + margin < sizes.front().first || least > sizes.back().first + margin) return 0;
  return bytes * std::min(static_cast<double>(most - least + 1) / static_cast<double>(range), 1.0);
}

void ReplacementFinder::Learn(const ProcessHeap& replaced) {
  learned_ns_ = aggregator_.now_ns();
  absl::flat_hash_map<CellId, absl::flat_hash_map<uint64_t, capture::Estimate>> held;
  heap_.blocks.ForEachRegion([&](uint64_t /*start*/, const auto& blocks) {
    for (const Block& block : blocks) {
      if (block.born_ns + kYoungestHeld <= learned_ns_)
        held[block.cell][RoundedDown(block.size.bytes())] += WeightOf(block.size).bytes;
    }
  });
  absl::flat_hash_map<StackId, Holder> by_stack;
  for (const auto& [key, cell] : heap_.cells) {
    const auto found = held.find(cell);
    if (found == held.end()) continue;
    const auto [thread, labels, stack] = key;
    Holder& holder = by_stack.try_emplace(stack, Holder{{thread, labels}, stack}).first->second;
    holder.turns_over |= aggregator_.TurnsOver(cell);
    for (const auto& [size, bytes] : found->second) {
      holder.sizes.emplace_back(size, bytes.value);
      holder.variance += bytes.variance;
    }
  }
  absl::flat_hash_map<CellId, double> by_cell;
  replaced.blocks.ForEachRegion([&](uint64_t /*start*/, const auto& blocks) {
    for (const Block& block : blocks) by_cell[block.cell] += WeightOf(block.size).bytes.value;
  });
  for (const auto& [key, cell] : replaced.cells) {
    if (const auto found = by_stack.find(std::get<StackId>(key)); found != by_stack.end())
      found->second.replaced += by_cell[cell];
  }
  holders_.clear();
  for (auto& [stack, holder] : by_stack) {
    std::ranges::sort(holder.sizes);
    for (auto& [size, bytes] : holder.sizes) bytes = holder.bytes += bytes;
    holders_.push_back(std::move(holder));
  }
  std::ranges::sort(holders_, std::greater(), &Holder::bytes);
  holders_.resize(std::min(holders_.size(), kMostHolders));
}

std::optional<OldFree> ReplacementFinder::Find(const OldFree& free, bool is_glibc, bool may_wait) {
  const uint64_t usable = free.size.bytes();
  const uint64_t least = RoundedDown(LeastRequestFor(usable, is_glibc));
  const double weight = WeightOf(free.size).bytes.value;
  // A holder has gone on allocating since it was looked at, and both figures are estimates.
  const double growth = static_cast<double>(aggregator_.now_ns() - start_ns_ + kYoungestHeld) /
                        static_cast<double>(learned_ns_ - start_ns_ + 1);
  const auto interval_bytes = static_cast<double>(wire::IntervalBytes(free.size.interval()));
  Holder* chosen = nullptr;
  std::tuple<bool, size_t, bool> best_rank;
  double tied_bytes = 0;
  for (Holder& holder : holders_) {
    const double bytes = holder.BytesBetween(least, usable);
    // What a holder cannot have replaced, even allowing for chance, must not hide its growth.
    const double room = growth * holder.bytes;
    const double chance = 3 * std::sqrt(growth * holder.variance + room * interval_bytes);
    const bool has_room = holder.replaced + weight <= 1.05 * room + chance;
    if (bytes <= 0 || (!has_room && !may_wait)) continue;
    const std::tuple rank(holder.turns_over, tree_.CommonDepth(holder.stack, free.stack), has_room);
    if (chosen != nullptr && rank < best_rank) continue;
    if (chosen == nullptr || rank > best_rank) tied_bytes = 0;
    best_rank = rank;
    tied_bytes += bytes;
    if (std::bernoulli_distribution(std::min(bytes / tied_bytes, 1.0))(random_)) chosen = &holder;
  }
  if (chosen == nullptr || !std::get<2>(best_rank)) return std::nullopt;
  chosen->replaced += weight;
  // The size is scaled to what was requested, and the interval with it, so its chance stays.
  const auto above =
      std::ranges::upper_bound(chosen->sizes, usable, {}, &std::pair<uint64_t, double>::first);
  const uint64_t below = above != chosen->sizes.begin() ? above[-1].first : 0;
  const auto first =
      std::ranges::lower_bound(chosen->sizes, least, {}, &std::pair<uint64_t, double>::first);
  const uint64_t requested = std::max<uint64_t>(
      first < above ? (first->first + below) / 2 + below / 256 : (least + usable) / 2, 1);
  const double scale = static_cast<double>(requested) / static_cast<double>(usable);
  const auto interval = static_cast<uint64_t>(scale * interval_bytes);
  return OldFree{chosen->owner, chosen->stack,
                 wire::SampledSize::Of(requested, wire::IntervalOf(interval)), free.time_ns};
}

bool ReplacementFinder::HasHolderOf(const OldFree& free, bool is_glibc) const {
  const uint64_t least = RoundedDown(LeastRequestFor(free.size.bytes(), is_glibc));
  return std::ranges::any_of(holders_, [&](const Holder& holder) {
    return holder.BytesBetween(least, free.size.bytes()) > 0;
  });
}

std::optional<OldFree> ReplacementFinder::FindBeside(const OldFree& free) {
  const size_t depth = tree_.CommonDepth(free.stack, free.stack);
  for (const Holder& holder : holders_) {
    // One large block that goes is no reason to overlook many small ones that stay.
    if (static_cast<double>(free.size.bytes()) <= holder.bytes && depth > 1 &&
        tree_.CommonDepth(holder.stack, free.stack) + 1 >= depth &&
        tree_.CommonDepth(holder.stack, holder.stack) == depth)
      return OldFree{holder.owner, holder.stack, free.size, free.time_ns};
  }
  return std::nullopt;
}

}  // namespace dowse::collector
