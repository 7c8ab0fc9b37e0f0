// Reads CPython's frames and code objects, from inside its process or from outside.
//
// Nothing here trusts a pointer. `memory.View(address, bytes)` gives those bytes until its next
// call, or null if they cannot be read.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "python/layout.h"
#include "wire/interpreter.h"

namespace dowse::python {

template <typename T = uint64_t>
T FieldOf(const std::byte* structure, unsigned offset) {
  T value;
  __builtin_memcpy(&value, structure + offset, sizeof value);
  return value;
}

// Zero if it cannot be read.
template <typename T = uint64_t, typename Memory>
[[gnu::always_inline]] inline T Read(Memory& memory, uint64_t address) {
  const std::byte* bytes = memory.View(address, sizeof(T));
  return bytes != nullptr ? FieldOf<T>(bytes, 0) : 0;
}

template <typename Memory>
Layout::Lists ListsOf(const Layout& layout, Memory& memory, uint64_t runtime) {
  if (layout.minor < 13) return layout.lists;
  const auto offset = [&](unsigned place) { return Read<uint32_t>(memory, runtime + place); };
  return {offset(32), offset(40), offset(64), offset(72)};
}

// A free-threaded build gives each thread a copy of the instructions.
template <typename Memory>
uint64_t InstructionsOfCopy(const Layout& layout, Memory& memory, uint64_t code, uint32_t copy) {
  const uint64_t copies = Read(memory, code + layout.code.bytes - 8);
  return Read(memory, copies + 8 + uint64_t{8} * copy);
}

// Fills `frames` from the innermost, and gives their number. Nothing if the chain is broken, as it
// can be for a moment.
template <typename Memory>
[[gnu::always_inline]] inline std::optional<size_t> WalkFrames(
    const Layout& layout, Memory& memory, uint64_t thread,
    std::span<wire::InterpretedFrame> frames) {
  constexpr uint8_t kOwnedByEvaluator = 3;
  constexpr unsigned kCopyIndex = 72;
  constexpr uint64_t kTagBits = 3;
  const size_t frame_bytes = std::max(layout.frame.position + 8, layout.frame.entry + 1);
  uint64_t at = Read(memory, thread + layout.thread.frame);
  if (layout.thread.cframe_frame >= 0) at = Read(memory, at + layout.thread.cframe_frame);
  size_t count = 0;
  for (; at != 0 && count != frames.size(); ++count) {
    const std::byte* frame = memory.View(at, frame_bytes);
    if (frame == nullptr) return std::nullopt;
    at = FieldOf(frame, layout.frame.previous);
    const uint64_t code = FieldOf(frame, layout.frame.code) & ~kTagBits;
    const auto entry = FieldOf<uint8_t>(frame, layout.frame.entry);
    if (layout.minor <= 10) {
      const auto position = FieldOf<uint32_t>(frame, layout.frame.position);
      frames[count] = {code, static_cast<int32_t>(layout.minor == 9 ? position : 2 * position), 1};
    } else if (layout.minor >= 12 && entry >= kOwnedByEvaluator) {
      frames[count] = {0, 0, 1};
    } else {
      const uint64_t next = FieldOf(frame, layout.frame.position);
      const uint32_t copy = layout.is_free_threaded ? FieldOf<uint32_t>(frame, kCopyIndex) : 0;
      const uint64_t first =
          copy != 0 ? InstructionsOfCopy(layout, memory, code, copy) : code + layout.code.bytes;
      frames[count] = {code, static_cast<int32_t>(next - first), layout.minor == 11 && entry != 0};
    }
  }
  return count;
}

// Where one of wire::CodePart is.
struct Extent {
  uint64_t address;
  uint32_t bytes;
  uint8_t letter_bytes;
};

struct CodeObject {
  int32_t first_line;
  int32_t first_position;
  std::array<Extent, 3> parts;
};

template <typename Memory>
std::optional<Extent> LettersOf(const Layout& layout, Memory& memory, uint64_t text) {
  constexpr uint64_t kMostLetters = 1024;
  const std::byte* head = memory.View(text, layout.text.ascii_letters);
  if (head == nullptr) return std::nullopt;
  const uint64_t letters = std::min(FieldOf(head, layout.item_count()), kMostLetters);
  const uint32_t state = FieldOf<uint32_t>(head, layout.text_state()) >> layout.text.kind_shift;
  const auto size = static_cast<uint8_t>(state & 7U);
  if (size != 1 && size != 2 && size != 4) return std::nullopt;
  const bool is_compact = (state & 8U) != 0;
  const bool is_ascii = (state & 16U) != 0;
  const uint64_t after =
      text + (is_compact && is_ascii ? layout.text.ascii_letters : layout.text.other_letters);
  return Extent{is_compact ? after : Read(memory, after), static_cast<uint32_t>(letters * size),
                size};
}

// Nothing unless a live code object is there. `type` is the address of PyCode_Type.
template <typename Memory>
std::optional<CodeObject> CodeAt(const Layout& layout, Memory& memory, uint64_t code,
                                 uint64_t type) {
  const std::byte* head = memory.View(code, layout.code.bytes);
  if (head == nullptr || FieldOf(head, layout.object_type()) != type) return std::nullopt;
  // Where a freed block had its count of references, it has a pointer or zero.
  if (!layout.is_free_threaded && (FieldOf(head, 0) == 0 || FieldOf<uint16_t>(head, 4) != 0))
    return std::nullopt;
  const auto first_line = FieldOf<int32_t>(head, layout.code.first_line);
  const int32_t first_position =
      layout.minor <= 10
          ? INT32_MIN
          : static_cast<int32_t>(2 * FieldOf<uint32_t>(head, layout.code.first_traceable));
  const uint64_t lines = FieldOf(head, layout.code.lines);
  const uint64_t file_text = FieldOf(head, layout.code.file);
  const auto name = LettersOf(layout, memory, FieldOf(head, layout.code.name));
  const auto file = LettersOf(layout, memory, file_text);
  if (!name || !file) return std::nullopt;
  const auto line_bytes = static_cast<uint32_t>(
      std::min<uint64_t>(Read(memory, lines + layout.item_count()), wire::kMaxCodePartBytes));
  return CodeObject{
      first_line, first_position, {*name, *file, {lines + layout.bytes_data(), line_bytes, 1}}};
}

}  // namespace dowse::python
