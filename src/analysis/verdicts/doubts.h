// Why a site can be called neither growing nor stable.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "analysis/verdicts/site_histories.h"

namespace dowse::analysis {

// With this many samples, a steady rise is nearly always recognised.
inline constexpr double kEnoughSamples = 100;

struct Doubt {
  enum class Kind : uint8_t {
    kFewSamples,
    kOldMemory,     // Its rise may only replace memory that was never recorded.
    kEscapedFrees,  // Nothing points to its blocks, but they may have been freed.
  };

  Kind kind{};
  double rise = 0;  // As far as it was seen.
  Span span;

  // For too few samples, either would settle it.
  double better_interval = 0;
  uint64_t better_length_ns = 0;
};

// One site in one process.
struct Trend {
  const SiteHistory* history = nullptr;
  uint32_t site = 0;
  Span life;
  std::optional<Growth> growth;
  std::optional<Growth> near_miss;
  std::optional<Doubt> doubt;
};

// For a site that was not found to grow: whether the sampling could be hiding that it does.
std::optional<Doubt> DoubtAboutSamples(const SiteHistory& history, Span life, double interval);

// Takes `growth` from those of one process's sites whose rise old memory could account for.
void DoubtWhatMayReplace(const capture::Model& model, capture::ProcessId process,
                         std::span<Trend> trends);

}  // namespace dowse::analysis
