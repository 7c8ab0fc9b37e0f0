// Which of a service's stored dumps count at each moment of a span. It needs no server.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace dowse::fleet {

struct StoredDump {
  uint64_t time_ms = 0;
  uint64_t batch = 0;
};

class DumpHistory {
 public:
  // One recording of one process.
  struct Instance {
    std::pair<std::string, uint64_t> host_and_pid;
    uint64_t start_ms = 0;          // Its totals count from then.
    std::vector<StoredDump> dumps;  // In order. Of those before the span, only the last.
    uint64_t fresh_until_ms = 0;    // After that it counts as gone.
    bool has_ended = false;
  };

  struct Moment {
    std::vector<StoredDump> present;
    std::vector<StoredDump> gone;  // Since the last moment.
  };

  // Some dump must be in the span.
  DumpHistory(std::vector<Instance> instances, uint64_t since_ms);

  // The start, and then the time of each dump; or even steps, if there are more dumps than those.
  std::vector<uint64_t> Moments(uint64_t most_steps) const;

  // When processes ended in the span, in order.
  std::vector<uint64_t> Endings() const;
  size_t MostDumps() const;

  // Forgets those that have gone, so `time_ms` must rise from call to call.
  Moment AdvanceTo(uint64_t time_ms);

 private:
  void EndReplacedInstances();
  uint64_t Start() const;

  std::vector<Instance> instances_;
  uint64_t since_ms_;
};

}  // namespace dowse::fleet
