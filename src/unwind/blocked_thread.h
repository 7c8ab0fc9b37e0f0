// Unwinds a thread of which only the stack pointer and the program counter are known.
#pragma once

#include "unwind/unwinder.h"

namespace dowse::unwind {

// The first frame that needs the frame pointer before any has saved it is found by a scan. A
// candidate must hold a return address, after a call that can lead to that function, and must
// itself unwind to a root. If none does, the ending is kUnsupportedRule. `is_whole` says that no
// more of the stack can be had.
Ending UnwindBlockedThread(uint64_t pc, const StackCopy& stack, bool is_whole,
                           std::span<const Mapping> mappings, std::vector<Frame>& frames);

}  // namespace dowse::unwind
