// Lets the main loop sleep until an agent rings, a descriptor is ready or another thread nudges
// it.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <thread>
#include <vector>

#include "base/files.h"
#include "collector/rings/agent_channel.h"

namespace dowse::collector {

class Waker {
 public:
  // No system call waits for both futexes and descriptors, so a thread watches `epoll`.
  explicit Waker(int epoll);
  Waker(const Waker&) = delete;
  Waker& operator=(const Waker&) = delete;
  ~Waker();

  // Call this before each round. Whatever happens after it cuts the next sleep short.
  void Arm(std::span<const AgentChannel* const> agents);
  void Sleep(std::vector<const AgentChannel*> agents, uint64_t now_ns, uint64_t longest_ns);

  // Stays awake for a moment, since waking takes long. Returns whether an agent rang.
  static bool Linger(std::span<const AgentChannel* const> agents);
  void Nudge();

 private:
  std::atomic<wire::Doorbell> doorbell_{};
  UniqueFd watched_;
  UniqueFd stop_;
  std::jthread watcher_;
};

}  // namespace dowse::collector
