#include "collector/rings/agent_channel.h"

#include <linux/futex.h>

#include <algorithm>
#include <utility>

#include "arch/system_call.h"

namespace dowse::collector {
namespace {

namespace proto = capture::proto;

// Rings past these give their pages back as they are read, so that idle threads hold none.
constexpr uint32_t kResidentRings = 8;
constexpr uint32_t kResidentProcesses = 32;

// Between the cycle counters of two CPUs; far more than the kernel tolerates.
constexpr uint64_t kMostSkewMicroseconds = 100'000;

}  // namespace

AgentChannel::AgentChannel(std::unique_ptr<SharedView> view, const Clock& clock, Drainer& drainer)
    : view_(std::move(view)), clock_(clock), rings_(*view_, drainer) {}

bool AgentChannel::Take(uint64_t horizon, std::pmr::memory_resource& arena, size_t process_count,
                        Visit visit) {
  bool is_drained = true;
  const auto take = [&](uint32_t ring, const Batch& batch, std::span<wire::RecordHeader*> early) {
    heard_ns_ = clock_.Nanoseconds(horizon);
    visit(ring, batch, early);
    is_drained = is_drained && batch.next_time == 0;
    const bool is_from_the_future =
        batch.next_time != 0 &&
        batch.next_time > clock_.Ticks() + kMostSkewMicroseconds * clock_.ticks_per_microsecond();
    if (batch.is_corrupt || is_from_the_future) MarkCorrupt();
  };
  const uint32_t first_unresident = process_count > kResidentProcesses ? 0 : kResidentRings;
  if (!is_corrupt_ && !rings_.Take(horizon, arena, first_unresident, take)) MarkCorrupt();
  return is_drained;
}

void AgentChannel::ReadStatus() {
  if (is_corrupt_) return;
  wire::Header& shared = header();
  shared.heartbeat.fetch_add(1, std::memory_order_relaxed);
  AgentStatus seen{shared.dropped_without_ring,
                   shared.unreached_children,
                   std::min<uint64_t>(shared.widest_interval, wire::kMaxIntervalBytes),
                   status_.sampled_since_ns,
                   shared.gave_up,
                   shared.timer_error,
                   shared.sandboxed != 0,
                   shared.bypasses_hooks != 0,
                   shared.unhooked_slots,
                   shared.outran_collector != 0};
  if (seen.sampled_since_ns == 0)
    seen.sampled_since_ns = clock_.Nanoseconds(shared.first_sampled_time);
  seen.dropped_records += rings_.dropped();
  // No real count is anywhere near this.
  const bool is_plausible = (seen.dropped_records >> 48U) == 0 &&
                            seen.gave_up <= wire::GaveUp::kClockDenied && seen.timer_error < 4096 &&
                            shared.sandboxed <= 1 && shared.bypasses_hooks <= 1;
  if (shared.magic != wire::kHeaderMagic || !is_plausible) return MarkCorrupt();
  status_ = seen;
}

void AgentChannel::MarkCorrupt() {
  is_corrupt_ = true;
  header().closed = 1;
}

void AgentChannel::RaiseInterval(uint64_t least_bytes, uint64_t now_ns) {
  header().least_interval = least_bytes;
  if (status_.widest_interval == 0 && status_.sampled_since_ns == 0)
    status_.sampled_since_ns = now_ns;
}

void AgentChannel::ReleaseExit() const {
  header().may_exit = 1;
  WakeExit();
}

void AgentChannel::SetHolderSearch(wire::HolderSearch state) const {
  header().holder_search = state;
  WakeExit();
}

void AgentChannel::WakeExit() const {
  header().exit_waits = 0;
  arch::SystemCall(SYS_futex, &header().exit_waits, FUTEX_WAKE, INT32_MAX);
}

void AgentChannel::Describe(proto::Process& facts) const {
  facts.set_dropped_records(status_.dropped_records);
  facts.set_unreached_children(status_.unreached_children);
  facts.set_timer_error(static_cast<int32_t>(status_.timer_error));
  facts.set_was_sandboxed(status_.was_sandboxed);
  facts.set_bypasses_hooks(status_.bypasses_hooks);
  facts.set_unhooked_slots(status_.unhooked_slots);
  facts.set_outran_collector(status_.outran_collector);
  if (is_corrupt_) {
    facts.set_interruption(proto::INTERRUPTION_CORRUPT);
  } else if (status_.gave_up != wire::GaveUp::kNo) {
    facts.set_interruption(status_.gave_up == wire::GaveUp::kRingFull
                               ? proto::INTERRUPTION_RING_FULL
                               : proto::INTERRUPTION_CLOCK_DENIED);
  }
}

}  // namespace dowse::collector
