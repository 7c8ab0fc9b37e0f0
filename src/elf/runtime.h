// Recognises executables that keep a heap of their own, which never passes through malloc.
#pragma once

#include <cstdint>

#include "elf/binary.h"

namespace dowse::elf {

enum class Runtime : uint8_t { kOrdinary, kGo, kBuiltInAllocator };

// The search for an allocator reads much of the file.
Runtime DetectRuntime(const Binary& executable, bool looks_for_allocator = true);

}  // namespace dowse::elf
