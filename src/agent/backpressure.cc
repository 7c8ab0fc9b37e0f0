#include "agent/backpressure.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <string_view>

#include "agent/handshake.h"
#include "agent/lifecycle.h"
#include "agent/state.h"
#include "agent/summons.h"

namespace dowse::agent {
namespace {

constexpr uint64_t kSpinMicroseconds = 30;
constexpr uint64_t kLookMicroseconds = 10'000;
constexpr uint64_t kLongestWaitMicroseconds = 3'000'000;
constexpr uint64_t kLongestScanMicroseconds = 60'000'000;  // Of this process or another.
constexpr uint64_t kLongestSpinMicroseconds = 1'000'000;

enum class Health : uint8_t { kBusy, kStopped, kDead };

// Tells a collector that is merely slow, and worth waiting for, from one that will not come.
Health LookAtCollector() {
  const int32_t pid = session.collector_pid;
  if (pid == 0)
    return CollectorSocket(lineage.config).was_refused() ? Health::kDead : Health::kBusy;
  if (SystemCall(SYS_kill, pid, 0) == -ESRCH) return Health::kDead;
  std::array<char, 32> path{"/proc/"};
  std::memcpy(std::to_chars(&path[6], &path[20], pid).ptr, "/stat", sizeof "/stat");
  const ScopedDescriptor file(SystemCall(SYS_openat, AT_FDCWD, path.data(), O_RDONLY | O_CLOEXEC));
  std::array<char, 64> text{};
  SystemCall(SYS_read, file.get(), text.data(), text.size() - 3);
  const size_t name_end = std::string_view(text.data()).rfind(')');
  const char state = name_end != std::string_view::npos ? text[name_end + 2] : 'R';
  if (state == 'Z') return Health::kDead;
  return state == 'T' ? Health::kStopped : Health::kBusy;
}

uint64_t LongestWait() {
  if (!MayCallKernel()) return kLongestSpinMicroseconds;
  return lineage.config.finds_leaks != 0 ? kLongestScanMicroseconds : kLongestWaitMicroseconds;
}

template <typename Condition>
bool AwaitCollector(wire::SharedMemory* shared, std::atomic<uint32_t>& waits, Condition done) {
  wire::Header& header = shared->header;
  if (CollectorIsStalled(header)) return done();
  RingDoorbell(header);
  const uint64_t start = Now();
  uint64_t limit = LongestWait();
  if (lineage.config.longest_wait_us != 0)
    limit = std::min<uint64_t>(limit, lineage.config.longest_wait_us);
  for (uint64_t waited = 0; waited < limit; waited = MicrosecondsSince(start)) {
    if (done()) return true;
    // A signal handler that forks brings its child back here, with the parent's lane.
    if (header.closed != 0 || !IsRecording() || shared != session.shared) return false;
    if (waited < kSpinMicroseconds || !MayCallKernel()) {
      wire::SpinPause();
      continue;
    }
    const uint32_t beat = header.heartbeat;
    // Otherwise each new process would lose a whole timeout to a stopped collector.
    if (beat == 0 && LookAtCollector() == Health::kStopped) break;
    waits = 1;
    if (done()) return true;
    const timespec timeout{0,
                           static_cast<long>(std::min(kLookMicroseconds, limit - waited)) * 1000};
    if (SystemCall(SYS_futex, &waits, FUTEX_WAIT, 1, &timeout) == 0) continue;
    if (beat != header.heartbeat || MicrosecondsSince(start) < kLookMicroseconds) continue;
    const Health health = LookAtCollector();
    if (health == Health::kDead) StopRecording();
    if (health != Health::kBusy) break;
  }
  session.stalled_beat = uint64_t{header.heartbeat} + 1;
  return done();
}

}  // namespace

bool CollectorIsStalled(const wire::Header& header) {
  const uint64_t stalled_beat = session.stalled_beat.load(std::memory_order_relaxed);
  if (stalled_beat == 0) return false;
  if (stalled_beat == uint64_t{header.heartbeat} + 1) return true;
  session.stalled_beat = 0;
  return false;
}

void RingDoorbell(wire::Header& header) {
  const wire::Doorbell was = header.doorbell.exchange(wire::Doorbell::kRung);
  if (!MayCallKernel()) return;
  if (was == wire::Doorbell::kAsleep) SystemCall(SYS_futex, &header.doorbell, FUTEX_WAKE, 1);
  if (was == wire::Doorbell::kDeaf) const CollectorSocket knock(lineage.config);
}

std::byte* ReserveSlowly(Lane& lane, size_t bytes, Worth worth) {
  wire::Header& header = lane.shared->header;
  std::byte* room = lane.ring.Reserve(bytes);
  const wire::WhenFull policy = lineage.config.when_full;
  if (room == nullptr && (policy == wire::WhenFull::kWait || worth == Worth::kEssential)) {
    AwaitCollector(lane.shared, lane.ring.control().writer_waits,
                   [&] { return (room = lane.ring.Reserve(bytes)) != nullptr; });
  } else if (lane.ring.Unread() >= lane.ring.capacity() / 4) {
    RingDoorbell(header);
  }
  if (lane.shared != session.shared) return room;
  if (header.closed != 0) StopRecording();
  WatchCollector();
  if (room == nullptr) {
    auto& dropped = lane.ring.control().dropped;
    dropped.store(dropped.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    if (policy == wire::WhenFull::kStop) StopRecording(wire::GaveUp::kRingFull);
  }
  return room;
}

bool AwaitAnswer(Lane& lane) {
  return AwaitCollector(lane.shared, lane.ring.control().writer_waits,
                        [&] { return lane.ring.control().answered == lane.last_ticket; });
}

void AwaitFarewell(uintptr_t exit_function) {
  wire::Header& header = session.shared->header;
  header.exit_function = exit_function;
  header.exiting_thread = ThreadPointer();
  AwaitCollector(session.shared, header.exit_waits, [&] { return header.farewell_is_over != 0; });
}

}  // namespace dowse::agent
