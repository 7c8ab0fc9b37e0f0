#include "agent/transport/backpressure.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <string_view>
#include <utility>

#include "agent/attach/requests.h"
#include "agent/lifecycle.h"
#include "agent/state.h"
#include "agent/transport/handshake.h"
#include "arch/cpu.h"

namespace dowse::agent {
namespace {

using wire::WhenFull;

constexpr uint64_t kSpinMicroseconds = 30;
constexpr uint64_t kLookMicroseconds = 10'000;
constexpr uint64_t kLongestWaitMicroseconds = 3'000'000;
constexpr uint64_t kLongestScanMicroseconds = 60'000'000;  // Of this process or another.
constexpr uint64_t kLongestSpinMicroseconds = 1'000'000;
constexpr uint64_t kLongestLaunchedExitMicroseconds = 1'000'000;

enum class Health : uint8_t { kBusy, kStopped, kDead };

// Tells a collector that is merely slow, and worth waiting for, from one that will not come.
Health LookAtCollector() {
  const int32_t pid = session.collector_pid;
  // A socket in another network namespace is set up by a helper, which has ended since.
  const auto ask_socket = [] {
    return CollectorSocket(inherited.config).was_refused() ? Health::kDead : Health::kBusy;
  };
  if (pid == 0 || SystemCall(SYS_kill, pid, 0) == -ESRCH) return ask_socket();
  std::array<char, 32> path{"/proc/"};
  std::memcpy(std::to_chars(&path[6], &path[20], pid).ptr, "/stat", sizeof "/stat");
  const ScopedDescriptor file(SystemCall(SYS_openat, AT_FDCWD, path.data(), O_RDONLY | O_CLOEXEC));
  std::array<char, 64> text{};
  SystemCall(SYS_read, file.get(), text.data(), text.size() - 3);
  const size_t name_end = std::string_view(text.data()).rfind(')');
  const char state = name_end != std::string_view::npos ? text[name_end + 2] : 'R';
  if (state == 'Z') return ask_socket();
  return state == 'T' ? Health::kStopped : Health::kBusy;
}

// For a user who has asked for every record.
uint64_t LongestWait() {
  const wire::Config& config = inherited.config;
  uint64_t limit = config.finds_leaks != 0 ? kLongestScanMicroseconds : kLongestWaitMicroseconds;
  if (!MayCallKernel()) limit = kLongestSpinMicroseconds;
  return config.longest_wait_us != 0 ? std::min<uint64_t>(limit, config.longest_wait_us) : limit;
}

template <typename Condition>
bool AwaitCollector(wire::SharedMemory* shared, std::atomic<uint32_t>& waits, uint64_t limit,
                    Condition done) {
  wire::Header& header = shared->header;
  if (CollectorIsStalled(header)) return done();
  RingDoorbell(header);
  const uint64_t start = Now();
  for (uint64_t waited = 0; waited < limit; waited = MicrosecondsSince(start)) {
    if (done()) return true;
    // A signal handler that forks brings its child back here, with the parent's writer.
    if (header.closed != 0 || !IsRecording() || shared != session.shared) return false;
    if (waited < kSpinMicroseconds || !MayCallKernel()) {
      arch::SpinPause();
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

// Waits for as long as --when-full allows.
template <typename Condition>
bool AwaitReader(ThreadWriter& writer, Condition done) {
  std::atomic<uint32_t>& waits = writer.ring.control().writer_waits;
  const WhenFull policy = inherited.config.when_full;
  if (policy == WhenFull::kWait) return AwaitCollector(writer.shared, waits, LongestWait(), done);
  const uint64_t start = MicrosecondsSince(session.start_time);
  const uint64_t limit = policy == WhenFull::kDrop ? 0 : session.wait_budget.Available(start);
  const bool is_done = AwaitCollector(writer.shared, waits, limit, done);
  session.wait_budget.Spend(start, std::max(MicrosecondsSince(session.start_time), start) - start);
  return is_done;
}

// Counts what the writer has written since the last call, if the collector is not keeping up.
void NoteBacklog(ThreadWriter& writer) {
  const uint64_t written =
      writer.ring.head() - std::exchange(writer.counted_head, writer.ring.head());
  const uint64_t unread = writer.ring.Unread();
  if (unread < writer.ring.capacity() / 4) return;
  session.backlog.Add(writer.shared->header.heartbeat, std::min(written, unread));
  RingDoorbell(writer.shared->header);
}

void CountDrop(ThreadWriter& writer) {
  auto& dropped = writer.ring.control().dropped;
  dropped.store(dropped.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

bool MoveToSpareRing(ThreadWriter& writer, Priority priority) {
  const wire::Header& header = writer.shared->header;
  if (writer.shared != session.shared || header.closed != 0 || !IsRecording() ||
      !Backlog::AllowsSpareRing(session.backlog.Bytes(header.heartbeat), writer.ring.capacity(),
                                priority))
    return false;
  if (MayCallKernel() && LookAtCollector() == Health::kDead) return StopRecording(), false;
  // A handler that forked or jumped out now would find the two rings half exchanged.
  const ScopedSignalBlock block(MayCallKernel());
  return inherited.writers.ExchangeRing(writer, MayCallKernel(), Now);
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
  if (was == wire::Doorbell::kDeaf) const CollectorSocket wake_up(inherited.config);
}

std::byte* ReserveSlowly(ThreadWriter& writer, size_t bytes, Priority priority) {
  wire::Header& header = writer.shared->header;
  const WhenFull policy = inherited.config.when_full;
  std::byte* room = nullptr;
  const auto has_room = [&] { return (room = writer.ring.Reserve(bytes)) != nullptr; };
  NoteBacklog(writer);
  if (!has_room() && (policy == WhenFull::kWait || policy == WhenFull::kAdapt))
    AwaitReader(writer, has_room);
  if (room == nullptr && (policy == WhenFull::kAdapt || priority == Priority::kEssential) &&
      MoveToSpareRing(writer, priority))
    has_room();
  if (writer.shared != session.shared) return room;
  if (header.closed != 0) StopRecording();
  WatchCollector();
  if (room == nullptr) {
    CountDrop(writer);
    if (policy == WhenFull::kStop) StopRecording(wire::GaveUp::kRingFull);
  }
  return room;
}

uint64_t BacklogToAdaptTo(const ThreadWriter& writer) {
  if (inherited.config.when_full != WhenFull::kAdapt) return 0;
  return session.backlog.Bytes(writer.shared->header.heartbeat);
}

bool AdmitUnsampledSlowly(ThreadWriter& writer) {
  if (Backlog::AllowsUnsampled(BacklogToAdaptTo(writer), writer.ring.capacity())) return true;
  CountDrop(writer);
  return false;
}

bool AwaitAnswer(ThreadWriter& writer) {
  return AwaitReader(writer, [&] { return writer.ring.control().answered == writer.last_ticket; });
}

bool AwaitPlans(uint16_t ticket) {
  wire::PatchExchange& patches = session.shared->patches;
  return AwaitCollector(session.shared, patches.agent_waits, kLongestWaitMicroseconds,
                        [&] { return patches.answered == ticket; });
}

void PauseAtExit(uintptr_t exit_function) {
  const wire::Config& config = inherited.config;
  wire::Header& header = session.shared->header;
  // Nobody but dowse waits for its own child, and dowse needs that time either way.
  const bool is_launched =
      session.pid == config.launched_pid && SystemCall(SYS_getppid) == session.collector_pid;
  const bool may_wait = config.when_full == WhenFull::kWait || config.when_full == WhenFull::kAdapt;
  // A build starts thousands of small processes, which should not all wait for the collector.
  const bool is_worth_it =
      config.ignores_heap == 0 && (header.wants_exit_pause != 0 || is_launched);
  if (config.finds_leaks == 0 && !(may_wait && is_worth_it)) return;
  uint64_t limit = LongestWait();
  if (config.when_full == WhenFull::kAdapt)
    limit = is_launched ? kLongestLaunchedExitMicroseconds : WaitBudget::kLongestWait;
  AllowLeakScan();
  header.exit_function = exit_function;
  header.exiting_thread = arch::ThreadPointer();
  // Unlike room in a ring, this is worth another try however the last wait ended.
  session.stalled_beat = 0;
  AwaitCollector(session.shared, header.exit_waits, limit, [&] { return header.may_exit != 0; });
}

void PauseBeforeDestructors() {
  wire::Header& header = session.shared->header;
  auto wanted = wire::HolderSearch::kWanted;
  if (header.holder_search != wanted) return;
  AllowLeakScan();
  if (!header.holder_search.compare_exchange_strong(wanted, wire::HolderSearch::kAwaited)) return;
  session.stalled_beat = 0;
  AwaitCollector(session.shared, header.exit_waits, LongestWait(),
                 [&] { return header.holder_search == wire::HolderSearch::kDone; });
  // A long search is no stall, and the destructors' frees must not be dropped for it.
  session.stalled_beat = 0;
}

wire::Interval LeastInterval() {
  // Walking stacks only to drop them would slow the program for nothing.
  constexpr uint64_t kIntervalWhileStalled = 512 << 10;
  wire::Header& header = session.shared->header;
  uint64_t bytes = 0;
  if (inherited.config.when_full == WhenFull::kAdapt) {
    bytes = session.backlog.LeastInterval(header.heartbeat);
    if (bytes > wire::IntervalBytes(this_thread.sampler.interval())) header.outran_collector = 1;
  } else if (inherited.config.when_full == WhenFull::kWait && CollectorIsStalled(header)) {
    bytes = kIntervalWhileStalled;
  }
  bytes = std::max(bytes, header.least_interval.load(std::memory_order_relaxed));
  return wire::IntervalOf(std::min(bytes, wire::kMaxIntervalBytes));
}

}  // namespace dowse::agent
