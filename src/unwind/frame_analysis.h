// Unwind rules for code that has no unwind information, as musl has none. They are found by
// following the instructions to a return, and noting what those take off the stack.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <string>

#include "unwind/frame_rule.h"

namespace dowse::unwind {

// `read` gives some of the code from an address on. With `follows_call`, `start` is a return
// address.
FrameRule AnalyseFrame(uint64_t start, bool follows_call,
                       absl::FunctionRef<std::string(uint64_t)> read);

// For the code that a signal handler returns to.
FrameRule SignalReturnRule();

}  // namespace dowse::unwind
