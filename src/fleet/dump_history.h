// Which of a service's stored dumps count at each moment of a span. It needs no server.
//
// A plain sum rises when processes join and falls when they end, which would fake growth or hide
// it. So those that come and go together form a cohort, and each cohort is summed by itself.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace dowse::fleet {

struct StoredDump {
  uint64_t time_ms = 0;
  uint64_t batch = 0;
  uint32_t cohort = 0;
};

// One recording of one process.
struct Instance {
  std::pair<std::string, int32_t> host_and_pid;
  uint64_t start_ms = 0;          // Its totals count from then.
  std::vector<StoredDump> dumps;  // In order. Of those before the span, only the last.
  uint64_t period_ms = 0;
  uint64_t fresh_until_ms = 0;  // After that it counts as gone.
  bool has_ended = false;
  bool starts_from_first_dump = false;  // That one's totals are from before the span.
};

// Its times are indexes of moments. One past the last moment stands for never.
struct Cohort {
  std::vector<const Instance*> members;
  size_t all_came = 0;
  size_t first_went = SIZE_MAX;
  size_t all_went = 0;
};

class DumpHistory {
 public:
  static constexpr uint64_t kMostSteps = 30;

  struct Dumps {
    std::vector<StoredDump> present;
    std::vector<StoredDump> gone;       // The last dumps of those that went just now.
    std::vector<StoredDump> baselines;  // Of those that came just now.
  };

  // Some dump must be in the span.
  DumpHistory(std::vector<Instance> instances, uint64_t since_ms, uint64_t until_ms);
  DumpHistory(const DumpHistory&) = delete;
  DumpHistory& operator=(const DumpHistory&) = delete;

  // The start, and then the time of each dump; or even steps, if there are more dumps than those.
  const std::vector<uint64_t>& moments() const { return moments_; }
  const std::vector<Cohort>& cohorts() const { return cohorts_; }

  Dumps At(size_t moment) const;

  // The most dumps of one process that the moments show.
  size_t LongestSeries() const;

 private:
  void EndReplacedInstances();
  uint64_t StartFor(uint64_t since_ms) const;
  void KeepLastGeneration(uint64_t start_ms, uint64_t end_ms);
  void ChooseMoments(uint64_t start_ms, uint64_t until_ms);
  void FormCohorts(size_t grain);
  size_t Came(const Instance& instance) const;
  size_t Went(const Instance& instance) const;

  std::vector<Instance> instances_;
  std::vector<uint64_t> moments_;
  std::vector<Cohort> cohorts_;
};

}  // namespace dowse::fleet
