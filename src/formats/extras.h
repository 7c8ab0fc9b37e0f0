// Fills and reads the messages of extras.proto.
#pragma once

#include <algorithm>
#include <concepts>
#include <optional>

#include "analysis/profile/profile.h"
#include "formats/extras.pb.h"
#include "formats/imported_heap.h"

namespace dowse::formats {

inline constexpr int64_t kLatestTime = int64_t{1} << 61U;

// A moment of the recording, on CLOCK_MONOTONIC. Never zero, which other tools take for none.
uint64_t StampOf(const capture::Model& model, int64_t time_ns);
inline uint64_t StampOf(const capture::Model& model, std::unsigned_integral auto time_ns) {
  return StampOf(model, static_cast<int64_t>(std::min<uint64_t>(time_ns, kLatestTime)));
}

// `time_metric` is that of the export's samples, if it has any.
extras::Recording DescribeRecording(const analysis::Profile& profile,
                                    std::optional<analysis::Metric> time_metric);

// The ids that it gives to the selected processes and their threads. Zero for the others.
Table<capture::ProcessId, uint32_t> ProcessNumbers(const analysis::Scope& scope);
Table<capture::ThreadId, uint32_t> ThreadNumbers(const analysis::Scope& scope);

// Whether the capture's own peaks are those of the selection.
bool KeepsPeaks(const analysis::Scope& scope);

void Store(const CellTotals& totals, extras::Totals& stored);

// A number that makes no sense counts as zero.
CellTotals Load(const extras::Totals& stored);

}  // namespace dowse::formats
