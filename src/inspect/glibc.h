// Recognises what glibc maps without calling mmap by name: arenas, large blocks and thread stacks.
// Each answer is checked against the memory itself, so another version's layout gives no answer.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "arch/cpu.h"
#include "inspect/target.h"

namespace dowse::inspect {

inline constexpr uint64_t kArenaBytes = 64 << 20;

// The bytes in use of a thread's arena that starts here, or zero.
uint64_t ArenaAt(const Target& target, uint64_t start);

// The size of a block with a mapping of its own that starts here, or zero.
uint64_t MappedChunkAt(const Target& target, uint64_t start);

// What the program may use of a block, given the word before it.
uint64_t UsableBytes(uint64_t header, uint64_t requested);

// The free chunks of the main heap or an arena, with the arena's own state. Chunks in a thread's
// cache or a fast bin look used, and are left out. Empty if the chunks do not add up.
std::vector<Range> FreeChunksIn(const Target& target, Range heap, bool is_arena);

struct ThreadStack {
  uint64_t start;
  uint64_t descriptor;  // libc's, or a little before it.
};
std::optional<ThreadStack> ThreadStackBelow(const Target& target, uint64_t top);

// The same, given the words of this many bytes below `top`.
inline constexpr uint64_t kStackTopBytes = arch::kHasThreadLocalsBelow ? 4 << 10 : 32 << 10;
std::optional<ThreadStack> ThreadStackIn(std::span<const uint64_t> words, uint64_t top);

}  // namespace dowse::inspect
