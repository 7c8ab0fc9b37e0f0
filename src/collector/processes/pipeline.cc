#include "collector/processes/pipeline.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace dowse::collector {
namespace {

namespace proto = capture::proto;

// Rings past these give their pages back as they are read, so that idle threads hold none.
constexpr uint32_t kResidentRings = 8;
constexpr uint32_t kResidentProcesses = 32;

// Between the cycle counters of two CPUs; far more than the kernel tolerates.
constexpr uint64_t kMostSkewMicroseconds = 100'000;

}  // namespace

Pipeline::Pipeline(Ledger& ledger, capture::ProcessId process, pid_t pid, std::unique_ptr<SharedView> view,
           UniqueFd executable)
    : ledger_(ledger),
      pid_(pid),
      view_(std::move(view)),
      executable_(std::move(executable)),
      account_(ledger.aggregator.Open(process, capture::HeapId::kMalloc)),
      rules_(view_->memory()) {
  ++ledger_.feed_count;
  ledger_.oom.Follow(pid_, oom_);
  header().least_interval = ledger_.least_interval;
}

Pipeline::~Pipeline() {
  header().closed = 1;
  --ledger_.feed_count;
}

bool Pipeline::Gather(uint64_t horizon, std::pmr::memory_resource& arena, UnwinderPool& pool,
                  std::vector<Run>& runs) {
  if (has_ended()) return true;
  bool is_drained = true;
  std::vector<SlowRecord> slow_records;
  const auto take = [&](uint32_t ring, const Batch& batch, std::span<wire::RecordHeader*> slow) {
    if (ring >= streams_.size()) streams_.resize(ring + 1);
    Stream& stream = streams_[ring];
    heard_ns_ = ledger_.clock.Nanoseconds(horizon);
    for (wire::RecordHeader* header : slow) slow_records.push_back({header, ring});
    if (!batch.records.empty()) {
      const auto& first = *reinterpret_cast<const wire::RecordHeader*>(batch.records.data());
      runs.push_back({this, &stream, batch.records.data(),
                      batch.records.data() + batch.records.size(), OrderOf(first)});
    }
    stream.last_time = std::max(stream.last_time, batch.last_time);
    last_time_ = std::max(last_time_, batch.last_time);
    is_drained = is_drained && batch.next_time == 0;
    const Clock& clock = ledger_.clock;
    if (batch.is_corrupt ||
        (batch.next_time != 0 &&
         batch.next_time > clock.Ticks() + kMostSkewMicroseconds * clock.ticks_per_microsecond())) {
      NoteCorruption();
    }
  };
  const uint32_t first_unresident = ledger_.feed_count > kResidentProcesses ? 0 : kResidentRings;
  if (!is_corrupt_ && !rings_.Take(horizon, arena, first_unresident, take)) NoteCorruption();
  streams_.resize(rings_.count());
  for (uint32_t ring = 0; !ledger_.options.threads.empty() && ring < streams_.size(); ++ring) {
    if (streams_[ring].thread != nullptr) rings_.Mute(ring, !streams_[ring].thread->is_chosen);
  }
  if (!runs.empty() && runs.back().pipeline == this) generated_code_.ReadMapFile();
  if (!resolved_.empty()) resolved_.clear();
  if (!slow_records.empty()) Resolve(slow_records, pool);
  if (!is_corrupt_) ReadHeader();

  if (!end_time_) return is_drained;
  if (!is_drained || *end_time_ > horizon) return false;
  runs.push_back(
      {this, nullptr, nullptr, nullptr, OrderOf(std::max(*end_time_, last_time_) + 1, true)});
  return true;
}

void Pipeline::ReadHeader() {
  wire::Header& shared = header();
  shared.heartbeat.fetch_add(1, std::memory_order_relaxed);
  Losses seen{shared.dropped_without_ring,
              shared.unreached_children,
              std::min<uint64_t>(shared.widest_interval, wire::kMaxIntervalBytes),
              losses_.sampled_since_ns,
              shared.gave_up,
              shared.timer_error,
              shared.sandboxed != 0,
              shared.bypasses_hooks != 0,
              shared.unhooked_slots,
              shared.outran_collector != 0};
  if (seen.sampled_since_ns == 0)
    seen.sampled_since_ns = ledger_.clock.Nanoseconds(shared.first_sampled_time);
  seen.dropped_records += rings_.dropped();
  // No real count is anywhere near this.
  const bool is_plausible = (seen.dropped_records >> 48U) == 0 &&
                            seen.gave_up <= wire::GaveUp::kClockDenied && seen.timer_error < 4096 &&
                            shared.sandboxed <= 1 && shared.bypasses_hooks <= 1;
  if (shared.magic != wire::kHeaderMagic || !is_plausible) return NoteCorruption();
  losses_ = seen;
}

void Pipeline::Flush() {
  if (!end_time_) ReadCpuClock();
  if (wall_) wall_->Flush();
  generated_code_.ReadMapFile();
  ledger_.aggregator.FlushPeak(account_);
  ledger_.aggregator.FlushPeak(mappings_.account());
  for (auto& [heap, account] : events_.accounts()) ledger_.aggregator.FlushPeak(account);
}

void Pipeline::CarryOver(Renumbering& renumbering) {
  Aggregator& aggregator = ledger_.aggregator;
  agent_frames_.CarryOver(renumbering, modules_);
  modules_.CarryOver(renumbering);
  const auto loaded = modules_.Snapshot();
  for (const unwind::Mapping& mapping : *loaded) AddMappingRow(mapping, aggregator.now_ns());
  all_modules_.Forget();
  last_copied_.clear();
  residents_.StartOver();
  if (wall_) wall_->CarryOver(renumbering);

  // The agent's later records build on these stacks.
  std::vector<capture::CellId*> cells;
  for (Stream& stream : streams_) {
    for (capture::StackId& stack : stream.path) stack = renumbering.Keep(stack);
    stream.sample_stack = renumbering.Keep(stream.sample_stack);
    for (Memorized& known : stream.memo)
      known = {renumbering.Keep(known.stack), Memorized::kCellIsStale, known.cell};
    if (stream.reallocated) cells.push_back(&stream.reallocated->block.cell);
  }

  threads_.BeginCarryOver(renumbering);
  const auto keep = [&](const CellKey& key) {
    const auto& [thread, labels, stack] = key;
    return CellKey{threads_.Keep(thread), renumbering.Keep(labels), renumbering.Keep(stack)};
  };
  aggregator.CarryOver(account_, cells, keep);
  aggregator.CarryOver(mappings_.account(), {}, keep);
  for (auto& [heap, account] : events_.accounts()) aggregator.CarryOver(account, {}, keep);
  events_.CarryOver(threads_);
  threads_.EndCarryOver();
  generated_code_.CarryOver(renumbering);
}

void Pipeline::Coarsen() {
  header().least_interval = ledger_.least_interval;
  if (losses_.widest_interval == 0 && losses_.sampled_since_ns == 0)
    losses_.sampled_since_ns = ledger_.aggregator.now_ns();
}

uint64_t Pipeline::held_bytes() const {
  uint64_t bytes = sizeof *this + mappings_.account().blocks.Measure().bytes;
  for (const Stream& stream : streams_) bytes += stream.memo.size() * sizeof(Memorized);
  for (const auto& [heap, account] : events_.accounts()) bytes += account.blocks.Measure().bytes;
  return bytes;
}

void Pipeline::Close() {
  CloseTime();
  generated_code_.ReadMapFile();
  for (auto& [heap, account] : events_.accounts()) ledger_.aggregator.Close(account);
  ledger_.aggregator.Close(mappings_.account());
  end_ns_ = ledger_.aggregator.Close(account_);
}

void Pipeline::NoteCorruption() {
  is_corrupt_ = true;
  header().closed = 1;
}

void Pipeline::Describe(proto::Process& facts) const {
  facts.set_end_ns(end_ns_);
  facts.set_exit_ns(exit_ns_);
  facts.set_dropped_records(losses_.dropped_records);
  facts.set_unreached_children(losses_.unreached_children);
  facts.set_missed_frees(account_.missed_frees);
  facts.set_heap_samples(account_.samples);
  facts.set_timer_error(static_cast<int32_t>(losses_.timer_error));
  facts.set_was_sandboxed(losses_.was_sandboxed);
  facts.set_bypasses_hooks(losses_.bypasses_hooks);
  facts.set_unhooked_slots(losses_.unhooked_slots);
  facts.set_outran_collector(losses_.outran_collector);
  facts.set_wall_denied(wall_ && wall_->was_denied());
  double interval_sum = account_.interval_sum;
  double allocated_bytes = account_.allocated_bytes;
  uint64_t flaws = events_.flaws();
  for (const auto& [heap, account] : events_.accounts()) {
    interval_sum += account.interval_sum;
    allocated_bytes += account.allocated_bytes;
    flaws += account.missed_frees;
  }
  facts.set_flawed_events(flaws);
  facts.set_unmatched_frees(unmatched_frees_);
  facts.set_least_interval(ledger_.least_interval);
  facts.set_coarsened_for(ledger_.coarsened_for);
  if (losses_.widest_interval != 0 || interval_sum > 0 || ledger_.least_interval != 0) {
    facts.set_sampled_since_ns(losses_.sampled_since_ns);
    // Before the first sample, the interval that the agent chose is all there is to go by.
    const double mean = interval_sum > 0 ? interval_sum / allocated_bytes
                                         : static_cast<double>(losses_.widest_interval);
    // Thinning has made the earlier samples that coarse too.
    facts.set_mean_interval(wire::IntervalBytes(wire::IntervalOf(
        std::max(static_cast<uint64_t>(std::ceil(mean)), ledger_.least_interval))));
  }
  if (is_corrupt_) {
    facts.set_interruption(proto::INTERRUPTION_CORRUPT);
  } else if (losses_.gave_up != wire::GaveUp::kNo) {
    facts.set_interruption(losses_.gave_up == wire::GaveUp::kRingFull
                               ? proto::INTERRUPTION_RING_FULL
                               : proto::INTERRUPTION_CLOCK_DENIED);
  }
}

}  // namespace dowse::collector
