// Our samples each stand for their own length of time, and other tools just count theirs. So a
// stack's time is dealt out again, in samples that all stand for about the same.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/measurement/measure.h"

namespace dowse::formats {

struct EvenSample {
  uint64_t time_ns;
  uint64_t nanoseconds;
  capture::CellId cell;
};

// Wall time if that was asked for, or else CPU time if there is any.
std::optional<analysis::Metric> TimeMetricOf(const analysis::Scope& scope);

double EvenPeriodOf(const capture::Model& model, const analysis::Measurement& time);

// At least one for any time at all.
uint64_t EvenCountOf(double nanoseconds, double period_ns);

// In the order of time. It needs Detail::kEveryTick.
std::vector<EvenSample> EvenSamplesOf(const analysis::Scope& scope,
                                      const analysis::Measurement& time);

}  // namespace dowse::formats
