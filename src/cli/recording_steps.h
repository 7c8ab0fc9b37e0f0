// What the commands that record have in common.
#pragma once

#include <chrono>
#include <vector>

#include "cli/launch/capture_file.h"
#include "recording/arguments.h"

namespace dowse::cli {

// A second Ctrl-C that comes sooner was part of the first, and must not cost the capture.
inline constexpr std::chrono::seconds kShortestFinish{2};

// Prints the warnings.
Result<std::vector<recording::Plan>> PlansFor(recording::Arguments arguments, recording::Use use);

// Releases the finished capture, saves it again if it was deleted, and prints its summary.
void Conclude(const CaptureFile& file, bool is_quiet);

}  // namespace dowse::cli
