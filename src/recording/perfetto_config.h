// Reads the configs that heapprofd's users have.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"
#include "recording/plan.h"

namespace dowse::recording {

inline constexpr size_t kMostConfigBytes = 1 << 20;
inline constexpr uint64_t kShortestDumpPeriod = 10'000'000;

// One plan for each heapprofd data source. Errors and warnings begin with `path` and the line.
Result<Plans> ReadPerfettoConfig(const std::string& path, std::string_view text);

// One HeapprofdConfig in binary, as traced sends it.
Result<Plan> ReadHeapprofdConfig(const std::string& bytes);

}  // namespace dowse::recording
