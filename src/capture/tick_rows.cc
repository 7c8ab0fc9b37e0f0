#include "capture/tick_rows.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/ids.h"

namespace dowse::capture {
namespace {

template <typename Column>
void ClearIfAllZero(Column& column) {
  if (std::ranges::all_of(column, [](double value) { return value == 0; })) column.Clear();
}

}  // namespace

void Histograms::AddToFew(uint32_t bucket, float blocks) {
  for (Bucket& slot : few_) {
    if (slot.index != bucket && slot.blocks != 0) continue;
    slot = {bucket, slot.blocks + blocks};
    return;
  }
  all_ = std::make_unique<std::array<float, kBucketCount>>();
  for (const Bucket& slot : std::exchange(few_, {})) (*all_)[slot.index] += slot.blocks;
  (*all_)[bucket] += blocks;
}

void Histograms::Write(proto::Tick& tick, std::minstd_rand& random) const {
  const int first = tick.buckets_size();
  const auto write = [&](uint32_t bucket, double blocks) {
    if (blocks == 0) return;
    tick.add_buckets(bucket);
    const double fraction = static_cast<double>(random() % 1024) / 1024;
    tick.add_bucket_blocks(static_cast<int64_t>(std::floor(std::min(blocks, 1e18) + fraction)));
  };
  for (const Bucket& slot : few_) write(slot.index, slot.blocks);
  for (uint32_t bucket = 0; all_ != nullptr && bucket < all_->size(); ++bucket)
    write(bucket, (*all_)[bucket]);
  tick.add_bucket_counts(tick.buckets_size() - first);
}

void WriteRows(const std::vector<TickRow>& rows, std::minstd_rand& random, proto::Tick& tick) {
  std::vector<std::pair<CellId, const TickRow*>> ordered;
  ordered.reserve(rows.size());
  for (const TickRow& row : rows) ordered.emplace_back(row.cell, &row);
  std::ranges::sort(ordered);

  int64_t previous = 0;
  for (const auto& [cell, row] : ordered) {
    const Counters& counters = row->counters;
    tick.add_cell_steps(IndexOf(cell) - std::exchange(previous, IndexOf(cell)));
    tick.add_allocated(counters.allocated.value);
    tick.add_allocations(counters.allocations.value);
    tick.add_live(counters.live.value);
    tick.add_live_blocks(counters.live_blocks);
    tick.add_temporary(counters.temporary.value);
    tick.add_allocated_variance(static_cast<float>(counters.allocated.variance));
    tick.add_allocations_variance(static_cast<float>(counters.allocations.variance));
    tick.add_live_variance(counters.live.variance);
    tick.add_temporary_variance(static_cast<float>(counters.temporary.variance));
    row->histograms.Write(tick, random);
  }
  ClearIfAllZero(*tick.mutable_allocated_variance());
  ClearIfAllZero(*tick.mutable_allocations_variance());
  ClearIfAllZero(*tick.mutable_live_variance());
  ClearIfAllZero(*tick.mutable_temporary_variance());
}

}  // namespace dowse::capture
