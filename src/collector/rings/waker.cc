#include "collector/rings/waker.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <ctime>
#include <vector>

#include "arch/system_call.h"

namespace dowse::collector {
namespace {

using wire::Doorbell;

constexpr uint64_t kShortestSleepNanoseconds = 20'000'000;
constexpr long kIdleSleepNanoseconds = 200'000'000;  // After a second without news.
constexpr long kPollNanoseconds = 1'000'000;         // When some agent cannot be heard.
constexpr std::chrono::microseconds kLongestLinger{100};
constexpr size_t kAlwaysHeard = 16;
constexpr long kSecond = 1'000'000'000;

// False if it has rung meanwhile.
bool FallAsleep(std::atomic<Doorbell>& doorbell, Doorbell how = Doorbell::kAsleep) {
  return doorbell.exchange(how) != Doorbell::kRung;
}

futex_waitv WaitOn(std::atomic<Doorbell>& doorbell) {
  return {.val = static_cast<uint32_t>(Doorbell::kAsleep),
          .uaddr = reinterpret_cast<uintptr_t>(&doorbell),
          .flags = FUTEX_32};
}

}  // namespace

Waker::Waker(int epoll) : watched_(epoll_create1(EPOLL_CLOEXEC)), stop_(eventfd(0, EFD_CLOEXEC)) {
  for (const int fd : {epoll, stop_.get()}) {
    epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.fd = fd}};
    epoll_ctl(watched_.get(), EPOLL_CTL_ADD, fd, &event);
  }
  watcher_ = std::jthread([this] {
    for (epoll_event event{.data = {.fd = -1}}; event.data.fd != stop_.get(); Nudge()) {
      if (epoll_wait(watched_.get(), &event, 1, -1) < 0 && errno != EINTR) return;
    }
  });
}

Waker::~Waker() { eventfd_write(stop_.get(), 1); }

void Waker::Arm(std::span<const AgentChannel* const> agents) {
  doorbell_ = Doorbell::kAwake;
  for (const AgentChannel* agent : agents) agent->header().doorbell = Doorbell::kAwake;
}

bool Waker::Linger(std::span<const AgentChannel* const> agents) {
  const auto end = std::chrono::steady_clock::now() + kLongestLinger;
  for (; std::chrono::steady_clock::now() < end; sched_yield()) {
    for (const AgentChannel* agent : agents) {
      if (agent->header().doorbell.load(std::memory_order_relaxed) == Doorbell::kRung) return true;
    }
  }
  return false;
}

void Waker::Sleep(std::vector<const AgentChannel*> agents, uint64_t now_ns, uint64_t longest_ns) {
  constexpr uint64_t kLongSilence = uint64_t{10} * kSecond;
  if (!FallAsleep(doorbell_)) return;
  std::vector waits{WaitOn(doorbell_)};
  long nanoseconds = kSecond;
  // Each round starts with cold caches. Only a young recording needs many, to follow RSS.
  const auto busy_nanoseconds = static_cast<long>(std::max(now_ns / 32, kShortestSleepNanoseconds));
  std::ranges::sort(agents, std::greater(), &AgentChannel::heard_ns);
  for (const AgentChannel* agent : agents) {
    if (agent->is_corrupt()) continue;
    wire::Header& header = agent->header();
    // Each futex costs time at every sleep.
    const bool is_silent = now_ns > agent->heard_ns() + kLongSilence;
    const bool is_deaf =
        waits.size() == FUTEX_WAITV_MAX || (waits.size() > kAlwaysHeard && is_silent);
    if (!is_silent || agents.size() <= kAlwaysHeard)
      nanoseconds = std::min(nanoseconds, kIdleSleepNanoseconds);
    if (!FallAsleep(header.doorbell, is_deaf ? Doorbell::kDeaf : Doorbell::kAsleep)) return;
    if (now_ns < agent->heard_ns() + kSecond) nanoseconds = std::min(nanoseconds, busy_nanoseconds);
    if (header.sandboxed != 0) nanoseconds = kPollNanoseconds;
    if (!is_deaf) waits.push_back(WaitOn(header.doorbell));
  }
  nanoseconds = static_cast<long>(std::min<uint64_t>(nanoseconds, longest_ns));
  timespec deadline{};
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  deadline = {deadline.tv_sec + (deadline.tv_nsec + nanoseconds) / kSecond,
              (deadline.tv_nsec + nanoseconds) % kSecond};
  const long result =
      arch::SystemCall(SYS_futex_waitv, waits.data(), waits.size(), 0, &deadline, CLOCK_MONOTONIC);
  if (result >= 0 || result == -EAGAIN || result == -ETIMEDOUT) return;
  // Before Linux 5.16, or where a container forbids the call.
  const timespec timeout{0, kPollNanoseconds};
  arch::SystemCall(SYS_futex, waits.back().uaddr, FUTEX_WAIT, waits.back().val, &timeout);
}

void Waker::Nudge() {
  if (doorbell_.exchange(Doorbell::kRung) == Doorbell::kAsleep)
    arch::SystemCall(SYS_futex, &doorbell_, FUTEX_WAKE, 1);
}

}  // namespace dowse::collector
