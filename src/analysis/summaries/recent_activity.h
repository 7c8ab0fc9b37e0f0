// What each function has been doing lately, in a capture that is read as it grows.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "analysis/stacks/sites.h"

namespace dowse::analysis {

inline constexpr size_t kActivitySteps = 20;

struct Activity {
  Place place;
  Call site;  // In its heaviest stack.
  double live_bytes = 0;

  // Over the last `Activities::rate_ns`.
  double growth_per_second = 0;  // Less what replaces memory from before an attach.
  double allocated_per_second = 0;
  double cpu_share = 0;  // Of one core.

  // At each step of the recent past.
  std::array<double, kActivitySteps> live{};
  std::array<double, kActivitySteps> allocated{};
  std::array<double, kActivitySteps> cpu{};
};

struct Activities {
  Activity total;
  std::vector<Activity> functions;
  uint64_t rate_ns = 0;
  uint64_t resident_bytes = 0;
};

class ActivityLog {
 public:
  // Call it after each chunk of a CaptureFollower with Detail::kEveryTick.
  void Add(const capture::Model& model);

  // Processes that have ended hold nothing, unless all have.
  Activities Summarise(const capture::Model& model);

 private:
  struct Entry {
    uint64_t time_ns;
    capture::CellId cell;
    double live;
    double allocated;
    double cpu_ns;
  };

  uint64_t StartOfRates(const capture::Model& model, uint64_t now_ns) const;

  std::deque<Entry> entries_;
  uint64_t forgotten_ns_ = 0;  // The time of the latest entry that was dropped.
  std::map<capture::ProcessId, uint64_t> resident_bytes_;
  std::optional<Sites> sites_;
  size_t sites_cover_ = 0;
};

}  // namespace dowse::analysis
