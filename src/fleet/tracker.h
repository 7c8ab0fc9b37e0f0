// The daemon's recordings, as the endpoints and the pusher see them. Any thread may use it.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "fleet/tally.h"

namespace dowse::fleet {

struct Source {
  std::string name;
  uint64_t dump_period_ns = 0;

  // Has the recording write all up to now with its names, and then call this or drop it.
  std::function<void(std::function<void()>)> when_named;
};

class Tracker {
 public:
  using OnDump = std::function<void(const Source&, const capture::Model&, const ProcessDump&)>;

  // `on_dump` may be empty.
  Tracker(OnDump on_dump, std::function<void(const std::string&)> warn);

  void Add(uint32_t recording, Source source);
  void AddFile(uint32_t recording, UniqueFd file);

  // Call it once the recording's files are complete.
  void End(uint32_t recording);

  // The model names the stacks. With a pid, only that process is visited, as of this moment.
  using Visit = std::function<void(const Source&, const capture::Model&, const ProcessTally&)>;
  void ForEach(std::optional<int32_t> pid, const Visit& visit);

 private:
  struct Followed {
    Source source;
    Tally tally;
    std::mutex mutex;
  };

  std::vector<std::shared_ptr<Followed>> All();
  static void Sync(Followed& followed);
  void HandOver(Followed& followed, const std::vector<ProcessDump>& dumps) const;
  void Poll(Followed& followed) const;
  void Survive(const std::function<void()>& work) const;
  void Run(const std::stop_token& stop);

  OnDump on_dump_;
  std::function<void(const std::string&)> warn_;
  std::mutex mutex_;
  std::map<uint32_t, std::shared_ptr<Followed>> recordings_;
  std::jthread thread_;
};

}  // namespace dowse::fleet
