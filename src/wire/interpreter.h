// What an agent tells of an interpreter in its process.
//
// A thread's interpreted stack travels apart from its native one, which therefore keeps its memo.
// The collector weaves the two together.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace dowse::wire {

// A deeper stack keeps this many of the innermost.
inline constexpr size_t kMaxInterpretedFrames = 512;
inline constexpr size_t kMaxCodePartBytes = 4 << 20;

struct InterpretedFrame {
  uint64_t code;      // Zero in a frame that is only there for `is_entry`.
  int32_t position;   // In bytes of instructions.
  uint32_t is_entry;  // It is the outermost that one native call of the evaluator runs.

  bool operator==(const InterpretedFrame&) const = default;
};

enum class CodePart : uint8_t { kName, kFile, kLines };

struct InterpreterFacts {
  std::atomic<uint16_t> version;       // 0x030b for Python 3.11, and 1 for one before 3.9.
  std::atomic<uint8_t> layout;         // One more than its index, or zero if it is unknown.
  std::atomic<uint8_t> hides_objects;  // It has small ones in pools, and they are not sampled.
  std::atomic<uint32_t> tid_offset;    // In a pthread's descriptor.
  std::atomic<uint64_t> runtime;       // The address of _PyRuntime,
  std::atomic<uint64_t> code_type;     // and of PyCode_Type.
  std::atomic<uint64_t> freed_codes;
};

}  // namespace dowse::wire
