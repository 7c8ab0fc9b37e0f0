// Reads a capture, trusting nothing in it.
#pragma once

#include <cstdint>
#include <string>

#include "base/status.h"
#include "capture/model.h"

namespace dowse::capture {

// Totals and peaks take memory in proportion to the stacks. Questions about a moment need more.
enum class Detail : uint8_t { kTotals, kEveryTick };

// A file that is cut off or damaged gives all that comes before the fault, and says so in
// `integrity`. It is an error only if that leaves no process.
Result<Model> ReadCapture(const std::string& path, Detail detail);
Result<Model> ReadCapture(int fd, const std::string& name, Detail detail);

}  // namespace dowse::capture
