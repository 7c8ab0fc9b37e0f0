#include "inspect/glibc.h"

#include <algorithm>
#include <string>

namespace dowse::inspect {
namespace {

// A chunk starts two words before its block. The second is its size, with these flags.
constexpr uint64_t kChunkHeaderBytes = 16;
constexpr uint64_t kPreviousIsUsed = 1;
constexpr uint64_t kIsMapped = 2;
constexpr uint64_t kChunkFlags = 7;

class ChunkWalker {
 public:
  ChunkWalker(const Target& target, uint64_t end) : target_(target), end_(end) {}

  // False unless a chain of chunks leads from `chunk` exactly to the end.
  bool Walk(uint64_t chunk, std::vector<Range>& free) {
    for (uint64_t previous = 0; chunk + kChunkHeaderBytes <= end_;) {
      const uint64_t header = WordAt(chunk + 8);
      const uint64_t size = header & ~kChunkFlags;
      if (size % kChunkHeaderBytes != 0 || size > end_ - chunk) return false;
      if ((header & kPreviousIsUsed) == 0) {
        if (previous == 0 || WordAt(chunk) != chunk - previous) return false;
        free.push_back({previous + 8, chunk + 8});
      }
      // An arena that has been outgrown ends in an empty chunk, and any other in the top chunk.
      if (size == 0 || size == end_ - chunk) {
        free.push_back({chunk + 8, end_});
        return size != 0 || chunk + kChunkHeaderBytes == end_;
      }
      previous = std::exchange(chunk, chunk + size);
    }
    return false;
  }

 private:
  uint64_t WordAt(uint64_t address) {
    constexpr uint64_t kWindowBytes = 16 << 10;
    if (address < window_start_ || address + 8 > window_start_ + window_.size()) {
      window_start_ = address & ~(kPageBytes - 1);
      // After a large block the next header is alone on its page, and what follows is untouched.
      const bool is_dense =
          window_start_ - std::exchange(last_start_, window_start_) <= kWindowBytes;
      window_ = target_.memory.ReadUpTo(window_start_, is_dense ? kWindowBytes : kPageBytes);
    }
    uint64_t word = UINT64_MAX;
    if (address + 8 <= window_start_ + window_.size())
      std::memcpy(&word, &window_[address - window_start_], sizeof word);
    return word;
  }

  const Target& target_;
  uint64_t end_;
  uint64_t window_start_ = 0;
  uint64_t last_start_ = 0;
  std::string window_;
};

}  // namespace

uint64_t ArenaAt(const Target& target, uint64_t start) {
  if (start % kArenaBytes != 0) return 0;
  const std::vector<uint64_t> words = target.Peek(start, 4);
  const auto [state, previous, used, writable] = std::tuple(words[0], words[1], words[2], words[3]);
  const bool is_arena = state != 0 && state % kArenaBytes < 128 && previous % kArenaBytes == 0 &&
                        used % kPageBytes == 0 && used <= writable && writable <= kArenaBytes;
  return is_arena ? used : 0;
}

uint64_t MappedChunkAt(const Target& target, uint64_t start) {
  if (start % kPageBytes != 0) return 0;
  const std::vector<uint64_t> words = target.Peek(start, 2);
  // From 2.43 on the size leaves out two words, and the first word may tell of huge pages.
  const uint64_t padded =
      words[1] % kPageBytes == kIsMapped ? words[1] : words[1] + kChunkHeaderBytes;
  return words[0] <= 1 && padded % kPageBytes == kIsMapped ? padded - kIsMapped : 0;
}

uint64_t UsableBytes(uint64_t header, uint64_t requested) {
  const uint64_t usable = (header & ~kChunkFlags) - ((header & kIsMapped) != 0 ? 16 : 8);
  return usable - requested < 2 * kPageBytes ? usable : requested;
}

std::vector<Range> FreeChunksIn(const Target& target, Range heap, bool is_arena) {
  // The size of the state before an arena's first chunk differs between versions.
  constexpr uint64_t kLargestState = 2560;
  ChunkWalker walker(target, is_arena ? heap.start + ArenaAt(target, heap.start) : heap.end);
  for (uint64_t offset = 0; offset <= (is_arena ? kLargestState : 0); offset += kChunkHeaderBytes) {
    std::vector<Range> free{{heap.start, heap.start + offset + 8}};
    if (walker.Walk(heap.start + offset, free)) return free;
  }
  return {};
}

std::optional<ThreadStack> ThreadStackBelow(const Target& target, uint64_t top) {
  if (top % kPageBytes != 0) return std::nullopt;
  std::vector<uint64_t> words;
  for (uint64_t at = top - kStackTopBytes; at != top; at += arch::kSmallestPageBytes)
    std::ranges::copy(target.Peek(at, arch::kSmallestPageBytes / 8), std::back_inserter(words));
  return ThreadStackIn(words, top);
}

// The descriptor holds the stack's start and size side by side. If the thread pointer leads to it,
// it also points to itself twice.
std::optional<ThreadStack> ThreadStackIn(std::span<const uint64_t> words, uint64_t top) {
  constexpr uint64_t kMostBeforeBounds = 1280;
  const uint64_t first = top - words.size_bytes();
  uint64_t descriptor = 0;
  for (size_t i = 0; i + 2 < words.size(); ++i) {
    const uint64_t address = first + 8 * i;
    if (descriptor == 0 && i % 8 == 0 && words[i] == address && words[i + 2] == address)
      descriptor = address;
    if (words[i] + words[i + 1] != top || words[i + 1] >= words[i] || words[i] > first) continue;
    if (!arch::kHasThreadLocalsBelow) return ThreadStack{words[i], address - kMostBeforeBounds};
    if (descriptor != 0) return ThreadStack{words[i], descriptor};
  }
  return std::nullopt;
}

}  // namespace dowse::inspect
