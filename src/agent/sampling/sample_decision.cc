#include "agent/sampling/sample_decision.h"

#include <algorithm>

#include "agent/attach/requests.h"
#include "agent/lifecycle.h"
#include "agent/patching/trampolines.h"
#include "agent/transport/backpressure.h"

namespace dowse::agent {
namespace {

using wire::Interval;

void UpdateAutoInterval(bool is_due = false) {
  const uint64_t now = MicrosecondsSince(session.start_time);
  if (is_due || session.auto_interval.IsOverdue(now))
    session.auto_interval.Update(now, session.sampled.size());
}

Interval ChosenInterval() {
  if (inherited.config.auto_interval != 0) return session.auto_interval.interval();
  return std::max(inherited.config.interval,
                  session.widened_interval.load(std::memory_order_relaxed));
}

// Once widened, the interval stays so for the whole process.
Interval WidenIfShortOfRoom() {
  const wire::Config& config = inherited.config;
  Interval interval = ChosenInterval();
  const ThreadWriter* writer = this_thread.writers[0];
  if (writer == nullptr ||
      writer->ring.capacity() - writer->ring.Unread() >= config.widens_below_bytes)
    return interval;
  const uint64_t doubled =
      std::clamp<uint64_t>(2 * wire::IntervalBytes(interval), 2, wire::kMaxIntervalBytes);
  interval = std::max(interval, std::min(wire::IntervalOf(doubled), config.widest_interval));
  session.widened_interval.store(interval, std::memory_order_relaxed);
  return interval;
}

}  // namespace

void DrawNextSample() {
  const wire::Config& config = inherited.config;
  if (config.ignores_heap != 0) return this_thread.sampler.Pause();
  wire::Header& header = session.shared->header;
  const Interval interval = std::max(
      config.widens_below_bytes != 0 ? WidenIfShortOfRoom() : ChosenInterval(), LeastInterval());
  if (interval != this_thread.sampler.interval() &&
      wire::IntervalBytes(interval) > header.widest_interval.load(std::memory_order_relaxed)) {
    header.widest_interval.store(wire::IntervalBytes(interval), std::memory_order_relaxed);
    if (header.first_sampled_time == 0) header.first_sampled_time = Now();
  }
  this_thread.sampler.Draw(interval);
}

[[gnu::noinline]] void NarrowIfQuiet() {
  if (this_thread.session_key != session.key.load(std::memory_order_relaxed)) return;
  if (inherited.config.auto_interval != 0) UpdateAutoInterval();
  const uint64_t present = wire::IntervalBytes(this_thread.sampler.interval());
  if (wire::IntervalBytes(ChosenInterval()) * 2 < present &&
      wire::IntervalBytes(LeastInterval()) * 2 < present)
    DrawNextSample();
}

bool IsProgramsOwnCode(uintptr_t return_address) {
  return inherited.executable_code.Contains(return_address) &&
         !IsInBuiltInAllocator(return_address);
}

void LeaveRecursionGuard() {
  this_thread.recursion_guard_sp = 0;
  if (this_thread.session_key == session.key.load(std::memory_order_relaxed)) DrawNextSample();
}

std::optional<Interval> TakeSampleSlowly(size_t bytes, const void* caller) {
  if (this_thread.recursion_guard_sp != 0) {
    if (IsAllocatorsOwnCall(caller)) return std::nullopt;
    LeaveRecursionGuard();
    if (this_thread.sampler.Skips(bytes)) return std::nullopt;
  }
  if (this_thread.session_key != session.key.load(std::memory_order_relaxed)) {
    // The countdown that ran out was not drawn in this session.
    if (!JoinSession()) {
      DetachIfStopped();
      return std::nullopt;
    }
    if (this_thread.sampler.Skips(bytes)) return std::nullopt;
  }
  if (const uint64_t from = session.samples_from; from != 0) {
    if (Now() < from) return std::nullopt;
    session.samples_from = 0;
  }
  WatchCollector();
  if (inherited.config.ignores_heap != 0) {
    this_thread.sampler.Pause();
    return std::nullopt;
  }
  // The countdown has no memory, so a block that bypasses it adds no bias.
  if (this_thread.sampler.interval() != Interval::kExact &&
      this_thread.large_block_credit.Spend(bytes))
    return Interval::kExact;
  if (this_thread.sampler.PassesCheckpoint(bytes)) {
    NarrowIfQuiet();
    return std::nullopt;
  }
  const Interval interval = this_thread.sampler.interval();
  if (inherited.config.auto_interval != 0)
    UpdateAutoInterval(session.auto_interval.CountSample(this_thread.tally));
  this_thread.large_block_credit.CountSample();
  session.backlog.CountSample(inherited.config.ring_bytes);
  DrawNextSample();
  return interval;
}

}  // namespace dowse::agent
