// The capture's codes for why a process was not recorded, as a cause and a remedy.
#pragma once

#include <string>

#include "capture/capture.pb.h"

namespace dowse::analysis {

// Completes "its heap cannot be seen: ...".
std::string ExplanationOf(capture::proto::Obstacle obstacle);

// Completes "its recording ended early: ...".
const char* ExplanationOf(capture::proto::Interruption interruption,
                          const capture::proto::Start& start);

}  // namespace dowse::analysis
