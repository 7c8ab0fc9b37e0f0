#include "collector/heap/replacement_finder.h"

#include <algorithm>
#include <bit>
#include <tuple>

namespace dowse::collector {
namespace {

using capture::CellId;
using capture::StackId;

constexpr size_t kMostHolders = 512;
constexpr uint64_t kYoungestHeld = 20'000'000;  // A younger block is probably about to be freed.

// The least that can have been requested, for a block of this usable size.
uint64_t LeastRequestFor(uint64_t usable, bool is_glibc) {
  constexpr uint64_t kMappedAlone = 128 << 10;
  const uint64_t glibc_slack = usable >= kMappedAlone ? 4096 + 16 : 32;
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
  absl::flat_hash_map<CellId, absl::flat_hash_map<uint64_t, double>> held;
  heap_.blocks.ForEachRegion([&](uint64_t /*start*/, const auto& blocks) {
    for (const Block& block : blocks) {
      if (block.born_ns + kYoungestHeld <= learned_ns_)
        held[block.cell][RoundedDown(block.size.bytes())] += WeightOf(block.size).bytes.value;
    }
  });
  absl::flat_hash_map<StackId, Holder> by_stack;
  for (const auto& [key, cell] : heap_.cells) {
    const auto found = held.find(cell);
    if (found == held.end()) continue;
    const auto [thread, labels, stack] = key;
    Holder& holder = by_stack.try_emplace(stack, Holder{{thread, labels}, stack}).first->second;
    holder.turns_over |= aggregator_.TurnsOver(cell);
    holder.sizes.insert(holder.sizes.end(), found->second.begin(), found->second.end());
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

std::optional<OldFree> ReplacementFinder::Find(const OldFree& free, bool is_glibc) {
  const uint64_t usable = free.size.bytes();
  const uint64_t least = RoundedDown(LeastRequestFor(usable, is_glibc));
  const double weight = WeightOf(free.size).bytes.value;
  // A holder has gone on allocating since it was looked at, and both figures are estimates.
  const double growth = 1.25 *
                        static_cast<double>(aggregator_.now_ns() - start_ns_ + kYoungestHeld) /
                        static_cast<double>(learned_ns_ - start_ns_ + 1);
  Holder* chosen = nullptr;
  std::tuple<bool, bool, size_t> best_rank;
  double tied_bytes = 0;
  for (Holder& holder : holders_) {
    const double bytes = holder.BytesBetween(least, usable);
    // What a holder cannot have replaced, even allowing for chance, must not hide its growth.
    if (bytes <= 0 || holder.replaced + weight > 2 * growth * holder.bytes + 4 * weight) continue;
    const std::tuple rank(holder.replaced < growth * holder.bytes, holder.turns_over,
                          tree_.CommonDepth(holder.stack, free.stack));
    if (chosen != nullptr && rank < best_rank) continue;
    if (chosen == nullptr || rank > best_rank) tied_bytes = 0;
    best_rank = rank;
    tied_bytes += bytes;
    if (std::bernoulli_distribution(std::min(bytes / tied_bytes, 1.0))(random_)) chosen = &holder;
  }
  if (chosen == nullptr) return std::nullopt;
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
  const auto interval =
      static_cast<uint64_t>(scale * static_cast<double>(wire::IntervalBytes(free.size.interval())));
  return OldFree{chosen->owner, chosen->stack,
                 wire::SampledSize::Of(requested, wire::IntervalOf(interval)), free.time_ns};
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
