// Recognises executables that keep a heap of their own, which never passes through malloc.
#pragma once

#include <cstdint>

#include "elf/binary.h"

namespace dowse::elf {

enum class Runtime : uint8_t { kOrdinary, kGo, kBuiltInAllocator };

// The search for an allocator reads much of the file.
Runtime DetectRuntime(const Binary& executable, bool looks_for_allocator = true);

// Whether it is musl's C library, which is also its loader.
inline bool IsMuslPath(std::string_view path) {
  return path.find("/ld-musl-") != std::string_view::npos || path.ends_with("musl/libc.so") ||
         path.ends_with("musl/lib/libc.so");
}

}  // namespace dowse::elf
