#include "collector/rings/drainer.h"

#include <sys/timerfd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "collector/rings/ring_set.h"

namespace dowse::collector {
namespace {

constexpr long kDrainerTickNanoseconds = 2'000'000;
constexpr std::chrono::microseconds kPauseBetweenSaves{200};

}  // namespace

void Drainer::Start() {
  timer_ = UniqueFd(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (timer_.valid()) thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void Drainer::Stop() {
  if (!thread_.request_stop()) return;
  const itimerspec at_once{.it_value = {0, 1}};
  timerfd_settime(timer_.get(), 0, &at_once, nullptr);
  thread_.join();
}

void Drainer::Add(RingSet& rings) {
  const std::lock_guard lock(mutex_);
  all_.push_back(&rings);
}

void Drainer::Remove(RingSet& rings) {
  const std::lock_guard lock(mutex_);
  std::erase(all_, &rings);
}

size_t Drainer::BacklogBytesLocked() const {
  size_t bytes = 0;
  for (const RingSet* rings : all_) bytes += rings->backlog_bytes();
  return bytes;
}

size_t Drainer::backlog_bytes() {
  const std::lock_guard lock(mutex_);
  return BacklogBytesLocked();
}

void Drainer::SetTimer(long period_ns) const {
  const itimerspec ticks{{0, period_ns}, {0, period_ns}};
  timerfd_settime(timer_.get(), 0, &ticks, nullptr);
}

void Drainer::NoteAwake() {
  if (std::exchange(is_awake_, true)) return;
  progress_at_tick_.store(steps_, std::memory_order_relaxed);
  SetTimer(kDrainerTickNanoseconds);
}

void Drainer::NoteAsleep() {
  is_awake_ = false;
  is_outrun_.store(false, std::memory_order_relaxed);
  progress_.store(++steps_, std::memory_order_relaxed);
  SetTimer(0);
}

// Counting a backlog takes long too, so draining goes on for as long as each is smaller than the
// last. If it is not, the program is simply faster than the main loop, and copying would only
// slow both down.
void Drainer::NoteGathered() {
  const size_t saved = saved_bytes_.exchange(0, std::memory_order_relaxed);
  const size_t last = std::exchange(last_saved_bytes_, saved);
  is_catching_up_ = saved != 0 && (last == 0 || saved < last / 4 * 3);
  if (!is_catching_up_ && saved >= kMostBacklogBytes / 2)
    is_outrun_.store(true, std::memory_order_relaxed);
}

void Drainer::Run(const std::stop_token& stop) {
  for (uint64_t ticks = 0; !stop.stop_requested();) {
    if (read(timer_.get(), &ticks, sizeof ticks) < 0 && errno != EINTR) return;
    if (is_outrun_.load(std::memory_order_relaxed)) continue;
    const uint64_t progress = progress_.load(std::memory_order_relaxed);
    if (progress_at_tick_.exchange(progress, std::memory_order_relaxed) != progress) continue;
    // A small ring fills in less than a tick.
    while (progress_.load(std::memory_order_relaxed) == progress && !stop.stop_requested() &&
           SaveAll())
      std::this_thread::sleep_for(kPauseBetweenSaves);
  }
}

// Returns whether there was anything to save, and room for it.
bool Drainer::SaveAll() {
  const std::lock_guard lock(mutex_);
  const size_t room = kMostBacklogBytes - std::min(kMostBacklogBytes, BacklogBytesLocked());
  size_t saved = 0;
  const Status status = Attempt([&] {
    for (RingSet* rings : all_) saved += saved < room ? rings->Save(room - saved) : 0;
  });
  saved_bytes_.fetch_add(saved, std::memory_order_relaxed);
  return saved != 0 && status.ok();
}

}  // namespace dowse::collector
