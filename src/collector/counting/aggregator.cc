#include "collector/counting/aggregator.h"

#include <algorithm>
#include <bit>

namespace dowse::collector {
namespace {

using capture::Estimate;

constexpr uint64_t kShortestTick = 2'000'000;
constexpr uint64_t kLongestTick = 200'000'000;
constexpr uint64_t kShortestStay = 100'000'000;
constexpr size_t kMostUnflushedRows = 256 << 10;

Estimate Scaled(const Estimate& estimate, double factor) {
  return {estimate.value * factor, estimate.variance * factor};
}

}  // namespace

Aggregator::Aggregator(capture::proto::Update& update, capture::StackTree& tree, uint64_t seed)
    : update_(update), tree_(tree), random_(seed * 0x9e3779b97f4a7c15U >> 33U) {}

capture::CellId Aggregator::AddCell(ProcessHeap& heap, Owner owner, capture::StackId stack) {
  if (cells_.size() > kMaxCells && stack != tree_.Overflow())
    return CellFor(heap, {owner.thread}, tree_.Overflow());
  if (update_.cell_threads().empty()) last_cell_stack_ = 0;
  update_.add_cell_threads(IndexOf(owner.thread));
  update_.add_cell_label_sets(IndexOf(owner.labels));
  update_.add_cell_stack_steps(IndexOf(stack) - std::exchange(last_cell_stack_, IndexOf(stack)));
  update_.add_cell_heaps(IndexOf(heap.id));
  return heap.cells[{owner.thread, owner.labels, stack}] = cells_.Add({});
}

[[gnu::always_inline]] inline capture::TickRow& Aggregator::RowOf(capture::CellId cell) {
  uint32_t& row = cells_[cell].row;
  if (row == 0) [[unlikely]] {
    rows_.push_back({cell});
    row = rows_.size();
  }
  return rows_[row - 1];
}

[[gnu::always_inline]] inline capture::TickRow& Aggregator::ChangeLive(ProcessHeap& heap,
                                                                       const Block& block,
                                                                       const Weight& weight,
                                                                       double sign) {
  const Estimate half = Scaled(weight.half, sign);
  if (block.values_peak != 0) {
    Cell& cell = cells_[block.cell];
    heap.peak.BeforeChange(block.cell, cell.at_process_peak, cell.valued);
    heap.joint->peak.BeforeChange(block.cell, cell.at_joint_peak, cell.valued);
    cell.valued += half;
  }
  const PeakTracker::Level change{block.chooses_peak != 0 ? half : Estimate{},
                                  block.values_peak != 0 ? half.value : 0,
                                  weight.is_certain ? half.value : 0};
  heap.peak.Add(change);
  heap.joint->peak.Add(change);
  if (weight.bytes.variance > 0 && !weight.is_certain) {
    heap.peak.NoteSample(sign < 0, weight.bytes.variance, now_ns_);
    heap.joint->peak.NoteSample(sign < 0, weight.bytes.variance, now_ns_);
  }
  if (sign < 0 && block.chooses_peak != 0 && !weight.is_certain) {
    heap.peak.NoteFree(block.born_ns, weight.half);
    heap.joint->peak.NoteFree(block.born_ns, weight.half);
  }
  heap.live_bytes += sign * weight.bytes.value;
  heap.joint->live_bytes += sign * weight.bytes.value;

  capture::TickRow& row = RowOf(block.cell);
  row.counters.live += Scaled(weight.bytes, sign);
  row.counters.live_blocks += sign * weight.blocks.value;
  return row;
}

[[gnu::always_inline]] inline void Aggregator::Admit(ProcessHeap& heap, uint64_t address,
                                                     Block block, const Weight& weight) {
  heap.blocks.Put(address, block, [&](const Block& missed) { Replace(heap, missed); });
  capture::TickRow& row = ChangeLive(heap, block, weight, 1);
  row.counters.allocated += weight.bytes;
  row.counters.allocations += weight.blocks;
  row.histograms.Add(std::bit_width(block.size.bytes()), weight.blocks.value);
  heap.allocated_bytes += weight.bytes.value;
  ++heap.samples;
  heap.joint->most_live_bytes = std::max(heap.joint->most_live_bytes, heap.joint->live_bytes);
  heap.peak.Consider(now_ns_);
  heap.joint->peak.Consider(now_ns_);
}

// The block starts out in both halves.
[[gnu::always_inline]] inline void Aggregator::DrawHalves(Block& block, const Weight& weight) {
  const double draw = static_cast<double>(random_()) / std::minstd_rand::modulus;
  if (draw >= weight.chance_of_both) {
    block.chooses_peak = draw > (1 + weight.chance_of_both) / 2 ? 1 : 0;
    block.values_peak = block.chooses_peak ^ 1U;
  }
}

[[gnu::flatten]] void Aggregator::Allocate(ProcessHeap& heap, uint64_t address,
                                           wire::SampledSize size, capture::CellId cell) {
  Block block{0, 1, 1, cell, size, now_ns_};
  const uint64_t interval = wire::IntervalBytes(size.interval());
  if (interval == 0) {
    // A large block may be exact while the others are sampled, and then says nothing of the
    // interval.
    if (size.bytes() >= wire::kLargeBlockBytes)
      heap.interval_sum += static_cast<double>(size.bytes()) * heap.MeanInterval();
    return Admit(heap, address, block, ExactWeight(size.bytes()));
  }

  const Weight weight = SampledWeight(size.bytes(), interval);
  DrawHalves(block, weight);
  heap.interval_sum += weight.bytes.value * static_cast<double>(interval);
  Admit(heap, address, block, weight);
}

// A sign of -1 takes the free back.
[[gnu::always_inline]] inline void Aggregator::Retire(ProcessHeap& heap, const Block& block,
                                                      const Weight& weight, uint64_t time_ns,
                                                      double sign) {
  if (sign > 0 &&
      spikes_.IsAtTop(malloc_.live_bytes, wire::IntervalBytes(block.size.interval()), now_ns_))
    EndTickEarly();
  capture::TickRow& row = ChangeLive(heap, block, weight, -sign);
  spikes_.AfterFree(malloc_.live_bytes, now_ns_);
  const uint64_t lifetime = time_ns - block.born_ns;
  cells_[block.cell].turns_over |= lifetime >= kShortestStay;
  row.counters.temporary +=
      Scaled(weight.blocks, lifetime <= capture::kTemporaryNanoseconds ? sign : 0);
  row.histograms.Add(capture::kFirstLifetimeBucket + std::bit_width(lifetime),
                     sign * weight.blocks.value);
}

[[gnu::noinline]] void Aggregator::Replace(ProcessHeap& heap, const Block& missed) {
  ++heap.missed_frees;
  ChangeLive(heap, missed, WeightOf(missed.size), -1);
}

[[gnu::flatten]] bool Aggregator::Free(ProcessHeap& heap, uint64_t address) {
  return heap.blocks.Take(address, [&](const Block& block) {
    // Apart, so that the compiler can leave all variances out of the common case.
    if (block.size.interval() == wire::Interval::kExact)
      return Retire(heap, block, ExactWeight(block.size.bytes()), now_ns_, 1);
    Retire(heap, block, WeightOf(block.size), now_ns_, 1);
  });
}

std::optional<FreedBlock> Aggregator::FreeForNow(ProcessHeap& heap, uint64_t address) {
  std::optional<FreedBlock> freed;
  heap.blocks.Take(address, [&](const Block& block) { freed = {block, now_ns_}; });
  if (freed) Retire(heap, freed->block, WeightOf(freed->block.size), now_ns_, 1);
  return freed;
}

void Aggregator::UndoFree(ProcessHeap& heap, uint64_t address, const FreedBlock& freed) {
  heap.blocks.Put(address, freed.block, [&](const Block& missed) { Replace(heap, missed); });
  Retire(heap, freed.block, WeightOf(freed.block.size), freed.time_ns, -1);
  heap.peak.Consider(now_ns_);
  heap.joint->peak.Consider(now_ns_);
}

void Aggregator::Thin(ProcessHeap& heap, uint64_t interval) {
  // The aggregator's own generator is too plain for chances as small as these.
  std::mt19937_64 random(random_());
  heap.blocks.KeepIf([&](Block& block) {
    if (wire::IntervalBytes(block.size.interval()) >= interval) return true;
    ChangeLive(heap, block, WeightOf(block.size), -1);
    if (!std::bernoulli_distribution(ChanceToStay(block.size, interval))(random)) return false;
    block.size = wire::SampledSize::Of(block.size.bytes(), wire::IntervalOf(interval));
    block.chooses_peak = block.values_peak = 1;
    const Weight weight = WeightOf(block.size);
    DrawHalves(block, weight);
    ChangeLive(heap, block, weight, 1);
    return true;
  });
  heap.blocks.Shrink();
  heap.joint->most_live_bytes = std::max(heap.joint->most_live_bytes, heap.joint->live_bytes);
}

uint64_t Aggregator::Close(ProcessHeap& heap) {
  FlushPeak(heap);
  const uint64_t end_ns = now_ns_ = std::max<uint64_t>(now_ns_, 1);
  EndTick(end_ns);
  heap.joint->peak.Forget(heap.peak);
  heap.joint->most_live_bytes = heap.joint->live_bytes -= heap.live_bytes;
  // Readers tell by time alone whether a process had ended at a later tick or peak.
  AdvanceTo(end_ns + 1);
  return end_ns;
}

void Aggregator::StartOver() {
  cells_ = {};
  rows_ = decltype(rows_)();
  unflushed_rows_ = 0;
  for (auto& [id, joint] : joint_) joint = {};
  written_live_bytes_ = 0;
}

void Aggregator::CarryOver(ProcessHeap& heap, std::span<capture::CellId* const> others,
                           const std::function<CellKey(const CellKey&)>& keep) {
  // Most cells are dead, so only those in use get an entry.
  absl::flat_hash_map<capture::CellId, capture::CellId> renumbered;
  heap.blocks.Shrink();
  heap.blocks.ForEach([&](const Block& block) { renumbered.try_emplace(block.cell); });
  for (const capture::CellId* cell : others) renumbered.try_emplace(*cell);
  std::vector<std::pair<capture::CellId, CellKey>> used;
  for (const auto& [key, cell] : std::exchange(heap.cells, {})) {
    if (renumbered.contains(cell)) used.emplace_back(cell, key);
  }
  // In their old order, neighbours have much of their stacks in common, which compresses well.
  std::ranges::sort(used);
  for (const auto& [cell, key] : used) {
    const auto [thread, labels, stack] = keep(key);
    renumbered[cell] = CellFor(heap, {thread, labels}, stack);
  }
  const auto renumber = [&](capture::CellId& cell) { cell = renumbered[cell]; };
  for (capture::CellId* cell : others) renumber(*cell);
  heap.peak = {};
  heap.live_bytes = 0;
  heap.blocks.ForEach([&](Block& block) {
    renumber(block.cell);
    ChangeLive(heap, block, WeightOf(block.size), 1);
  });
  heap.joint->most_live_bytes = heap.joint->live_bytes;
  heap.peak.Consider(now_ns_);
  heap.joint->peak.Consider(now_ns_);
}

// Ticks start short and grow with the recording, so a run of any length has a useful timeline.
void Aggregator::StartTick(uint64_t time_ns) {
  EndTick(std::max(tick_end_ns_, now_ns_));
  tick_end_ns_ = time_ns + std::clamp(time_ns / 16, kShortestTick, kLongestTick);
  spikes_.StartFrom(malloc_.live_bytes);
}

// The next one is short, and shows the fall.
[[gnu::noinline]] void Aggregator::EndTickEarly() {
  EndTick(now_ns_);
  tick_end_ns_ = now_ns_ + kShortestTick;
}

void Aggregator::EndTick(uint64_t time_ns) {
  if (rows_.empty() && malloc_.live_bytes == written_live_bytes_) return;
  capture::proto::Tick& tick = *update_.add_ticks();
  tick.set_time_ns(time_ns);
  tick.set_live_bytes(malloc_.live_bytes);
  tick.set_most_live_bytes(malloc_.most_live_bytes);
  capture::WriteRows(rows_, random_, tick);
  for (const capture::TickRow& row : rows_) cells_[row.cell].row = 0;
  unflushed_rows_ += rows_.size();
  rows_.clear();
  malloc_.most_live_bytes = written_live_bytes_ = malloc_.live_bytes;
}

bool Aggregator::HasMuchToFlush() const {
  return unflushed_rows_ + rows_.size() + update_.stack_frames_size() / 4 > kMostUnflushedRows;
}

void Aggregator::FlushPeak(ProcessHeap& heap) {
  heap.peak.Flush(heap.process, heap.id, cells_, &Cell::at_process_peak, update_);
}

void Aggregator::Flush() {
  EndTick(now_ns_);
  tick_end_ns_ = now_ns_;
  for (auto& [id, joint] : joint_) joint.peak.Flush({}, id, cells_, &Cell::at_joint_peak, update_);
  update_.set_time_ns(now_ns_);
  unflushed_rows_ = 0;
}

}  // namespace dowse::collector
