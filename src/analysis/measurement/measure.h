// One metric, for every cell in a scope.
#pragma once

#include <cstdint>
#include <optional>

#include "analysis/measurement/value_with_error.h"
#include "analysis/selection/scope.h"

namespace dowse::analysis {

struct Measurement {
  Metric metric{};
  Table<capture::CellId, capture::Estimate> cells;  // Zero outside the scope.
  Table<capture::ProcessId, double> unseen_bytes;   // Zero where all was recorded.
  std::optional<uint64_t> moment_ns;
  bool is_highest_tick = false;  // A peak for which no exact moment is stored.
  ValueWithError total;

  ValueWithError FigureOf(const capture::Model& model, capture::CellId cell) const;
};

Measurement Measure(const Scope& given, Metric metric);

// The program's own mappings, at the moment when it had most.
Measurement MeasureMostMapped(const Scope& scope);

// How much of the memory from before an attach had been freed, by the stack that took its place.
Measurement MeasureReplaced(const Scope& given);

// The part of a sample that lies in the selected span.
capture::TimeSample Clipped(capture::TimeSample sample, const Selection& selection);

capture::Estimate TimeIn(const capture::Model& model, const capture::Times& times, Metric metric);

// Of a time metric, as it was asked for, in nanoseconds.
uint64_t SamplingPeriodOf(const capture::Model& model, Metric metric);

// These two are for the metrics of locks.
inline capture::proto::Samples::Kind SampleKindOf(Metric metric) {
  return metric == Metric::kLockWait ? capture::proto::Samples::LOCK_WAIT
                                     : capture::proto::Samples::LOCK_BLAME;
}
std::map<capture::CellId, capture::LockTime> LockTimesOf(const Scope& scope, Metric metric);

}  // namespace dowse::analysis
