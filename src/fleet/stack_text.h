// A stack as it is stored: a JSON array of frames from the root, each
// `[library, build id, address, [[function, file, line], ...]]` with the innermost call first.
#pragma once

#include <string>
#include <vector>

#include "capture/model.h"
#include "formats/capture_builder.h"

namespace dowse::fleet {

// From the root.
std::vector<capture::FrameId> FramesOf(const capture::Model& model, capture::StackId stack);

// Innermost first.
std::vector<symbols::Location> CallsAt(const capture::Model& model, const capture::Frame& frame);

std::string TextOf(const capture::Model& model, capture::FrameId id);

// Text that makes no sense gives the empty stack.
capture::StackId StackFrom(const std::string& text, formats::CaptureBuilder& builder);

}  // namespace dowse::fleet
