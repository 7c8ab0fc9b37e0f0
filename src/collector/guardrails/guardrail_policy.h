// Holds dowse's own use of memory and CPU to its limits, at the cost of whoever is responsible.
//
// It takes the mildest remedy that can help. For memory, a recording first forgets what is dead. If
// its live samples are the weight, they are thinned. For a share of CPU, it samples less. It is
// ended only when a total of CPU time is spent, or when the remedies have not met the limit.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "collector/common/options.h"

namespace dowse::collector {

// What one recording costs. Its memory is an estimate.
struct Usage {
  uint64_t bytes = 0;
  uint64_t forgettable_bytes = 0;  // Of those: what it may be able to drop without loss,
  uint64_t sample_bytes = 0;       // and what thinning would shrink.

  // These only grow.
  uint64_t cpu_ns = 0;
  uint64_t heap_samples = 0;
  double allocated_bytes = 0;
  uint64_t remedies_done = 0;
};

struct Remedy {
  enum class Kind : uint8_t { kForget, kThin, kSampleLess, kEnd };

  Kind kind;
  uint32_t recording;
  std::string why;              // The limit that was passed, in words.
  double share_to_keep = 1;     // For kThin.
  uint64_t least_interval = 0;  // For kSampleLess.
};

class GuardrailPolicy {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Recordings = std::map<uint32_t, Usage>;

  // What the limits apply to.
  struct Total {
    static Total OfThisProcess();

    uint64_t bytes = 0;
    uint64_t cpu_ns = 0;
  };

  // `subject` names that, at the start of a sentence.
  GuardrailPolicy(const Guardrails& limits, std::string subject, Time now, uint64_t cpu_ns);

  // It needs a look once a second.
  bool IsDue(Time now) const;
  std::optional<Remedy> Check(Time now, const Total& total, const Recordings& recordings);

 private:
  // What has been used since some moment.
  struct Period {
    Recordings UseSince(const Recordings& now) const;

    Time start;
    uint64_t cpu_ns = 0;
    Recordings recordings;
  };
  struct Pending {
    uint32_t recording;
    uint64_t remedies_done;
    Time last_chance;
  };

  std::optional<Remedy> CheckMemory(Time now, uint64_t bytes, const Recordings& recordings);
  Remedy ChooseForMemory(uint64_t bytes, const Recordings& recordings);
  std::optional<Remedy> CheckCpuTotal(Time now, uint64_t cpu_ns, const Recordings& recordings);
  std::optional<Remedy> CheckCpuShare(Time now, uint64_t cpu_ns, const Recordings& recordings);

  Guardrails limits_;
  std::string subject_;
  Time next_look_;
  std::optional<Pending> pending_;
  int looks_over_memory_ = 0;  // In a row, and since the last thinning.
  int windows_over_share_ = 0;
  Period since_total_;
  Period window_;
};

}  // namespace dowse::collector
