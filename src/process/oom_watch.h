// Tells an OOM kill from any other SIGKILL, by the counter in the process's memory cgroup.
//
// The counter does not say who was killed. It rises just before the kill, so each rise is put down
// to the first watched process there that dies of SIGKILL in the next few seconds.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace dowse::process {

class OomCounter {
 public:
  using Time = std::chrono::steady_clock::time_point;

  explicit OomCounter(std::string path) : path_(std::move(path)) {}

  // False if it cannot be read.
  bool Refresh();

  // For a process that has been watched `since` then. Nothing if there is no telling.
  std::optional<bool> ClaimKill(Time since);

  // The lowest on the way to the root. Zero if there is none.
  uint64_t MemoryLimit() const;

 private:
  std::string path_;
  std::optional<uint64_t> count_;
  uint64_t unclaimed_ = 0;
  Time rose_;
};

class OomWatch {
 public:
  struct Watched {
    std::shared_ptr<OomCounter> counter;  // Null without a memory cgroup.
    OomCounter::Time since;
  };

  // Call it again now and then, since processes get moved.
  void Follow(pid_t pid, Watched& watched);

  // Reads the counters, at most once a second.
  void Poll();

 private:
  std::map<std::string, std::shared_ptr<OomCounter>> by_cgroup_;
  OomCounter::Time polled_;
};

}  // namespace dowse::process
