// Sizes, times and counts, as people type and read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"

namespace dowse {

// Units are binary: 64K, 64kb and "64 KiB" are all 65,536.
Result<uint64_t> ParseSize(std::string_view text);

// 30s, 500ms, 2m or 1m30s. A bare number is seconds.
Result<std::chrono::nanoseconds> ParseDuration(std::string_view text);

std::string FormatBytes(double bytes);
std::string FormatCount(double count);
std::string FormatDuration(uint64_t nanoseconds);

// "1 process", "2 processes".
std::string Counted(uint64_t count, std::string_view one, std::string_view many);

}  // namespace dowse
